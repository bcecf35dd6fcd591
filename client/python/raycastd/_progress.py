"""The `progress` option of queries."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeAlias

Report: TypeAlias = Callable[[int, int], object]
Progress: TypeAlias = bool | Report | None

_BAR_WIDTH = 30


@contextmanager
def reporting(progress: Progress) -> Iterator[Report | None]:
    """The function to report to: the caller's own, or one that draws a bar on standard error."""
    if callable(progress):
        yield progress
    elif not progress:
        yield None
    else:
        try:
            yield _draw
        finally:
            print(file=sys.stderr)


def _draw(done: int, total: int) -> None:
    bar = "#" * (_BAR_WIDTH * done // total)
    line = f"\r[{bar:<{_BAR_WIDTH}}] {100 * done // total:3}% of {total:,}"
    print(line, end="", file=sys.stderr, flush=True)
