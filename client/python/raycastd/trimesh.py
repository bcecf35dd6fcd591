"""trimesh's ray and proximity queries, answered by raycastd.

    mesh.ray = raycastd.trimesh.RayMeshIntersector(mesh)
    mesh.nearest = raycastd.trimesh.ProximityQuery(mesh)

The mesh is uploaded at the first query, and again after an edit. The daemon chooses faces in
float32; the points on them are computed here in float64, from the mesh's own vertices.

Without a `client`, all share one: of RAYCASTD_SERVER if that is set, or else of a private daemon.
"""

from numbers import Integral
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import Client, Mesh, _refine
from ._default_client import checked, default_client
from ._foreign import coordinates
from ._refine import Floats
from ._trimesh_uploads import uploaded

__all__ = ["ProximityQuery", "RayMeshIntersector", "closest_point", "signed_distance"]

_Indices: TypeAlias = NDArray[np.int64]

#: trimesh's `tol.merge`: points this near are the same point.
_MERGE = 1e-8
#: The least cosine to a face's normal at which a point is straight over the face. Distances that
#: are equal in float32 leave about 2^-22 of this open, when choosing between two faces of a plane.
_STRAIGHT = 1 - 2.0**-20


class _MeshQuery:
    def __init__(self, mesh: Any, *, client: Client | None = None) -> None:
        if not all(hasattr(type(mesh), name) for name in ("vertices", "faces", "kdtree")):
            raise TypeError(
                f"mesh must be a trimesh.Trimesh, not {type(mesh).__name__}; "
                "a trimesh.Scene gives one with to_mesh()"
            )
        self.mesh, self._client = mesh, checked(client)

    def _handle(self) -> Mesh:
        return uploaded(self.mesh, self._client or default_client())

    def _corners(self, faces: _Indices) -> Floats:
        numbers: _Indices = np.asarray(self.mesh.faces)[faces]
        return np.asarray(self.mesh.vertices, np.float64)[numbers.T]


class RayMeshIntersector(_MeshQuery):
    """Takes the place of `mesh.ray`. Origins, directions and points have shape (N, 3).

    `scale_to_box` has no effect: meshes of any usual size are traced as they are.
    """

    def __init__(
        self, mesh: Any, scale_to_box: bool = True, *, client: Client | None = None
    ) -> None:
        super().__init__(mesh, client=client)

    def intersects_any(
        self, ray_origins: ArrayLike, ray_directions: ArrayLike
    ) -> NDArray[np.bool_]:
        """Whether each ray hits the mesh."""
        rays = _rays(ray_origins, ray_directions)
        return self._handle().occluded(*rays)

    def intersects_first(self, ray_origins: ArrayLike, ray_directions: ArrayLike) -> _Indices:
        """The face that each ray hits first, or -1."""
        rays = _rays(ray_origins, ray_directions)
        hits = self._handle().closest(*rays, fields=["hit", "primitive"])
        return np.where(hits.hit, hits.primitive.astype(np.int64), -1)

    def intersects_id(
        self,
        ray_origins: ArrayLike,
        ray_directions: ArrayLike,
        multiple_hits: bool = True,
        max_hits: int | None = None,
        return_locations: bool = False,
    ) -> tuple[_Indices, _Indices] | tuple[_Indices, _Indices, Floats]:
        """(faces, rays) with an element for each hit, and their locations too if asked for.

        Hits are sorted by ray and then distance, and faces that a ray meets in one place are one
        hit. Each ray gives its nearest `max_hits`, or only the first without `multiple_hits`.
        """
        if max_hits is not None and not (isinstance(max_hits, Integral) and max_hits >= 1):
            raise ValueError(f"max_hits is {max_hits!r}, not None or a whole number from 1 up")
        origins, directions = _rays(ray_origins, ray_directions)
        find = _all_hits if multiple_hits else _first_hits
        faces, rays, uv = find(self._handle(), origins, directions)
        if not (multiple_hits or return_locations):
            return faces, rays
        locations = _refine.crossings(self._corners(faces), origins[rays], directions[rays], uv)
        if multiple_hits:
            kept = _distinct(rays, locations, max_hits)
            faces, rays, locations = faces[kept], rays[kept], locations[kept]
        return (faces, rays, locations) if return_locations else (faces, rays)

    def intersects_location(
        self, ray_origins: ArrayLike, ray_directions: ArrayLike, multiple_hits: bool = True
    ) -> tuple[Floats, _Indices, _Indices]:
        """(locations, rays, faces) of the hits that `intersects_id` finds."""
        found: tuple[NDArray[Any], ...] = self.intersects_id(
            ray_origins, ray_directions, multiple_hits, return_locations=True
        )
        faces, rays, locations = found
        return locations, rays, faces

    def contains_points(self, points: ArrayLike) -> NDArray[np.bool_]:
        """Whether each point is inside the mesh, which should be closed."""
        points = _floats("points", points)
        return self._handle().contains(points, rule="parity")


