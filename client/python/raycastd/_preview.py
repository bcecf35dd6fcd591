"""A quick picture of geometry."""

from __future__ import annotations

import struct
import zlib
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ._arrays import Array, Path, integer, point
from ._hits import Hits
from ._sensors import Orthographic

if TYPE_CHECKING:
    from ._geometry import Geometry

#: Rays along each side of a pixel.
_SAMPLES = 2
#: The share of the picture's width or height that the bounds fill.
_FILL = 0.92
#: Towards the light, along the camera's right, up and back. A box's sides get three shades.
_LIGHT = np.array([-0.35, 0.75, 0.56], np.float32)
#: A break in depth of this many ray spacings is outlined.
_STEP = 8
#: Instances take these in turn.
_COLOURS = np.array(
    [(150, 185, 225), (240, 175, 110), (150, 205, 150), (230, 145, 145), (190, 165, 220)],
    np.float32,
)


class Preview:
    """A picture from `Geometry.preview`. A notebook shows it, and NumPy reads it as its pixels."""

    pixels: NDArray[np.uint8]
    """RGB, of shape (height, width, 3), with the top row first."""

    def __init__(self, pixels: NDArray[np.uint8]) -> None:
        self.pixels = pixels

    def save(self, path: Path) -> None:
        """Writes it as a PNG file."""
        with open(path, "wb") as file:
            file.write(self._repr_png_())

    def _repr_png_(self) -> bytes:
        height, width, _ = self.pixels.shape
        # Each row starts with the number of its filter, which is none.
        rows = np.pad(self.pixels.reshape(height, -1), ((0, 0), (1, 0)))
        header = struct.pack(">IIBBBBB", width, height, 8, 2, 0, 0, 0)
        chunks = b"IHDR" + header, b"IDAT" + zlib.compress(rows.tobytes()), b"IEND"
        return b"\x89PNG\r\n\x1a\n" + b"".join(
            struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk))
            for chunk in chunks
        )

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return (np.array if copy else np.asarray)(self.pixels, dtype)

    def __repr__(self) -> str:
        return f"<raycastd.Preview of {self.pixels.shape[1]} x {self.pixels.shape[0]} pixels>"


def preview(
    geometry: Geometry,
    width: int,
    height: int,
    direction: ArrayLike | None,
    up: ArrayLike,
    **seen: Any,
) -> Preview:
    width, height = integer("width", width, least=1), integer("height", height, least=1)
    axes, bounds = _axes(direction, up), geometry.bounds
    if bounds is None or not (size := bounds[1] - bounds[0]).any():
        return Preview(np.full((height, width, 3), 255, np.uint8))

    # Frame the bounds, from just outside them.
    across, tall, deep = abs(axes) @ size
    pixel = max(across / width, tall / height, deep * 1e-6) / _FILL
    eye = bounds.mean(axis=0) + axes[2] * np.linalg.norm(size)
    camera = Orthographic(
        width * _SAMPLES,
        height * _SAMPLES,
        window=(width * pixel, height * pixel),
        poses=np.column_stack([axes[0], -axes[1], -axes[2], eye]),
    )
    hits = geometry.closest(camera, fields=["t", "instance", "normal"], **seen)
    samples = _shaded(hits, axes, pixel / _SAMPLES).reshape(height, _SAMPLES, width, _SAMPLES, 3)
    return Preview(samples.mean(axis=(1, 3)).round().astype(np.uint8))


def _axes(direction: ArrayLike | None, up: ArrayLike) -> Array:
    """The camera's right, up and back, as rows."""
    upward = _unit("up", up)
    # The front is +z where y is up, and -y where z is.
    front = np.array([0, -1, 0] if abs(upward[2]) > 0.7 else [0, 0, 1])
    if direction is None:
        back = _unit("up", front + 0.6 * upward + 0.65 * np.cross(upward, front))
    else:
        back = -_unit("direction", direction)
    right = np.cross(upward, back)
    right = _unit("up", right if np.linalg.norm(right) > 1e-6 else np.cross(back, front))
    return np.array([right, np.cross(back, right), back])


def _unit(name: str, value: ArrayLike) -> Array:
    vector = np.array(point(name, value))
    if not 0 < (length := np.linalg.norm(vector)) < np.inf:
        raise ValueError(f"{name} is {vector.tolist()}; it must be finite and not zero")
    return np.asarray(vector / length)


def _shaded(hits: Hits, axes: Array, spacing: float) -> Array:
    """Each ray's colour. Both sides of a face are lit alike, and a miss is white."""
    normals = hits.normal @ axes.T.astype(np.float32)
    normals *= np.copysign(np.float32(1), normals[..., 2:])
    light = 0.3 + 0.2 * normals[..., 2] + 0.55 * np.maximum(normals @ _LIGHT, 0)
    # A plane's depth has no second difference, so this marks only where one surface hides another.
    depth = np.pad(np.where(hits.hit, hits.t / spacing, 1e30), 1, mode="edge")
    bends = np.maximum(np.diff(depth[1:-1], 2, axis=1), np.diff(depth[:, 1:-1], 2, axis=0))
    light[bends > _STEP] *= 0.4
    colours = _COLOURS[hits.instance % len(_COLOURS)] * light[..., None]
    return np.where(hits.hit[..., None], colours, np.float32(255))
