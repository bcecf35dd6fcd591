"""Broadcasting without expanding: NumPy's rules, spelled as columns that the GPU repeats."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from ._arrays import Array, Shape, flat, reals, vectors, words

Cull: TypeAlias = Literal["front", "back"] | None
Ignore: TypeAlias = tuple[ArrayLike, ArrayLike] | None
#: Flat elements and their repeat. Ray i takes element (i // repeat) % length.
Column: TypeAlias = tuple[Array, int]


@dataclass
class Batch:
    """Rays or points as the native module takes them; see `src/batch.rs`."""

    source: str
    #: Of the results.
    shape: Shape
    origins: Column | None = None
    aims: Column | None = None
    normals: Column | None = None
    poses: Array | None = None
    t_min: Column | None = None
    t_max: Column | None = None
    mask: Column | None = None
    ignore: Column | None = None
    cull: Cull = None
    offset: float | None = None
    margin: float | None = None
    integers: Sequence[int] = (0, 0)
    lens: Sequence[float] = (0, 0, 0, 0)
    angles: tuple[Sequence[float], Sequence[float]] = ((), ())

    def add(self, arguments: dict[str, "Argument"], *, rays_each: int = 1) -> "Batch":
        """Sets columns from arguments that broadcast to the shape, where each result stands for
        `rays_each` rays."""
        for role, argument in arguments.items():
            elements, repeat = argument.column(self.shape)
            setattr(self, role, (elements, repeat * rays_each))
        return self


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

    def expanded(self, shape: Shape) -> Column:
        """A column with an element for every result."""
        full = (*shape, self.array.shape[-1])
        array = self.array if self.array.shape == full else np.broadcast_to(self.array, full)
        return flat(array, self.dtype), 1

    def column(self, shape: Shape, *, spanning: bool = False) -> Column:
        """A column that holds only the axes from the first to the last along which it varies.

        A `spanning` one goes round just once in the batch, and so tells the batch's size.
        """
        if 0 in shape:
            return self.expanded(shape)
        array = self.array[(None,) * (len(shape) + 1 - self.array.ndim)]
        varies = [array.shape[axis] > 1 and array.strides[axis] != 0 for axis in range(len(shape))]
        axes = [axis for axis, varying in enumerate(varies) if varying]
        start, end = (0 if spanning else axes[0], axes[-1] + 1) if axes else (0, 0)
        array = array[tuple(slice(None if varying else 1) for varying in varies)]
        kept = tuple(shape[axis] if start <= axis < end else 1 for axis in range(len(shape)))
        elements, _ = self._replace(array=array).expanded(kept)
        return elements, math.prod(shape[end:]) if axes or spanning else 1


def filters(
    *,
    t_min: ArrayLike = 0,
    t_max: ArrayLike = math.inf,
    radius: ArrayLike = math.inf,
    mask: ArrayLike | None = None,
    ignore: Ignore = None,
) -> dict[str, Argument]:
    """The options that differ from their defaults, by their column in `Batch`."""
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
        arguments["mask"] = Argument("mask", np.asarray(bits)[..., None], bits.shape, np.uint32)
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


def broadcast(source: str, arguments: dict[str, Argument]) -> Batch:
    """A batch with one ray or point for each element of the arguments' common shape."""
    shape = common_shape(list(arguments.values()))
    batch = Batch(source, shape).add(arguments)
    # A batch is as large as its longest column, and views from np.broadcast_to all come out short.
    count = math.prod(shape)
    columns = ((getattr(batch, role), argument) for role, argument in arguments.items())
    if all(len(column[0]) // a.array.shape[-1] * column[1] < count for column, a in columns):
        batch.origins = arguments["origins"].column(shape, spanning=True)
    return batch


def restrict(batch: Batch, arguments: dict[str, Argument]) -> Batch:
    """Adds options to a batch whose shape they may not change."""
    for argument in arguments.values():
        sizes = argument.array.shape[-2::-1]
        pairs = zip(sizes, reversed(batch.shape), strict=False)
        if len(sizes) > len(batch.shape) or any(size not in (1, full) for size, full in pairs):
            raise ValueError(
                f"{argument.name} of shape {argument.given} does not broadcast to the sensor's "
                f"rays, of shape {batch.shape}"
            )
    return batch.add(arguments)
