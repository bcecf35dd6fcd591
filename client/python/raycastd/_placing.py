"""From a list of instances and arrays of them to a scene."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from itertools import groupby
from typing import TYPE_CHECKING, Any

import numpy as np

from . import _arguments, _foreign
from ._arrays import U32_MAX, Array, integer, reals, require, transforms
from ._broadcast import Argument, DeviceArgument, HostArgument, common_shape, on_host, snapshots
from ._content import MeshContent, Placings, SceneContent
from ._mesh import Instance, Instances, Mesh, upload_mesh
from ._scene import Scene

if TYPE_CHECKING:
    from ._client import Client


def upload_scene(
    client: Client,
    items: Iterable[Any],
    origin: Sequence[float] | None,
    hides_invalid: bool,
) -> Scene:
    """Checks the instances, and sends the scene and any of its meshes that the client lacks."""
    if _foreign.is_scene(items):
        parts = _foreign.scene_parts(items)
        items = [Instance(mesh, transform, name=name) for mesh, transform, name in parts]
    if isinstance(items, Instance | Instances) or _foreign.is_mesh(items):
        raise TypeError(f"instances must be a list, not one {type(items).__name__}")
    builder = _Builder(client)
    for are_arrays, run in groupby(enumerate(items), lambda pair: isinstance(pair[1], Instances)):
        (builder.add_arrays if are_arrays else builder.add_singles)(list(run))
    content = SceneContent(
        client,
        [mesh.on(client) for mesh in builder.numbers],
        builder.placings(),
        origin,
        hides_invalid,
    )
    content.uploaded = content.send(builder.runs)
    if builder.runs:
        content.device = builder.runs[0][2][0][0].device
        content.placings = content.placings._replace(transforms=None)
    return Scene(content)


class _Builder:
    def __init__(self, client: Client) -> None:
        self.client = client
        self.numbers: dict[MeshContent, int] = {}
        #: Meshes, transforms, masks, labels and worlds, for each run of instances.
        self.columns: list[tuple[Array, ...]] = []
        self.names: list[str] = []
        self.runs: list[Any] = []
        #: Other libraries' objects and their uploads, by `id`. Holding each keeps its id its own.
        self.foreign: dict[int, tuple[object, Mesh | Scene]] = {}

    def number(self, index: int, item: object, mesh: object) -> int:
        if not isinstance(mesh, Mesh | Scene):
            if id(mesh) not in self.foreign:
                self.foreign[id(mesh)] = mesh, self.upload(index, item, mesh)
            _, mesh = self.foreign[id(mesh)]
        joined = mesh._joined if isinstance(mesh, Scene) else mesh
        return self.numbers.setdefault(joined._content, len(self.numbers))

    def upload(self, index: int, item: object, mesh: Any) -> Mesh | Scene:
        if _foreign.is_mesh(mesh):
            return upload_mesh(self.client, mesh, None, None, False)
        if _foreign.is_scene(mesh):
            return upload_scene(self.client, mesh, None, False)
        raise TypeError(f"instances[{index}] must be a Mesh or an Instance of one, not {item!r}")

    def add_singles(self, items: list[tuple[int, Any]]) -> None:
        instances = {i: item if isinstance(item, Instance) else Instance(item) for i, item in items}
        self.columns.append(
            (
                np.array([self.number(i, item, instances[i].mesh) for i, item in items]),
                _stack(instances),
                _integers("mask", instances, -(2**31), U32_MAX),
                _integers("label", instances, -(2**63), 2**63 - 1),
                _integers("world", instances, -1, U32_MAX),
            )
        )
        self.names += [instance.name for instance in instances.values()]

    def add_arrays(self, items: list[tuple[int, Any]]) -> None:
        for index, item in items:
            poses = _arguments.transforms("transforms", item.transforms)
            tables = [
                on_host(_arguments.ids("masks", U32_MAX if item.masks is None else item.masks)),
                _labels(0 if item.labels is None else item.labels),
                on_host(_arguments.ids("worlds", U32_MAX if item.worlds is None else item.worlds)),
            ]
            shape = common_shape([poses, *tables])
            count = math.prod(shape)
            spread = [np.broadcast_to(table.array[..., 0], shape).reshape(-1) for table in tables]
            matrices = np.broadcast_to(self.on_host(poses, shape), (*shape, 12)).reshape(-1, 3, 4)
            self.columns.append(
                (np.full(count, self.number(index, item, item.mesh)), matrices, *spread)
            )
            self.names += [""] * count

    def on_host(self, poses: Argument, shape: tuple[int, ...]) -> Array:
        """The transforms, or stand-ins for those that stay on a device."""
        if (
            not isinstance(poses, DeviceArgument)
            or (arena := self.client._arena(poses.device)).obstacle
        ):
            return on_host(poses).array
        self.runs.append((len(self.names), arena, snapshots(poses, shape, arena)))
        return np.eye(3, 4).reshape(12)

    def placings(self) -> Placings:
        none = np.empty(0, np.int64)
        parts = zip((none, np.empty((0, 3, 4)), none, none, none), *self.columns, strict=True)
        meshes, matrices, masks, labels, worlds = map(np.concatenate, parts)
        meshes, masks, worlds = (column.astype(np.uint32) for column in (meshes, masks, worlds))
        has_worlds = (worlds != U32_MAX).any()
        return Placings(
            meshes, matrices, masks, labels, tuple(self.names), worlds if has_worlds else None
        )


def _labels(value: Any) -> HostArgument:
    array = reals("labels", value)
    with np.errstate(invalid="ignore"):
        labels = array.astype(np.int64)
    require("labels", array, (labels == array) & ((labels < 0) == (array < 0)), "not an int64")
    return HostArgument("labels", labels[..., None], labels.shape)


def _integers(attribute: str, instances: dict[int, Instance], least: int, most: int) -> Array:
    values = ((index, getattr(instance, attribute)) for index, instance in instances.items())
    checked = [
        -1
        if value is None and attribute == "world"
        else integer(f"the {attribute} of instances[{index}]", value, least=least, most=most)
        for index, value in values
    ]
    return np.array(checked, np.int64)


def _stack(instances: dict[int, Instance]) -> Array:
    """The transforms, of shape (N, 3, 4)."""
    given: list[Any] = [instance.transform for instance in instances.values()]
    try:
        stacked = transforms("transforms", given)
        if stacked.shape == (len(instances), 3, 4):
            return stacked
    except (TypeError, ValueError):
        pass
    # One by one, which takes mixed shapes and names the one that is wrong.
    stacked = np.empty((len(instances), 3, 4))
    for row, index in enumerate(instances):
        name = f"the transform of instances[{index}]"
        matrix = transforms(name, given[row])
        if matrix.ndim != 2:
            raise ValueError(f"{name} must be one matrix, not an array of {matrix.shape[:-2]}")
        stacked[row] = matrix
    return stacked
