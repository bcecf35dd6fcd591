"""Each kind of array argument, checked, on the host or on a device."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from . import _arrays, _native
from ._arrays import Array, Shape, flat, reals, words
from ._broadcast import Argument, DeviceArgument, HostArgument, Part, common_shape
from ._device import is_on_device, take
from ._native import Tensor

Ignore: TypeAlias = tuple[ArrayLike, ArrayLike] | None


class Poses:
    """Positions of shape (..., 3) and quaternions of shape (..., 4), which broadcast together.

    It stands in for transforms or poses. `order` is "xyzw" or "wxyz", and a quaternion may have any
    length.
    """

    def __init__(
        self, positions: ArrayLike, quaternions: ArrayLike, order: Literal["xyzw", "wxyz"] = "xyzw"
    ) -> None:
        if order not in ("xyzw", "wxyz"):
            raise ValueError(f'order is {order!r}, not "xyzw" or "wxyz"')
        self.positions, self.quaternions, self.order = positions, quaternions, order


Transforms: TypeAlias = ArrayLike | Poses

#: A part's name for errors, its value, its name in the model, and the shapes that it may end in.
_Given: TypeAlias = tuple[str, Any, str, Sequence[Shape]]


def _whole(
    convert: Callable[[str, Any], HostArgument], name: str, value: Any, *endings: Shape
) -> Argument:
    """Of one array. `convert` checks its values if it is on the host. Otherwise the device does."""
    if not is_on_device(value):
        return convert(name, value)
    part = _part(name, take(name, value), "Whole", endings)
    return DeviceArgument(name, [part], part.shape, [value], partial(convert, name))


def _of_parts(convert: Callable[..., HostArgument], *given: _Given) -> Argument:
    """As `_whole`, of several arrays that broadcast together."""
    sources = [value for _, value, _, _ in given if is_on_device(value)]
    if not sources:
        return convert(*(value for _, value, _, _ in given))
    alone = []
    for name, value, role, endings in given:
        is_source = any(value is source for source in sources)
        array = take(name, value) if is_source else reals(name, value).copy()
        part = _part(name, array, role, endings)
        alone.append(DeviceArgument(name, [part], part.shape, (), convert))
    parts = [one.parts[0] for one in alone]
    return DeviceArgument(alone[0].name, parts, common_shape(alone), sources, convert)


def _part(name: str, array: Tensor | Array, role: str, endings: Sequence[Shape]) -> Part:
    shape = array.shape
    _require_ending(name, shape, endings)
    return Part(array, role, shape[: len(shape) - len(endings[0])])


def _require_ending(name: str, shape: Shape, endings: Sequence[Shape]) -> None:
    if endings[0] and shape[-len(endings[0]) :] not in endings:
        wanted = " or ".join(f"(..., {', '.join(map(str, ending))})" for ending in endings)
        raise ValueError(f"{name} must have shape {wanted}, not {shape}")


def vectors(name: str, value: ArrayLike) -> Argument:
    return _whole(_vectors, name, value, (3,))


def _vectors(name: str, value: ArrayLike) -> HostArgument:
    array = _arrays.vectors(name, value)
    return HostArgument(name, array, array.shape)


def table(name: str, value: ArrayLike) -> Argument:
    """Of shape (N, 3)."""
    argument = vectors(name, value if is_on_device(value) else _arrays.table(name, value))
    if len(argument.shape) != 1:
        raise ValueError(f"{name} must have shape (N, 3), not {argument.given}")
    return argument


def _distances(name: str, value: ArrayLike) -> HostArgument:
    array = reals(name, value)
    return HostArgument(name, array[..., None], array.shape, np.float32)


def reals_by_ray(name: str, value: ArrayLike) -> Argument:
    return _whole(_distances, name, value, ())


def ids(name: str, value: ArrayLike) -> Argument:
    """Whole numbers of 32 bits, of which -1 stands for all."""
    return _without_bools(_whole(_ids, name, value, ()), name)


def _without_bools(argument: Argument, *names: str) -> Argument:
    """Each of its parts has one of the `names`. On the host, `words` has checked them."""
    if isinstance(argument, DeviceArgument):
        for name, part in zip(names, argument.parts, strict=True):
            _arrays.refuse_bools(name, part.array)
    return argument


def _ids(name: str, value: ArrayLike) -> HostArgument:
    array = np.asarray(words(name, value, signed=True))
    return HostArgument(name, array[..., None], array.shape, np.uint32)


def _faces(instances: ArrayLike, primitives: ArrayLike) -> HostArgument:
    halves = [_ids("ignore[0]", instances), _ids("ignore[1]", primitives)]
    shape = common_shape(halves)
    faces = np.concatenate(np.broadcast_arrays(*(half.array for half in halves)), axis=-1)
    return HostArgument("ignore", faces, shape, np.uint32)


def transforms(name: str, value: Transforms | None) -> Argument:
    """On the host, a copy with 12 numbers an element. `None` moves nothing."""
    if not isinstance(value, Poses):
        return _whole(_matrices, name, value, (4, 4), (3, 4))
    return _of_parts(
        partial(_poses, name, value.order),
        ("positions", value.positions, "Position", [(3,)]),
        ("quaternions", value.quaternions, f"Quaternion{value.order.title()}", [(4,)]),
    )


def of_matrices(name: str, matrices: Array) -> HostArgument:
    """From shape (..., 3, 4)."""
    return HostArgument(
        name, matrices.reshape(*matrices.shape[:-2], 12), matrices.shape, np.float64
    )


def _matrices(name: str, value: ArrayLike | None) -> HostArgument:
    return of_matrices(name, _arrays.transforms(name, value))


def _poses(name: str, order: str, positions: ArrayLike, quaternions: ArrayLike) -> HostArgument:
    turns = reals("quaternions", quaternions)
    _require_ending("quaternions", turns.shape, [(4,)])
    turns = turns[..., [order.index(axis) for axis in "xyzw"]]
    halves = [_vectors("positions", positions), HostArgument("quaternions", turns, turns.shape)]
    shape = common_shape(halves)
    spread = (np.broadcast_to(half.array, (*shape, half.given[-1])) for half in halves)
    return of_matrices(
        name, _native.poses(*(flat(a, np.float64) for a in spread)).reshape(*shape, 3, 4)
    )


def lenses(intrinsics: ArrayLike) -> Argument:
    return _whole(_lenses, "intrinsics", intrinsics, (3, 3))


def _lenses(name: str, value: ArrayLike) -> HostArgument:
    matrices = reals(name, value)
    _require_ending(name, matrices.shape, [(3, 3)])
    array = _native.lenses(flat(matrices, np.float64)).reshape(*matrices.shape[:-2], 4)
    return HostArgument(name, array, matrices.shape, np.float32)


def filters(
    *,
    t_min: ArrayLike = 0,
    t_max: ArrayLike = math.inf,
    radius: ArrayLike = math.inf,
    mask: ArrayLike | None = None,
    ignore: Ignore = None,
    world: ArrayLike | None = None,
    ignore_instance: ArrayLike | None = None,
) -> dict[str, Argument]:
    """The options that differ from their defaults, by their column in the query."""
    arguments = {}
    for role, name, value, default in (
        ("t_min", "t_min", t_min, 0),
        ("t_max", "t_max", t_max, math.inf),
        ("t_max", "radius", radius, math.inf),
    ):
        if not (isinstance(value, (int, float)) and value == default):
            arguments[role] = reals_by_ray(name, value)
    for role, name, numbers in (
        ("masks", "mask", mask),
        ("worlds", "world", world),
        ("ignore_instance", "ignore_instance", ignore_instance),
    ):
        if numbers is not None:
            arguments[role] = ids(name, numbers)
    if ignore is not None:
        if not isinstance(ignore, tuple) or len(ignore) != 2:
            raise TypeError("ignore must be a tuple (instance, primitive)")
        halves: list[_Given] = [
            ("ignore[0]", ignore[0], "Instance", [()]),
            ("ignore[1]", ignore[1], "Primitive", [()]),
        ]
        arguments["ignore"] = _without_bools(_of_parts(_faces, *halves), "ignore[0]", "ignore[1]")
    return arguments
