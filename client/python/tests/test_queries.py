"""Each query and sensor, against answers that can be worked out by hand."""

import json
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import raycastd
from raycastd import NO_ID, Instance
from shapes import CUBE, box
from support import DOWN, ROOT, SQUARE

UP = [0, 0, 1]
CASES = (ROOT / "tests/tests/queries/cases.jsonl").read_text().splitlines()


@pytest.mark.parametrize("number", range(len(CASES)))
def test_exact_cases(client, number):
    case = json.loads(CASES[number])
    geometry = client.mesh(case["vertices"], case["faces"])
    if "transform" in case:
        geometry = client.scene([Instance(geometry, np.reshape(case["transform"], (-1, 4)))])
    for ray in case["rays"]:
        interval = {name: ray[name] for name in ("t_min", "t_max") if name in ray}
        t = geometry.closest(ray["origin"], ray["direction"], **interval).t
        assert_allclose(t, np.inf if ray["t"] is None else ray["t"], rtol=1e-5)


def test_closest_gives_every_field_of_a_hit_and_a_miss(floors):
    hits = floors.closest([[5, 2.5, 1.5], [20, 0, 5]], [0, 0, -2])
    expected = {
        "hit": np.array([True, False]),
        "t": np.float32([0.25, np.inf]),
        "primitive": np.uint32([0, NO_ID]),
        "instance": np.uint32([1, NO_ID]),
        "label": np.int64([8, 0]),
        "uv": np.float32([[0.25, 0.25], [0, 0]]),
        "normal": np.float32([UP, [0, 0, 0]]),
        "point": np.float32([[5, 2.5, 1], [0, 0, 0]]),
    }
    found = vars(pickle.loads(pickle.dumps(hits)))
    assert {name: a.dtype for name, a in found.items()} == {n: a.dtype for n, a in expected.items()}
    for name, array in expected.items():
        assert_allclose(found[name], array, atol=1e-6)
    hits.t[1] = 0  # Results are the caller's to change.


def test_only_the_fields_asked_for_are_there(floors):
    hits = floors.closest([5, 2, 9], DOWN, fields=["label"])
    assert vars(hits) == {"label": 9}
    with pytest.raises(AttributeError, match="no 't'; ask for it in fields"):
        _ = hits.t


def test_options_choose_what_is_seen(floors):
    def instance(**options):
        return floors.closest([5, 2, 3], DOWN, **options).instance.tolist()

    assert instance(mask=[1, 2, ~4, 8]) == [0, 1, 1, NO_ID]
    assert instance(t_min=[0, 1.5, 2.5], t_max=[0.5, 9, 9]) == [NO_ID, 1, 0]
    assert instance(ignore=([2, 2, -1], [0, 1, -1])) == [1, 2, 2]
    assert (instance(cull="front"), instance(cull="back")) == (NO_ID, 2)


def test_occluded_count_and_all_hits_agree(floors):
    origins = [[[5, 2, 3], [5, 2, -1]], [[2, 5, 0.5], [2, 5, 1.5]]]
    assert floors.occluded(origins, DOWN).tolist() == [[True, False], [True, True]]
    assert floors.count(origins, DOWN).tolist() == [[3, 0], [1, 2]]
    hits = floors.all_hits(origins, DOWN)
    assert hits.offsets.tolist() == [0, 3, 3, 4, 6]
    assert_allclose(hits.t, [1, 2, 3, 0.5, 0.5, 1.5], rtol=1e-6)
    assert hits.label.tolist() == [9, 8, 7, 7, 8, 7]
    assert hits.point.shape == (6, 3)


def test_a_tally_lines_up_with_faces(floors):
    origins = [[5, 2, 3], [6, 2, 3], [2, 5, 0.5], [20, 0, 3]]
    assert floors.tally(origins, DOWN).tolist() == [0, 1, 0, 0, 2, 0]
    assert_array_equal(floors.tally(origins, DOWN, sparse=True), [[0, 2], [1, 0], [1, 2]])


def test_line_of_sight_sees_points_on_a_surface(floors):
    points = np.array([[5, 2, 0], [5, 2, 1.5]])
    targets = [[2, 5, 1], [2, 5, 2], [2, 5, 3]]
    seen = floors.line_of_sight(points[:, None], targets)
    assert seen.tolist() == [[True, False, False], [True, True, False]]
    assert floors.line_of_sight(points[1], [5, 2, 2.1], margin=0.2)


