"""Tensors in, tensors out."""

from __future__ import annotations

import ctypes
import os
import threading
from collections.abc import Sequence
from typing import Any, Literal

import numpy as np

from . import _models
from ._arrays import Place, place_of
from ._errors import ArgumentError
from ._library import Handles, c_text, call, lib, text_of, whole
from ._structs import ENUMS, MEMORY_DEVICE, MEMORY_HOST, InputShape, Tensor, TensorInfo


def _tensor(place: Place, array: Any) -> Any:
    if array is None:
        return Tensor(ctypes.sizeof(Tensor))
    memory = MEMORY_HOST if place.device == "cpu" else MEMORY_DEVICE
    return Tensor(ctypes.sizeof(Tensor), memory, *place.span(array), place.stream())


def _shape(port: Any) -> tuple[int, ...]:
    return tuple(port.dims[: port.rank])


class Network:
    """A model's network alone, as `besra run` gives it: no preprocessing, decode or NMS.

    `shapes` has each input's shape, where the file leaves that open. `outputs` names inner tensors
    to give instead of the model's own.
    """

    device: str
    inputs: dict[str, tuple[int, ...]]
    """Each input's name and shape, in order."""
    outputs: tuple[str, ...]

    def __init__(
        self,
        model: str | os.PathLike[str],
        *,
        device: object = "auto",
        shapes: Sequence[Sequence[int]] = (),
        outputs: Sequence[str] = (),
        precision: Literal["fp32", "fp16", "int8"] | None = None,
        calibration: str | os.PathLike[str] | None = None,
        threads: int | None = None,
        tune: bool = False,
        weights: str | os.PathLike[str] | None = None,
    ) -> None:
        dims = [np.array([whole("a shape's side", n, 1) for n in one], np.int64) for one in shapes]
        listed = (InputShape * len(dims))(*((None, one.ctypes.data, len(one)) for one in dims))
        options = _models.engine_options(
            precision,
            calibration,
            threads,
            tune,
            input_shapes=listed if dims else None,
            input_shape_count=len(dims),
            outputs=(ctypes.c_char_p * len(outputs))(*map(c_text, outputs)) if outputs else None,
            output_count=len(outputs),
        )
        self._owner, self._lock = Handles(), threading.Lock()
        handle, _ = _models.load_model(self._owner, model, weights_path=c_text(weights))
        self._engine, info = _models.create_engine(self._owner, handle, device, options)
        self.device, self._ends_on_host = info.device.decode(), info.host_node_count > 0
        self._inputs = [self._port(lib.engine_get_input, i) for i in range(info.input_count)]
        self._outputs = [self._port(lib.engine_get_output, i) for i in range(info.output_count)]
        self.inputs = {text_of(port.name): _shape(port) for port in self._inputs}
        self.outputs = tuple(text_of(port.name) for port in self._outputs)

    def __call__(self, *inputs: Any) -> list[Any]:
        """The outputs, in the library and on the device of the first input."""
        if len(inputs) != len(self._inputs):
            raise ArgumentError(f"{len(inputs)} inputs were passed; expected {self.inputs}")
        place = place_of(inputs[0])
        if place.device not in ("cpu", self.device):
            raise ArgumentError(
                f"an input is on {place.device}, and the network on {self.device}; move one of them"
            )
        given = [self._fit(place, place.adopt(a), port) for a, port in zip(inputs, self._inputs)]
        room = place_of(None) if self._ends_on_host else place
        made = [
            None if port.is_variable else room.empty(_shape(port), ENUMS["type"][port.type])
            for port in self._outputs
        ]
        into = (Tensor * len(given))(*(_tensor(place, array) for array in given))
        out_of = (Tensor * len(made))(*(_tensor(room, array) for array in made))
        with self._lock:
            call(lib.engine_run, self._engine, into, len(into), out_of, len(out_of))
            made = [self._variable(i) if array is None else array for i, array in enumerate(made)]
        return [place.result(array if room is place else place.adopt(array)) for array in made]

    def _port(self, function: Any, index: int) -> Any:
        port = TensorInfo()
        call(function, self._engine, index, ctypes.byref(port), ctypes.sizeof(port))
        return port

    def _fit(self, place: Place, array: Any, port: Any) -> Any:
        name, found, wanted = text_of(port.name), place.dtype(array), ENUMS["type"][port.type]
        if tuple(array.shape) != _shape(port):
            raise ArgumentError(
                f"the input `{name}` has the shape {list(array.shape)}; expected "
                f"{list(_shape(port))}. Give others as Network(shapes=...)"
            )
        if found != wanted and not ("float" in found and "float" in wanted):
            raise ArgumentError(f"the input `{name}` is {found}; expected {wanted}")
        return place.dense(array, wanted)

    def _variable(self, index: int) -> Any:
        port = self._port(lib.engine_get_output, index)
        content = ctypes.string_at(port.data, port.size)
        return np.frombuffer(content, ENUMS["type"][port.type]).reshape(_shape(port)).copy()
