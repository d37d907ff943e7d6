"""Which candidates become detections."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, NamedTuple, Union

import numpy as np

from ._errors import ArgumentError
from ._library import fill, lib, query, whole
from ._structs import DetectOptions

Classes = Union[int, str, Iterable[Union[int, str]]]


def _fraction(name: str, value: float) -> float:
    if not 0 <= value <= 1:
        raise ArgumentError(f"{name} is {value!r}; expected a number from 0 to 1")
    return float(value)


def _class_ids(classes: Classes, names: tuple[str, ...]) -> tuple[int, ...]:
    """Several classes may share a name."""
    items = classes if isinstance(classes, Iterable) and not isinstance(classes, str) else [classes]
    ids: list[int] = []
    for item in items:
        if not isinstance(item, str):
            ids.append(whole("a class", item))
        elif named := [i for i, name in enumerate(names) if name.lower() == item.lower()]:
            ids += named
        else:
            hint = f", or a name such as {names[0]!r}" if names else ""
            raise ArgumentError(f"classes has {item!r}; expected an id{hint}")
    if not ids:
        raise ArgumentError("classes is empty; expected ids or names, or None for all")
    return tuple(ids)


class Selection(NamedTuple):
    """None is the model's own."""

    conf: float | None = None
    iou: float | None = None
    max_det: int | None = None
    classes: tuple[int, ...] | None = None
    agnostic: bool = False
    nms: bool = True

    def but(
        self,
        names: tuple[str, ...],
        conf: float | None,
        iou: float | None,
        max_det: int | None,
        classes: Classes | None,
        agnostic: bool | None,
    ) -> Selection:
        return Selection(
            self.conf if conf is None else _fraction("conf", conf),
            self.iou if iou is None else _fraction("iou", iou),
            self.max_det if max_det is None else whole("max_det", max_det),
            self.classes if classes is None else _class_ids(classes, names),
            self.agnostic if agnostic is None else bool(agnostic),
            self.nms,
        )

    def struct(self) -> Any:
        return fill(
            query(lib.detect_options_init, DetectOptions),
            score_threshold=self.conf,
            iou_threshold=self.iou,
            max_detections=self.max_det,
            agnostic=self.agnostic,
            skip_nms=not self.nms,
            classes=np.array(self.classes, np.int32) if self.classes else None,
            class_count=len(self.classes or ()),
        )
