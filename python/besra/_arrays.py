"""Arrays of any library. A call works where its first array is: on that device and stream, with
results that the same library allocates."""

from __future__ import annotations

import functools
import math
import sys
from typing import Any

import numpy as np

from . import _dlpack, _native
from ._dlpack import View
from ._errors import ArgumentError

_native.use_numpy(np)


@functools.cache
def _name_of(dtype: Any) -> str:
    """NumPy takes microseconds to tell."""
    return str(getattr(dtype, "name", dtype)).removeprefix("torch.")


class Place:
    """NumPy on the host. Other libraries override what differs."""

    device = "cpu"

    def stream(self) -> int | None:
        """None on the host."""
        return None

    def adopt(self, array: Any) -> Any:
        """As this library's array, on this device."""
        if type(array) is np.ndarray:
            return array
        source = place_of(array)
        if source.device != "cpu":
            raise ArgumentError(
                f"an array is on {source.device}; expected it on {self.device}, as the first is"
            )
        if hasattr(array, "__dlpack__") and not isinstance(array, np.ndarray):
            return np.from_dlpack(array) if type(source) is Place else source.to_numpy(array)
        return np.asarray(array)

    def dtype(self, array: Any) -> str:
        return _name_of(array.dtype)

    def dense(self, array: Any, dtype: str) -> Any:
        """The array itself if it is dense and of that type; otherwise a copy."""
        array = np.asarray(array, dtype, order="C")
        return array if array.flags.aligned else array.copy()

    def empty(self, shape: tuple[int, ...], dtype: str) -> Any:
        return np.empty(shape, dtype)

    def export(self, array: Any) -> Any:
        """As the native module reads a picture: a NumPy array or a DLPack capsule."""
        return array

    def span(self, array: Any) -> Any:
        """As the native module reads dense memory: a NumPy array, or an address and a size."""
        return array

    def equal(self, first: Any, second: Any) -> bool:
        return not np.count_nonzero(self.to_numpy(first) != self.to_numpy(second))

    def to_numpy(self, array: Any) -> Any:
        return array

    def result(self, array: Any) -> Any:
        return array

    def leading(self, array: Any, count_at: int) -> Any:
        """As many of its first elements as the one at count_at says, as an int64 result."""
        return self.dense(array[: int(array[count_at])], "int64")


class _Torch(Place):
    def __init__(self, torch: Any, where: Any) -> None:
        self.torch, self.where = torch, where
        if where.type == "cuda" and not torch.version.hip:
            self.device = f"cuda:{where.index}"
        elif where.type != "cpu":
            raise ArgumentError(f"a tensor is on {where}; expected the CPU or an NVIDIA GPU")
        # The public way takes some microseconds more.
        self._current_stream = getattr(torch._C, "_cuda_getCurrentRawStream", None) or (
            lambda index: torch.cuda.current_stream(index).cuda_stream
        )

    def stream(self) -> int | None:
        return None if self.device == "cpu" else int(self._current_stream(self.where.index))

    def adopt(self, array: Any) -> Any:
        if isinstance(array, self.torch.Tensor) and array.device == self.where:
            return array.detach() if array.requires_grad else array
        if self.device != "cpu" and place_of(array).device == self.device:
            return self.torch.from_dlpack(array)
        return self.torch.from_numpy(super().adopt(array).copy()).to(self.where)

    def dense(self, array: Any, dtype: str) -> Any:
        wanted = getattr(self.torch, dtype)
        return (array if array.dtype is wanted else array.to(dtype=wanted)).contiguous()

    def empty(self, shape: tuple[int, ...], dtype: str) -> Any:
        return self.torch.empty(shape, dtype=getattr(self.torch, dtype), device=self.where)

    def export(self, array: Any) -> Any:
        return self.torch.utils.dlpack.to_dlpack(array)

    def span(self, array: Any) -> tuple[int, int]:
        return array.data_ptr(), array.nbytes

    def equal(self, first: Any, second: Any) -> bool:
        return bool(self.torch.equal(first, second))

    def to_numpy(self, array: Any) -> Any:
        return array.detach().cpu().numpy()


