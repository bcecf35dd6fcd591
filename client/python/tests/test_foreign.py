"""Other libraries' meshes and scenes, and quads."""

import pickle

import numpy as np
import open3d as o3d
import pytest
import pyvista as pv
import trimesh
from numpy.testing import assert_allclose, assert_array_equal

import raycastd
from raycastd._foreign import cut_quads, is_mesh, is_scene, polygons_of
from raycastd.open3d import RaycastingScene
from raycastd.trimesh import RayMeshIntersector
from support import DOWN

pytestmark = pytest.mark.filterwarnings("error")

TORUS = trimesh.creation.torus(2, 0.5, 8, 5)
#: A quad of area 4 whose corner 2 is reflex.
DART = np.array([[0, 0, 0], [4, 0, 0], [1, 1, 0], [0, 4, 0]], float)


def mesh_arrays(mesh):
    return polygons_of(mesh)[:2]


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
def test_a_mesh_keeps_its_numbers_and_its_precision(client, convert):
    vertices, faces = mesh_arrays(convert(TORUS))
    assert type(vertices) is type(faces) is np.ndarray
    assert_array_equal(vertices, TORUS.vertices)
    assert_array_equal(faces, TORUS.faces)

    ring = convert(TORUS)
    mesh = client.mesh(ring)
    assert_array_equal(mesh.faces, TORUS.faces)
    assert_array_equal(mesh.polygons, range(len(TORUS.faces)))
    lifts = [trimesh.transformations.translation_matrix([0, 0, z]) for z in (2, 4, 6)]
    scene = client.scene(
        [ring, raycastd.Instance(ring, lifts[0], label=5), raycastd.Instances(ring, lifts[1:])]
    )
    assert len(scene._content.meshes) == 1
    hits = scene.all_hits([2.01, 0.01, 9], DOWN)
    own = mesh.all_hits([2.01, 0.01, 9], DOWN).t
    assert_allclose(
        own, 9 - TORUS.ray.intersects_location([[2.01, 0.01, 9]], [DOWN])[0][:, 2], 1e-6
    )
    assert_allclose(hits.t, np.concatenate([own - z for z in (6, 4, 2, 0)]), 1e-6)
    assert_array_equal(hits.label, [0, 0, 0, 0, 5, 5, 0, 0])
    with pytest.raises(TypeError, match="must be a list, not one"):
        client.scene(ring)
    with pytest.raises(TypeError, match="and faces"):
        client.mesh(ring, TORUS.faces)


@pytest.mark.parametrize(
    "kind", [trimesh.Trimesh, o3d.geometry.TriangleMesh, o3d.t.geometry.TriangleMesh, pv.PolyData]
)
def test_an_empty_mesh_is_empty(client, kind):
    assert client.mesh(kind()).bounds is None
    assert [array.shape for array in mesh_arrays(kind())] == [(0, 3), (0, 3)]


def test_open3d_tensors_are_arrays(client):
    box = o3d.t.geometry.TriangleMesh.create_box()
    mesh = client.mesh(box.vertex.positions, box.triangle.indices)
    assert mesh.closest(o3d.core.Tensor([[0.2, 0.3, 3]]), DOWN).t == [2]


def test_the_drop_ins_do_not_advise_a_rule_that_they_lack(client):
    lidless = trimesh.creation.box()
    lidless.update_faces(lidless.face_normals[:, 2] < 0.5)
    scene = RaycastingScene(client=client)
    scene.add_triangles(lidless)
    assert scene.compute_occupancy([[9, 0, -9]]).numpy() == [0]
    assert not RayMeshIntersector(lidless, client=client).contains_points([[9, 0, -9]])[0]


def test_other_things_are_not_taken_for_meshes_or_scenes():
    others = [None, "a.obj", [], DART, trimesh.PointCloud(DART), o3d.geometry.PointCloud()]
    assert not any(is_mesh(other) for other in [*others, trimesh.Scene(TORUS)])
    assert not any(is_scene(other) for other in [*others, TORUS, pv.Cube()])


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


