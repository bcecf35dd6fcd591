"""Meshes, and their placings."""

from __future__ import annotations

from dataclasses import KW_ONLY, dataclass
from typing import cast

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ._arrays import U32_MAX, flat, frozen, reals, table
from ._content import MeshContent
from ._geometry import Geometry
from ._handle import remembered


class Mesh(Geometry):
    """Triangles, from `Client.mesh` or `Client.load`. It can be queried like a scene."""

    @property
    def _content(self) -> MeshContent:
        return cast(MeshContent, super()._content)

    @property
    @remembered
    def vertices(self) -> NDArray[np.float32 | np.float64]:
        """As they are traced, in world space: shape (V, 3), float64 unless the origin is zero."""
        return frozen(self._content.vertices().reshape(-1, 3))

    @property
    @remembered
    def faces(self) -> NDArray[np.uint32]:
        """Shape (F, 3), as uploaded."""
        return frozen(self._content.faces().reshape(-1, 3))

    @property
    @remembered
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
        return tuple(name for name, _, _ in self._content.settings.objects)

    @property
    @remembered
    def objects(self) -> NDArray[np.int32]:
        """For each face, the index of its object in `names`, or -1 if it is in none."""
        objects = np.full(self._content.settings.face_count, -1, np.int32)
        for index, (_, first, end) in enumerate(self._content.settings.objects):
            objects[first:end] = index
        return frozen(objects)

    @property
    @remembered
    def polygons(self) -> NDArray[np.uint32]:
        """For each face, the number of the polygon in its file that it was cut from."""
        polygons, count = self._content.settings.polygons, self._content.settings.face_count
        return frozen(np.arange(count, dtype=np.uint32) if polygons is None else polygons)

    def refit(self, vertices: ArrayLike) -> Mesh:
        """A new mesh with the same faces and these vertices, which are all that is sent."""
        return Mesh(self._content.refit(flat(table("vertices", vertices))))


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

    def __post_init__(self) -> None:
        # A loop may fill one matrix again for each instance.
        if self.transform is not None:
            object.__setattr__(self, "transform", frozen(reals("transform", self.transform).copy()))
