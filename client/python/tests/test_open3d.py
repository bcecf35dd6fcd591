"""`raycastd.open3d`, against Open3D's own class."""

import numpy as np
import open3d as o3d
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from open3d.core import Tensor

import raycastd
from raycastd.open3d import RaycastingScene
from support import SQUARE

Theirs = o3d.t.geometry.RaycastingScene
TriangleMesh = o3d.t.geometry.TriangleMesh

RANDOM = np.random.default_rng(0)
POINTS = RANDOM.uniform(-2, 2, (4, 5, 20, 3)).astype("f4")
RAYS = RANDOM.uniform(-2, 2, (20, 30, 6)).astype("f4")
VIEW = {"center": [0.2, 0.1, 0], "eye": [3, -4, 5], "up": [0.1, 0, 2]}
SIZE = {"width_px": 24, "height_px": 15}
LENS = np.array([[20, 0, 11.2], [0, 23, 8.1], [0, 0, 1]])
EXTRINSIC = np.eye(4)
EXTRINSIC[:3] = np.c_[o3d.geometry.get_rotation_matrix_from_xyz([0.4, -0.3, 1]), [0.1, 0.2, 5]]


def pair(client, *meshes):
    scenes = RaycastingScene(client=client), Theirs()
    for number, mesh in enumerate(meshes):
        assert [scene.add_triangles(mesh) for scene in scenes] == [number, number]
    return scenes


def cube(side, centre=(0, 0, 0)):
    return TriangleMesh.create_box(side, side, side).translate(np.subtract(centre, side / 2))


@pytest.fixture(scope="module")
def scenes(client):
    torus = TriangleMesh.create_torus(1.2, 0.4, 12, 7)
    ball = TriangleMesh.create_sphere(0.6, 5).translate([0.1, 0, 1.1])
    return pair(client, torus, cube(1, (0.3, 0.2, -1.2)), ball)


def assert_same(ours, theirs):
    if isinstance(theirs, dict):
        assert ours.keys() == theirs.keys()
        for key in theirs:
            assert_same(ours[key], theirs[key])
        return
    assert isinstance(ours, Tensor)
    assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape)
    assert_allclose(ours.numpy(), theirs.numpy(), rtol=0, atol=1e-4)


def assert_agree(scenes, method, *arguments, **named):
    ours, theirs = (getattr(scene, method)(*arguments, **named) for scene in scenes)
    assert_same(ours, theirs)
    return ours


def test_every_method_of_open3ds_is_there():
    assert {name for name in dir(Theirs) if not name.startswith("_")} <= set(dir(RaycastingScene))
    assert RaycastingScene.INVALID_ID == Theirs.INVALID_ID


def test_rays_agree(scenes):
    hits = assert_agree(scenes, "cast_rays", rays=Tensor(RAYS), nthreads=1)
    assert set(hits["geometry_ids"].numpy().flat) == {0, 1, 2, Theirs.INVALID_ID}
    assert assert_agree(scenes, "count_intersections", RAYS).numpy().max() >= 4
    everywhere = assert_agree(scenes, "test_occlusions", RAYS).numpy()
    between = assert_agree(scenes, "test_occlusions", RAYS, tnear=0.4, tfar=0.9).numpy()
    assert 0 < between.sum() < everywhere.sum()


def test_lists_agree_once_open3ds_are_sorted(scenes):
    ours, theirs = (scene.list_intersections(RAYS) for scene in scenes)
    order = np.lexsort([theirs["t_hit"].numpy(), theirs["ray_ids"].numpy()])
    assert len(order) > 100
    for key in theirs.keys() - {"ray_splits"}:
        theirs[key] = Tensor(theirs[key].numpy()[order])
    assert_same(ours, theirs)


def test_distances_and_occupancy_agree(scenes):
    assert_agree(scenes, "compute_distance", query_points=Tensor(POINTS))
    assert_agree(scenes, "compute_signed_distance", POINTS, nsamples=3)
    assert assert_agree(scenes, "compute_occupancy", POINTS, 0, 5).numpy().sum() > 10


def test_closest_points_agree(scenes):
    ours, theirs = (scene.compute_closest_points(POINTS) for scene in scenes)
    assert ours.keys() == theirs.keys()
    for key in ("points", "geometry_ids"):
        assert_same(ours[key], theirs[key])
    # On an edge or a vertex, each may name another of the faces that share it.
    uv = theirs["primitive_uvs"].numpy()
    inner = Tensor((uv.min(axis=-1) > 1e-3) & (uv.sum(axis=-1) < 1 - 1e-3))
    assert inner.numpy().sum() > 100
    for key in theirs:
        assert_same(ours[key][inner], theirs[key][inner])


def test_a_mesh_in_another_is_a_cavity(client):
    scenes = pair(client, cube(3), cube(1))
    inside = assert_agree(scenes, "compute_occupancy", np.float32([[0.1, 0.2, 0], [1, 0.2, 0]]))
    assert_array_equal(inside.numpy(), [0, 1])


def test_open_pieces_close_one_solid(client):
    vertices, faces = cube(2).vertex.positions, cube(2).triangle.indices
    scenes = pair(client, *(TriangleMesh(vertices, faces[i : i + 2]) for i in range(0, 12, 2)))
    assert (assert_agree(scenes, "compute_signed_distance", POINTS).numpy() < 0).sum() > 20


def test_an_empty_scene_and_an_empty_batch_agree(client, scenes):
    for method in ("cast_rays", "list_intersections", "count_intersections", "test_occlusions"):
        assert_agree(pair(client), method, RAYS)
    assert_agree(scenes, "cast_rays", np.empty((0, 6), "f4"))


