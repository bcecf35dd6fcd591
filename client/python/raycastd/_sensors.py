"""Rays and points that are made on the GPU from a few numbers."""

import copy
import math
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from . import _native
from ._arguments import Transforms, lenses, of_matrices, transforms, vectors
from ._arrays import Array, Shape, flat, integer, number, point, reals
from ._batch import Batch
from ._broadcast import Argument, common_shape
from ._device import is_on_device
from ._format1 import upgraded

__all__ = [
    "Grid",
    "Hemisphere",
    "Lidar",
    "Orthographic",
    "Pattern",
    "Pinhole",
    "Sensor",
    "Sphere",
    "Surface",
]


class Sensor:
    """Rays in one or more poses. Queries take it in place of origins and directions.

    Poses are sensor-to-world transforms of shape (..., 4, 4) or (..., 3, 4), or `Poses`. Their
    leading axes come first in the results. Arrays on the host are copied. Those on a device are
    read anew by each query, so a loop can write them in place.
    """

    def __init__(self, pattern: Batch, **by_pose: Argument) -> None:
        shape = common_shape(list(by_pose.values()))
        pattern.shape, pattern.pose_rank = shape + pattern.shape, len(shape)
        pattern.options |= pattern.columns(by_pose, len(shape))
        self._batch = pattern

    @property
    def shape(self) -> Shape:
        """The shape of a query's results."""
        return self._batch.shape

    def __setstate__(self, state: dict[str, Any]) -> None:
        # Arrays that travelled outside the pickle, as Dask sends them, may lie unaligned.
        vars(self).update(copy.deepcopy(state))
        self._batch = upgraded(self._batch)
        self._batch.home = None

    def __repr__(self) -> str:
        return f"<raycastd.{type(self).__name__} of shape {self.shape}>"


class Pinhole(Sensor):
    """A camera with unit rays, so that t is the range. Results are (height, width).

    Give its lens as `fov`, in radians from the top edge to the bottom, or as OpenCV's 3 x 3
    `intrinsics`, which broadcast against the poses. Place it with `eye`, `target` and `up`, or with
    `poses` in which x is right, y down and z forward. `up` is +y by default, or +z for a camera
    that looks along y.
    """

    def __init__(
        self,
        width: int,
        height: int,
        *,
        eye: ArrayLike | None = None,
        target: ArrayLike | None = None,
        up: ArrayLike | None = None,
        fov: float | None = None,
        intrinsics: ArrayLike | None = None,
        poses: Transforms | None = None,
    ) -> None:
        width, height = integer("width", width, least=1), integer("height", height, least=1)
        by_pose = {"poses": _camera_poses(eye, target, up, poses)}
        if fov is not None and intrinsics is None:
            fov = number("fov", fov)
            if not 0 < fov < math.pi:
                raise ValueError(f"fov is {fov}; it is in radians, between 0 and pi")
            focal = height / 2 / math.tan(fov / 2)
            lens = [focal, focal, (width - 1) / 2, (height - 1) / 2]
        elif intrinsics is not None and fov is None:
            lens = _lens(intrinsics)
            if not lens:
                lens, by_pose["lenses"] = [1, 1, 0, 0], lenses(intrinsics)
        else:
            raise TypeError("a Pinhole needs either fov or intrinsics")
        pattern = Batch(
            "Pinhole", (height, width), width=width, height=height, focal=lens[:2], centre=lens[2:]
        )
        super().__init__(pattern, **by_pose)
        pattern.note(eye, target, up)


class Orthographic(Sensor):
    """Parallel unit rays from the pixel centres of a window. Results are (height, width).

    `window` is its width and height in the scene's units. It is placed like a `Pinhole`.
    """

    def __init__(
        self,
        width: int,
        height: int,
        *,
        window: ArrayLike,
        eye: ArrayLike | None = None,
        target: ArrayLike | None = None,
        up: ArrayLike | None = None,
        poses: Transforms | None = None,
    ) -> None:
        width, height = integer("width", width, least=1), integer("height", height, least=1)
        sides = reals("window", window)
        if sides.shape != (2,):
            raise ValueError(f"window must have shape (2,), not {sides.shape}")
        pattern = Batch(
            "Orthographic", (height, width), width=width, height=height, window=[*map(float, sides)]
        )
        super().__init__(pattern, poses=_camera_poses(eye, target, up, poses))
        pattern.note(eye, target, up)


