"""Meshes, scenes and refits from device arrays."""

import os
import pickle
import signal

import numpy as np
import psutil
import pytest
from numpy.testing import assert_array_equal

import crowd
import raycastd
from raycastd import Instance, Instances, Poses
from shapes import CUBE, cup
from support import DOWN, SQUARE, wait_for

SHAPE = 6, 5


def assert_same(found, expected):
    for name, array in vars(expected).items():
        assert_array_equal(getattr(found, name), array, name)


def assert_look_alike(found, expected, shift=0):
    poses = crowd.cameras(SHAPE[0], shift)
    hits = crowd.look(expected, poses, SHAPE[0])
    assert hits.hit.any()
    assert_same(crowd.look(found, poses, SHAPE[0]), hits)


def probe(mesh, shift=0):
    return mesh.closest(np.random.default_rng(0).uniform(-40, 40, (500, 3)) + shift, (0.1, 0.2, -1))


@pytest.mark.parametrize("shift", [0, 3e5])
def test_a_mesh_is_that_of_the_host(library, client, shift):
    vertices, faces = cup(24)
    vertices = vertices + shift
    mesh, expected = (
        client.mesh(library.put(vertices), library.put(faces)),
        client.mesh(vertices, faces),
    )
    for name in ("origin", "bounds", "vertices", "faces", "face_normals"):
        assert_array_equal(getattr(mesh, name), getattr(expected, name), name)
    for copy in (mesh, pickle.loads(pickle.dumps(mesh))):
        assert_same(probe(copy, shift), probe(expected, shift))


@pytest.mark.parametrize("starts_on_device", [False, True])
def test_a_mesh_is_refitted_step_after_step(library, client, starts_on_device):
    (vertices, faces), rng = cup(24), np.random.default_rng(1)
    mesh = client.mesh(library.put(vertices) if starts_on_device else vertices, faces)
    steps = []
    # The faces at the cup's poles open, and the last steps make the tree decay.
    for noise in (0.01, 0.5, 0, 30, 30, 0.1):
        moved = (vertices + noise * rng.normal(size=vertices.shape)).astype("f4")
        mesh = mesh.refit(library.put(moved))
        steps.append((mesh, client.mesh(moved, faces)))
        assert_same(*map(probe, steps[-1]))
    for found, expected in steps:
        assert_same(probe(found), probe(expected))
    assert_array_equal(mesh.bounds, expected.bounds)
    assert_same(probe(mesh.refit(vertices)), probe(client.mesh(vertices, faces)))


@pytest.mark.parametrize("shift", [0, 4e6])
def test_a_scene_is_that_of_the_host(library, cube, shift):
    rng = np.random.default_rng(2)
    bodies = crowd.placings(rng, *SHAPE, shift=shift)
    scene, expected = (
        crowd.scene(cube, library.put(bodies), SHAPE),
        crowd.scene(cube, bodies, SHAPE),
    )
    assert_array_equal(scene.origin, expected.origin)
    assert_look_alike(scene, expected, shift)
    for _ in range(3):
        positions, turns = (
            crowd.placings(rng, *SHAPE, shift=shift)[..., :3, 3],
            crowd.quaternions(rng, *SHAPE),
        )
        scene = scene.refit(Poses(library.put(positions), library.put(turns)))
        expected = expected.refit(Poses(positions, turns))
        assert_look_alike(scene, expected, shift)
    np.testing.assert_allclose(scene.bounds - scene.origin, expected.bounds - scene.origin, 1e-7)
    assert_array_equal(scene.vertices, expected.vertices)
    assert_look_alike(pickle.loads(pickle.dumps(scene)), expected, shift)


def test_partial_refits_add_up(first_library, cube):
    rng, put = np.random.default_rng(3), first_library.put
    scene = expected = crowd.scene(cube, crowd.placings(rng, *SHAPE), SHAPE)
    for step in range(40):
        which = (
            slice(step % 7, None, 9) if step % 3 == 0 else rng.permutation(30)[:3] - 30 * (step % 2)
        )
        moved = crowd.placings(rng, len(np.arange(30)[which])).astype("f4")
        given = put(which) if step % 3 == 1 else which
        scene = scene.refit(moved if step % 5 == 4 else put(moved), given)
        expected = expected.refit(moved, which)
        if step % 4 == 3:
            assert_look_alike(scene, expected)
    assert scene._native.array_count <= 16


def test_a_scene_follows_a_mesh_that_deforms(first_library, client, cube):
    cloth, put = client.mesh(*SQUARE), first_library.put
    scene = client.scene([cube, Instances(cloth, Poses([[3, 0, 0], [6, 0, 0]], [0, 0, 0, 1]))])
    for z in range(1, 6):
        bent = cloth.refit(put(cloth.vertices + np.float32([0, 0, z])))
        scene = scene.refit(meshes={cloth: bent})
        assert scene.closest([[0.5, 0.25, 9], [6.5, 0.25, 9]], DOWN).t.tolist() == [8, 9 - z]
    assert scene.refit(Poses([6, 0, 1], [0, 0, 0, 1]), [2]).closest([6.5, 0.25, 9], DOWN).t == 3
    assert client.scene([Instance(bent)]).closest([0.5, 0.25, 9], DOWN).t == 4


