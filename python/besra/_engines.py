"""A detector's engines, which its calls and streams share."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

from . import _models, _native
from ._arguments import pair
from ._errors import ArgumentError, BesraError

if TYPE_CHECKING:
    from ._native import Handle

EngineSet = tuple["Handle", ...]
"""An engine on each device."""
_TILES_AUTO = 2**32 - 1


def tile_fields(tiles: int | str | tuple[int, int] | None) -> dict[str, Any]:
    if tiles is None:
        return {}
    is_auto = isinstance(tiles, str) and tiles == "auto"
    width, height = (_TILES_AUTO, _TILES_AUTO) if is_auto else pair("tiles", tiles)
    return {"tile_width": width, "tile_height": height}


def second_class_fields(model: Handle, classes: _models.Classes | None) -> dict[str, Any]:
    fields = {} if classes is None else _models.class_fields(model, classes)
    return {f"second_{name}": value for name, value in fields.items()}


class Pace(NamedTuple):
    """The options of an engine that depend on the job."""

    batch: int
    in_flight: int
    side_by_side: int


class Engines:
    """A stream has its engines to itself until it ends, which its caller may put off for ever. So
    whoever comes meanwhile gets another set, which is compiled then and kept."""

    def __init__(
        self, model: Handle, device: object, options: dict[str, Any], second: Handle | None = None
    ) -> None:
        names = device if isinstance(device, (list, tuple)) else [device]
        self.devices = tuple(",".join(map(_models.device_name, names)).split(","))
        self.lock = _native.Lock()
        """Held while the set that is not lent detects, and to lend it."""
        self.at_hand: list[Handle] = []
        """That set, or nothing. The detector's quickest call looks into this very list."""
        self._model: Handle | None = model
        self._second, self._options = second, options
        self._idle: dict[Pace, list[EngineSet]] = {}
        usual = self._suggestion(None)
        self.at_hand.extend(self._compile(usual))
        self.info = _models.describe_engine(self.at_hand[0])
        self._usual = usual._replace(batch=self.info["batch"])
        self.devices = tuple(_native.engine_info(engine)["device"] for engine in self.at_hand)

    def require_open(self) -> Handle:
        """Gives the model."""
        if self._model is None:
            raise ArgumentError("the detector is closed; make a new one")
        return self._model

    def ready(self) -> EngineSet:
        """For use while the lock is held."""
        if not self.at_hand:
            self.at_hand.extend(self._take_idle(self._usual))
        return tuple(self.at_hand)

    @contextlib.contextmanager
    def lend(self, sources: Handle | None) -> Iterator[EngineSet]:
        """Engines that suit a job. Only without a batch of the user's may theirs be larger."""
        with self.lock:
            pace = self._suggestion(sources)
            engines: EngineSet = ()
            if pace.batch > self._usual.batch or pace.side_by_side:
                # It may be more than the model or the memory allows.
                with contextlib.suppress(BesraError):
                    engines = self._take_idle(pace)
            if not engines:
                pace, engines = self._usual, self.ready()
                self.at_hand.clear()
            idle = self._idle.setdefault(pace, [])
        try:
            yield engines
        finally:
            idle.append(engines)  # Without the lock, since a garbage collection may get here.

    def close(self) -> None:
        with self.lock:
            self.at_hand.clear()
            self._idle = {}
            self._model = self._second = None

    def _suggestion(self, sources: Handle | None) -> Pace:
        """What the program would choose."""
        given = [self._options[name] for name in ("width", "height", "batch", "threads")]
        devices = ",".join(self.devices)
        return Pace(*_native.pipeline_choose_engine(self.require_open(), sources, devices, *given))

    def _take_idle(self, pace: Pace) -> EngineSet:
        idle = self._idle.get(pace)
        return idle.pop() if idle else self._compile(pace)

    def _compile(self, pace: Pace) -> EngineSet:
        options = self._options | pace._asdict()
        model = self.require_open()
        return tuple(
            _native.engine_create(model, name, options, [], self._second) for name in self.devices
        )
