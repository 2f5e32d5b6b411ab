"""Progress on standard error, for runs that turn out to be long."""

import contextlib
import sys
import threading
import time
from collections.abc import Iterator, Sequence
from typing import Generic, Self, TypeVar

Item = TypeVar("Item")

# In seconds. A terminal's bar is redrawn in place, and anything else gets a new line each time.
DELAY, BAR_INTERVAL, LINE_INTERVAL = 2.0, 0.25, 10.0
_BAR_WIDTH = 30


class Progress(Generic[Item]):
    """Iterates over ``items``, within a ``with`` block. A thread reports, since one item alone may take minutes."""

    def __init__(self, items: Sequence[Item], noun: str) -> None:
        self._items, self._noun, self._done = items, noun, 0
        self._finished = threading.Event()
        self._reporter = threading.Thread(target=self._report, daemon=True)

    def __enter__(self) -> Self:
        self._reporter.start()
        return self

    def __exit__(self, *error: object) -> None:
        self._finished.set()
        self._reporter.join()

    def __iter__(self) -> Iterator[Item]:
        for item in self._items:
            yield item
            self._done += 1

    def _report(self) -> None:
        start, on_terminal = time.monotonic(), sys.stderr.isatty()
        if self._finished.wait(DELAY):
            return
        with contextlib.suppress(BrokenPipeError):
            while not self._finished.is_set():
                text = f"{self._done}/{len(self._items)} {self._noun}, {time.monotonic() - start:.0f} s"
                bar = "#" * (_BAR_WIDTH * self._done // max(len(self._items), 1))
                _write(f"\r[{bar:{_BAR_WIDTH}}] {text}" if on_terminal else f"pdkit: {text}\n")
                self._finished.wait(BAR_INTERVAL if on_terminal else LINE_INTERVAL)
            if on_terminal:
                _write("\r\033[K")


def _write(text: str) -> None:
    print(text, end="", file=sys.stderr, flush=True)
