"""A camera's rays by Open3D's conventions, of shape (height, width, 6).

The centre of pixel (0, 0) is at (0.5, 0.5), and directions have length 1 along the optical axis, so
that a hit's t is its depth. The parameters have Open3D's names, since callers give them by name.
"""

import math
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._foreign import as_array


def from_matrices(
    intrinsic_matrix: Any, extrinsic_matrix: Any, width_px: int, height_px: int
) -> NDArray[np.float32]:
    """The extrinsic matrix is rigid, and takes the world to the camera's space."""
    lens = _finite("intrinsic_matrix", intrinsic_matrix, (3, 3))
    extrinsic = _finite("extrinsic_matrix", extrinsic_matrix, (4, 4))
    if not np.linalg.det(lens):
        raise ValueError("intrinsic_matrix has no inverse; is a focal length 0?")
    axes = extrinsic[:3, :3]
    return _rays(lens, axes, -extrinsic[:3, 3] @ axes, *_size(width_px, height_px))


def from_view(
    fov_deg: float, center: Any, eye: Any, up: Any, width_px: int, height_px: int
) -> NDArray[np.float32]:
    """The angle is horizontal, and rows advance along `up`, which so points down the image."""
    width, height = _size(width_px, height_px)
    angle = float(_finite("fov_deg", fov_deg, ()))
    if not 0 < angle < 180:
        raise ValueError(f"fov_deg is {angle}; it is in degrees, between 0 and 180")
    focal = width / 2 / math.tan(math.radians(angle) / 2)
    lens = np.array([[focal, 0, width / 2], [0, focal, height / 2], [0, 0, 1]])
    position = _finite("eye", eye, (3,))
    forward = _unit(_finite("center", center, (3,)) - position, "center and eye must differ")
    right = _unit(
        np.cross(_finite("up", up, (3,)), forward), "up must not lie along the line of sight"
    )
    return _rays(
        lens, np.stack([right, np.cross(forward, right), forward]), position, width, height
    )


def _rays(
    lens: NDArray[Any], axes: NDArray[Any], eye: NDArray[Any], width: int, height: int
) -> NDArray[np.float32]:
    """The rows of `axes` are the camera's x, y and z in the world."""
    per_column, per_row, corner = np.linalg.inv(lens).T @ axes
    columns, rows = np.arange(width)[:, None] + 0.5, np.arange(height)[:, None, None] + 0.5
    rays = np.empty((height, width, 6), np.float32)
    rays[..., :3] = eye
    rays[..., 3:] = (corner + columns * per_column) + rows * per_row
    return rays


def _size(width: int, height: int) -> tuple[int, int]:
    for name, pixels in (("width_px", width), ("height_px", height)):
        if not (isinstance(pixels, Integral) and pixels >= 0):
            raise ValueError(f"{name} is {pixels!r}, not a whole number of pixels")
    return width, height


def _finite(name: str, value: Any, shape: tuple[int, ...]) -> NDArray[np.float64]:
    array = as_array(value)
    if array.dtype.kind not in "iuf":
        raise TypeError(f"{name} must hold real numbers, not {array.dtype}")
    if array.shape != shape:
        raise ValueError(f"{name} must have shape {shape}, not {array.shape}")
    if not np.isfinite(array).all():
        raise ValueError(f"{name} is {array.tolist()}, which is not finite")
    return array.astype(np.float64)


def _unit(vector: NDArray[Any], complaint: str) -> NDArray[Any]:
    length = np.linalg.norm(vector)
    if not length:
        raise ValueError(complaint)
    return np.asarray(vector / length)
