"""Triangles from the objects of trimesh, Open3D and PyVista, and from quads.

Objects are known by their attributes, so none of those libraries is imported.
"""

import inspect
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

#: The name of the array in which PyVista's filters carry the cells' numbers along.
_CELLS = "raycastd cell"


class Polygons(NamedTuple):
    """Another library's mesh. The arrays may be its own."""

    vertices: NDArray[Any]
    #: Of shape (F, 3), or (F, 4) for `cut_quads`.
    faces: NDArray[Any]
    #: For each face, the number of the PyVista cell that it is part of.
    cells: NDArray[np.uint32] | None = None
    cell_count: int = 0


class Part(NamedTuple):
    """A node of a scene. Nodes that place one mesh have the very same object."""

    mesh: Any
    #: 4 x 4, from the mesh's space to the world.
    transform: NDArray[np.float64]
    name: str


def as_array(value: Any) -> NDArray[Any]:
    """`np.asarray` that also reads Open3D's tensors, which NumPy would take for lists."""
    return np.asarray(value.cpu().numpy() if _has(value, "cpu", "numpy") else value)


def is_mesh(value: object) -> bool:
    """Whether `polygons_of` reads it."""
    kinds = ["vertices", "faces"], ["vertices", "triangles"], ["vertex", "triangle"]
    return _has(value, "extract_surface") or any(_has(value, *names) for names in kinds)


def is_scene(value: object) -> bool:
    """Whether it is a trimesh `Scene` or a PyVista `MultiBlock`, which `scene_parts` reads."""
    return _has(value, "graph", "geometry") or _has(value, "get_block_name")


def polygons_of(mesh: Any) -> Polygons:
    """The surface of a mesh. Only PyVista's have quads."""
    if _has(mesh, "extract_surface"):
        return _pyvista_polygons(mesh)
    if _has(mesh, "vertices"):
        faces = mesh.faces if _has(mesh, "faces") else mesh.triangles
        return Polygons(np.asarray(mesh.vertices), np.asarray(faces))
    # Open3D's tensor mesh lacks these keys while it is empty.
    vertices = mesh.vertex.positions if "positions" in mesh.vertex else np.empty((0, 3))
    faces = mesh.triangle.indices if "indices" in mesh.triangle else np.empty((0, 3), int)
    return Polygons(as_array(vertices), as_array(faces))


def scene_parts(scene: Any) -> list[Part]:
    """The nodes or blocks that place meshes. trimesh's paths and point clouds are left out."""
    if _has(scene, "get_block_name"):
        nodes = [(block, np.eye(4), scene.get_block_name(i) or "") for i, block in enumerate(scene)]
    else:
        placed = ((node, *scene.graph[node]) for node in scene.graph.nodes_geometry)
        nodes = [(scene.geometry.get(key), matrix, str(node)) for node, matrix, key in placed]
    return [Part(*node) for node in nodes if is_mesh(node[0])]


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


def _pyvista_polygons(mesh: Any) -> Polygons:
    # The blocks of a `MultiBlock` have no common numbering.
    cell_count = 0 if is_scene(mesh) else mesh.n_cells
    if cell_count:
        mesh = mesh.copy(deep=False)
        mesh.cell_data[_CELLS] = np.arange(cell_count, dtype=np.uint32)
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
    faces = np.asarray(mesh.faces)[firsts[:, None] + steps]
    # The cells that are points or lines come before the polygons.
    cells = np.array(mesh.cell_data[_CELLS][-len(faces) :], np.uint32) if cell_count else None
    return Polygons(np.asarray(mesh.points), faces, cells, cell_count)


def _polygon_sizes(mesh: Any) -> NDArray[Any]:
    return np.diff(np.asarray(mesh.GetPolys().GetOffsetsArray(), np.int64))
