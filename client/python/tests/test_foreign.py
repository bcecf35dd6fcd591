"""Other libraries' meshes and scenes, and quads."""

import numpy as np
import open3d as o3d
import pytest
import pyvista as pv
import trimesh
from numpy.testing import assert_allclose, assert_array_equal

from raycastd._foreign import cut_quads, mesh_arrays, scene_parts

pytestmark = pytest.mark.filterwarnings("error")

TORUS = trimesh.creation.torus(2, 0.5, 8, 5)
#: A quad of area 4 whose corner 2 is reflex.
DART = np.array([[0, 0, 0], [4, 0, 0], [1, 1, 0], [0, 4, 0]], float)


def legacy(mesh):
    vertices = o3d.utility.Vector3dVector(np.array(mesh.vertices))
    return o3d.geometry.TriangleMesh(vertices, o3d.utility.Vector3iVector(np.array(mesh.faces)))


def area_vectors(vertices, faces):
    a, b, c = np.asarray(vertices, float)[faces.T]
    return np.cross(b - a, c - a) / 2


def area(vertices, faces):
    if faces.shape[1] == 4:
        faces, _ = cut_quads(vertices, faces)
    return np.linalg.norm(area_vectors(vertices, faces), axis=1).sum()


@pytest.mark.parametrize(
    "convert",
    [
        lambda mesh: mesh,
        legacy,
        lambda mesh: o3d.t.geometry.TriangleMesh.from_legacy(legacy(mesh), o3d.core.float64),
        lambda mesh: pv.PolyData.from_regular_faces(mesh.vertices, mesh.faces),
    ],
    ids=["trimesh", "open3d legacy", "open3d tensor", "pyvista"],
)
def test_a_mesh_keeps_its_numbers_and_its_precision(convert):
    vertices, faces = mesh_arrays(convert(TORUS))
    assert type(vertices) is type(faces) is np.ndarray
    assert_array_equal(vertices, TORUS.vertices)
    assert_array_equal(faces, TORUS.faces)


@pytest.mark.parametrize(
    "kind", [trimesh.Trimesh, o3d.geometry.TriangleMesh, o3d.t.geometry.TriangleMesh, pv.PolyData]
)
def test_an_empty_mesh_is_empty(kind):
    assert [array.shape for array in mesh_arrays(kind())] == [(0, 3), (0, 3)]


def test_other_things_are_not_taken_for_meshes_or_scenes():
    others = [None, "a.obj", [], DART, trimesh.PointCloud(DART), o3d.geometry.PointCloud()]
    assert all(mesh_arrays(other) is None for other in [*others, trimesh.Scene(TORUS)])
    assert all(scene_parts(other) is None for other in [*others, TORUS, pv.Cube()])


def test_pyvista_triangles_and_quads_keep_their_polygon_numbers():
    mesh = pv.PolyData([*DART, [-1, 0, 0]], [3, 0, 3, 4, 4, 1, 2, 3, 0, 3, 4, 3, 0])
    faces, polygons = cut_quads(*mesh_arrays(mesh))
    assert_array_equal(polygons, [0, 1, 1, 2])
    assert_allclose(np.bincount(polygons, area_vectors(mesh.points, faces)[:, 2]), [2, 4, -2])


def test_pyvista_polygons_strips_grids_and_volumes_give_their_surface():
    ell = np.array([[2, 1, 0], [1, 1, 0], [1, 2, 0], [0, 2, 0], [0, 0, 0], [2, 0, 0]], float)
    block = pv.ImageData(dimensions=(2, 3, 4))
    for mesh, expected in [
        (pv.PolyData(ell, [6, 0, 1, 2, 3, 4, 5]), 3),
        (pv.Plane(i_size=2, j_size=3).triangulate().strip(), 6),
        (pv.PolyData(DART, [3, 0, 1, 3], lines=[2, 0, 2]), 8),
        (block, 22),
        (block.cast_to_unstructured_grid(), 22),
        (pv.MultiBlock([block, pv.Cube(center=(9, 9, 9))]), 28),
    ]:
        assert area(*mesh_arrays(mesh)) == pytest.approx(expected)