def test_geometry_does_not_change_with_its_array(first_library, client):
    vertices = first_library.put(np.float32(SQUARE[0]))
    mesh = client.mesh(vertices, SQUARE[1])
    refitted = mesh.refit(vertices)
    raycastd._device.take("vertices", vertices).fill(0)
    assert [one.closest([0.5, 0.25, 2], DOWN).t for one in (mesh, refitted)] == [2, 2]


def test_invalid_numbers_are_named_or_hidden(first_library, client, cube):
    put, rng = first_library.put, np.random.default_rng(4)
    with pytest.raises(ValueError, match=r"faces\[1\]: an index is out of range for 4"):
        client.mesh(SQUARE[0], put([[0, 1, 2], [0, 1, -1]]))
    broken = np.float32(CUBE[0])
    broken[5, 1] = np.inf
    bent = cube.refit(put(np.float32(CUBE[0])))
    bent.occluded(DOWN, DOWN)
    for geometry in (
        bent.refit(put(broken)),
        client.scene([cube]).refit(meshes={cube: bent.refit(put(broken))}),
    ):
        for _ in range(2):
            with pytest.raises(ValueError, match=r"vertices\[5\]: not finite"):
                geometry.closest(DOWN, DOWN)

    bodies = crowd.placings(rng, *SHAPE)
    scene = crowd.scene(cube, put(bodies), SHAPE)
    with pytest.raises(ValueError, match=r"which\[[01]\]: listed twice"):
        scene.refit(put(bodies[0, :2]), put([3, 3])).closest(DOWN, DOWN)
    bodies[1, 2, 0, 3], bodies[4, 0, :3, 1] = np.nan, 0
    with pytest.raises(ValueError, match=r"instances\[7\]: the transform is not finite"):
        scene.refit(put(bodies)).closest(DOWN, DOWN)
    expected = crowd.scene(cube, bodies, SHAPE, invalid="hide", origin=scene.origin)
    assert_look_alike(scene.refit(put(bodies), invalid="hide"), expected)
    assert_look_alike(
        crowd.scene(cube, put(bodies), SHAPE, invalid="hide", origin=scene.origin), expected
    )


def daemon_of(client):
    named = client.address.removeprefix("unix:")
    return next(
        one for one in psutil.Process().children() if any(named in word for word in one.cmdline())
    )


def test_every_step_has_the_same_bits_though_the_worker_is_killed(first_library, cube):
    rng, put = np.random.default_rng(5), first_library.put
    with raycastd.local() as client:
        mesh = client.mesh(put(np.float32(CUBE[0])), CUBE[1])
        bodies = crowd.placings(rng, *SHAPE)
        scene, expected = crowd.scene(mesh, put(bodies), SHAPE), crowd.scene(cube, bodies, SHAPE)
        for step in range(12):
            moved, grown = crowd.placings(rng, 10), np.float32(CUBE[0] * (1 + step / 9))
            scene = scene.refit(
                put(moved), slice(step, step + 10), meshes={mesh: mesh.refit(put(grown))}
            )
            expected = expected.refit(
                moved, slice(step, step + 10), meshes={cube: cube.refit(grown)}
            )
            for look in range(2):
                if step % 4 == 1 + look:
                    os.kill(daemon_of(client).children()[0].pid, signal.SIGKILL)
                first_library.assert_same(
                    crowd.look(scene, put(crowd.cameras(6)), 6),
                    crowd.look(expected, crowd.cameras(6), 6),
                )


def test_a_steady_loop_takes_no_more_memory(first_library):
    """RAYCASTD_TEST_FULL runs 100,000 steps."""
    steps = 100_000 if os.environ.get("RAYCASTD_TEST_FULL") else 600
    bodies = first_library.put(crowd.placings(np.random.default_rng(6), *SHAPE))
    poses, vertices = first_library.put(crowd.cameras(6)), first_library.put(np.float32(CUBE[0]))
    with raycastd.local() as client:
        mesh = client.mesh(*CUBE)
        scene, daemon, sizes = crowd.scene(mesh, bodies, SHAPE), daemon_of(client), []
        for count in (steps // 2, steps // 2):
            for _ in range(count):
                scene = scene.refit(bodies, meshes={mesh: mesh.refit(vertices)})
                crowd.look(scene, poses, 6, fields=("t", "label"))
            wait_for(lambda: (client.status().meshes, client.status().scenes) == (2, 2))
            resident = [
                one.memory_info().rss for one in (psutil.Process(), daemon, *daemon.children())
            ]
            sizes.append([client._arena(None).size, client.status().device_bytes, *resident])
        print(sizes)
        assert (np.subtract(*sizes[::-1]) <= [0, 64 << 10, *[8 << 20] * 3]).all()


def test_imported_memory_has_a_limit():
    with raycastd.local(flags=["--imported-memory", "100MiB"]) as client:
        kept = client.empty(60 << 20, "uint8")
        with pytest.raises(raycastd.ExhaustedError, match="--imported-memory"):
            client.empty(60 << 20, "uint8")
        del kept
        assert client.empty(60 << 20, "uint8").shape == (60 << 20,)
