"""One job of the kit's pipeline, on a detector's engines."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from . import _native
from ._engines import Engines
from ._options import Options
from ._progress import POLL_SECONDS, Observer

if TYPE_CHECKING:
    from ._native import Handle

_POLL_MILLISECONDS = int(POLL_SECONDS * 1000)


class Tally:
    """A job's progress, in pictures and frames."""

    def __init__(self, observer: Observer, total: int = 0) -> None:
        self.observer, self.done, self.total = observer, 0, total

    def show(self) -> None:
        self.observer.relay(("detecting", self.done, self.total))

    def count(self) -> None:
        self.done += 1
        if self.observer.is_due():
            self.show()


@contextlib.contextmanager
def open_pipeline(
    engines: Engines, sources: Handle | None, options: Options, tally: Tally, **fields: Any
) -> Iterator[Handle]:
    """Without sources, it takes what is pushed. The fields are besra_pipeline_options'."""
    tracking = fields.pop("tracking", None)
    selection = options.for_engine().selection
    fields["sample_range"] = options.sample_range
    with engines.lend(sources) as lent:
        observer = tally.observer.handle
        pipeline = _native.pipeline_open(observer, lent, selection, sources, fields, tracking)
        try:
            yield pipeline
        finally:
            _native.pipeline_close(pipeline)


def advance(pipeline: Handle, tally: Tally) -> bool:
    """Waits for the next item, in short spells that let Ctrl-C through. False at the end."""
    while (has_item := _native.pipeline_advance(pipeline, _POLL_MILLISECONDS)) is None:
        tally.show()
    return has_item
