"""Broadcasting without expanding: NumPy's rules, spelled as columns that the GPU repeats."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import DTypeLike

from ._arrays import Array, Shape, flat
from ._device import take, to_device, to_host
from ._native import Arena, Tensor


class HostArgument(NamedTuple):
    """An array whose last axis is one element's numbers, and whose others broadcast."""

    name: str
    array: Array
    #: As the caller gave it.
    given: Shape
    dtype: DTypeLike | None = None

    @property
    def shape(self) -> Shape:
        return self.array.shape[:-1]

    def column(self, shape: Shape) -> tuple[Array, int]:
        """Flat elements and their repeat: ray i takes element (i // repeat) % length.

        It holds only the axes from the first to the last along which it varies.
        """
        if self.array.ndim == 1 or (self.shape == shape and self.array.flags.c_contiguous):
            return flat(self.array, self.dtype), 1
        array = self.array[(None,) * (len(shape) + 1 - self.array.ndim)]
        varies = [array.shape[axis] > 1 and array.strides[axis] != 0 for axis in range(len(shape))]
        start, end = _varying(varies)
        array = array[tuple(slice(None if varying else 1) for varying in varies)]
        if 0 not in shape and not all(varies[start:end]):
            kept = [size if start <= axis < end else 1 for axis, size in enumerate(shape)]
            array = np.broadcast_to(array, (*kept, array.shape[-1]))
        return flat(array, self.dtype), math.prod(shape[end:]) if end else 1


class Part(NamedTuple):
    """An array that gives one of the model's `Part`s of each element, in its last axes."""

    array: Tensor | Array
    name: str
    #: Its other axes.
    shape: Shape

    def fills(self, shape: Shape) -> bool:
        """Whether it is a contiguous array on a device that needs no broadcasting."""
        return self.shape == shape and isinstance(self.array, Tensor) and self.array.is_contiguous

    def steps(self, shape: Shape) -> list[int]:
        """Its strides once it is broadcast to `shape`: zero where it does not vary."""
        own = [
            size > 1 and step for size, step in zip(self.shape, self.array.strides, strict=False)
        ]
        return [0] * (len(shape) - len(own)) + own

    def spread(self, shape: Shape, kept: slice, arena: Arena) -> tuple[Tensor, str]:
        """Broadcast to `shape` on the device, with only the `kept` axes of that."""
        tensor = self.array if isinstance(self.array, Tensor) else to_device(arena, self.array)
        if self.shape == shape == shape[kept]:
            return tensor, self.name
        steps, inner = self._replace(array=tensor).steps(shape), len(self.shape)
        sizes = (*shape[kept], *tensor.shape[inner:])
        return tensor.view(sizes, (*steps[kept], *tensor.strides[inner:])), self.name


class DeviceArgument(NamedTuple):
    """Parts, of which one or more lie on a device."""

    name: str
    parts: Sequence[Part]
    shape: Shape
    #: The caller's own arrays on the device.
    sources: Sequence[Any]
    #: Makes the same argument of the parts on the host.
    convert: Callable[..., HostArgument]

    @property
    def given(self) -> Shape:
        return self.parts[0].array.shape

    @property
    def device(self) -> int:
        return next(part.array.device for part in self.parts if isinstance(part.array, Tensor))

    def on_host(self) -> HostArgument:
        arrays = (part.array for part in self.parts)
        return self.convert(*(to_host(a) if isinstance(a, Tensor) else a for a in arrays))

    def column(self, shape: Shape) -> tuple["DeviceColumn", int]:
        if self.parts[0].fills(shape):
            return DeviceColumn(self, shape, slice(None)), 1
        start, end = _varying(
            [any(axis) for axis in zip(*(p.steps(shape) for p in self.parts), strict=True)]
        )
        return DeviceColumn(self, shape, slice(start, end)), math.prod(shape[end:]) if end else 1


class DeviceColumn:
    """The `kept` axes of an argument that is broadcast to `shape`. It pickles as a host array."""

    def __init__(self, argument: DeviceArgument, shape: Shape, kept: slice) -> None:
        self.argument, self.shape, self.kept = argument, shape, kept

    def parts(self, arena: Arena) -> list[tuple[Tensor, str]]:
        return [part.spread(self.shape, self.kept, arena) for part in self.argument.parts]

    def on_host(self) -> Array:
        host = self.argument.on_host()
        whole = np.broadcast_to(host.array, (*self.shape, host.array.shape[-1]))
        axes = range(len(self.shape))
        return flat(
            whole[tuple(slice(None if axis in axes[self.kept] else 1) for axis in axes)], host.dtype
        )

    def wait_for_writers(self) -> None:
        """For a column that outlives the call which took it, and may have been written since."""
        for source in self.argument.sources:
            take(self.argument.name, source)

    def __reduce__(self) -> tuple[Any, ...]:
        return np.array, (self.on_host(),)

    def __deepcopy__(self, memo: object) -> "DeviceColumn":
        return self


Argument: TypeAlias = HostArgument | DeviceArgument


def _varying(varies: Sequence[bool]) -> tuple[int, int]:
    axes = [axis for axis, varying in enumerate(varies) if varying]
    return (axes[0], axes[-1] + 1) if axes else (0, 0)


def common_shape(arguments: Sequence[Argument]) -> Shape:
    """The shape that the arguments broadcast to."""
    shapes = {argument.shape for argument in arguments} - {()}
    try:
        return shapes.pop() if len(shapes) == 1 else np.broadcast_shapes(*shapes)
    except ValueError:
        named = ", ".join(f"{a.name} of shape {a.given}" for a in arguments if a.shape)
        raise ValueError(f"these do not broadcast together: {named}") from None


def require_within(shape: Shape, arguments: dict[str, Argument], what: str) -> None:
    """Refuses arguments that would change `shape`, which is that of `what`."""
    for argument in arguments.values():
        if argument.shape in ((), shape):
            continue
        pairs = zip(reversed(argument.shape), reversed(shape), strict=False)
        if len(argument.shape) > len(shape) or any(size not in (1, full) for size, full in pairs):
            raise ValueError(
                f"{argument.name} of shape {argument.given} does not broadcast to {what}, "
                f"of shape {shape}"
            )


def on_host(argument: Argument) -> HostArgument:
    return argument.on_host() if isinstance(argument, DeviceArgument) else argument


def snapshots(
    argument: Argument, shape: Shape, arena: Arena, element: Shape = (3,)
) -> list[tuple[Tensor, str]]:
    """Private copies of its parts, broadcast to `shape`. On the host it has `element`s."""
    if isinstance(argument, HostArgument):
        whole = Part(argument.array.reshape(*argument.shape, *element), "Whole", argument.shape)
        return [whole.spread(shape, slice(None), arena)]
    parts = argument.parts
    copies = arena.snapshots([part.spread(shape, slice(None), arena)[0] for part in parts])
    return [(copy, part.name) for copy, part in zip(copies, parts, strict=True)]
