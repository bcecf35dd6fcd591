"""The rules for inside and outside, on dirty meshes."""

import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import raycastd
from exact import ball, joined, placing, rotation, solid, winding_number
from raycastd import Instance, MeshCheck

BOX = VERTICES, FACES = solid([-1] * 3, [1] * 3)
ALIKE, BACK_TO_BACK = (
    (VERTICES, np.vstack([FACES, FACES])),
    (VERTICES, np.vstack([FACES, FACES[:, ::-1]])),
)


def holed(mesh, share, rng):
    return mesh[0], mesh[1][rng.random(len(mesh[1])) >= share]


def test_overlapping_boxes(client):
    mesh = client.mesh(*joined(BOX, solid([-0.5] * 3, [1.5] * 3)))
    assert mesh.signed_distance([0.25] * 3) == 0.75
    assert mesh.signed_distance([0.25] * 3, rule="winding") == -0.75
    assert mesh.winding_number([[0.25] * 3, [-0.75] * 3, [3] * 3]).tolist() == [2, 1, 0]


def test_doubled_faces(client):
    points = [[0, 0, 0], [0.5, 0.5, 0.5], [0, 0, 2], [0, 0, -2], [1.01, 0, 0]]
    inside = [True, True, False, False, False]
    alike, opposed = client.mesh(*ALIKE), client.mesh(*BACK_TO_BACK)
    assert alike.contains(points, rule="winding").tolist() == inside
    assert not opposed.contains(points, rule="winding").any()
    assert opposed.contains(points, rule="enclosed").tolist() == inside
    assert opposed.signed_distance(points, rule="enclosed")[:3].tolist() == [-1, -0.5, 1]


def test_enclosed_takes_walls_from_several_instances(client):
    walls = [
        Instance(client.mesh(VERTICES, FACES[2 * i : 2 * i + 2]), mask=1 << i) for i in range(6)
    ]
    scene = client.scene(walls)
    for rule in ("enclosed", "winding"):
        assert scene.contains([[0.1, 0, 0], [0, 3, 0]], rule=rule).tolist() == [True, False]
    assert not scene.contains([0, 0, 0], rule="enclosed", mask=1 << np.arange(6) ^ 63).any()
    assert_allclose(scene.winding_number([0, 0, 0], mask=[1, 6, 63]), [1 / 6, 2 / 6, 1], atol=1e-5)
    assert_allclose(scene.winding_number([0, 0, 0], ignore_instance=[2, -1]), [5 / 6, 1], atol=1e-5)


def test_rays_along_edges_and_through_corners_of_a_hole(client):
    """The ray runs along +z. These points lie under the rim, and in the plane of the opening."""
    points = np.stack(np.meshgrid(*[np.arange(-2, 2.1, 0.5)] * 3), -1)
    for kept in (FACES[:10], FACES[2:], FACES[10:11], np.vstack([FACES[:8], FACES[10:]])):
        mesh = client.mesh(VERTICES, kept)
        away = points[mesh.closest_point(points).t > 0]
        assert_allclose(mesh.winding_number(away), winding_number(VERTICES[kept], away), atol=1e-3)


@pytest.mark.parametrize("scale", [2.0**-18, 1, 2.0**28])
def test_the_winding_number_is_the_sum_of_solid_angles(client, scale):
    rng = np.random.default_rng(1)
    vertices, faces = holed(ball(40), 0.1, rng)
    mesh = client.mesh(vertices * np.float32(scale), faces)
    points = rng.uniform(-1.3, 1.3, (600, 3)).astype("f4") * np.float32(scale)
    exact, found = winding_number(mesh.vertices[faces], points), mesh.winding_number(points)
    assert_allclose(found, exact, atol=1e-3)
    assert_array_equal(mesh.contains(points, rule="winding"), abs(found) >= 0.5)
    assert_array_equal(
        client.mesh(mesh.vertices, faces, preset="fast").winding_number(points), found
    )


def test_the_winding_number_of_a_scene_is_that_of_the_faces_it_sees(client):
    rng = np.random.default_rng(2)
    mesh = client.mesh(*holed(ball(6), 0.3, rng))
    matrices = [
        placing(rotation(rng) * rng.uniform(0.3, 2, 3) * (-1) ** i, rng.normal(size=3))
        for i in range(9)
    ]
    scene = client.scene(
        Instance(mesh, matrix, world=[None, 0, 1][i % 3]) for i, matrix in enumerate(matrices)
    )
    points = rng.normal(size=(200, 3)).astype("f4")
    own = [
        winding_number((mesh.vertices @ m[:, :3].T + m[:, 3])[mesh.faces], points)
        * np.sign(np.linalg.det(m[:, :3]))
        for m in matrices
    ]
    assert_allclose(scene.winding_number(points), sum(own), atol=1e-3)
    assert_allclose(
        scene.winding_number(points, world=1, ignore_instance=5),
        sum(own[i] for i in (0, 2, 3, 6, 8)),
        atol=1e-3,
    )


@pytest.mark.data
def test_spot_with_a_tenth_of_its_faces_missing(client, data):
    rng, spot = np.random.default_rng(3), raycastd.read_mesh(data / "scenes/spot.obj.xz")
    whole, mesh = client.mesh(*spot), client.mesh(*holed(spot, 0.1, rng))
    points = rng.uniform(*whole.bounds, (4000, 3)).astype("f4")
    assert_allclose(
        mesh.winding_number(points), winding_number(mesh.vertices[mesh.faces], points), atol=1e-3
    )
    assert (mesh.contains(points, rule="winding") != whole.contains(points)).mean() < 0.003


def test_check(client):
    flipped = np.vstack([FACES[:1, ::-1], FACES[1:]])
    for mesh, expected in [
        (BOX, (True, True, 0, 0, 1)),
        ((VERTICES[FACES].reshape(-1, 3), np.arange(36).reshape(-1, 3)), (True, True, 0, 0, 1)),
        (ball(5), (True, True, 0, 0, 1)),
        (joined(BOX, solid([3] * 3, [4] * 3)), (True, True, 0, 0, 2)),
        ((VERTICES, FACES[2:]), (False, True, 4, 0, 1)),
        ((VERTICES, flipped), (True, False, 0, 0, 1)),
        (ALIKE, (False, True, 0, 12, 1)),
        (BACK_TO_BACK, (False, True, 0, 12, 1)),
        (([], []), (False, True, 0, 0, 0)),
    ]:
        assert client.mesh(*mesh).check() == MeshCheck(*expected)


@pytest.mark.parametrize("dirty", [ALIKE, (VERTICES, FACES[1:])])
def test_parity_warns_once_of_a_mesh_for_which_it_means_little(client, dirty):
    mesh = client.mesh(*dirty)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        client.mesh(*BOX).contains([0, 0, 0])
        mesh.contains([0, 0, 0], rule="winding")
        mesh.contains([0, 0, 0], rule="parity")
        mesh.signed_distance([0, 0, 0], rule="parity")
        assert not caught
        client.scene([mesh]).signed_distance([0, 0, 0])
        mesh.refit(VERTICES * 2).contains([0, 0, 0])
    [warning] = caught
    assert warning.filename == __file__
    assert all(word in str(warning.message) for word in ("winding", "enclosed"))
    with pytest.raises(ValueError, match="rule is 'odd'"):
        mesh.contains([0, 0, 0], rule="odd")
