"""The batch that each kind of query makes of its arguments."""

from math import prod
from operator import itemgetter
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from ._arguments import filters, vectors
from ._arrays import Shape, flat, number, reals, require
from ._batch import Batch
from ._broadcast import Argument, DeviceColumn, require_within
from ._sensors import Grid, Sensor

Cull: TypeAlias = Literal["front", "back"] | None

#: The options that have a value for each pose of a sensor.
_BY_POSE = ("worlds", "ignore_instance")
_source_of = itemgetter("origins", "directions", "normals", "offset", "cull")


def rays(
    origins: ArrayLike | Sensor,
    directions: ArrayLike | None,
    normals: ArrayLike | None = None,
    offset: float | None = None,
    cull: Cull = None,
    **options: Any,
) -> Batch:
    """`options` are the arguments of `filters`."""
    if isinstance(origins, Sensor) and directions is None:
        if normals is not None or offset is not None:
            raise TypeError("normals and offset are for rays from origins, not for a sensor")
        return culled(_sensed(origins, filters(**options)), cull)
    if isinstance(origins, Sensor) or directions is None:
        raise TypeError("give either origins and directions, or a sensor such as a Pinhole")
    ends = {"origins": vectors("origins", origins), "aims": vectors("directions", directions)}
    return culled(lifted(ends, normals, offset, filters(**options), aim="Directions"), cull)


def lifted(
    columns: dict[str, Argument],
    normals: ArrayLike | None,
    offset: float | None,
    options: dict[str, Argument],
    **source: Any,
) -> Batch:
    """Rays from origins, which move off their surfaces if there are normals."""
    if normals is not None:
        columns["normals"] = vectors("normals", normals)
    elif offset is not None:
        raise ValueError("offset needs normals")
    return Batch.broadcast("Vectors", columns, options, offset=distance("offset", offset), **source)


def _sensed(sensor: Sensor, options: dict[str, Argument]) -> Batch:
    batch = sensor._batch.copy()
    for column in batch.arrays:
        if isinstance(column, DeviceColumn):
            column.wait_for_writers()
    if not options:
        return batch
    by_pose = {role: options.pop(role) for role in _BY_POSE if role in options}
    require_within(batch.shape, options, "the sensor's rays")
    require_within(batch.shape[: batch.pose_rank], by_pose, "the sensor's poses")
    batch.options |= batch.columns(options) | batch.columns(by_pose, batch.pose_rank)
    return batch


def seen(arguments: dict[str, Any]) -> dict[str, Any]:
    """Those of a query's arguments that say what its rays see."""
    names = "t_min", "t_max", "radius", "mask", "world", "ignore_instance", "ignore"
    return {name: arguments[name] for name in names if name in arguments}


def rays_of(arguments: dict[str, Any]) -> Batch:
    return rays(*_source_of(arguments), **seen(arguments))


def points_of(arguments: dict[str, Any]) -> Batch:
    places, options = arguments["points"], filters(**seen(arguments))
    if not isinstance(places, Grid):
        return Batch.broadcast("Points", {"points": vectors("points", places)}, options)
    batch = Batch("Grid", places.shape)
    batch.source = {"lower": places.lower, "upper": places.upper, "shape": places.shape}
    require_within(batch.shape, options, "the grid")
    batch.options |= batch.columns(options)
    return batch


def sums(batch: Batch, weights: ArrayLike | None, **more: bool) -> tuple[dict[str, Any], Shape]:
    """The model's `Sums` over each result's rays, and the shape of those."""
    size = batch.rays_each
    spelled: dict[str, Any] = {"group_size": size, "channels": 1, "cosine": False, **more}
    if weights is None:
        return spelled, batch.shape
    batch.note(weights)
    values = reals("weights", weights)
    if values.ndim not in (1, 2) or len(values) != size:
        raise ValueError(f"weights must have shape ({size},) or ({size}, K), not {values.shape}")
    require("weights", values, abs(values) <= np.finfo(np.float32).max, "not a finite float32")
    spelled["channels"] = prod(values.shape[1:])
    spelled["weights"] = batch.column(flat(values, np.float32), 1)
    return spelled, batch.shape + values.shape[1:]


def culled(batch: Batch, cull: Cull) -> Batch:
    if cull is not None and not (isinstance(cull, str) and cull in ("front", "back")):
        raise ValueError(f'cull is {cull!r}, not "front", "back" or None')
    batch.options["cull"] = cull or "none"
    return batch


def distance(name: str, value: float | None) -> float | None:
    return None if value is None else number(name, value)
