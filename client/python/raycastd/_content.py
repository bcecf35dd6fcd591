"""What handles and scenes share: the geometry itself, and its upload."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from . import _native
from ._arrays import Array, flat

if TYPE_CHECKING:
    from ._client import Client


class Content(ABC):
    """Geometry that a daemon holds for as long as this object lives and its client is open.

    One that was unpickled uploads itself when first used, so a process that only passes it on, as a
    scheduler does, needs no daemon. A pickle holds it once, however many scenes refer to it.
    """

    #: Of each instance.
    labels: Array

    def __init__(self, client: Client, uploaded: _native.Handle | None = None) -> None:
        self.client, self.uploaded = client, uploaded
        client._contents[id(self)] = self

    @property
    def native(self) -> _native.Handle:
        if self.uploaded is None:
            with self.client._lock:
                if self.uploaded is None:
                    self.uploaded = self._upload()
        return self.uploaded

    @abstractmethod
    def face_counts(self) -> Array:
        """The faces of each instance."""

    @abstractmethod
    def _upload(self) -> _native.Handle:
        """Sends the geometry to the client's daemon."""


class Settings(NamedTuple):
    """What a mesh has besides vertices and faces. A refit keeps it."""

    face_count: int
    #: As the caller set it.
    origin: Sequence[float] | None = None
    fast: bool = False
    polygons: Array | None = None
    #: Each object's name, first face and end.
    objects: Sequence[tuple[str, int, int]] = ()


class Triangles(NamedTuple):
    """A mesh as it is traced, in flat arrays."""

    vertices: Array
    faces: Array
    origin: Sequence[float]


class MeshContent(Content):
    labels = np.zeros(1, np.int64)

    def __init__(
        self, client: Client, settings: Settings, source: _native.Handle | Triangles
    ) -> None:
        self.settings = settings
        self._copied = source if isinstance(source, Triangles) else None
        super().__init__(client, None if isinstance(source, Triangles) else source)

    def vertices(self) -> Array:
        return self._copied.vertices if self._copied else self.native.vertices()

    def faces(self) -> Array:
        return self._copied.faces if self._copied else self.native.faces()

    def face_counts(self) -> Array:
        return np.array([self.settings.face_count])

    def refit(self, vertices: Array) -> MeshContent:
        if self._copied and len(vertices) == len(self._copied.vertices):
            # A copy is uploaded with its origin fixed, which the new mesh must not inherit.
            uploaded = self._send(self._copied._replace(vertices=vertices), self.settings.origin)
        else:
            uploaded = self.native.refit(vertices)
        return MeshContent(self.client, self.settings, uploaded)

    def on(self, client: Client) -> MeshContent:
        """The same mesh in the daemon of `client`."""
        if client is self.client:
            return self
        return MeshContent(client, self.settings, self._triangles())

    def _triangles(self) -> Triangles:
        return self._copied or Triangles(self.vertices(), self.faces(), self.native.origin)

    def _upload(self) -> _native.Handle:
        assert self._copied
        return self._send(self._copied, self._copied.origin)

    def _send(self, triangles: Triangles, origin: Sequence[float] | None) -> _native.Handle:
        # Arrays that travelled outside the pickle, as Dask sends them, may lie unaligned.
        arrays = flat(triangles.vertices), flat(triangles.faces, np.uint32)
        return self.client._session.mesh(*arrays, origin, self.settings.fast)

    def __reduce__(self) -> tuple[Any, ...]:
        return MeshContent, (self.client, self.settings, self._triangles())


class Placings(NamedTuple):
    """A scene's instances, a column for each of their attributes."""

    #: Into the scene's list of distinct meshes.
    meshes: Array
    #: Of shape (N, 3, 4).
    transforms: Array
    masks: Array
    labels: Array
    names: tuple[str, ...]


class SceneContent(Content):
    def __init__(
        self,
        client: Client,
        meshes: list[MeshContent],
        placings: Placings,
        origin: Sequence[float] | None,
    ) -> None:
        self.meshes, self.placings, self._origin = meshes, placings, origin
        self.labels = placings.labels
        super().__init__(client)

    def face_counts(self) -> Array:
        counts = np.array([mesh.settings.face_count for mesh in self.meshes], np.int64)
        return counts.take(self.placings.meshes)

    def _upload(self) -> _native.Handle:
        return self.client._session.scene(
            [mesh.native for mesh in self.meshes],
            flat(self.placings.meshes, np.uint32),
            flat(self.placings.transforms, np.float64),
            flat(self.placings.masks, np.uint32),
            self._origin,
        )

    def __reduce__(self) -> tuple[Any, ...]:
        return SceneContent, (self.client, self.meshes, self.placings, self._origin)
