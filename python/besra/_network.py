"""Tensors in, tensors out."""

from __future__ import annotations

import os
import threading
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

import numpy as np

from . import _models, _native
from ._arguments import whole
from ._arrays import HOST, Place, place_of
from ._errors import ArgumentError


class _Port(NamedTuple):
    name: str
    type: str
    is_variable: int
    shape: tuple[int, ...]


def _tensors(place: Place, arrays: list[Any]) -> list[tuple[Any, int | None]]:
    """An output whose shape depends on data is None, and goes without memory."""
    stream = place.stream()
    return [((0, 0), None) if array is None else (place.span(array), stream) for array in arrays]


class Network:
    """A model's network alone, as `besra run` gives it: no preprocessing, decode or NMS.

    `shapes` has each input's shape, where the file leaves that open. `outputs` names inner tensors
    to give instead of the model's own.
    """

    device: str
    """Where it runs: "cpu" or "cuda:N"."""
    inputs: dict[str, tuple[int, ...]]
    """Each input's name and shape, in order."""
    outputs: tuple[str, ...]
    """Each output's name, in order."""

    def __init__(
        self,
        model: str | os.PathLike[str],
        *,
        device: object = "auto",
        shapes: Sequence[Sequence[int]] = (),
        outputs: Sequence[str] = (),
        precision: Literal["fp32", "fp16", "int8", "bf16"] | None = None,
        calibration: str | os.PathLike[str] | None = None,
        threads: int | None = None,
        tune: bool = False,
        weights: str | os.PathLike[str] | None = None,
    ) -> None:
        dims = [np.array([whole("a shape's side", n, 1) for n in one], np.int64) for one in shapes]
        options = _models.engine_options(precision, calibration, threads, tune)
        if outputs:
            options.update(outputs=list(outputs), output_count=len(outputs))
        loaded = _models.load_model(model, {"weights_path": weights})
        shape_fields = [{"dims": one, "rank": len(one)} for one in dims]
        self._engine = _native.engine_create(
            loaded, _models.device_name(device), options, shape_fields
        )
        self._lock = threading.Lock()
        info = _models.describe_engine(self._engine)
        self.device, self._ends_on_host = info["device"], info["host_node_count"] > 0
        self._inputs = [self._port(False, i) for i in range(info["input_count"])]
        self._outputs = [self._port(True, i) for i in range(info["output_count"])]
        self.inputs = {port.name: port.shape for port in self._inputs}
        self.outputs = tuple(port.name for port in self._outputs)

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
        output_place = HOST if self._ends_on_host else place
        made = [
            None if port.is_variable else output_place.empty(port.shape, port.type)
            for port in self._outputs
        ]
        with self._lock:
            _native.engine_run(self._engine, _tensors(place, given), _tensors(output_place, made))
            for index, port in enumerate(self._outputs):
                if port.is_variable:
                    made[index] = _native.engine_variable_output(self._engine, index)
        if output_place is not place:
            made = [place.adopt(array) for array in made]
        return [place.result(array) for array in made]

    def _port(self, is_output: bool, index: int) -> _Port:
        fields, shape = _native.engine_port(self._engine, is_output, index)
        return _Port(**fields, shape=shape)

    def _fit(self, place: Place, array: Any, port: _Port) -> Any:
        found = place.dtype(array)
        if tuple(array.shape) != port.shape:
            raise ArgumentError(
                f"the input `{port.name}` has the shape {list(array.shape)}; expected "
                f"{list(port.shape)}. Give others as Network(shapes=...)"
            )
        if found != port.type and not ("float" in found and "float" in port.type):
            raise ArgumentError(f"the input `{port.name}` is {found}; expected {port.type}")
        return place.dense(array, port.type)
