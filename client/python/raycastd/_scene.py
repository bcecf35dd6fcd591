"""Scenes."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, cast

import numpy as np
from numpy.typing import NDArray

from ._arrays import Array, frozen, integer, transforms
from ._content import MeshContent, Placings, SceneContent
from ._geometry import Geometry
from ._handle import remembered
from ._mesh import Instance, Mesh

if TYPE_CHECKING:
    from ._client import Client


class Scene(Geometry):
    """Instances of meshes, from `Client.scene` or `Client.load`.

    To move an instance, make a new scene; that sends no mesh again. `vertices`, `faces` and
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
        matrices = frozen(np.concatenate([placings.transforms, last_rows], axis=1))
        masks, labels = placings.masks.tolist(), placings.labels.tolist()
        columns = placings.meshes, matrices, masks, labels, placings.names
        return tuple(
            Instance(meshes[number], matrix, mask=mask, label=label, name=name)
            for number, matrix, mask, label, name in zip(*columns, strict=True)
        )

    @property
    def names(self) -> tuple[str, ...]:
        """Each instance's name, which for a glTF file is its node's; empty where it has none."""
        return self._content.placings.names

    @property
    @remembered
    def vertices(self) -> NDArray[np.float64]:
        """Shape (V, 3): each instance's vertices in turn."""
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
            normals = mesh.face_normals @ np.linalg.inv(matrix[:, :3])
            lengths = np.linalg.norm(normals, axis=1, keepdims=True)
            parts.append(normals / np.where(lengths > 0, lengths, 1))
        return _join(parts, np.float32)

    def _placed(self) -> Iterator[tuple[Mesh, Array]]:
        placings = self._content.placings
        meshes = [Mesh(mesh) for mesh in self._content.meshes]
        return zip((meshes[number] for number in placings.meshes), placings.transforms, strict=True)

    def _size(self) -> str:
        return f"{len(self.names):,} instances and {super()._size()}"


def upload_scene(
    client: Client, items: Iterable[Instance | Mesh], origin: Sequence[float] | None
) -> Scene:
    """Checks the instances, and sends the scene and any of its meshes that the client lacks."""
    if isinstance(items, Instance | Geometry):
        raise TypeError(f"instances must be a list, not one {type(items).__name__}")
    instances = [_instance(index, item) for index, item in enumerate(items)]
    numbers: dict[MeshContent, int] = {}
    listed = [numbers.setdefault(instance.mesh._content, len(numbers)) for instance in instances]
    placings = Placings(
        np.array(listed, np.uint32),
        _stack(instances),
        _integers("mask", instances, -(2**31), 2**32 - 1).astype(np.uint32),
        _integers("label", instances, -(2**63), 2**63 - 1),
        tuple(instance.name for instance in instances),
    )
    scene = Scene(SceneContent(client, [mesh.on(client) for mesh in numbers], placings, origin))
    _ = scene._native
    return scene


def _instance(index: int, item: Instance | Mesh) -> Instance:
    instance = item if isinstance(item, Instance) else Instance(item)
    if isinstance(instance.mesh, Scene):
        raise TypeError(
            f"instances[{index}] is a Scene, and scenes do not nest; add its instances, or join it "
            "into one mesh with client.mesh(scene.vertices, scene.faces)"
        )
    if not isinstance(instance.mesh, Mesh):
        raise TypeError(f"instances[{index}] must be a Mesh or an Instance of one, not {item!r}")
    return instance


def _integers(attribute: str, instances: list[Instance], least: int, most: int) -> Array:
    values = (getattr(instance, attribute) for instance in instances)
    checked = [
        integer(f"the {attribute} of instances[{index}]", value, least=least, most=most)
        for index, value in enumerate(values)
    ]
    return np.array(checked, np.int64)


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
