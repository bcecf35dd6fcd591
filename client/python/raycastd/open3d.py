"""Open3D's `RaycastingScene`, answered by raycastd.

    scene = raycastd.open3d.RaycastingScene()

Arguments are Open3D's tensors, arrays or lists, in any real dtype. Results are Open3D's tensors, on
the CPU; where Open3D cannot be imported, they are NumPy arrays that also have `.numpy()`.
"""

import functools
import importlib
from collections.abc import Callable
from math import inf
from numbers import Integral
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import DTypeLike, NDArray

from . import NO_ID, Client, Hits, Mesh, _open3d_pinhole
from ._default_client import checked, default_client
from ._foreign import as_array, coordinates, is_mesh, polygons_of, vertex_numbers

__all__ = ["RaycastingScene"]

#: An `open3d.core.Tensor`, or what stands in for one.
Tensor: TypeAlias = Any


class RaycastingScene:
    """Takes the place of `open3d.t.geometry.RaycastingScene`.

    Rays have shape (..., 6), an origin and then a direction, and points have shape (..., 3). The
    daemon decides where the work runs, so `nthreads` and `device` have no effect. Without a
    `client`, all scenes share one: of RAYCASTD_SERVER if that is set, or else of a private daemon.

    The geometries are uploaded at the next query, joined into one mesh. So, as in Open3D, several
    may close one solid between them, and one inside another is a cavity.
    """

    INVALID_ID = NO_ID

    def __init__(
        self, nthreads: int = 0, device: Any = None, *, client: Client | None = None
    ) -> None:
        self._client = checked(client)
        self._vertices: list[NDArray[Any]] = []
        self._faces: list[NDArray[np.uint32]] = []
        #: Where each geometry starts in the joined mesh, and then the totals.
        self._first_vertices, self._first_faces = [0], [0]
        self._joined: Mesh | None = None

    def add_triangles(
        self, vertex_positions: Any = None, triangle_indices: Any = None, *, mesh: Any = None
    ) -> int:
        """Adds a copy of a mesh, or of vertices (V, 3) and triangles (F, 3), and returns its id."""
        if mesh is None and triangle_indices is None:
            mesh, vertex_positions = vertex_positions, None
        if vertex_positions is None and triangle_indices is None and is_mesh(mesh):
            vertex_positions, triangle_indices, *_ = polygons_of(mesh)
        elif mesh is not None or vertex_positions is None:
            raise TypeError("give either a triangle mesh, or vertex_positions and triangle_indices")
        vertices = coordinates("vertex_positions", vertex_positions).copy()
        finite = np.isfinite(vertices).all(axis=1)
        if not finite.all():
            raise ValueError(f"vertex_positions[{finite.argmin()}] is not finite")
        faces = vertex_numbers("triangle_indices", triangle_indices, 3, len(vertices))
        self._vertices.append(vertices)
        self._faces.append(faces + np.uint32(self._first_vertices[-1]))
        self._first_vertices.append(self._first_vertices[-1] + len(vertices))
        self._first_faces.append(self._first_faces[-1] + len(faces))
        self._joined = None
        return len(self._faces) - 1

    def cast_rays(self, rays: Any, nthreads: int = 0) -> dict[str, Tensor]:
        """Each ray's first hit.

        The keys are `t_hit`, `geometry_ids`, `primitive_ids`, `primitive_uvs` and
        `primitive_normals`. A miss has an infinite `t_hit`, `INVALID_ID` and zeros.
        """
        hits = self._mesh().closest(*_split(rays), fields=["t", "primitive", "uv", "normal"])
        return self._places(hits) | {
            "t_hit": _tensor(hits.t),
            "primitive_normals": _tensor(hits.normal),
        }

    def test_occlusions(
        self, rays: Any, tnear: float = 0.0, tfar: float = inf, nthreads: int = 0
    ) -> Tensor:
        """Whether each ray hits anything where tnear <= t < tfar."""
        return _tensor(self._mesh().occluded(*_split(rays), t_min=tnear, t_max=tfar), np.bool_)

    def count_intersections(self, rays: Any, nthreads: int = 0) -> Tensor:
        """How many times each ray crosses a surface."""
        return _tensor(self._mesh().count(*_split(rays)), np.int32)

    def list_intersections(self, rays: Any, nthreads: int = 0) -> dict[str, Tensor]:
        """Every crossing, by ray and then t. Ray i has `ray_splits[i]:ray_splits[i + 1]`.

        The other keys are `ray_ids`, `t_hit`, `geometry_ids`, `primitive_ids` and `primitive_uvs`.
        """
        hits = self._mesh().all_hits(*_split(rays), fields=["t", "primitive", "uv"])
        counts = np.diff(hits.offsets)
        return self._places(hits) | {
            "t_hit": _tensor(hits.t),
            "ray_ids": _tensor(np.repeat(np.arange(len(counts)), counts), np.uint32),
            "ray_splits": _tensor(hits.offsets, np.uint32),
        }

    def compute_closest_points(self, query_points: Any, nthreads: int = 0) -> dict[str, Tensor]:
        """The nearest point of a surface to each point.

        The keys are `points`, `geometry_ids`, `primitive_ids`, `primitive_uvs` and
        `primitive_normals`.
        """
        fields = ["point", "primitive", "uv", "normal"]
        hits = self._mesh().closest_point(_points(query_points), fields=fields)
        return self._places(hits) | {
            "points": _tensor(hits.point),
            "primitive_normals": _tensor(hits.normal),
        }

    def compute_distance(self, query_points: Any, nthreads: int = 0) -> Tensor:
        """Each point's distance to the nearest surface."""
        return _tensor(self._mesh().closest_point(_points(query_points), fields="t").t)

    def compute_signed_distance(
        self, query_points: Any, nthreads: int = 0, nsamples: int = 1
    ) -> Tensor:
        """The distance, negative inside. Three rays vote on the sign, whatever `nsamples` is."""
        _require_odd(nsamples)
        return _tensor(self._mesh().signed_distance(_points(query_points), rule="parity"))

    def compute_occupancy(self, query_points: Any, nthreads: int = 0, nsamples: int = 1) -> Tensor:
        """1.0 inside and 0.0 outside. Three rays vote on it, whatever `nsamples` is."""
        _require_odd(nsamples)
        return _tensor(self._mesh().contains(_points(query_points), rule="parity"))

    @staticmethod
    def create_rays_pinhole(*arguments: Any, **named: Any) -> Tensor:
        """A camera's rays, of shape (height_px, width_px, 6), from either of:

        - `intrinsic_matrix, extrinsic_matrix, width_px, height_px`
        - `fov_deg, center, eye, up, width_px, height_px`

        The conventions are Open3D's, and not those of `raycastd.Pinhole`: pixel centres lie at
        halves, `fov_deg` is horizontal, `up` points down the image, and `t_hit` is the depth.
        """
        count = len(arguments) + len(named)
        if count not in (4, 6):
            raise TypeError(
                "create_rays_pinhole takes (intrinsic_matrix, extrinsic_matrix, width_px, "
                "height_px) or (fov_deg, center, eye, up, width_px, height_px)"
            )
        make = _open3d_pinhole.from_matrices if count == 4 else _open3d_pinhole.from_view
        return _tensor(make(*arguments, **named))

    def _mesh(self) -> Mesh:
        if self._joined is None:
            vertices = np.concatenate([np.empty((0, 3), np.float32), *self._vertices])
            faces = np.concatenate([np.empty((0, 3), np.uint32), *self._faces])
            self._joined = (self._client or default_client()).mesh(vertices, faces)
        return self._joined

    def _places(self, hits: Hits) -> dict[str, Tensor]:
        """The geometry, face and (u, v) of hits on the joined mesh."""
        firsts, missed = np.array(self._first_faces), hits.primitive == NO_ID
        geometries = np.searchsorted(firsts, hits.primitive, side="right") - 1
        faces = hits.primitive - firsts[geometries]
        return {
            "geometry_ids": _tensor(np.where(missed, NO_ID, geometries), np.uint32),
            "primitive_ids": _tensor(np.where(missed, NO_ID, faces), np.uint32),
            "primitive_uvs": _tensor(hits.uv),
        }


