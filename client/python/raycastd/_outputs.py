"""The arrays that a query fills: their types and shapes, and the caller's own."""

from collections.abc import Mapping, Sequence
from functools import lru_cache
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np

from ._arrays import Array, Shape
from ._device import is_on_device, library_of, take
from ._native import FIELDS, Tensor


class Output(NamedTuple):
    """One array of results."""

    #: The model's field that fills it on a device.
    field: str
    dtype: str
    #: With a last axis if its elements have several numbers.
    shape: Shape
    width: int

    @staticmethod
    @lru_cache
    def of(name: str, shape: Shape, has_origin: bool) -> "Output":
        field = {"hit": "hit_byte", "point": "world_point" if has_origin else name}.get(name, name)
        dtype, width = FIELDS[field]
        return Output(field, dtype, shape if width == 1 else (*shape, width), width)


def by_name(out: Any, names: Sequence[str]) -> dict[str, Any]:
    """What `out` gives for each of the results. One array will do for one result."""
    if out is None:
        return {}
    if not isinstance(out, Mapping):
        if len(names) > 1:
            raise TypeError(f"out must be a dict of arrays, named as some of {', '.join(names)}")
        return {names[0]: out}
    if unknown := [name for name in out if name not in names]:
        raise ValueError(f"out has {unknown[0]!r}, and the results are {', '.join(names)}")
    return dict(out)


def require_apart(targets: Mapping[str, Tensor | Array]) -> None:
    """Refuses two of the caller's arrays that share memory."""
    for (first, a), (second, b) in combinations(targets.items(), 2):
        if _overlap(a, b):
            raise ValueError(f"out[{first!r}] and out[{second!r}] share memory")


def _overlap(a: Tensor | Array, b: Tensor | Array) -> bool:
    if isinstance(a, Tensor) and isinstance(b, Tensor):
        # Both are contiguous, and CUDA gives each device its own addresses.
        starts = a.lend(), b.lend()
        return max(starts) < min(starts[0] + a.extent[0], starts[1] + b.extent[0])
    return not (isinstance(a, Tensor) or isinstance(b, Tensor)) and np.shares_memory(a, b)


def checked(name: str, value: Any, output: Output) -> Tensor | Array:
    """The caller's array for `output`, if it can take that as it is."""
    name = f"out[{name!r}]"
    if library_of(value) == "jax":
        raise TypeError(f"{name} is a JAX array, and those are immutable")
    array: Tensor | Array
    if is_on_device(value):
        array = take(name, value)
        if not array.is_contiguous:
            raise ValueError(f"{name} lies on a device, and so must be contiguous")
    else:
        array = np.asarray(value)
        if not array.flags.writeable or (array is not value and array.flags.owndata):
            raise TypeError(f"{name} must be an array that can be written")
    # Warp has no arrays without an axis.
    is_single = len(output.shape) == (output.width > 1)
    if array.shape != output.shape and not (is_single and array.shape == (1, *output.shape)):
        raise ValueError(f"{name} must have shape {output.shape}, not {array.shape}")
    if array.dtype != output.dtype and (str(array.dtype), output.dtype) != ("int32", "uint32"):
        raise TypeError(f"{name} must hold {output.dtype}, not {array.dtype}")
    return array
