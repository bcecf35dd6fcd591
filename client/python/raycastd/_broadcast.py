"""Broadcasting without expanding: NumPy's rules, spelled as columns that the GPU repeats."""

import math
from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from ._arrays import Array, Shape, flat, reals, vectors, words

Ignore: TypeAlias = tuple[ArrayLike, ArrayLike] | None
#: Flat elements and their repeat. Ray i takes element (i // repeat) % length.
Column: TypeAlias = tuple[Array, int]


class Argument(NamedTuple):
    """An array whose last axis is one element's numbers, and whose others broadcast."""

    name: str
    array: Array
    #: As the caller gave it.
    given: Shape
    dtype: DTypeLike | None = None

    @classmethod
    def of_vectors(cls, name: str, value: ArrayLike) -> "Argument":
        array = vectors(name, value)
        return cls(name, array, array.shape)

    def column(self, shape: Shape) -> Column:
        """A column that holds only the axes from the first to the last along which it varies."""
        array = self.array[(None,) * (len(shape) + 1 - self.array.ndim)]
        varies = [array.shape[axis] > 1 and array.strides[axis] != 0 for axis in range(len(shape))]
        axes = [axis for axis, varying in enumerate(varies) if varying]
        start, end = (axes[0], axes[-1] + 1) if axes else (0, 0)
        array = array[tuple(slice(None if varying else 1) for varying in varies)]
        if 0 not in shape and not all(varies[start:end]):
            kept = [size if start <= axis < end else 1 for axis, size in enumerate(shape)]
            array = np.broadcast_to(array, (*kept, array.shape[-1]))
        return flat(array, self.dtype), math.prod(shape[end:]) if axes else 1


def filters(
    *,
    t_min: ArrayLike = 0,
    t_max: ArrayLike = math.inf,
    radius: ArrayLike = math.inf,
    mask: ArrayLike | None = None,
    ignore: Ignore = None,
) -> dict[str, Argument]:
    """The options that differ from their defaults, by their column in the query."""
    arguments = {}
    for role, name, value, default in (
        ("t_min", "t_min", t_min, 0),
        ("t_max", "t_max", t_max, math.inf),
        ("t_max", "radius", radius, math.inf),
    ):
        if not (isinstance(value, int | float) and value == default):
            array = reals(name, value)
            arguments[role] = Argument(name, array[..., None], array.shape, np.float32)
    if mask is not None:
        bits = words("mask", mask, signed=True)
        arguments["masks"] = Argument("mask", np.asarray(bits)[..., None], bits.shape, np.uint32)
    if ignore is not None:
        if not isinstance(ignore, tuple) or len(ignore) != 2:
            raise TypeError("ignore must be a tuple (instance, primitive)")
        ids = [words(f"ignore[{i}]", part, signed=True) for i, part in enumerate(ignore)]
        halves = [
            Argument(f"ignore[{i}]", np.asarray(a)[..., None], a.shape) for i, a in enumerate(ids)
        ]
        shape = common_shape(halves)
        faces = np.stack(np.broadcast_arrays(*ids), axis=-1)
        arguments["ignore"] = Argument("ignore", faces, shape, np.uint32)
    return arguments


def common_shape(arguments: Sequence[Argument]) -> Shape:
    """The shape that the arguments broadcast to."""
    try:
        return np.broadcast_shapes(*(argument.array.shape[:-1] for argument in arguments))
    except ValueError:
        shapes = ", ".join(f"{a.name} of shape {a.given}" for a in arguments if a.array.ndim > 1)
        raise ValueError(f"these do not broadcast together: {shapes}") from None


def require_within(shape: Shape, arguments: dict[str, Argument]) -> None:
    """Refuses options that would change the shape of a sensor's rays."""
    for argument in arguments.values():
        sizes = argument.array.shape[-2::-1]
        pairs = zip(sizes, reversed(shape), strict=False)
        if len(sizes) > len(shape) or any(size not in (1, full) for size, full in pairs):
            raise ValueError(
                f"{argument.name} of shape {argument.given} does not broadcast to the sensor's "
                f"rays, of shape {shape}"
            )
