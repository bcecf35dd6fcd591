"""The life of a mesh or scene: upload, release, and travel to other processes."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from . import _native

if TYPE_CHECKING:
    from ._client import Client

Self = TypeVar("Self", bound="Handle")


class Handle(ABC):
    """Geometry that a daemon holds for this process.

    One that was unpickled uploads itself when first used, so a process that only passes it on, as a
    scheduler does, needs no daemon.
    """

    _client: Client
    _uploaded: _native.Handle | None = None
    _closed = False

    def _belong_to(self, client: Client) -> None:
        self._client = client
        client._handles[id(self)] = self

    @abstractmethod
    def _upload(self) -> _native.Handle:
        """Sends the geometry to the client's daemon."""

    @property
    def _native(self) -> _native.Handle:
        self._check_open()
        uploaded = self._uploaded
        if uploaded is None:
            # Of threads that race here, each has a handle that works.
            uploaded = self._uploaded = self._upload()
        return uploaded

    def _check_open(self) -> None:
        if self._closed:
            raise ValueError(f"this {type(self).__name__.lower()} is closed")

    def _release(self, *, flush: bool) -> None:
        uploaded, self._uploaded, self._closed = self._uploaded, None, True
        if uploaded is not None:
            uploaded.close(flush)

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
        self._release(flush=True)

    def __enter__(self: Self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._belong_to(self._client)