def test_visibility_sums_the_weights_of_clear_directions(floors):
    points, sky = [[5, 2, 2], [5, 2, 1], [20, 2, 1]], [UP, [0.6, 0, 0.8], DOWN]
    assert floors.visibility(points, sky, normals=UP).tolist() == [2, 0, 3]
    assert floors.visibility(points, sky, normals=UP, t_max=[9, 0.5, 9]).tolist() == [2, 2, 3]
    assert floors.visibility(points, UP, normals=UP).tolist() == [1, 0, 1]
    assert floors.visibility(points, np.zeros((0, 3))).tolist() == [0, 0, 0]
    sums = floors.visibility(points, sky, normals=UP, weights=[[1, 8], [2, 16], [4, 32]])
    assert_allclose(sums, [[3, 24], [0, 0], [7, 56]])
    sums = floors.visibility(points[2], sky, normals=[UP, DOWN], weights=[1, 2, 4], cosine=True)
    assert_allclose(sums, [2.6, 4], rtol=1e-5)


def test_ambient_occlusion_is_the_open_share(cube):
    points = [[0.5, 0.5, 1], [0.5, 0.5, 0.5], [0.5, 0.5, 0.5]]
    assert cube.ambient_occlusion(points, UP, t_max=[9, 9, 0.1]).tolist() == [1, 0, 1]
    # From half a side away, a square takes 0.554 of a cosine-weighted view.
    shares = [cube.ambient_occlusion([0.5, 0.5, -0.5], UP, samples=4096, seed=s) for s in (0, 1)]
    assert_allclose(shares, 1 - 0.554, atol=0.03)


def test_point_queries(cube):
    points = [[0.5, 0.25, 3], [0.5, 0.4, 0.25]]
    nearest = cube.closest_point(points)
    assert_allclose(nearest.t, [2, 0.25], rtol=1e-6)
    assert_allclose(nearest.point, [[0.5, 0.25, 1], [0.5, 0.4, 0]], atol=1e-6)
    assert cube.closest_point(points[0], radius=[1, 3]).hit.tolist() == [False, True]
    assert cube.contains(points).tolist() == [False, True]
    assert_allclose(cube.signed_distance(points), [2, -0.25], rtol=1e-6)


def test_map_coordinates_keep_millimetres(client):
    site = np.array([500_000.0, 5_400_000.0, 300.0])
    mesh = client.mesh(SQUARE[0] + site, SQUARE[1])
    origins = np.add(site, [[0.999, 0.5, 2], [1.001, 0.5, 2]])
    for geometry in (mesh, client.scene([mesh]), pickle.loads(pickle.dumps(mesh))):
        hits = geometry.closest(origins, DOWN)
        assert hits.hit.tolist() == [True, False]
        assert_allclose(hits.point[0] - site, [0.999, 0.5, 0], atol=1e-6)
        assert_array_equal(geometry.vertices, SQUARE[0] + site)
    assert_array_equal(client.mesh(*SQUARE, origin=[1, 2, 3]).origin, [1, 2, 3])


def test_refit_leaves_the_old_mesh(square):
    for mesh in (square, pickle.loads(pickle.dumps(square))):
        lifted = mesh.refit(np.add(SQUARE[0], (0, 0, 1)))
        assert_allclose([m.closest([0.5, 0.2, 3], DOWN).t for m in (mesh, lifted)], [3, 2])
        assert lifted.origin.tolist() == [0, 0, 1]


def test_a_scene_shows_what_its_hits_refer_to(client, cube, square):
    mirrored = [[-2, 1, 0, 4], [0, 1, 0, 0], [0, 1, 3, 0], [0, 0, 0, 1]]
    scene = client.scene([square, Instance(cube, mirrored, mask=5, label=-3, name="leaning")])
    assert scene.names == ("", "leaning")
    assert scene.face_offsets.tolist() == [0, 2, 14]
    assert_allclose(scene.bounds, [[0, 0, 0], [5, 1, 4]], atol=1e-4)
    placed = scene.instances[1]
    assert (placed.mask, placed.label, placed.transform.tolist()) == (5, -3, mirrored)
    assert_array_equal(placed.mesh.faces, CUBE[1])

    hits = scene.closest([3.5, 0.5, 2], np.random.default_rng(0).normal(size=(100, 3)))
    face = scene.face_offsets[hits.instance] + hits.primitive
    shares = np.column_stack([1 - hits.uv.sum(axis=1), hits.uv])
    assert_allclose(scene.face_normals[face], hits.normal, atol=1e-5)
    points = np.einsum("nc,ncx->nx", shares, scene.vertices[scene.faces[face]])
    assert_allclose(points, hits.point, atol=1e-5)