class _Array(np.ndarray[Any, np.dtype[Any]]):
    """A result where there is no Open3D."""

    def numpy(self) -> NDArray[Any]:
        return np.asarray(self)


@functools.cache
def _tensor_maker() -> Callable[[NDArray[Any]], Tensor]:
    try:
        core = importlib.import_module("open3d.core")
    except ImportError:
        return lambda array: array.view(_Array)
    return lambda array: core.Tensor.from_numpy(array)


def _tensor(array: NDArray[Any], dtype: DTypeLike = np.float32) -> Tensor:
    return _tensor_maker()(np.require(array, dtype, ["C", "W"]))


def _split(rays: Any) -> tuple[NDArray[Any], NDArray[Any]]:
    array = _rows("rays", rays, 6)
    return array[..., :3], array[..., 3:]


def _points(query_points: Any) -> NDArray[Any]:
    return _rows("query_points", query_points, 3)


def _rows(name: str, value: Any, width: int) -> NDArray[Any]:
    array = as_array(value)
    if array.shape[-1:] != (width,):
        raise ValueError(f"{name} must have shape (..., {width}), not {array.shape}")
    return array


def _require_odd(nsamples: int) -> None:
    if not (isinstance(nsamples, Integral) and nsamples >= 1 and nsamples % 2):
        raise ValueError(f"nsamples is {nsamples!r}, not a positive odd number")
