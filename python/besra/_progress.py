"""Following long work: its notices, a progress bar, and Ctrl-C."""

from __future__ import annotations

import sys
import threading
import time
from typing import Any, Callable, TypeVar, Union

from . import _native
from ._errors import printable, warn

Progress = Union[bool, Callable[[str, int, int], object], None]
"""True for a bar on standard error, None for one if that is a terminal, or a function that gets
the stage, how much is done, and the total or 0."""
Outcome = TypeVar("Outcome")

POLL_SECONDS = 0.1
_BAR_WIDTH = 24


class _Bar:
    def __init__(self) -> None:
        self._line = self._stage = ""
        self._started = time.monotonic()

    def __call__(self, stage: str, done: int, total: int) -> None:
        if stage != self._stage:
            self.end()
        self._stage = stage
        line = f"{printable(stage)} {done:,}"
        if total:
            filled = "#" * (_BAR_WIDTH * min(done, total) // total)
            line += f"/{total:,} [{filled.ljust(_BAR_WIDTH, '-')}]"
        self._line = f"{line} {time.monotonic() - self._started:.0f} s".ljust(len(self._line))
        print("\r" + self._line, end="", file=sys.stderr, flush=True)

    def end(self) -> None:
        """Leaves the line, if one is shown."""
        if self._line:
            print(file=sys.stderr)
        self._line = ""


class Observer:
    """The kit's threads leave notes in `handle`, and the caller's thread passes them on."""

    def __init__(self, progress: Progress = False, say: Callable[[str], None] = warn) -> None:
        self.handle = _native.observer_create()
        self._say, self._bar = say, _Bar()
        if progress is None:
            progress = bool(sys.stderr and sys.stderr.isatty())
        self._show = self._bar if progress is True else progress
        self._next_time = 0.0

    def __enter__(self) -> Observer:
        return self

    def __exit__(self, *error: object) -> None:
        self._bar.end()

    def is_due(self) -> bool:
        return time.monotonic() >= self._next_time

    def relay(self, progress: tuple[str, int, int] | None = None) -> None:
        """Passes on the notices, and this progress or else the kit's."""
        self._next_time = time.monotonic() + POLL_SECONDS
        notices, stage, done, total = _native.observer_read(self.handle)
        for notice in notices.splitlines():
            self._bar.end()
            self._say(notice)
        if self._show and (progress or stage):
            self._show(*progress or (stage, done, total))

    def follow(self, work: Callable[..., Outcome], *arguments: Any) -> Outcome:
        """Runs native work on another thread, so that Ctrl-C reaches this one and cancels it."""
        outcome: list[Any] = []
        has_ended = threading.Event()

        def run() -> None:
            try:
                outcome.append(work(*arguments))
            except BaseException as error:
                outcome.append(error)
            has_ended.set()

        threading.Thread(target=run).start()
        try:
            while not has_ended.wait(POLL_SECONDS):
                self.relay()
        except BaseException:
            _native.observer_cancel(self.handle)
            raise
        self.relay()
        if isinstance(outcome[0], BaseException):
            raise outcome.pop()
        finished: Outcome = outcome.pop()
        return finished
