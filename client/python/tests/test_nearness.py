"""Answers depend only on what is near: however large the face, and whatever lies far away."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import raycastd
from exact import ball, joined, level, on_plane, placing, rotation
from raycastd import Instance

GROUND = level(1e6, 0)
WALL = [(1, -5, 0), (1, 5, 0), (1, 0, 9)], [[0, 1, 2]]


@pytest.fixture(params=["one mesh", "instances", "turned instances"])
def build(request, client):
    """Makes one geometry of several meshes."""
    quarter = np.array([[0, -1, 0], [1, 0, 0], [0, 0, 1]])
    if request.param == "one mesh":
        return lambda *meshes: client.mesh(*joined(*meshes), origin=(0, 0, 0))
    turn = quarter if request.param == "turned instances" else np.eye(3)
    return lambda *meshes: client.scene(
        [
            Instance(client.mesh(vertices @ turn, faces), placing(turn, (0, 0, 0)))
            for vertices, faces in meshes
        ],
        origin=(0, 0, 0),
    )


def test_a_vast_ground(build):
    ground = build(GROUND)
    assert ground.closest([0.3, 0.1, 1.5], [0.6, 0.8, -0.3]).t == pytest.approx(5, rel=2**-22)
    assert_array_equal(ground.closest([0.3, 0.1, 0.5], [0, 0, -1]).point, np.float32([0.3, 0.1, 0]))
    near = ground.closest_point([0.3, 0.1, 0.5])
    assert (near.t, *near.point) == tuple(np.float32([0.5, 0.3, 0.1, 0]))
    assert ground.signed_distance([0.3, 0.1, 0.5], rule="enclosed") == 0.5
    assert not ground.occluded([0.3, 0.1, 1.5], [0.6, 0.8, -0.3], t_max=4.999)
    assert ground.occluded([0.3, 0.1, 1.5], [0.6, 0.8, -0.3], t_max=5.001)
    assert ground.count([0.3, 0.1, 1.5], [0.6, 0.8, -0.3], t_min=[4.999, 5.001]).tolist() == [1, 0]


def test_a_plate_on_the_ground_wins_from_every_direction(build):
    scene, rng = build(GROUND, level(1, 0.01)), np.random.default_rng(1)
    targets = rng.uniform((-0.9, -0.9, 0.01), (0.9, 0.9, 0.01), (2000, 3))
    away = rng.normal(size=(2000, 3))
    away[:, 2] = abs(away[:, 2]) + 0.01
    hits = scene.closest(targets + away, -away)
    assert (scene.face_offsets[hits.instance] + hits.primitive >= 2).all()
    assert_array_equal(hits.point[:, 2], np.float32(0.01))
    assert_allclose(scene.closest_point(targets + np.array((0, 0, 0.3))).t, 0.3, rtol=1e-6)


def test_a_far_ground_hides_no_wall_and_no_slab(build):
    assert not build(GROUND, WALL).line_of_sight([0, 0, 1], [5, 0, 1])
    site = build(level(5000, 0), level(3, 0.2))
    assert site.visibility([0.3, 0.1, 0], [[0, 0, 1]], normals=[0, 0, 1]) == 0
    assert site.visibility([4, 0, 0], [[0, 0, 1]], normals=[0, 0, 1]) == 1
    assert site.ambient_occlusion([0, 0, 0], [0, 0, 1], samples=32) < 0.1


@pytest.mark.parametrize("is_placed", [False, True])
def test_t_and_point_are_precise_on_faces_of_any_size(client, is_placed):
    rng = np.random.default_rng(2)
    for exponent in range(-10, 25, 2):
        size, centre = 2.0**exponent, rng.normal(size=3)
        flat = size * (
            np.array([(-1, -1, 0), (2, -1, 0), (-1, 2, 0)])
            + rng.uniform(-0.2, 0.2, (3, 3)) * (1, 1, 0)
        )
        if is_placed:
            mesh = client.mesh(flat, [[0, 1, 2]], origin=(0, 0, 0))
            subject = client.scene(
                [Instance(mesh, placing(rotation(rng), centre))], origin=(0, 0, 0)
            )
        else:
            subject = client.mesh(flat @ rotation(rng) + centre, [[0, 1, 2]], origin=(0, 0, 0))
        triangle = subject.vertices.astype("f8")
        normal = np.cross(triangle[1] - triangle[0], triangle[2] - triangle[0])
        normal /= np.linalg.norm(normal)
        aside = centre + rng.uniform(-0.1, 0.1, (200, 3)) * min(size, 1)
        targets = aside - np.outer((aside - triangle[0]) @ normal, normal)
        directions = rng.normal(size=(200, 3))
        directions = (directions / np.linalg.norm(directions, axis=1, keepdims=True)).astype("f4")
        origins = (targets - directions).astype("f4")
        t, cosines = on_plane(triangle, origins, directions)
        bound = 2.0**-20 * np.maximum(t, abs(origins).max(1)) / cosines
        hits = subject.closest(origins, directions)
        assert (abs(hits.t - t) <= bound).all(), exponent
        assert (abs(hits.point - (origins + t[:, None] * directions)).max(1) <= bound).all(), (
            exponent
        )
        assert_array_equal(subject.all_hits(origins, directions).t, hits.t)
        for side in (-2, 2):
            assert (
                subject.occluded(origins, directions, t_max=t + side * bound) == (side > 0)
            ).all()
        above = (targets + normal).astype("f4")
        heights = abs((above - triangle[0]) @ normal)
        assert (
            abs(subject.closest_point(above).t - heights)
            <= 2.0**-20 * np.maximum(1, abs(above).max(1))
        ).all()


def test_adding_far_geometry_changes_nothing(build):
    rng, near = np.random.default_rng(3), ball(8)
    points, directions = rng.uniform(-1.5, 1.5, (2, 500, 3))

    def answers(subject):
        hits = subject.closest(
            points, directions, t_max=100, fields=("t", "primitive", "point", "normal")
        )
        on, up = hits.point[hits.t < 100], hits.normal[hits.t < 100]
        return [
            *vars(hits).values(),
            subject.line_of_sight(on, np.roll(on, 1, 0)),
            subject.visibility(on, directions[:20], normals=up, t_max=100),
            subject.ambient_occlusion(on, -up, samples=8, t_max=1),
            subject.signed_distance(points, rule="winding"),
        ]

    alone = answers(build(near))
    for far in (level(1e6, -1e3), (near[0] * 1e3 + 1e7, near[1])):
        for found, expected in zip(answers(build(near, far)), alone, strict=True):
            assert_array_equal(found, expected)


def leave(subject, origins, directions):
    """Casts rays away from the hits, and gives the t at which they meet something."""
    hits = subject.closest(origins, directions)
    hit, rng = hits.hit, np.random.default_rng(4)
    normals = hits.normal[hit] * -np.sign((hits.normal * directions).sum(-1, keepdims=True))[hit]
    outward = normals + 0.9 * rng.uniform(-0.5, 0.5, normals.shape)
    assert hit.mean() > 0.4
    return hits, subject.closest(hits.point[hit], outward, normals=normals)


def test_a_returned_point_does_not_hit_its_own_face(build):
    rng = np.random.default_rng(5)
    vertices, faces = level(1e4, 0)
    subject = build((vertices @ rotation(rng), faces))
    _, again = leave(
        subject,
        rng.normal(size=(4000, 3)) * [[[0.01]], [[1]], [[100]]],
        -rng.normal(size=(3, 4000, 3)) * 0.2,
    )
    assert not again.hit.any()


@pytest.mark.data
def test_rays_that_leave_sibenik_s_faces_meet_no_neighbour_at_once(client, data):
    mesh = client.load(data / "scenes/sibenik.obj.xz")
    _, again = leave(mesh, [-6, 3, 0.25], np.random.default_rng(6).normal(size=(200_000, 3)))
    # Those that start beside a wall may meet it.
    assert (again.t < 1e-5).sum() <= 2


def test_no_ray_leaks_between_tiles(client):
    rng, count = np.random.default_rng(7), 6
    # Each tile is drawn in a space of its own, and all agree on the world's corners.
    x, y = np.indices((count + 1, count + 1)) * 0.375
    corners = np.stack([x, y, rng.integers(0, 16, x.shape) / 64], -1)
    quarter, tiles = np.array([[0, -1, 0], [1, 0, 0], [0, 0, 1.0]]), []
    for i, j in np.ndindex(count, count):
        own, turn = (
            corners[[i, i + 1, i + 1, i], [j, j, j + 1, j + 1]],
            np.linalg.matrix_power(quarter, i + j) * 2.0 ** (i - j),
        )
        mesh = client.mesh((own - own[0]) @ np.linalg.inv(turn).T, [[0, 1, 2], [0, 2, 3]])
        tiles.append(Instance(mesh, placing(turn, own[0])))
    scene = client.scene(tiles)
    i, j = rng.integers(1, count - 1, (2, 20_000))
    along = rng.choice([0, 0.5, *rng.random(8)], (20_000, 1))
    seams = corners[i, j] + along * (corners[i + i % 2, j + 1 - i % 2] - corners[i, j])
    away = rng.uniform((-0.3, -0.3, 1), (0.3, 0.3, 1), (20_000, 3)) * rng.choice(
        [1, 3, 1000], (20_000, 1)
    )
    assert scene.occluded(seams + away, -away).all()
    assert (scene.count(seams + away, -away) == 1).all()


def test_a_grid_has_the_points_of_linspace(client):
    lower, upper, shape = np.array([-1.5, -1.25, -0.7]), np.array([1.5, 2, 0.9]), (9, 40, 65)
    for shift in (0, 5e6):
        vertices, faces = ball(16)
        mesh = client.mesh(vertices.astype("f8") + shift, faces)
        axes = np.meshgrid(*map(np.linspace, lower + shift, upper + shift, shape), indexing="ij")
        grid, points = raycastd.Grid(lower + shift, upper + shift, shape), np.stack(axes, -1)
        found = mesh.signed_distance(grid)
        assert found.shape == shape
        assert_allclose(found, mesh.signed_distance(points), atol=2e-7)
        assert_allclose(found, np.linalg.norm(points - shift, axis=-1) - 1, atol=0.02)
        assert_array_equal(mesh.contains(grid)[found != 0], found[found != 0] < 0)
        assert_array_equal(mesh.closest_point(grid, radius=[[0.5]] * 40).hit, abs(found) < 0.5)
    assert mesh.contains(raycastd.Grid([shift] * 3, [0] * 3, 1)).tolist() == [[[True]]]
    assert mesh.contains(raycastd.Grid(lower, upper, (2, 0, 2))).shape == (2, 0, 2)
    with pytest.raises(ValueError, match="finite"):
        raycastd.Grid(lower, [np.inf] * 3, 4)