class Lidar(Sensor):
    """A spinning lidar with unit rays, so that t is the range. Results are (poses, beams, columns).

    Each beam has an elevation and each column an azimuth, in radians, with x forward and z up.
    With `end_poses`, it moves from each pose at the first column to that one at the last, along a
    line and about one axis.

    An elevation past the vertical, or an azimuth past two turns, gives a warning about degrees.
    """

    def __init__(
        self,
        elevations: ArrayLike,
        azimuths: ArrayLike,
        poses: Transforms | None = None,
        *,
        end_poses: Transforms | None = None,
    ) -> None:
        beams = _angles("elevations", elevations, math.pi / 2, "the vertical")
        columns = _angles("azimuths", azimuths, 4 * math.pi, "two turns")
        pattern = Batch("Lidar", (len(beams), len(columns)))
        pattern.source["elevations"] = pattern.column(beams, len(columns))
        pattern.source["azimuths"] = pattern.column(columns, 1)
        by_pose = {"poses": transforms("poses", poses)}
        if end_poses is not None:
            by_pose["end_poses"] = transforms("end_poses", end_poses)
        super().__init__(pattern, **by_pose)
        pattern.note(elevations, azimuths)


class Pattern(Sensor):
    """Any rays in a sensor's own space, cast from each pose. Results are (poses, *rays).

    Every pose casts all the rays, so E poses and rays of shape (E, R, 3) give (E, E, R). With
    `paired=True` the rays' first axes are those of the poses, and each pose casts only its own: the
    same arguments give (E, R).
    """

    def __init__(
        self, origins: ArrayLike, directions: ArrayLike, poses: Transforms, *, paired: bool = False
    ) -> None:
        rays = {"origins": vectors("origins", origins), "aims": vectors("directions", directions)}
        placed = transforms("poses", poses)
        # The caller may go on to change its arrays.
        if paired:
            self._batch = copy.deepcopy(_paired(rays, placed))
        else:
            pattern = copy.deepcopy(Batch.broadcast("Vectors", rays, {}, aim="Directions"))
            super().__init__(pattern, poses=placed)


class Sphere(Sensor):
    """`samples` unit rays from each point, evenly in all directions: (points, samples) of them."""

    def __init__(self, points: ArrayLike, samples: int, *, seed: int = 0) -> None:
        self._batch = _sampled("Spheres", {"points": vectors("points", points)}, samples, seed)


class Hemisphere(Sensor):
    """`samples` unit rays from each point, weighted by the cosine to its normal, as a matt surface
    sends them. Results are (points, samples). They start `offset` along the normal.
    """

    def __init__(
        self,
        points: ArrayLike,
        normals: ArrayLike,
        samples: int,
        *,
        seed: int = 0,
        offset: float | None = None,
    ) -> None:
        surface = {"points": vectors("points", points), "normals": vectors("normals", normals)}
        self._batch = _sampled("Hemispheres", surface, samples, seed)
        self._batch.source["offset"] = None if offset is None else number("offset", offset)


class Surface(Sensor):
    """`samples` rays from the fronts of a mesh's or a scene's faces, evenly by area, and
    weighted by the cosine. Results are (samples,).
    """

    def __init__(self, mesh: Any, samples: int, *, seed: int = 0) -> None:
        if not hasattr(mesh, "_triangles"):
            raise TypeError(f"mesh must be a Mesh or a Scene, not {type(mesh).__name__}")
        samples, seed = integer("samples", samples, least=1, most=2**53), integer("seed", seed)
        points, normals = _native.spread_over(flat(mesh._triangles(), np.float64), samples, seed)
        if not points.size:
            raise ValueError("the mesh has no area")
        self._batch = batch = Batch("Hemispheres", (samples,), samples=1, seed=seed)
        batch.source |= {"points": batch.column(points, 1), "normals": batch.column(normals, 1)}


class Grid:
    """Evenly spaced points from `lower` to `upper`, both included, for any query about points.

    Results have its `shape`, and are indexed by x, y and z.
    """

    def __init__(self, lower: ArrayLike, upper: ArrayLike, shape: int | Sequence[int]) -> None:
        self.lower, self.upper = point("lower", lower), point("upper", upper)
        if not np.isfinite([self.lower, self.upper]).all():
            raise ValueError("lower and upper must be finite")
        sides = [shape] * 3 if np.ndim(shape) == 0 else list(shape)  # type: ignore[arg-type]
        if len(sides) != 3:
            raise ValueError(f"shape must be one count or three, not {shape}")
        self.shape: Shape = tuple(integer("shape", side, most=1 << 24) for side in sides)  # type: ignore[arg-type]

    def __repr__(self) -> str:
        return f"<raycastd.Grid of shape {self.shape}>"


