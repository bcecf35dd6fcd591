"""The caller's reference to a mesh or scene."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from . import _native
from ._content import Content

if TYPE_CHECKING:
    from ._client import Client

Self = TypeVar("Self", bound="Handle")
Value = TypeVar("Value")


class Handle:
    """A share in geometry that a daemon holds. A copy is another share, and closes separately."""

    def __init__(self, content: Content) -> None:
        self._client = content.client
        self._held: Content | None = content
        self._memo: dict[str, Any] = {}

    @property
    def _content(self) -> Content:
        content = self._held
        if content is None or self._client._closed:
            raise ValueError(f"this {type(self).__name__.lower()} is closed")
        return content

    @property
    def _native(self) -> _native.Handle:
        return self._content.native

    @property
    def client(self) -> Client:
        """The client through which it is queried."""
        return self._client

    @property
    def origin(self) -> NDArray[np.float64]:
        """The point in world space that the GPU's float32 coordinates are relative to."""
        return np.array(self._native.origin)

    @property
    def bounds(self) -> NDArray[np.float64] | None:
        """The lowest and highest corner, of shape (2, 3), or `None` if there are no faces."""
        bounds = self._native.bounds
        return None if bounds is None else np.array(bounds)

    def close(self) -> None:
        """Releases the geometry now instead of at garbage collection. Scenes keep their meshes."""
        uploaded = self._held.uploaded if self._held else None
        # Closing a spare handle last waits for whatever releases the others have caused.
        spare = uploaded.duplicate() if uploaded else None
        self._held = uploaded = None
        self._memo.clear()
        if spare is not None:
            spare.close(True)

    def __enter__(self: Self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._content,)

    def __repr__(self) -> str:
        kind = type(self).__name__
        if self._held is None or self._client._closed:
            return f"<raycastd.{kind}, closed>"
        return f"<raycastd.{kind} of {self._size()}>"

    def _size(self) -> str:
        return f"{self._content.face_counts().sum():,} faces"


def remembered(compute: Callable[[Self], Value]) -> Callable[[Self], Value]:
    """Computes a handle's property once.

    `functools.cached_property` would accept an assignment that never reaches the daemon, and before
    Python 3.12 it takes one lock for all instances, which a forked child may inherit held.
    """

    @functools.wraps(compute)
    def recall(handle: Self) -> Value:
        value: Value | None = handle._memo.get(compute.__name__)
        if value is None:
            value = handle._memo[compute.__name__] = compute(handle)
        return value

    return recall
