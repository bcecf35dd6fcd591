"""Scenes."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any, Literal, cast

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _moves
from ._arguments import Transforms
from ._arrays import U32_MAX, Array, frozen
from ._content import SceneContent
from ._geometry import Geometry
from ._handle import remembered
from ._hidden import is_invalid
from ._mesh import Instance, Mesh, upload_mesh


class Scene(Geometry):
    """Instances of meshes, from `Client.scene` or `Client.load`.

    To move instances, `refit` it; that sends no mesh again. `vertices`, `faces` and
    `face_normals` join all instances in world space, so they are as large as that sounds.
    """

    @property
    def _content(self) -> SceneContent:
        return cast(SceneContent, super()._content)

    @property
    @remembered
    def instances(self) -> tuple[Instance, ...]:
        """The instances as `Hits.instance` numbers them, each with a 4 x 4 transform."""
        placings = self._content.placings
        meshes = [Mesh(mesh) for mesh in self._content.meshes]
        last_rows = np.broadcast_to([0.0, 0.0, 0.0, 1.0], (len(placings.meshes), 1, 4))
        matrices = frozen(np.concatenate([self._content.transforms(), last_rows], axis=1))
        masks, labels = placings.masks.tolist(), placings.labels.tolist()
        worlds = [U32_MAX] * len(masks) if placings.worlds is None else placings.worlds.tolist()
        worlds = [None if world == U32_MAX else world for world in worlds]
        columns = placings.meshes, matrices, masks, labels, placings.names, worlds
        return tuple(
            Instance(meshes[number], matrix, mask=mask, label=label, name=name, world=world)
            for number, matrix, mask, label, name, world in zip(*columns, strict=True)
        )

    @property
    def names(self) -> tuple[str, ...]:
        """Each instance's name, which for a glTF file is its node's; empty where it has none."""
        return self._content.placings.names

    @property
    @remembered
    def vertices(self) -> NDArray[np.float64]:
        """Shape (V, 3): each instance's vertices in turn.

        Those of a hidden instance all lie at one point, so that its faces have no area.
        """
        parts = [mesh.vertices @ matrix[:, :3].T + matrix[:, 3] for mesh, matrix in self._placed()]
        return _join(parts, np.float64)

    @property
    @remembered
    def faces(self) -> NDArray[np.int64]:
        """Shape (F, 3), into `vertices`. A hit's face is `face_offsets[instance] + primitive`."""
        parts, first = [], 0
        for mesh, _ in self._placed():
            parts.append(mesh.faces.astype(np.int64) + first)
            first += len(mesh.vertices)
        return _join(parts, np.int64)

    @property
    @remembered
    def face_normals(self) -> NDArray[np.float32]:
        """Shape (F, 3): unit normals as hits have them, or zero for a face with no area."""
        parts = []
        for mesh, matrix in self._placed():
            normals = mesh.face_normals @ np.linalg.pinv(matrix[:, :3], 0)
            lengths = np.linalg.norm(normals, axis=1, keepdims=True)
            parts.append(normals / np.where(lengths > 0, lengths, 1))
        return _join(parts, np.float32)

    def refit(
        self,
        transforms: Transforms | None = None,
        which: slice | ArrayLike | None = None,
        *,
        meshes: Mapping[Mesh, Mesh] | None = None,
        invalid: Literal["raise", "hide"] | None = None,
    ) -> Scene:
        """A new scene with this one's origin, in which instances have moved or meshes are replaced.

        `transforms` are for all instances in C order, or for those that `which` picks: a slice, or
        numbers that differ. `meshes` maps meshes of this scene, or of the one that it was first
        refitted from, to those that take their place. `invalid` is as for `Client.scene`, and by
        default stays as it was.

        From CUDA arrays the scene is built with its first query, which then reports any error.
        """
        hides = self._content.hides_invalid if invalid is None else _moves.hides(invalid)
        return Scene(_moves.refit(self._content, transforms, which, meshes, hides))

    @property
    @remembered
    def _joined(self) -> Mesh:
        """All of it as one mesh."""
        materials = self.materials if self._content.material_count() > 1 else None
        mesh = upload_mesh(
            self.client, self.vertices, self._fronted_faces(), None, False, materials
        )
        mesh._content.settings = mesh._content.settings._replace(material_names=self.material_names)
        return mesh

    def _fronted_faces(self) -> Array:
        """Mirrored faces turn round, to keep their normals."""
        faces, is_mirrored = self.faces.copy(), np.linalg.det(self._transforms()[..., :3]) < 0
        turned = np.repeat(is_mirrored, np.diff(self.face_offsets))
        faces[turned] = faces[turned][:, [0, 2, 1]]
        return faces

    def _triangles(self) -> Array:
        return np.asarray(self.vertices[self._fronted_faces()])

    def _placed(self) -> Iterator[tuple[Mesh, Array]]:
        meshes = [Mesh(mesh) for mesh in self._content.meshes]
        placed = (meshes[number] for number in self._content.placings.meshes)
        return zip(placed, self._transforms(), strict=True)

    def _transforms(self) -> Array:
        """Of shape (N, 3, 4). A hidden instance's takes it to the centre of the others' bounds."""
        transforms = self._content.transforms()
        if not self._content.hides_invalid or not (is_hidden := is_invalid(transforms)).any():
            return transforms
        centre = self.origin if (bounds := self.bounds) is None else bounds.mean(axis=0)
        to_centre = np.column_stack([np.zeros((3, 3)), centre])
        return np.where(is_hidden[:, None, None], to_centre, transforms)

    def _size(self) -> str:
        return f"{len(self.names):,} instances and {super()._size()}"


def _join(parts: list[Any], dtype: type) -> Array:
    return frozen(np.concatenate([np.empty((0, 3), dtype), *parts], dtype=dtype))