def test_geometry_is_copied_and_can_be_added_after_a_query(client):
    scenes = pair(client, cube(1))
    assert_agree(scenes, "cast_rays", RAYS)
    vertices, faces = np.float32(SQUARE[0]) + 1, np.uint32(SQUARE[1])
    for scene in scenes:
        assert scene.add_triangles(vertex_positions=vertices, triangle_indices=faces) == 1
        assert scene.add_triangles(mesh=cube(1, (-1, -1, -1.2))) == 2
    vertices += 5
    assert (assert_agree(scenes, "cast_rays", RAYS)["geometry_ids"].numpy() == 1).any()


def test_an_empty_geometry_takes_an_id_and_a_legacy_mesh_is_accepted(client):
    scene = RaycastingScene(0, o3d.core.Device("CPU:0"), client=client)
    scene.add_triangles(TriangleMesh())
    scene.add_triangles(cube(2).to_legacy())
    hits = scene.cast_rays([0.5, 0.1, 4, 0, 0, -2])
    assert (hits["geometry_ids"].item(), hits["t_hit"].item()) == (1, 1.5)


def test_pinhole_rays_agree(scenes):
    skewed = LENS + np.eye(3, k=1) * 0.7
    assert_agree(scenes, "create_rays_pinhole", Tensor(skewed), Tensor(EXTRINSIC), 24, 15)
    assert_agree(scenes, "create_rays_pinhole", LENS, extrinsic_matrix=EXTRINSIC, **SIZE)
    assert_agree(scenes, "create_rays_pinhole", 100, *VIEW.values(), 7, 9)
    rays = assert_agree(
        (RaycastingScene, Theirs), "create_rays_pinhole", fov_deg=40, **VIEW, **SIZE
    )
    assert np.isfinite(assert_agree(scenes, "cast_rays", rays)["t_hit"].numpy()).sum() > 50


def test_the_manuals_pinholes_see_what_open3ds_do(client):
    torus = TriangleMesh.create_torus(1.2, 0.4, 12, 7)
    mesh = client.mesh(torus.vertex.positions.numpy(), torus.triangle.indices.numpy())
    _, theirs = pair(client, torus)
    width, height = SIZE.values()

    fov = 2 * np.arctan(np.tan(np.radians(40) / 2) * height / width)
    up = -np.array(VIEW["up"])
    by_view = raycastd.Pinhole(
        width, height, eye=VIEW["eye"], target=VIEW["center"], up=up, fov=fov
    )
    shifted = LENS - [[0, 0, 0.5], [0, 0, 0.5], [0, 0, 0]]
    by_matrices = raycastd.Pinhole(
        width, height, intrinsics=shifted, poses=np.linalg.inv(EXTRINSIC)
    )
    for camera, rays in [
        (by_view, Theirs.create_rays_pinhole(40, **VIEW, **SIZE)),
        (by_matrices, Theirs.create_rays_pinhole(LENS, EXTRINSIC, **SIZE)),
    ]:
        depth = mesh.closest(camera, fields="depth").depth
        assert np.isfinite(depth).sum() > 50
        assert_allclose(depth, theirs.cast_rays(rays)["t_hit"].numpy(), rtol=1e-4)


@pytest.mark.parametrize(
    ("method", "arguments", "complaint"),
    [
        ("add_triangles", [], "either a triangle mesh, or vertex_positions and"),
        ("add_triangles", [SQUARE[0]], "either a triangle mesh, or vertex_positions and"),
        ("add_triangles", [SQUARE[0], [[0, 1, 4]]], r"triangle_indices\[0, 2\] is 4"),
        ("add_triangles", [[[0, np.inf, 0]], []], r"vertex_positions\[0\] is not finite"),
        ("cast_rays", [POINTS], r"rays must have shape \(..., 6\), not \(4, 5, 20, 3\)"),
        ("compute_distance", [RAYS], r"query_points must have shape \(..., 3\)"),
        ("compute_occupancy", [POINTS, 0, 2], "nsamples is 2, not a positive odd"),
        ("compute_signed_distance", [POINTS, 0, -1], "nsamples is -1"),
        ("create_rays_pinhole", [LENS, 4, 3], r"takes \(intrinsic_matrix"),
        ("create_rays_pinhole", [LENS, LENS, 4, 3], r"extrinsic_matrix must have shape \(4, 4\)"),
        ("create_rays_pinhole", [LENS * 0, EXTRINSIC, 4, 3], "intrinsic_matrix has no inverse"),
        ("create_rays_pinhole", [LENS * np.nan, EXTRINSIC, 4, 3], "not finite"),
        ("create_rays_pinhole", [LENS, EXTRINSIC, 4, -3], "height_px is -3"),
        ("create_rays_pinhole", [180, *VIEW.values(), 4, 3], "between 0 and 180"),
        ("create_rays_pinhole", [60, [1, 1, 1], [1, 1, 1], [0, 0, 1], 4, 3], "must differ"),
        ("create_rays_pinhole", [60, [0, 0, 0], [0, 0, 5], [0, 0, 1], 4, 3], "line of sight"),
    ],
)
def test_wrong_arguments_are_named(client, method, arguments, complaint):
    scene = RaycastingScene(client=client)
    with pytest.raises((TypeError, ValueError), match=complaint):
        getattr(scene, method)(*arguments)
    assert scene.add_triangles(*SQUARE) == 0
