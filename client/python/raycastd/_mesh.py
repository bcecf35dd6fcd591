"""Meshes, and their placings."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _native
from ._arrays import U32_MAX, Array, flat, frozen, table
from ._geometry import Geometry

if TYPE_CHECKING:
    from ._client import Client


class Settings(NamedTuple):
    """What a mesh has besides vertices and faces. A refit keeps it."""

    face_count: int
    #: As the caller set it.
    origin: Sequence[float] | None = None
    fast: bool = False
    polygons: Array | None = None
    #: Each object's name, first face and end.
    objects: Sequence[tuple[str, int, int]] = ()


class Mesh(Geometry):
    """Triangles, from `Client.mesh` or `Client.load`. It can be queried like a scene."""

    _labels = np.zeros(1, np.int64)
    #: In a mesh that was unpickled: its vertices, faces and origin.
    _pickled: tuple[Array, Array, Sequence[float]] | None = None

    def __init__(self, client: Client, uploaded: _native.Handle | None, settings: Settings) -> None:
        self._uploaded, self._settings = uploaded, settings
        self._belong_to(client)

    @cached_property
    def vertices(self) -> NDArray[np.float32 | np.float64]:
        """As they are traced, in world space: shape (V, 3), float64 unless the origin is zero."""
        return frozen(self._contents()[0].reshape(-1, 3))

    @cached_property
    def faces(self) -> NDArray[np.uint32]:
        """Shape (F, 3), as uploaded."""
        return frozen(self._contents()[1].reshape(-1, 3))

    @cached_property
    def face_normals(self) -> NDArray[np.float32]:
        """Shape (F, 3): unit normals, or zero for a face with no area."""
        return frozen(self._native.face_normals().reshape(-1, 3))

    @property
    def instances(self) -> tuple[Instance]:
        """The mesh itself, where it is."""
        return (Instance(self, np.eye(4)),)

    @property
    def names(self) -> tuple[str, ...]:
        """The names of the objects in its file; see `objects`."""
        return tuple(name for name, _, _ in self._settings.objects)

    @cached_property
    def objects(self) -> NDArray[np.int32]:
        """For each face, the index of its object in `names`, or -1 if it is in none."""
        objects = np.full(self._settings.face_count, -1, np.int32)
        for index, (_, first, end) in enumerate(self._settings.objects):
            objects[first:end] = index
        return frozen(objects)

    @cached_property
    def polygons(self) -> NDArray[np.uint32]:
        """For each face, the number of the polygon in its file that it was cut from."""
        polygons, count = self._settings.polygons, self._settings.face_count
        return frozen(np.arange(count, dtype=np.uint32) if polygons is None else polygons)

    def refit(self, vertices: ArrayLike) -> Mesh:
        """A new mesh with the same faces and these vertices, which are all that is sent."""
        moved, settings = flat(table("vertices", vertices)), self._settings
        if self._pickled and len(moved) == len(self._pickled[0]):
            # It was uploaded with its origin fixed, which the new mesh must not inherit.
            self._check_open()
            session = self._client._session
            uploaded = session.mesh(moved, self._pickled[1], settings.origin, settings.fast)
        else:
            uploaded = self._native.refit(moved)
        return Mesh(self._client, uploaded, settings)

    def _face_counts(self) -> Array:
        return np.array([self._settings.face_count])

    def _contents(self) -> tuple[Array, Array, Sequence[float]]:
        self._check_open()
        return self._pickled or (self._native.vertices(), self._native.faces(), self._native.origin)

    def _upload(self) -> _native.Handle:
        vertices, faces, origin = self._contents()
        return self._client._session.mesh(flat(vertices), faces, origin, self._settings.fast)

    def _twin(self, client: Client) -> Mesh:
        """The same mesh under a handle that closes separately, and that `client` queries."""
        self._check_open()
        if client is self._client and self._uploaded is not None:
            twin = Mesh(client, self._uploaded.duplicate(), self._settings)
            twin._pickled = self._pickled
        else:
            twin = Mesh(client, None, self._settings)
            twin._pickled = self._contents()
        return twin

    def __getstate__(self) -> dict[str, Any]:
        return {"_client": self._client, "_settings": self._settings, "_pickled": self._contents()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        # Arrays that travelled outside the pickle, as Dask sends them, may lie unaligned.
        vertices, faces, origin = state["_pickled"]
        self._pickled = flat(vertices), flat(faces, np.uint32), origin

    def __repr__(self) -> str:
        return f"<raycastd.Mesh of {self._settings.face_count:,} faces>"


@dataclass(frozen=True, eq=False)
class Instance:
    """A mesh placed in a scene.

    `transform` is an invertible 4 x 4 or 3 x 4 affine matrix from the mesh's space to the world; by
    default the mesh stays where it is. A query sees the instance if its own mask shares a bit with
    `mask`. Hits on it have its integer `label`, and `name` is listed in `Scene.names`.
    """

    mesh: Mesh
    transform: ArrayLike | None = None
    _: KW_ONLY
    mask: int = U32_MAX
    label: int = 0
    name: str = ""
