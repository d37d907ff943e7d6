"""Priors, as [N,4] corners ordered by level, row, column and shape."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Callable

import numpy as np

from . import _native
from ._arguments import floats, pair

if TYPE_CHECKING:
    from numpy.typing import NDArray


def _priors(
    function: Callable[..., int], rule: Any, aspect_ratios: Sequence[float]
) -> NDArray[np.float32]:
    ratios = floats("aspect_ratios", aspect_ratios, -1)
    rule.update(aspect_ratios=ratios, aspect_ratio_count=len(ratios))
    count = function(rule, (0, 0))  # Without memory, it only counts.
    priors = np.empty((count, 4), np.float32)
    function(rule, priors)
    return priors


def steps_of(name: str, step: Any) -> tuple[float, float]:
    """Across and down, from both or from one number."""
    across, down = floats(name, step if np.ndim(step) else (step, step), 2).tolist()
    return across, down


def grid_anchors(
    grids: Sequence[int | tuple[int, int]],
    *,
    aspect_ratios: Sequence[float] = (1, 2, 0.5, 3, 0.3333),
    min_size: float = 0.2,
    max_size: float = 0.95,
) -> NDArray[np.float32]:
    """TensorFlow's SSD anchors, in 0..1, for each level's (width, height) in cells."""
    cells = np.array([pair("a grid", grid) for grid in grids], np.uint32)
    rule = dict(level_count=len(cells), grids=cells, min_size=min_size, max_size=max_size)
    return _priors(_native.priors_grid_anchors, rule, aspect_ratios)


def prior_boxes(
    grid: int | tuple[int, int],
    image: int | tuple[int, int],
    min_sizes: Sequence[float],
    *,
    max_sizes: Sequence[float] | None = None,
    aspect_ratios: Sequence[float] = (),
    flip: bool = True,
    clip: bool = False,
    step: float | tuple[float, float] = 0,
    offset: float = 0.5,
) -> NDArray[np.float32]:
    """One level of Caffe's SSD priors, in 0..1. Sizes are pixels; a step of 0 is image / grid."""
    sizes, (step_x, step_y) = floats("min_sizes", min_sizes, -1), steps_of("step", step)
    rule = dict(
        size_count=len(sizes),
        min_sizes=sizes,
        max_sizes=floats("max_sizes", max_sizes, len(sizes)),
        flip=bool(flip),
        clip=bool(clip),
        grid=pair("grid", grid),
        image=pair("image", image),
        step_x=step_x,
        step_y=step_y,
        offset=offset,
    )
    return _priors(_native.priors_prior_boxes, rule, aspect_ratios)


def retina_anchors(
    grid: int | tuple[int, int],
    step: float | tuple[float, float],
    sizes: Sequence[float],
    *,
    aspect_ratios: Sequence[float] = (0.5, 1, 2),
    round: bool = True,
    offset: float = 0,
) -> NDArray[np.float32]:
    """One level of RetinaNet's anchors, in pixels. The defaults are torchvision's."""
    sides, (step_x, step_y) = floats("sizes", sizes, -1), steps_of("step", step)
    rule = dict(
        size_count=len(sides),
        sizes=sides,
        round=bool(round),
        grid=pair("grid", grid),
        step_x=step_x,
        step_y=step_y,
        offset=offset,
    )
    return _priors(_native.priors_retina_anchors, rule, aspect_ratios)