class ProximityQuery(_MeshQuery):
    """Takes the place of `mesh.nearest`. Points have shape (N, 3)."""

    def on_surface(self, points: ArrayLike) -> tuple[Floats, Floats, _Indices]:
        """For each point: the nearest point of the surface, the distance to it, and its face."""
        points = _floats("points", points)
        hits = self._handle().closest_point(points, fields=["hit", "primitive"])
        if not hits.hit.all():
            row = int(hits.hit.argmin())
            raise ValueError(
                f"no face is nearest to points[{row}], {points[row].tolist()}: "
                "the point must be finite, and the mesh must have a face with an area"
            )
        faces = hits.primitive.astype(np.int64)
        nearest = _refine.nearest(self._corners(faces), points)
        return nearest, np.linalg.norm(points - nearest, axis=1), faces

    def signed_distance(self, points: ArrayLike) -> Floats:
        """Each point's distance to the surface: positive inside or on it, and negative outside.

        As in trimesh, a point straight behind its nearest face is inside, also in an open mesh.
        """
        points = _floats("points", points)
        nearest, distances, faces = self.on_surface(points)
        normals = _refine.normals(self._corners(faces))
        heights = _refine.dot(points - nearest, normals)
        inside = heights < 0
        oblique = abs(heights) <= _STRAIGHT * distances * np.linalg.norm(normals, axis=1)
        inside[oblique] = self._handle().contains(points[oblique], rule="parity")
        return np.where(inside | (distances <= _MERGE), distances, -distances)

    def vertex(self, points: ArrayLike) -> tuple[Floats, _Indices]:
        """Each point's distance to the nearest vertex, and its number, from the mesh's k-d tree.

        As in trimesh, the points may have any shape (..., 3), and one point gives two numbers.
        """
        distances, numbers = self.mesh.kdtree.query(points)
        return distances, numbers


def closest_point(
    mesh: Any, points: ArrayLike, *, client: Client | None = None
) -> tuple[Floats, Floats, _Indices]:
    """Takes the place of `trimesh.proximity.closest_point`; see `ProximityQuery.on_surface`."""
    return ProximityQuery(mesh, client=client).on_surface(points)


def signed_distance(mesh: Any, points: ArrayLike, *, client: Client | None = None) -> Floats:
    """Takes the place of `trimesh.proximity.signed_distance`, and is positive inside."""
    return ProximityQuery(mesh, client=client).signed_distance(points)


def _floats(name: str, value: ArrayLike) -> Floats:
    return coordinates(name, value).astype(np.float64, copy=False)


def _rays(ray_origins: ArrayLike, ray_directions: ArrayLike) -> tuple[Floats, Floats]:
    origins = _floats("ray_origins", ray_origins)
    directions = _floats("ray_directions", ray_directions)
    if len(origins) != len(directions):
        raise ValueError(
            f"there are {len(origins)} ray_origins and {len(directions)} ray_directions"
        )
    return origins, directions


def _first_hits(
    handle: Mesh, origins: Floats, directions: Floats
) -> tuple[_Indices, _Indices, NDArray[np.float32]]:
    """(faces, rays, uv), sorted by ray."""
    hits = handle.closest(origins, directions, fields=["hit", "primitive", "uv"])
    rays = np.flatnonzero(hits.hit)
    return hits.primitive[rays].astype(np.int64), rays, hits.uv[rays]


def _all_hits(
    handle: Mesh, origins: Floats, directions: Floats
) -> tuple[_Indices, _Indices, NDArray[np.float32]]:
    """(faces, rays, uv), sorted by ray and then distance."""
    hits = handle.all_hits(origins, directions, fields=["primitive", "uv"])
    counts = np.diff(hits.offsets)
    # A ray on the border of an open surface may cross nothing, yet in trimesh it hits. A grid of
    # rays over a mesh's bounds has many such.
    missed = np.flatnonzero(counts == 0)
    faces, rays, uv = _first_hits(handle, origins[missed], directions[missed])
    counts[missed[rays]] = 1
    places = hits.offsets[missed[rays]]
    return (
        np.insert(hits.primitive.astype(np.int64), places, faces),
        np.repeat(np.arange(len(counts)), counts),
        np.insert(hits.uv, places, uv, axis=0),
    )


def _distinct(rays: _Indices, locations: Floats, limit: int | None) -> _Indices:
    """Which of the sorted hits are each ray's first `limit` in different places."""
    fresh = np.ones(len(rays), bool)
    fresh[1:] = (np.diff(rays) > 0) | (abs(np.diff(locations, axis=0)) > _MERGE).any(axis=1)
    kept = np.flatnonzero(fresh)
    if limit is None:
        return kept
    ranks = np.arange(len(kept)) - np.searchsorted(rays[kept], rays[kept])
    return kept[ranks < limit]
