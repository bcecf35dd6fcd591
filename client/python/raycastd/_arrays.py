"""Turns whatever callers pass into arrays of a known type and shape, or says what is wrong."""

import operator
import os
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

Array: TypeAlias = NDArray[Any]
Shape: TypeAlias = tuple[int, ...]
Path: TypeAlias = str | os.PathLike[str]

U32_MAX = 0xFFFFFFFF


def reals(name: str, value: ArrayLike) -> Array:
    """An array of real numbers in any dtype. An array is not copied."""
    try:
        array = np.asarray(value)
    except ValueError as error:
        raise ValueError(f"{name} is not a rectangular array: {error}") from None
    if array.dtype.kind in "biuf":
        return array
    # Fractions, decimals and very large integers.
    if array.dtype.kind == "O" and all(hasattr(item, "__float__") for item in array.flat):
        return array.astype(np.float64)
    found = type(value).__name__ if array.dtype.kind == "O" and not array.ndim else array.dtype
    raise TypeError(f"{name} must hold real numbers, not {found}")


def vectors(name: str, value: ArrayLike) -> Array:
    """Real numbers of shape (..., 3)."""
    array = reals(name, value)
    if array.shape == (0,):
        return array.reshape(0, 3)
    if array.shape[-1:] != (3,):
        raise ValueError(f"{name} must have shape (..., 3), not {array.shape}")
    return array


def table(name: str, value: ArrayLike) -> Array:
    """Real numbers of shape (N, 3)."""
    array = reals(name, value)
    if array.shape != (0,) and array.shape[1:] != (3,):
        raise ValueError(f"{name} must have shape (N, 3), not {array.shape}")
    return array.reshape(-1, 3)


def point(name: str, value: ArrayLike) -> list[float]:
    """Three floats."""
    array = reals(name, value)
    if array.shape != (3,):
        raise ValueError(f"{name} must have shape (3,), not {array.shape}")
    return [float(coordinate) for coordinate in array]


def words(name: str, value: ArrayLike, *, signed: bool = False) -> NDArray[np.uint32]:
    """Whole numbers as uint32. With `signed`, -1 stands for all 32 bits, and so on."""
    array = reals(name, value)
    if array.dtype == np.uint32:
        return array
    if array.dtype.kind == "f":
        array = array.astype(np.float64, copy=False)
    low = -(2**31) if signed else 0
    wrong = ~((array >= np.float64(low)) & (array <= np.float64(U32_MAX)))
    if array.dtype.kind == "f":
        wrong = wrong | (array != np.floor(array))
    if wrong.any():
        index = np.argwhere(np.atleast_1d(wrong))[0].tolist()
        place = f"{name}{index}" if array.ndim else name
        found = np.atleast_1d(array)[tuple(index)]
        raise ValueError(f"{place} is {found}, not a whole number from {low} to {U32_MAX}")
    return array.astype(np.int64, copy=False).astype(np.uint32)


def word(name: str, value: int, *, least: int = 0) -> int:
    """An integer from `least` to 2^32 - 1."""
    try:
        number = operator.index(value)
    except TypeError:
        raise TypeError(f"{name} must be an integer, not {value!r}") from None
    if not least <= number <= U32_MAX:
        raise ValueError(f"{name} is {number}, not from {least} to {U32_MAX}")
    return number


def transforms(name: str, value: ArrayLike | None) -> NDArray[np.float64]:
    """A copy of shape (..., 3, 4) of 3 x 4 or 4 x 4 affine transforms. `None` moves nothing."""
    array = np.eye(3, 4) if value is None else reals(name, value)
    if array.shape[-2:] not in ((3, 4), (4, 4)):
        raise ValueError(f"{name} must have shape (..., 4, 4) or (..., 3, 4), not {array.shape}")
    # The inverse of an affine matrix has that row only to within rounding.
    if not (abs(array[..., 3:, :] - (0.0, 0.0, 0.0, 1.0)) < 1e-6).all():
        raise ValueError(f"the last row of {name} must be 0, 0, 0, 1; is it transposed?")
    return array[..., :3, :].astype(np.float64)


def flat(array: Array, dtype: DTypeLike | None = None) -> Array:
    """The layout that the native module reads. An array that has it already is not copied.

    By default the type is float32 if that loses nothing, and otherwise float64.
    """
    if dtype is None:
        dtype = np.float32 if np.can_cast(array.dtype, np.float32) else np.float64
    if array.dtype != dtype or not (array.flags.c_contiguous and array.flags.aligned):
        with np.errstate(over="ignore"):
            array = array.astype(dtype, order="C")
    return array.reshape(-1)


def frozen(array: Array) -> Array:
    """The same array, made read-only."""
    array.flags.writeable = False
    return array
