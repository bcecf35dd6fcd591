"""Scenes from arrays, their refits and worlds, and sensors that vary from pose to pose."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import crowd
import raycastd
from raycastd import NO_ID, Instance, Instances, Poses
from shapes import box
from support import DOWN


def assert_same(found, expected):
    for name, array in vars(expected).items():
        assert_array_equal(getattr(found, name), array, name)


def test_instances_broadcast_and_number_on_in_c_order(client, square):
    heights = np.arange(6.0).reshape(2, 3)
    poses = Poses(np.stack([heights, 0 * heights, heights], -1), [0, 0, 0, 2])
    scene = client.scene(
        [square, Instances(square, poses, masks=[[1], [2]], labels=[4, 5, 6]), square]
    )
    hits = scene.closest([(x + 0.5, 0.25, 9) for x in range(1, 6)], DOWN, mask=2)
    assert hits.instance.tolist() == [NO_ID, NO_ID, 4, 5, 6]
    assert hits.label.tolist() == [0, 0, 4, 5, 6]
    assert hits.t[2:].tolist() == [6, 5, 4]
    assert len(scene.instances) == 8


@pytest.mark.parametrize(("order", "quarter"), [("xyzw", [0, 0, 1, 1]), ("wxyz", [1, 0, 0, 1])])
def test_poses_turn_and_then_move(client, square, order, quarter):
    scene = client.scene([Instance(square, Poses([5, 0, 0], quarter, order))])
    assert_allclose(scene.vertices, [[5, 0, 0], [5, 1, 0], [4, 1, 0], [4, 0, 0]], atol=1e-15)


@pytest.mark.parametrize("shape", [(1, 1), (1, 9), (5, 1), (70, 3), (3, 70)])
def test_a_ray_sees_its_own_world_and_what_is_in_all(client, cube, shape):
    rng, (count, size) = np.random.default_rng(1), shape
    bodies, wall = crowd.placings(rng, *shape), Instance(cube, box((-9, -9, 6), (18, 18, 1)))
    numbers = 3 * np.arange(count) + 1
    scene = client.scene([wall, Instances(cube, bodies, worlds=numbers[:, None])])
    origins, aims = rng.uniform(-1, 1, (200, 3)), rng.uniform((-1, -1, 2), (1, 1, 3), (200, 3))
    for world in {0, count // 2, count - 1}:
        alone = client.scene([wall, Instances(cube, bodies[world])], origin=scene.origin)
        seen = {"world": numbers[world]}
        hits, expected = scene.closest(origins, aims, **seen), alone.closest(origins, aims)
        expected.instance[(expected.instance > 0) & expected.hit] += world * size
        assert_same(hits, expected)
        assert_array_equal(scene.count(origins, aims, **seen), alone.count(origins, aims))
        assert_array_equal(scene.signed_distance(2 * aims, **seen), alone.signed_distance(2 * aims))
    for empty in (0, 2, 10**6, 2**31):
        assert set(scene.closest(origins, aims, world=empty).instance) <= {0, NO_ID}
    everything = client.scene([wall, Instances(cube, bodies)])
    assert_same(scene.closest(origins, aims), everything.closest(origins, aims))
    assert_same(scene.closest(origins, aims, world=-1), everything.closest(origins, aims))


def test_a_sensor_has_a_world_and_an_ignored_instance_for_each_pose(client, square, floors):
    scene = client.scene(
        [Instance(square, box((0, 0, z), (1, 1, 1)), world=z % 2) for z in range(4)]
    )
    probes = raycastd.Pattern([[0.5, 0.25, 9]] * 3, DOWN, [np.eye(4)] * 3)
    hits = scene.closest(probes, world=[0, 1, 1], ignore_instance=[0, -1, 3])
    assert hits.instance.tolist() == [[2] * 3, [3] * 3, [1] * 3]
    assert floors.closest_point([1, 1, 9], ignore_instance=2).t == 8
    assert square.occluded([0.5, 0.25, 1], DOWN, ignore_instance=[0, 1]).tolist() == [False, True]
    with pytest.raises(
        ValueError, match=r"world of shape \(2,\) does not broadcast to the sensor's"
    ):
        scene.closest(probes, world=[0, 1])
    with pytest.raises(ValueError, match=r"worlds\[1\]: 1048576 is not below"):
        client.scene([square, Instance(square, world=1 << 20)])


@pytest.mark.parametrize(
    "which", [None, slice(2, 9), slice(None, None, -2), [7, -1, 0], np.arange(12) > 6, []]
)
def test_a_refit_is_the_scene_of_its_transforms(cube, which):
    rng = np.random.default_rng(2)
    before = crowd.placings(rng, 12)
    after, chosen = before.copy(), slice(None) if which is None else which
    after[chosen] = crowd.placings(rng, len(after[chosen]))
    scene = crowd.scene(cube, before.reshape(3, 4, 4, 4), (3, 4))
    moved = scene.refit(after[chosen], which)
    expected = crowd.scene(cube, after.reshape(3, 4, 4, 4), (3, 4), origin=scene.origin)
    for copy in (moved, pickle.loads(pickle.dumps(moved))):
        assert_same(
            crowd.look(copy, crowd.cameras(3), 3), crowd.look(expected, crowd.cameras(3), 3)
        )
    assert_array_equal([one.transform for one in moved.instances], after)
    assert_array_equal([one.transform for one in scene.instances], before)


def test_a_refit_replaces_meshes_step_after_step(client, square, cube):
    scene = client.scene([cube, Instance(square, box((5, 0, 0), (1, 1, 1)))])
    for z in (1, 2):
        scene = scene.refit(meshes={square: square.refit(square.vertices + np.array([0, 0, z]))})
        assert scene.closest([5.5, 0.25, 9], DOWN).t == 9 - z
    with pytest.raises(ValueError, match="no mesh of the scene"):
        scene.refit(meshes={cube.refit(cube.vertices + 1): cube})


@pytest.mark.parametrize(
    ("message", "transforms", "which"),
    [
        ("2 transforms for 3 instances", [np.eye(4)] * 2, None),
        (r"which\[1\]: listed twice", [np.eye(4)] * 2, [1, -2]),
        (r"which\[0\] is 3", np.eye(4), [3]),
        (r"instances\[1\]: the transform is singular", np.diag([1, 0, 1, 1]), [1]),
        (r"instances\[2\]: the transform is not finite", Poses([0, 0, 0], [0, 0, 0, 0]), [2]),
    ],
)
def test_a_bad_refit_is_named(floors, message, transforms, which):
    with pytest.raises(ValueError, match=message):
        floors.refit(transforms, which)


def test_an_invalid_instance_can_be_hidden(client, square):
    bodies = np.array([box((0, 0, z), (1, 1, 1)) for z in range(4)], float)
    bodies[3, 0, 3], bodies[2, 0, 0] = np.nan, 0
    scene = client.scene([Instances(square, bodies)], invalid="hide")
    assert scene.all_hits([0.5, 0.25, 9], DOWN).instance.tolist() == [1, 0]
    assert scene.bounds.tolist() == [[0, 0, 0], [1, 1, 1]]
    moved = pickle.loads(pickle.dumps(scene)).refit(bodies[::-1])
    assert moved.all_hits([0.5, 0.25, 9], DOWN).instance.tolist() == [2, 3]
    with pytest.raises(ValueError, match=r"instances\[2\]"):
        scene.refit(invalid="raise")


@pytest.mark.parametrize("broken", [np.nan, np.inf])
@pytest.mark.parametrize("place", [np.s_[:], np.s_[3, 3], np.s_[:, 3]], ids=str)
def test_a_matrix_that_is_not_finite_is_not_called_transposed(client, square, broken, place):
    bodies = np.tile(np.eye(4, dtype="f4"), (2, 1, 1))
    bodies[1][place] = broken
    whole = client.scene([square, square])
    for make in (
        lambda **options: client.scene([Instances(square, bodies)], **options),
        lambda **options: client.scene([Instance(square, one) for one in bodies], **options),
        lambda **options: whole.refit(bodies, **options),
    ):
        assert make(invalid="hide").all_hits([0.5, 0.25, 9], DOWN).instance.tolist() == [0]
        with pytest.raises(ValueError, match=r"instances\[1\]: the transform is not finite"):
            make()
    for sensor in (
        raycastd.Pattern([0.5, 0.25, 9], DOWN, bodies),
        raycastd.Lidar(0, 0, Poses([-1, 0.5, 0.5], [0, 0, 0, 1]), end_poses=bodies),
    ):
        assert not square.occluded(sensor)[1].any()
    bodies[0, 3, 0] = 5
    with pytest.raises(ValueError, match="transposed"):
        whole.refit(bodies, invalid="hide")


@pytest.mark.parametrize(
    "invalid",
    [
        np.full((3, 4), np.nan),
        box((np.inf, 0, 4), (1, 1, 1)),
        box((1e30, 0, 4), (1, 1, 1)),
        box((0, 0, 4), (1, 1, 0)),
        box((0, 0, 4), (1, 1, 1e-30)),
        [[1, 0, 1, 0], [0, 1, 1, 0], [1, 1, 2 + 1e-14, 4]],
    ],
)
@pytest.mark.filterwarnings("error")
def test_a_hidden_instance_stays_unseen_where_its_scene_is_joined(client, cube, invalid):
    seen = box((0, 0, 2), (1, 1, 1))
    part = client.scene([Instances(cube, [invalid, seen])], invalid="hide")
    joined = client.scene([part])
    hits, expected = (one.all_hits([0.5, 0.25, 9], DOWN) for one in (joined, part))
    assert hits.t.tolist() == expected.t.tolist() == [6, 7]
    assert_array_equal(hits.primitive, 12 + expected.primitive)
    assert_array_equal(joined.bounds, part.bounds)
    assert joined.contains([0.5, 0.25, 2.5])
    assert not part.face_normals[:12].any()
    assert part.view_factors(np.arange(24) // 12, 64).tolist() == [[0, 0, 0], [0, 0, 1]]
    assert_allclose(part.rays(raycastd.Surface(part, 64))[0][:, 2], 2.5, atol=0.51)


def test_a_scene_is_placed_as_one_instance(client, square):
    part = client.scene([square, Instance(square, box((3, 0, 1), (-1, 1, 1)))])
    scene = client.scene(
        [Instances(part, [box((0, y, 0), (1, 1, 1)) for y in (0, 5)], labels=[1, 2])]
    )
    hits = scene.closest([[0.75, 5.25, 9], [2.25, 5.25, 9]], DOWN)
    assert (hits.t.tolist(), hits.label.tolist(), hits.primitive.tolist()) == (
        [9, 8],
        [2, 2],
        [0, 2],
    )
    assert hits.normal.tolist() == [[0, 0, 1]] * 2


def test_each_pose_has_its_own_intrinsics(square):
    matrices = np.array([[[f, 0, 2], [0, f + 1, 1], [0, 0, 1]] for f in (3.0, 5.0, 7.0)])
    poses = crowd.placings(np.random.default_rng(3), 3)
    _, together = square.rays(raycastd.Pinhole(5, 4, intrinsics=matrices, poses=poses))
    for directions, matrix, pose in zip(together, matrices, poses, strict=True):
        assert_array_equal(
            directions, square.rays(raycastd.Pinhole(5, 4, intrinsics=matrix, poses=pose))[1]
        )
    assert raycastd.Pinhole(5, 4, intrinsics=matrices).shape == (3, 4, 5)
    with pytest.raises(ValueError, match=r"intrinsics\[1\] must be"):
        raycastd.Pinhole(5, 4, intrinsics=[matrices[0], matrices[1].T])


@pytest.mark.parametrize("angle", [0, 1e-3, 0.7, 3.0, -3.1])
def test_a_lidar_moves_as_its_columns_sweep(square, angle):
    axis, shares = np.array([2, -1, 2]) / 3, np.linspace(0, 1, 9)
    start = crowd.placings(np.random.default_rng(4))
    turns = Poses([0, 0, 0], [[*axis * np.sin(half), np.cos(half)] for half in angle * shares / 2])
    poses = (
        np.array(
            [one.transform for one in square.client.scene([Instances(square, turns)]).instances]
        )
        @ start
    )
    poses[:, :3, 3] = start[:3, 3] + shares[:, None] * (1, 2, 3)
    beams, columns = [-0.3, 0.2], np.linspace(0, 6, 9)
    found = square.rays(raycastd.Lidar(beams, columns, start, end_poses=poses[-1]))
    for array, each in zip(found, square.rays(raycastd.Lidar(beams, columns, poses)), strict=True):
        assert_allclose(array, np.einsum("jbjk->bjk", each), atol=3e-6)


def test_results_go_to_the_callers_arrays(floors):
    origins = np.random.default_rng(5).uniform(-1, 11, (50, 3))
    expected = floors.closest(origins, DOWN)
    out = {name: np.empty_like(array) for name, array in vars(expected).items()}
    out["t"], out["primitive"] = np.empty((50, 2), "f4")[:, 1], np.empty(50, np.int32)
    hits = floors.closest(origins, DOWN, out=out)
    for name, array in vars(expected).items():
        assert getattr(hits, name) is out[name]
        assert_array_equal(out[name].view(array.dtype), array)
    counts = np.empty(50, np.uint32)
    assert floors.count(origins, DOWN, out=counts) is counts
    assert_array_equal(counts, floors.count(origins, DOWN))
    for wrong, message in [
        ({"t": np.empty(50)}, "must hold float32, not float64"),
        ({"t": np.empty(49, "f4")}, r"must have shape \(50,\)"),
        ({"t": [0.0] * 50}, "can be written"),
        ({"depth": counts}, "out has 'depth'"),
        (counts, "must be a dict"),
        ({"primitive": counts, "instance": counts}, r"\['primitive'\] and .*\['instance'\] share"),
        ({"t": out["uv"][:, 0], "uv": out["uv"]}, r"out\['t'\] and out\['uv'\] share memory"),
    ]:
        with pytest.raises((TypeError, ValueError), match=message):
            floors.closest(origins, DOWN, out=wrong)


def test_the_callers_arrays_may_be_parts_of_one(floors):
    origins = np.random.default_rng(5).uniform(-1, 11, (50, 3))
    expected = floors.closest(origins, DOWN)
    for ids in (np.empty((2, 50), np.uint32), np.empty((50, 2), np.uint32).T):
        floors.closest(origins, DOWN, out={"instance": ids[0], "primitive": ids[1]})
        assert_array_equal(ids, [expected.instance, expected.primitive])