def test_a_scene_gives_its_nodes_in_world_space(client):
    turn = trimesh.transformations.rotation_matrix(1, [1, 2, 3], [4, 0, 0])
    shift = trimesh.transformations.translation_matrix([0, 0, 7])
    scene = trimesh.Scene()
    scene.add_geometry(TORUS, node_name="ring", geom_name="torus", transform=turn)
    scene.graph.update("child", "ring", matrix=shift, geometry="torus")
    scene.add_geometry(trimesh.creation.box(), node_name="box")
    scene.add_geometry(trimesh.PointCloud(DART))
    scene.add_geometry(trimesh.load_path(DART))

    uploaded = client.scene(scene)
    parts = dict(zip(uploaded.names, uploaded.instances, strict=True))
    assert parts.keys() == {"ring", "child", "box"}
    assert_allclose(parts["child"].transform, turn @ shift)
    assert len(uploaded._content.meshes) == 2
    assert_allclose(uploaded.vertices[uploaded.faces], scene.triangles, atol=1e-6)
    joined = client.scene([raycastd.Instance(scene, shift)])
    assert_allclose(joined.vertices[joined.faces], scene.triangles + shift[:3, 3], atol=1e-5)
    assert client.scene(trimesh.Scene()).names == ()
    with pytest.raises(TypeError, match=r"Scene alone; give a scene to Client\.scene"):
        client.mesh(scene)


def test_pyvista_blocks_are_named_instances(client):
    blocks = pv.MultiBlock({"low": pv.Cube(), "none": None, "high": pv.Cube(center=(0, 0, 3))})
    scene = client.scene(blocks)
    assert scene.names == ("low", "high")
    assert_array_equal(scene.all_hits([0.1, 0.2, 5], DOWN).instance, [1, 1, 0, 0])
    assert_allclose(client.mesh(blocks).all_hits([0.1, 0.2, 5], DOWN).t, [1.5, 2.5, 4.5, 5.5])


def test_meshes_made_on_the_way_are_not_taken_for_each_other(client):
    scene = client.scene(trimesh.creation.box([side] * 3) for side in (2, 4, 6))
    assert_allclose(scene.all_hits([0.1, 0.2, 0], DOWN).t, [1, 2, 3])


def test_a_hit_names_its_pyvista_cell(client):
    row = [[x, y, 0] for x in range(5) for y in (0, 1)]
    others = {"verts": [1, 0], "lines": [3, 0, 1, 2]}
    for source, cells in [
        (pv.PolyData(np.float32(row), [4, 0, 2, 3, 1, 3, 2, 4, 3], **others), [2, 3]),
        (pv.PolyData(np.float32(row), [4, 0, 2, 3, 1, 6, 2, 4, 6, 7, 5, 3], **others), [2, 3]),
        (pv.PolyData(np.float32(row), [4, 2, 4, 5, 3], strips=[4, 0, 2, 1, 3]), [1, 0]),
        (pv.ImageData(dimensions=(3, 2, 3)), [2, 3]),
    ]:
        mesh = client.mesh(source, materials=10 + np.arange(source.n_cells))
        hits = mesh.closest([[0.2, 0.3, 5], [1.2, 0.3, 5]], DOWN, fields=["primitive", "material"])
        assert_array_equal(mesh.polygons[hits.primitive], cells)
        assert_array_equal(hits.material - 10, cells)
        assert not source.cell_data


def test_a_hit_names_its_quad(client):
    vertices = [*DART, [-4, 0, 0], [0, -4, 0]]
    quads = [[0, 3, 4, 4], [1, 2, 3, 0], [0, 4, 5, 1]]
    mesh = client.mesh(vertices, quads, materials=[7, 8, 9])
    origins = [[-1, 1, 2], [2, 0.2, 2], [0.2, 2, 2], [-1, -1, 2], [1, -1, 2], [1.5, 1.5, 2]]
    for copy in (mesh, mesh.refit(vertices), pickle.loads(pickle.dumps(mesh))):
        hits = copy.closest(origins, DOWN, fields=["t", "primitive", "material"])
        assert_array_equal(hits.t, [2] * 5 + [np.inf])
        assert_array_equal(copy.polygons[hits[:5].primitive], [0, 1, 1, 2, 2])
        assert_array_equal(hits.material[:5], [7, 8, 8, 9, 9])
    with pytest.raises(ValueError, match=r"materials must have shape \(3,\)"):
        client.mesh(vertices, quads, materials=[0] * 5)
    with pytest.raises(TypeError, match="either vertices and faces"):
        client.mesh(vertices)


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
