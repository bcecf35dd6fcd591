"""Turns whatever callers pass into arrays of a known type and shape, or says what is wrong."""

import operator
import os
from decimal import Decimal
from numbers import Real
from typing import Any, TypeAlias

import numpy as np
from numpy.ma import MaskedArray, getmaskarray
from numpy.typing import ArrayLike, DTypeLike, NDArray

from ._device import is_on_device, take, to_host
from ._native import Tensor

Array: TypeAlias = NDArray[Any]
Shape: TypeAlias = tuple[int, ...]
Path: TypeAlias = str | os.PathLike[str]

U32_MAX = 0xFFFFFFFF
_LAST_ROW = 0.0, 0.0, 0.0, 1.0


def require(name: str, array: Array, good: Array | np.bool_, complaint: str) -> None:
    """Raises an error that names the first element of `array` that is not `good`."""
    if not good.all():
        index = [int(place) for place in np.unravel_index(np.argmin(good), array.shape)]
        raise ValueError(f"{name}{index or ''} is {array[tuple(index)]}, {complaint}")


def reals(name: str, value: ArrayLike) -> Array:
    """An array of real numbers in any dtype. An array is not copied, unless it is on a device."""
    if type(value) is np.ndarray and value.dtype.kind in "biuf":
        return value
    if is_on_device(value):
        return to_host(take(name, value))
    if type(value).__module__.startswith("open3d.") and hasattr(value, "numpy"):
        # NumPy would take an Open3D tensor for a list of tensors.
        value = value.numpy()
    if isinstance(value, MaskedArray) and not value.dtype.names and getmaskarray(value).any():
        raise ValueError(f"{name} has masked elements; choose their value with .filled()")
    try:
        array = np.asarray(value)
    except ValueError as error:
        raise ValueError(f"{name} is not a rectangular array: {error}") from None
    except (TypeError, RuntimeError) as error:
        # Such as a tensor that needs gradients.
        raise TypeError(f"{name} cannot be read as an array: {error}") from error
    if array.dtype.kind in "biuf":
        return array
    if array.dtype.kind != "O":
        raise TypeError(f"{name} must hold real numbers, not {array.dtype}")
    # Fractions, decimals and very large integers.
    for item in array.flat:
        if not isinstance(item, Real | Decimal):
            raise TypeError(f"{name} must hold real numbers, not {type(item).__name__}")
    try:
        return array.astype(np.float64)
    except OverflowError:
        raise ValueError(f"{name} holds a number that is too large for float64") from None


def number(name: str, value: ArrayLike) -> float:
    """One float."""
    array = reals(name, value)
    if array.ndim:
        raise ValueError(f"{name} must be one number, not an array of shape {array.shape}")
    return float(array)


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


def refuse_bools(name: str, array: Array | Tensor) -> None:
    """For ids, among which flags would be read as 0 and 1."""
    if array.dtype == "bool":
        raise TypeError(f"{name} must hold whole numbers, not bool")


def words(name: str, value: ArrayLike, *, signed: bool = False) -> NDArray[np.uint32]:
    """Whole numbers as uint32. With `signed`, -1 stands for all 32 bits, and so on."""
    array = reals(name, value)
    if array.dtype == np.uint32 or (signed and array.dtype == np.int32):
        return array.view(np.uint32)
    refuse_bools(name, array)
    low = -(2**31) if signed else 0
    if array.dtype.kind == "f":
        array = array.astype(np.float64, copy=False)
    good = (array >= np.float64(low)) & (array <= np.float64(U32_MAX))
    if array.dtype.kind == "f":
        good = good & (array == np.floor(array))
    require(name, array, good, f"not a whole number from {low} to {U32_MAX}")
    return array.astype(np.int64, copy=False).astype(np.uint32)


def integer(name: str, value: int, *, least: int = 0, most: int = U32_MAX) -> int:
    """One integer from `least` to `most`."""
    try:
        whole = operator.index(value)
    except TypeError:
        raise TypeError(f"{name} must be an integer, not {value!r}") from None
    if not least <= whole <= most:
        raise ValueError(f"{name} is {whole}, not from {least} to {most}")
    return whole


def transforms(name: str, value: ArrayLike | None) -> NDArray[np.float64]:
    """A copy of shape (..., 3, 4) of 3 x 4 or 4 x 4 affine transforms. `None` moves nothing.

    A transform that is not finite in any row is not finite in the copy.
    """
    array = np.eye(3, 4) if value is None else reals(name, value)
    if array.shape[-2:] not in ((3, 4), (4, 4)):
        raise ValueError(f"{name} must have shape (..., 4, 4) or (..., 3, 4), not {array.shape}")
    copy = array[..., :3, :].astype(np.float64)
    # NumPy compares whole columns several times faster than rows of four.
    if array.shape[-2] == 3 or all((array[..., 3, i] == _LAST_ROW[i]).all() for i in range(4)):
        return copy
    is_finite = np.isfinite(array).all(axis=(-2, -1))
    # The inverse of an affine matrix has that row only to within rounding.
    if (abs(array[is_finite][:, 3] - _LAST_ROW) >= 1e-6).any():
        raise ValueError(f"the last row of {name} must be 0, 0, 0, 1; is it transposed?")
    copy[~is_finite] = np.nan
    return copy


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
