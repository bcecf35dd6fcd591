"""The `progress` option of queries."""

import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import TypeAlias

Report: TypeAlias = Callable[[int, int], object]
Progress: TypeAlias = bool | Report | None

_BAR_WIDTH = 30


def reporting(progress: Progress) -> AbstractContextManager[Report | None]:
    """The function to report to: the caller's own, or one that draws a bar on standard error."""
    if callable(progress):
        return nullcontext(progress)
    return _bar() if progress else nullcontext()


@contextmanager
def _bar() -> Iterator[Report]:
    try:
        yield _draw
    finally:
        print(file=sys.stderr)


def _draw(done: int, total: int) -> None:
    bar = "#" * (_BAR_WIDTH * done // total)
    line = f"\r[{bar:<{_BAR_WIDTH}}] {100 * done // total:3}% of {total:,}"
    print(line, end="", file=sys.stderr, flush=True)
