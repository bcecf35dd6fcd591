"""Refitting a scene."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from . import _arguments
from ._arrays import flat, reals, require
from ._broadcast import DeviceArgument, on_host, snapshots
from ._content import MeshContent, SceneContent
from ._device import is_on_device, take, to_device
from ._mesh import Mesh
from ._native import Arena

#: A scene that has more arrays of transforms on a device, from partial refits, joins them.
_MOST_ARRAYS = 16


def hides(invalid: object) -> bool:
    if invalid not in ("raise", "hide"):
        raise ValueError(f'invalid is {invalid!r}, not "raise" or "hide"')
    return invalid == "hide"


def refit(
    old: SceneContent,
    transforms: Any,
    which: Any,
    replaced: Mapping[Mesh, Mesh] | None,
    hides_invalid: bool,
) -> SceneContent:
    if transforms is None and which is not None:
        raise TypeError("which needs transforms")
    meshes = _replace(old, replaced) if replaced else old.meshes
    moves, arena, device = (None, None), None, old.device
    if transforms is not None:
        moves, arena, device = _moves(old, transforms, which)
    natives = [mesh.native for mesh in meshes] if replaced else None
    placings = old.placings if transforms is None else old.placings._replace(transforms=None)

    new = SceneContent(old.client, meshes, placings, old.native.origin, hides_invalid)
    new.uploaded = old.native.refit_scene(natives, moves, arena, hides_invalid)
    new.device, new.first_meshes = device, old.first_meshes
    if not replaced or all(
        a.settings.face_count == b.settings.face_count
        for a, b in zip(meshes, old.meshes, strict=True)
    ):
        new.tables = old.tables
    if new.uploaded.array_count > _MOST_ARRAYS:
        new.uploaded, _ = new.merged()
    return new


def _replace(scene: SceneContent, replaced: Mapping[Mesh, Mesh]) -> list[MeshContent]:
    if not isinstance(replaced, Mapping) or not all(
        isinstance(mesh, Mesh) for pair in replaced.items() for mesh in pair
    ):
        raise TypeError("meshes must be a dict from the scene's meshes to their replacements")
    new = {old._content: new._content.on(scene.client) for old, new in replaced.items()}
    if new.keys() - {*scene.meshes, *scene.first_meshes}:
        raise ValueError("meshes has a key that is no mesh of the scene")
    pairs = zip(scene.meshes, scene.first_meshes, strict=True)
    return [new.get(mesh) or new.get(first) or mesh for mesh, first in pairs]


def _moves(
    scene: SceneContent, transforms: Any, which: Any
) -> tuple[Any, Arena | None, int | None]:
    """The transforms and their instances for the native module, and where those lie."""
    poses, total = _arguments.transforms("transforms", transforms), len(scene.labels)
    device = poses.device if isinstance(poses, DeviceArgument) else scene.device
    listed = take("which", which) if is_on_device(which) else None
    if device is None and listed is not None:
        device = listed.device
    arena = None if device is None else scene.client._arena(device)
    if arena is None or arena.obstacle:
        arena = device = listed = None

    chosen: Any
    if listed is not None and arena is not None:
        if listed.dtype == "bool":
            raise TypeError(
                "which must hold the instances' numbers where it lies on a device, not bool"
            )
        [chosen], count = arena.snapshots([listed]), math.prod(listed.shape)
    elif which is None or isinstance(which, slice):
        run = range(total)[which or slice(None)]
        chosen, count = (run.start, run.step) if len(run) > 1 else (max(run.start, 0), 1), len(run)
    else:
        numbers = _numbers(which, total)
        chosen, count = numbers if arena is None else to_device(arena, numbers), len(numbers)

    given = math.prod(poses.shape)
    if given not in (1, count):
        raise ValueError(f"transforms has {given} transforms for {count} instances")
    shape = poses.shape if given == count else (*poses.shape, count)
    if arena is not None:
        return (snapshots(poses, shape, arena, (3, 4)), chosen), arena, device
    return (
        (flat(np.broadcast_to(on_host(poses).array, (*shape, 12)), np.float64), chosen),
        None,
        None,
    )


def _numbers(which: Any, total: int) -> Any:
    array = reals("which", which)
    if array.dtype.kind == "b":
        if array.size != total:
            raise ValueError(f"which has {array.size} flags for {total} instances")
        array = np.flatnonzero(array)
    good = (array >= -total) & (array < total) & (array == np.floor(array))
    require("which", array, good, f"not the number of one of {total} instances")
    return flat(array.astype(np.int64) % max(total, 1), np.uint32)
