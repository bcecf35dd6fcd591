"""Points in float64, on faces that the daemon has chosen in float32.

`corners` has shape (3, N, 3): the first, second and third vertex of a face for each ray or point.
"""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.float64]

#: How far outside its face, in barycentric units, float64 rounding may put a point of an edge.
_SLACK = 1e-9


def dot(first: Floats, second: Floats) -> Floats:
    """Row by row."""
    return np.asarray(np.einsum("ij,ij->i", first, second))


def normals(corners: Floats) -> Floats:
    """Of twice each face's area in length."""
    return np.asarray(np.cross(corners[1] - corners[0], corners[2] - corners[0]))


def crossings(corners: Floats, origins: Floats, directions: Floats, uv: NDArray[Any]) -> Floats:
    """Where each ray meets its face.

    A ray that grazes the face may miss it in float64. The daemon's `uv` stands for those.
    """
    exact, inside = _project(corners, origins, directions)
    return _interpolate(corners, np.where(inside[:, None], exact, uv))


def nearest(corners: Floats, points: Floats) -> Floats:
    """The point of each face that is nearest to its point."""
    uv, inside = _project(corners, points, normals(corners))
    found = _interpolate(corners, np.where(inside[:, None], uv, 0))
    corners, points = corners[:, ~inside], points[~inside]
    on_edges = np.stack([_on_segment(corners[i - 1], corners[i], points) for i in range(3)])
    best = ((on_edges - points) ** 2).sum(axis=2).argmin(axis=0)
    found[~inside] = on_edges[best, np.arange(len(points))]
    return found


def _project(
    corners: Floats, points: Floats, directions: Floats
) -> tuple[Floats, NDArray[np.bool_]]:
    """The (u, v) of each point moved along its direction to its face's plane, by Cramer's rule.

    Also whether that is in the face: false for the NaN of a face with no area or a parallel line.
    """
    offsets, side_u, side_v = points - corners[0], corners[1] - corners[0], corners[2] - corners[0]
    across_u, across_v = np.cross(directions, side_u), np.cross(directions, side_v)
    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        u = dot(offsets, across_v) / dot(side_u, across_v)
        v = dot(offsets, across_u) / dot(side_v, across_u)
        inside = (u >= -_SLACK) & (v >= -_SLACK) & (u + v <= 1 + _SLACK)
    return np.column_stack([u, v]), inside


def _interpolate(corners: Floats, uv: Floats) -> Floats:
    first, second, third = corners
    return np.asarray(first + uv[:, :1] * (second - first) + uv[:, 1:] * (third - first))


def _on_segment(starts: Floats, ends: Floats, points: Floats) -> Floats:
    spans = ends - starts
    squares = dot(spans, spans)
    shares = dot(points - starts, spans) / np.where(squares > 0, squares, 1)
    return np.asarray(starts + shares.clip(0, 1)[:, None] * spans)