def test_geometry_cannot_be_changed_in_place(square, floors):
    for geometry in (square, floors):
        with pytest.raises(AttributeError):
            geometry.vertices = geometry.vertices + 1
        with pytest.raises(ValueError, match="read-only"):
            geometry.vertices[0] = 1


def test_empty_geometry_is_never_hit(client):
    for empty in (client.mesh([], []), client.scene([])):
        assert (empty.bounds, empty.faces.shape) == (None, (0, 3))
        assert empty.closest(UP, DOWN).label == 0
        assert empty.tally(UP, DOWN).shape == (0,)


def test_a_lidar_gives_ranges_by_pose_beam_and_column(floors):
    elevations, azimuths = np.radians([-90, -30]), np.radians([0, 90, 180])
    poses = [box((5, 5, 2 + height), (1, 1, 1)) for height in (1, 2)]
    hits = floors.closest(raycastd.Lidar(elevations, azimuths, poses))
    assert_allclose(hits.t, np.repeat([[[1], [2]], [[2], [4]]], 3, axis=2), rtol=1e-5)
    assert_allclose(hits.point[0, 1, 1], [5, 5 + 3**0.5, 2], rtol=1e-5)
    limited = floors.occluded(raycastd.Lidar(elevations, azimuths, poses[0]), t_max=[[9], [1]])
    assert limited.tolist() == [[True] * 3, [False] * 3]


def test_a_pinhole_follows_opencv(floors):
    intrinsics = np.array([[4, 0, 1], [0, 2, 0.5], [0, 0, 1]])
    camera = raycastd.Pinhole(3, 2, intrinsics=intrinsics, eye=[5, 5, 4], target=[5, 5, 0])
    points = floors.closest(camera).point
    assert_allclose(points[0, :, 0], [4.5, 5, 5.5], rtol=1e-6)
    assert_allclose(points[:, 0, 1], [5.5, 4.5], rtol=1e-6)
    _, directions = floors.rays(raycastd.Pinhole(1, 2, fov=np.pi / 2))
    assert_allclose(directions[:, 0] * 5**0.5, [[0, -1, 2], [0, 1, 2]], atol=1e-5)


@pytest.mark.parametrize(
    ("sensor", "shape"),
    [
        (raycastd.Pinhole(5, 4, fov=1, eye=[[5, 9, 5], [4, 9, 6]], target=[5, 5, 2]), (2, 4, 5)),
        (raycastd.Orthographic(5, 4, window=[20, 2], eye=[5, 4, 9], target=[5, 4, 0]), (4, 5)),
        (
            raycastd.Pattern([[[1, 0, 0]], [[2, 0, 0]]], [DOWN, UP], [box((1, 2, 3), (1, 1, 1))]),
            (1, 2, 2),
        ),
    ],
)
def test_a_sensor_equals_its_rays(floors, sensor, shape):
    assert sensor.shape == shape
    assert_array_equal(
        floors.closest(sensor).t, floors.closest(*floors.rays(sensor)).t, strict=True
    )


def test_depth_is_the_distance_along_a_cameras_axis(client):
    # Two walls that face the camera, which is turned and moved.
    corners = np.array([[-9, -9, 2], [9, -9, 2], [0, 9, 2], [-9, -9, 3], [9, -9, 3], [0, 9, 3]])
    pose = np.array([[0, 0, 1, 5], [0.6, -0.8, 0, -1], [0.8, 0.6, 0, 2]])
    walls = client.mesh(corners @ pose[:, :3].T + pose[:, 3], [[0, 1, 2], [3, 4, 5]])
    for camera in (
        raycastd.Pinhole(7, 5, fov=1.0, poses=pose),
        raycastd.Orthographic(7, 5, window=(2, 1), poses=pose),
    ):
        np.testing.assert_allclose(walls.closest(camera, fields="depth").depth, 2, rtol=1e-6)
        every = walls.all_hits(camera, fields="depth").depth
        np.testing.assert_allclose(every, np.tile([2, 3], 35), rtol=1e-6)
        assert np.isposinf(walls.closest(camera, t_max=1, fields="depth").depth).all()
        assert "depth" not in vars(walls.closest(camera))
    with pytest.raises(ValueError, match="depth needs a pinhole or an orthographic camera"):
        walls.closest([0, 0, 0], [1, 0, 0], fields="depth")
