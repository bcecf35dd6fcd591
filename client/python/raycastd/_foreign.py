"""Triangles from the objects of trimesh, Open3D and PyVista, and from quads.

Objects are known by their attributes, so none of those libraries is imported.
"""

import inspect
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray


class Part(NamedTuple):
    """A node of a scene. Nodes that place one mesh have the very same arrays."""

    vertices: NDArray[Any]
    faces: NDArray[Any]
    #: 4 x 4, from the mesh's space to the world.
    transform: NDArray[np.float64]
    name: str


def as_array(value: Any) -> NDArray[Any]:
    """`np.asarray` that also reads Open3D's tensors, which NumPy would take for lists."""
    return np.asarray(value.cpu().numpy() if _has(value, "cpu", "numpy") else value)


def mesh_arrays(mesh: Any) -> tuple[NDArray[Any], NDArray[Any]] | None:
    """The vertices and faces of another library's mesh, or `None` if this is not one.

    The arrays may be the mesh's own. Faces have shape (F, 3), or (F, 4) for `cut_quads` where a
    PyVista mesh has quads and nothing larger.
    """
    if _has(mesh, "extract_surface"):
        return _pyvista_arrays(mesh)
    if _has(mesh, "vertices", "faces"):
        return np.asarray(mesh.vertices), np.asarray(mesh.faces)
    if _has(mesh, "vertices", "triangles"):
        return np.asarray(mesh.vertices), np.asarray(mesh.triangles)
    if _has(mesh, "vertex", "triangle"):
        # Open3D's tensor mesh lacks these keys while it is empty.
        vertices = mesh.vertex.positions if "positions" in mesh.vertex else np.empty((0, 3))
        faces = mesh.triangle.indices if "indices" in mesh.triangle else np.empty((0, 3), int)
        return as_array(vertices), as_array(faces)
    return None


def scene_parts(scene: Any) -> list[Part] | None:
    """The nodes of a trimesh `Scene` that place meshes, or `None` if this is not one.

    Paths and point clouds have no surface, and are left out.
    """
    if not _has(scene, "graph", "geometry"):
        return None
    meshes = {name: mesh_arrays(geometry) for name, geometry in scene.geometry.items()}
    parts = []
    for node in scene.graph.nodes_geometry:
        transform, geometry = scene.graph[node]
        if arrays := meshes.get(geometry):
            parts.append(Part(*arrays, np.array(transform, np.float64), str(node)))
    return parts


def cut_quads(
    vertices: ArrayLike, quads: ArrayLike
) -> tuple[NDArray[np.uint32], NDArray[np.uint32]]:
    """Triangles that cover quads of shape (F, 4), in order, and the number of each one's quad.

    The cut runs from corner 0 to corner 2, unless only the other diagonal lies inside the quad. A
    quad that names a vertex twice is one triangle.
    """
    points = coordinates("vertices", vertices)
    corners = vertex_numbers("faces", quads, 4, len(points))
    a, b, c, d = points[corners.T].astype(np.float64, copy=False)
    other = ~_halves_agree(a, b, c, d) & _halves_agree(b, c, d, a)
    halves = corners[:, [[0, 1, 2], [0, 2, 3]]]
    halves[other] = corners[other][:, [[0, 1, 3], [1, 2, 3]]]
    kept = (halves != np.roll(halves, 1, axis=2)).all(axis=2)
    kept[:, 0] |= ~kept[:, 1]
    return halves[kept], np.nonzero(kept)[0].astype(np.uint32)


def coordinates(name: str, value: Any) -> NDArray[Any]:
    """Real numbers of shape (N, 3)."""
    return _table(name, value, 3)


def vertex_numbers(name: str, value: Any, width: int, vertex_count: int) -> NDArray[np.uint32]:
    """A copy of shape (N, `width`), in which each number names one of the vertices."""
    numbers = _table(name, value, width)
    good = (numbers >= 0) & (numbers < vertex_count)
    if numbers.dtype.kind == "f":
        good &= numbers == np.floor(numbers)
    if not good.all():
        row, column = np.argwhere(~good)[0]
        raise ValueError(
            f"{name}[{row}, {column}] is {numbers[row, column]}, "
            f"not the number of one of the {vertex_count} vertices"
        )
    return numbers.astype(np.uint32)


def _table(name: str, value: Any, width: int) -> NDArray[Any]:
    array = as_array(value)
    if array.dtype.kind not in "iuf":
        raise TypeError(f"{name} must hold real numbers, not {array.dtype}")
    if array.shape != (0,) and array.shape[1:] != (width,):
        raise ValueError(f"{name} must have shape (N, {width}), not {array.shape}")
    return array.reshape(-1, width)


def _halves_agree(
    a: NDArray[Any], b: NDArray[Any], c: NDArray[Any], d: NDArray[Any]
) -> NDArray[np.bool_]:
    """Whether the triangles either side of the diagonal ac face the same way; false for NaN."""
    with np.errstate(invalid="ignore", over="ignore"):
        return np.asarray((np.cross(b - a, c - a) * np.cross(c - a, d - a)).sum(axis=1) > 0)


def _has(value: object, *names: str) -> bool:
    """Unlike `hasattr`, this computes no property."""
    return all(inspect.getattr_static(value, name, None) is not None for name in names)


def _pyvista_arrays(mesh: Any) -> tuple[NDArray[Any], NDArray[Any]]:
    if not _has(mesh, "strips"):
        # A grid or a volume. Versions that have this option warn if it is not given.
        has_option = "algorithm" in inspect.signature(mesh.extract_surface).parameters
        mesh = mesh.extract_surface(**({"algorithm": None} if has_option else {}))
    sizes = _polygon_sizes(mesh)
    if mesh.strips.size or ((sizes < 3) | (sizes > 4)).any():
        mesh = mesh.triangulate()
        sizes = _polygon_sizes(mesh)
    if mesh.n_points and not sizes.size:
        raise ValueError("this PyVista mesh has only points or lines, and no faces")
    # In `faces` each polygon follows its size. A triangle among quads repeats its last corner.
    firsts = np.cumsum(sizes + 1) - sizes
    steps = np.minimum(np.arange(sizes.max(initial=3)), sizes[:, None] - 1)
    return np.asarray(mesh.points), np.asarray(mesh.faces)[firsts[:, None] + steps]


def _polygon_sizes(mesh: Any) -> NDArray[Any]:
    return np.diff(np.asarray(mesh.GetPolys().GetOffsetsArray(), np.int64))
