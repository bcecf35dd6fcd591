"""Scenes."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from . import _native
from ._arrays import Array, flat, frozen, transforms, words
from ._geometry import Geometry
from ._mesh import Instance, Mesh

if TYPE_CHECKING:
    from ._client import Client


class Scene(Geometry):
    """Instances of meshes, from `Client.scene` or `Client.load`.

    To move an instance, make a new scene; that sends no mesh again. `vertices`, `faces` and
    `face_normals` join all instances in world space, so they are as large as that sounds.
    """

    def __init__(
        self, client: Client, items: Iterable[Instance | Mesh], origin: Sequence[float] | None
    ) -> None:
        instances = [_instance(index, item) for index, item in enumerate(items)]
        numbers: dict[Mesh, int] = {}
        listed = [numbers.setdefault(instance.mesh, len(numbers)) for instance in instances]
        # Handles of its own let the caller close theirs.
        self._meshes = [mesh._twin(client) for mesh in numbers]
        self._numbers = np.array(listed, np.uint32)
        self._transforms = _stack(instances)
        self._masks = words("masks", [instance.mask for instance in instances], signed=True)
        self._labels = np.array([instance.label for instance in instances], np.int64)
        self._names = tuple(instance.name for instance in instances)
        self._origin = origin
        self._belong_to(client)
        self._uploaded = self._upload()

    @cached_property
    def instances(self) -> tuple[Instance, ...]:
        """The instances as `Hits.instance` numbers them, each with a 4 x 4 transform."""
        self._check_open()
        meshes = [mesh._twin(self._client) for mesh in self._meshes]
        last_rows = np.broadcast_to([0.0, 0.0, 0.0, 1.0], (len(self._numbers), 1, 4))
        matrices = frozen(np.concatenate([self._transforms, last_rows], axis=1))
        columns = self._numbers, matrices, self._masks.tolist(), self._labels.tolist(), self._names
        return tuple(
            Instance(meshes[number], matrix, mask=mask, label=label, name=name)
            for number, matrix, mask, label, name in zip(*columns, strict=True)
        )

    @property
    def names(self) -> tuple[str, ...]:
        """Each instance's name, which for a glTF file is its node's; empty where it has none."""
        return self._names

    @cached_property
    def vertices(self) -> NDArray[np.float64]:
        """Shape (V, 3): each instance's vertices in turn."""
        parts = [mesh.vertices @ matrix[:, :3].T + matrix[:, 3] for mesh, matrix in self._placed()]
        return _join(parts, np.float64)

    @cached_property
    def faces(self) -> NDArray[np.int64]:
        """Shape (F, 3), into `vertices`. A hit's face is `face_offsets[instance] + primitive`."""
        parts, first = [], 0
        for mesh, _ in self._placed():
            parts.append(mesh.faces.astype(np.int64) + first)
            first += len(mesh.vertices)
        return _join(parts, np.int64)

    @cached_property
    def face_normals(self) -> NDArray[np.float32]:
        """Shape (F, 3): unit normals as hits have them, or zero for a face with no area."""
        parts = []
        for mesh, matrix in self._placed():
            normals = mesh.face_normals @ np.linalg.inv(matrix[:, :3])
            lengths = np.linalg.norm(normals, axis=1, keepdims=True)
            parts.append(normals / np.where(lengths > 0, lengths, 1))
        return _join(parts, np.float32)

    def _placed(self) -> Iterator[tuple[Mesh, Array]]:
        self._check_open()
        meshes = (self._meshes[number] for number in self._numbers)
        return zip(meshes, self._transforms, strict=True)

    def _face_counts(self) -> Array:
        counts = np.array([mesh._settings.face_count for mesh in self._meshes], np.int64)
        return counts.take(self._numbers)

    def _upload(self) -> _native.Handle:
        return self._client._session.scene(
            [mesh._native for mesh in self._meshes],
            flat(self._numbers, np.uint32),
            flat(self._transforms, np.float64),
            flat(self._masks, np.uint32),
            self._origin,
        )

    def _release(self, *, flush: bool) -> None:
        for mesh in self._meshes:
            mesh._release(flush=False)
        vars(self).pop("instances", None)
        super()._release(flush=flush)

    def __getstate__(self) -> dict[str, Any]:
        self._check_open()
        names = (
            "_client",
            "_origin",
            "_meshes",
            "_numbers",
            "_transforms",
            "_masks",
            "_labels",
            "_names",
        )
        return {name: getattr(self, name) for name in names}

    def __repr__(self) -> str:
        faces = self._face_counts().sum()
        return f"<raycastd.Scene of {len(self._numbers):,} instances and {faces:,} faces>"


def _instance(index: int, item: Instance | Mesh) -> Instance:
    instance = Instance(item) if isinstance(item, Mesh) else item
    if not isinstance(instance, Instance) or not isinstance(instance.mesh, Mesh):
        raise TypeError(f"instances[{index}] must be a Mesh or an Instance of one, not {item!r}")
    if not isinstance(instance.label, int | np.integer):
        raise TypeError(f"the label of instances[{index}] must be an integer; text goes in name")
    return instance


def _stack(instances: list[Instance]) -> Array:
    """The transforms, of shape (N, 3, 4)."""
    try:
        given: list[Any] = [instance.transform for instance in instances]
        stacked = transforms("transforms", given)
        if stacked.shape == (len(instances), 3, 4):
            return stacked
    except (TypeError, ValueError):
        pass
    # One by one, which takes mixed shapes and names the one that is wrong.
    stacked = np.empty((len(instances), 3, 4))
    for index, instance in enumerate(instances):
        name = f"the transform of instances[{index}]"
        matrix = transforms(name, instance.transform)
        if matrix.ndim != 2:
            raise ValueError(f"{name} must be one matrix, not an array of {matrix.shape[:-2]}")
        stacked[index] = matrix
    return stacked


def _join(parts: list[Any], dtype: type) -> Array:
    return frozen(np.concatenate([np.empty((0, 3), dtype), *parts], dtype=dtype))