class _Cupy(Place):
    def __init__(self, cupy: Any, array: Any) -> None:
        self.cupy, self.where = cupy, array.device
        self.device = f"cuda:{self.where.id}"

    def stream(self) -> int:
        with self.where:
            return int(self.cupy.cuda.get_current_stream().ptr)

    def adopt(self, array: Any) -> Any:
        if isinstance(array, self.cupy.ndarray) and array.device == self.where:
            return array
        with self.where:
            if place_of(array).device == self.device:
                return self.cupy.from_dlpack(array)
            return self.cupy.asarray(super().adopt(array))

    def dense(self, array: Any, dtype: str) -> Any:
        with self.where:
            return self.cupy.ascontiguousarray(array, dtype)

    def empty(self, shape: tuple[int, ...], dtype: str) -> Any:
        with self.where:
            return self.cupy.empty(shape, dtype)

    def export(self, array: Any) -> Any:
        return array.__dlpack__(stream=_dlpack.NO_STREAM)

    def span(self, array: Any) -> tuple[int, int]:
        return array.data.ptr, array.nbytes

    def equal(self, first: Any, second: Any) -> bool:
        with self.where:
            return bool((first == second).all())

    def to_numpy(self, array: Any) -> Any:
        return array.get()


class OtherGpuLibrary(Place):
    """Known only through DLPack, which cannot allocate or name a stream. So its arrays are views,
    the work goes on the default stream, and results come back to NumPy."""

    def __init__(self, device: str) -> None:
        self.device = device

    def stream(self) -> int:
        return 0

    def _upload(self, array: Any) -> View:
        view: View = self.empty(array.shape, array.dtype.name)
        _native.buffer_write(view.owner, HOST.dense(array, view.dtype))
        return view

    def adopt(self, array: Any) -> Any:
        if place_of(array).device != self.device:
            return self._upload(super().adopt(array))
        return _dlpack.export(array, _dlpack.DEFAULT_STREAM)

    def dense(self, array: Any, dtype: str) -> Any:
        if array.is_dense and array.dtype == dtype:
            return array
        return self._upload(self.to_numpy(array).astype(dtype))

    def empty(self, shape: tuple[int, ...], dtype: str) -> Any:
        size = math.prod(shape) * np.dtype(dtype).itemsize
        buffer, address = _native.buffer_create(self.device, size)
        return View(address, shape, _dlpack.dense_strides(shape), dtype, buffer)

    def export(self, array: Any) -> Any:
        return array.owner

    def span(self, array: Any) -> tuple[int, int]:
        return array.address, math.prod(array.shape) * np.dtype(array.dtype).itemsize

    def to_numpy(self, array: Any) -> Any:
        if array.dtype.startswith(("bfloat", "unknown")):
            raise ArgumentError(f"an array is {array.dtype}; convert it to float32 first")
        if 0 in array.shape:
            return np.empty(array.shape, array.dtype)
        size = np.dtype(array.dtype).itemsize
        strides = [stride * size for stride in array.strides]
        reaches = [(length - 1) * stride for length, stride in zip(array.shape, strides)]
        before = -sum(reach for reach in reaches if reach < 0)
        content = np.empty(sum(map(abs, reaches)) + size, np.uint8)
        _native.read_device_memory(self.device, array.address - before, content)
        return np.ndarray(array.shape, array.dtype, content.data, before, strides)

    def result(self, array: Any) -> Any:
        return self.to_numpy(array)

    def leading(self, array: Any, count_at: int) -> Any:
        return HOST.leading(self.to_numpy(array._replace(shape=(count_at + 1,))), count_at)


HOST = Place()
_torch_place = functools.cache(_Torch)


def place_of(array: Any) -> Place:
    if isinstance(array, np.ndarray) or not hasattr(array, "__dlpack_device__"):
        return HOST
    torch, cupy = sys.modules.get("torch"), sys.modules.get("cupy")
    if torch and isinstance(array, torch.Tensor):
        return _torch_place(torch, array.device)
    if cupy and isinstance(array, cupy.ndarray):
        return _Cupy(cupy, array)
    kind, index = array.__dlpack_device__()
    if kind in _dlpack.HOST_TYPES:
        return HOST
    if kind in _dlpack.CUDA_TYPES:
        return OtherGpuLibrary(f"cuda:{index}")
    raise ArgumentError(f"an array is on DLPack device type {kind}; expected the CPU or CUDA")