def _paired(rays: dict[str, Argument], poses: Argument) -> Batch:
    """Rays whose first axes broadcast against the poses."""
    shape, rank = common_shape(list(rays.values())), len(poses.shape)
    pairs = zip(shape, poses.shape, strict=False)
    if len(shape) < rank or any(a != b and 1 not in (a, b) for a, b in pairs):
        raise ValueError(
            f"paired rays must start with the axes of the poses, {poses.shape}, "
            f"and these have shape {(*shape, 3)}"
        )
    shape = np.broadcast_shapes(shape[:rank], poses.shape) + shape[rank:]
    batch = Batch("Vectors", shape, aim="Directions")
    batch.source |= batch.columns(rays)
    batch.options |= batch.columns({"poses": poses}, rank)
    batch.pose_rank = rank
    return batch


def _sampled(kind: str, columns: dict[str, Argument], samples: int, seed: int) -> Batch:
    """Each point counts as a pose."""
    samples = integer("samples", samples, least=1)
    batch = Batch.broadcast(
        kind, columns, {}, rays_each=samples, samples=samples, seed=integer("seed", seed)
    )
    batch.shape, batch.pose_rank, batch.rays_each = (*batch.shape, samples), len(batch.shape), 1
    return copy.deepcopy(batch)


def _angles(name: str, value: ArrayLike, limit: float, landmark: str) -> Array:
    angles = np.atleast_1d(reals(name, value))
    if angles.ndim != 1:
        raise ValueError(f"{name} must have shape (N,), not {angles.shape}")
    angles = angles.astype(np.float64)
    # The slack is for a limit that was rounded up, as to 1.6. NaN is never beyond it.
    if (beyond := angles[abs(angles) > 1.02 * limit]).size:
        message = (
            f"{name} are in radians, and {beyond[abs(beyond).argmax()]:g} is past {landmark}; "
            "if these are degrees, convert them with np.radians"
        )
        warnings.warn(message, stacklevel=3)
    return angles


def _lens(intrinsics: ArrayLike) -> list[float]:
    """Empty unless it is one matrix on the host."""
    if is_on_device(intrinsics) or (matrix := reals("intrinsics", intrinsics)).ndim > 2:
        return []
    if matrix.shape != (3, 3):
        raise ValueError(f"intrinsics must have shape (3, 3), not {matrix.shape}")
    (fx, skew, cx), (shear, fy, cy), last = matrix.tolist()
    if skew or shear or last != [0, 0, 1]:
        raise ValueError("intrinsics must be [[fx, 0, cx], [0, fy, cy], [0, 0, 1]]")
    return [float(value) for value in (fx, fy, cx, cy)]


def _camera_poses(
    eye: ArrayLike | None, target: ArrayLike | None, up: ArrayLike | None, poses: Transforms | None
) -> Argument:
    if eye is None and target is None and up is None:
        return transforms("poses", poses)
    if eye is None or target is None or poses is not None:
        raise TypeError("place a camera either with eye and target or with poses")
    given = {"eye": eye, "target": target, "up": (0, 1, 0) if up is None else up}
    arrays = {name: reals(name, value).astype(np.float64) for name, value in given.items()}
    common_shape([vectors(*item) for item in arrays.items()])
    position, aim, upward = arrays.values()
    forward = _unit(aim - position, "a camera's eye and target must be finite and differ")
    right = np.cross(forward, upward)
    if up is None:
        right = np.where(right.any(axis=-1, keepdims=True), right, np.cross(forward, (0, 0, 1)))
    right = _unit(right, "a camera's up direction must not lie along its line of sight")
    columns = np.broadcast_arrays(right, np.cross(forward, right), forward, position)
    return of_matrices("poses", np.stack(columns, axis=-1))


def _unit(directions: Array, complaint: str) -> Array:
    lengths = np.linalg.norm(directions, axis=-1, keepdims=True)
    if not ((lengths > 0) & np.isfinite(lengths)).all():
        raise ValueError(complaint)
    return np.asarray(directions / lengths)