def test_a_pyvista_point_cloud_is_refused():
    with pytest.raises(ValueError, match="only points or lines"):
        mesh_arrays(pv.PolyData(DART))


def test_a_scene_gives_its_nodes_in_world_space():
    turn = trimesh.transformations.rotation_matrix(1, [1, 2, 3], [4, 0, 0])
    shift = trimesh.transformations.translation_matrix([0, 0, 7])
    scene = trimesh.Scene()
    scene.add_geometry(TORUS, node_name="ring", geom_name="torus", transform=turn)
    scene.graph.update("child", "ring", matrix=shift, geometry="torus")
    scene.add_geometry(trimesh.creation.box(), node_name="box")
    scene.add_geometry(trimesh.PointCloud(DART))
    scene.add_geometry(trimesh.load_path(DART))

    parts = {part.name: part for part in scene_parts(scene)}
    assert parts.keys() == {"ring", "child", "box"}
    assert_allclose(parts["child"].transform, turn @ shift)
    assert parts["child"].vertices is parts["ring"].vertices
    placed = [trimesh.transform_points(v, matrix)[f] for v, f, matrix, _ in parts.values()]
    assert_allclose(np.concatenate(placed), scene.triangles, atol=1e-12)
    assert scene_parts(trimesh.Scene()) == []


def test_convex_quads_are_cut_from_their_first_corner():
    vertices = [[0, 0, 0], [1, 0, 0], [1, 1, 0.2], [0, 1, 0]]
    faces, polygons = cut_quads(vertices, [[0, 1, 2, 3], [1, 2, 3, 0]])
    assert_array_equal(faces, [[0, 1, 2], [0, 2, 3], [1, 2, 3], [1, 3, 0]])
    assert_array_equal(polygons, [0, 0, 1, 1])
    assert faces.dtype == polygons.dtype == np.uint32


@pytest.mark.parametrize("shift", [0, (500_000, 5_400_000, 0)])
@pytest.mark.parametrize("winding", [1, -1])
def test_a_dart_is_cut_inside_wherever_its_reflex_corner_is(shift, winding):
    turn = trimesh.transformations.rotation_matrix(2, [3, 1, 2])[:3, :3]
    vertices = DART @ turn.T + shift
    faces, _ = cut_quads(vertices, [np.roll(range(4), first)[::winding] for first in range(4)])
    assert_allclose(area_vectors(vertices, faces) @ turn[:, 2], [2 * winding] * 8)


def test_a_quad_with_a_straight_corner_gives_no_sliver():
    vertices = [[0, 0, 0], [1, 0, 0], [2, 0, 0], [1, 1, 0]]
    faces, _ = cut_quads(vertices, [[0, 1, 2, 3]])
    assert_allclose(area_vectors(vertices, faces)[:, 2], [0.5, 0.5])


def test_a_quad_that_repeats_a_vertex_is_one_triangle():
    faces, polygons = cut_quads(DART, [[0, 1, 3, 3], [0, 0, 1, 3], [0, 1, 3, 0], [2, 2, 2, 2]])
    assert_array_equal(faces, [[0, 1, 3]] * 3 + [[2, 2, 2]])
    assert_array_equal(polygons, range(4))
    assert [array.shape for array in cut_quads([], np.empty((0, 4)))] == [(0, 3), (0,)]


@pytest.mark.parametrize(
    ("quads", "complaint"),
    [
        ([[0, 1, 2, 3], [0, 1, 4, 3]], r"faces\[1, 2\] is 4, not .* the 4 vertices"),
        ([[0, 1, 2, -1]], r"faces\[0, 3\] is -1"),
        ([[0, 1.5, 2, 3]], r"faces\[0, 1\] is 1.5"),
        ([[0, np.nan, 2, 3]], r"faces\[0, 1\] is nan"),
        ([0, 1, 2, 3], r"shape \(N, 4\), not \(4,\)"),
    ],
)
def test_wrong_quads_are_named(quads, complaint):
    with pytest.raises(ValueError, match=complaint):
        cut_quads(DART, quads)
