"""Arrays of any library. A call works where its first array is: on that device and stream, with
results that the same library allocates."""

from __future__ import annotations

import math
import sys
from typing import Any

import numpy as np

from . import _dlpack
from ._dlpack import View
from ._errors import ArgumentError
from ._library import Handles, call, lib
from ._structs import MEMORY_DEVICE, MEMORY_HOST


class Place:
    """NumPy on the host. Other libraries override what differs."""

    device = "cpu"
    stream = 0

    def adopt(self, array: Any) -> Any:
        """As this library's array, on this device."""
        source = place_of(array)
        if source.device != "cpu":
            raise ArgumentError(
                f"an array is on {source.device}; expected it on {self.device}, as the first is"
            )
        if hasattr(array, "__dlpack__") and not isinstance(array, np.ndarray):
            return np.from_dlpack(array) if type(source) is Place else source.to_numpy(array)
        return np.asarray(array)

    def dtype(self, array: Any) -> str:
        return str(array.dtype.name)

    def dense(self, array: Any, dtype: str) -> Any:
        """The array itself if it is dense and of that type; otherwise a copy."""
        return np.require(array, dtype, ("C", "A"))

    def empty(self, shape: tuple[int, ...], dtype: str) -> Any:
        return np.empty(shape, dtype)

    def view(self, array: Any) -> View:
        size = array.itemsize
        strides = tuple(stride // size for stride in array.strides)
        return View(array.ctypes.data, array.shape, strides, self.dtype(array), array)

    def span(self, array: Any) -> tuple[int, int]:
        """The address and bytes of a dense array."""
        return array.ctypes.data, array.nbytes

    def to_numpy(self, array: Any) -> Any:
        return array

    def result(self, array: Any) -> Any:
        return array


class _Torch(Place):
    def __init__(self, torch: Any, tensor: Any) -> None:
        self.torch, self.where = torch, tensor.device
        if tensor.is_cuda and not torch.version.hip:
            index = self.where.index
            self.device = f"cuda:{index}"
            # The public call takes some microseconds more.
            raw_stream = getattr(torch._C, "_cuda_getCurrentRawStream", None)
            self.stream = (
                raw_stream(index) if raw_stream else torch.cuda.current_stream(index).cuda_stream
            )
        elif self.where.type != "cpu":
            raise ArgumentError(f"a tensor is on {self.where}; expected the CPU or an NVIDIA GPU")

    def adopt(self, array: Any) -> Any:
        if isinstance(array, self.torch.Tensor) and array.device == self.where:
            return array.detach() if array.requires_grad else array
        if self.device != "cpu" and place_of(array).device == self.device:
            return self.torch.from_dlpack(array)
        return self.torch.from_numpy(super().adopt(array).copy()).to(self.where)

    def dtype(self, array: Any) -> str:
        return str(array.dtype).removeprefix("torch.")

    def dense(self, array: Any, dtype: str) -> Any:
        return array.to(getattr(self.torch, dtype)).contiguous()

    def empty(self, shape: tuple[int, ...], dtype: str) -> Any:
        return self.torch.empty(shape, dtype=getattr(self.torch, dtype), device=self.where)

    def view(self, array: Any) -> View:
        return _dlpack.view_of_capsule(self.torch.utils.dlpack.to_dlpack(array))

    def span(self, array: Any) -> tuple[int, int]:
        return array.data_ptr(), array.numel() * array.element_size()

    def to_numpy(self, array: Any) -> Any:
        return array.detach().cpu().numpy()


class _Cupy(Place):
    def __init__(self, cupy: Any, array: Any) -> None:
        self.cupy, self.where = cupy, array.device
        self.device = f"cuda:{self.where.id}"
        with self.where:
            self.stream = cupy.cuda.get_current_stream().ptr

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

    def view(self, array: Any) -> View:
        return _dlpack.view_of_capsule(array.__dlpack__(stream=_dlpack.NO_STREAM))

    def span(self, array: Any) -> tuple[int, int]:
        return array.data.ptr, array.nbytes

    def to_numpy(self, array: Any) -> Any:
        return array.get()


class OtherGpuLibrary(Place):
    """Known only through DLPack, which cannot allocate or name a stream. So its arrays are views,
    the work goes on the default stream, and results come back to NumPy."""

    def __init__(self, device: str) -> None:
        self.device = device

    def _buffer(self, memory: int, size: int) -> tuple[Handles, Any]:
        owner = Handles()
        return owner, owner.create("buffer", self.device.encode(), memory, size)

    def _upload(self, array: Any) -> View:
        dense = np.ascontiguousarray(array)
        owner, buffer = self._buffer(MEMORY_DEVICE, dense.nbytes)
        call(lib.buffer_write, buffer, 0, dense.ctypes.data, dense.nbytes)
        return super().view(dense)._replace(address=lib.buffer_data(buffer), owner=owner)

    def adopt(self, array: Any) -> Any:
        if place_of(array).device != self.device:
            return self._upload(super().adopt(array))
        return _dlpack.export(array, _dlpack.DEFAULT_STREAM)

    def dtype(self, array: Any) -> str:
        return str(array.dtype)

    def dense(self, array: Any, dtype: str) -> Any:
        if array.is_dense and array.dtype == dtype:
            return array
        return self._upload(self.to_numpy(array).astype(dtype))

    def empty(self, shape: tuple[int, ...], dtype: str) -> Any:
        owner, buffer = self._buffer(MEMORY_DEVICE, math.prod(shape) * np.dtype(dtype).itemsize)
        return View(lib.buffer_data(buffer), shape, _dlpack.dense_strides(shape), dtype, owner)

    def view(self, array: Any) -> View:
        return View(*array)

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
        # A GPU's buffer copies from any address that the driver knows.
        _owner, buffer = self._buffer(MEMORY_HOST, content.size)
        call(lib.buffer_write, buffer, 0, array.address - before, content.size)
        call(lib.buffer_read, buffer, 0, content.ctypes.data, content.size)
        return np.ndarray(array.shape, array.dtype, content.data, before, strides)

    def result(self, array: Any) -> Any:
        return self.to_numpy(array)


HOST = Place()


def place_of(array: Any) -> Place:
    if isinstance(array, np.ndarray) or not hasattr(array, "__dlpack_device__"):
        return HOST
    torch, cupy = sys.modules.get("torch"), sys.modules.get("cupy")
    if torch and isinstance(array, torch.Tensor):
        return _Torch(torch, array)
    if cupy and isinstance(array, cupy.ndarray):
        return _Cupy(cupy, array)
    kind, index = array.__dlpack_device__()
    if kind in _dlpack.HOST_TYPES:
        return HOST
    if kind in _dlpack.CUDA_TYPES:
        return OtherGpuLibrary(f"cuda:{index}")
    raise ArgumentError(f"an array is on DLPack device type {kind}; expected the CPU or CUDA")
