"""Materials and paths, against what is known in closed form."""

import os
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import raycastd
from exact import ball, joined, level, placing, quad, rotation, solid
from raycastd import NO_ID, Hemisphere, Instance, Materials, Sphere, Surface
from support import Daemon

SIZE = np.array([4.0, 3.0, 2.0])
ROOM, INSIDE, UP = solid([0, 0, 0], SIZE), [1.1, 1.2, 0.7], [0, 0, 1]
WALLS = np.arange(12) // 2
#: Three bands, of which the first two scatter alike.
MIXED = Materials(
    diffuse=np.outer([0.5, 0.1, 0.3, 0.0, 0.6, 0.2], [1, 0.5, 0.2]),
    specular=np.outer([0.2, 0.3, 0.0, 0.9, 0.1, 0.1], [1, 0.5, 1]),
    transmit=np.outer([0.0, 0.5, 0.0, 0.0, 0.0, 0.1], [1, 0.5, 0.1]),
)


@pytest.fixture(scope="module")
def room(client):
    return client.mesh(*ROOM, materials=WALLS)


@pytest.fixture(scope="module")
def panes(client):
    """Materials 0, 1, 1 and 2 at z = 1, 2, 2 and 3."""
    return client.mesh(
        *joined(*(level(1, z) for z in (1, 2, 2, 3))), materials=np.repeat([0, 1, 1, 2], 2)
    )


def test_material_is_a_field_that_refits_scenes_and_pickles_keep(client, room):
    directions = np.repeat(np.eye(3), 2, 0) * np.tile([-1, 1], 3)[:, None]
    scene = client.scene([room])
    for subject in (
        room,
        room.refit(room.vertices * 1.5),
        scene,
        client.scene([scene]),
        pickle.loads(pickle.dumps(room)),
    ):
        assert subject.closest(INSIDE, directions, fields="material").material.tolist() == list(
            range(6)
        )
        assert_array_equal(subject.materials, WALLS)
    assert room.closest([9, 9, 9], UP, fields="material").material == NO_ID
    assert client.mesh(*ROOM).closest_point(INSIDE, fields="material").material == 0
    assert "material" not in vars(room.closest(INSIDE, UP))


def test_a_file_brings_its_materials(client, tmp_path):
    (tmp_path / "a.obj").write_text(
        "v 0 0 0\nv 1 0 0\nv 0 1 0\nv 0 0 1\nusemtl brick\nf 1 2 3\nusemtl glass\nf 1 2 4\n"
    )
    mesh = client.load(tmp_path / "a.obj")
    assert mesh.material_names == client.scene([mesh]).material_names == ("brick", "glass")
    assert mesh.closest([0.2, 1, 0.2], [0, -1, 0], fields="material").material == 1

    # A scene does not renumber materials, so another file's start at 0 too.
    (tmp_path / "b.obj").write_text("v 0 0 5\nv 1 0 5\nv 0 1 5\nusemtl leaves\nf 1 2 3\n")
    tree = client.load(tmp_path / "b.obj")
    both = client.scene([mesh, tree])
    assert (both.material_names, both.materials.tolist()) == ((), [0, 1, 0])
    tree = client.mesh(tree.vertices, tree.faces, materials=tree.materials + 2)
    assert client.scene([mesh, tree]).materials.tolist() == [0, 1, 2]


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        ({"diffuse": [0.5, -0.1]}, r"diffuse\[1\].*negative"),
        ({"transmit": [[0, 0], [0, np.nan]]}, r"transmit\[1, 1\].*not finite"),
        ({"diffuse": [0.1, 0.6], "specular": 0.5}, r"materials\[1\].*over 1"),
        ({"diffuse": [0.1, 0.6], "specular": [0, 0, 0]}, r"diffuse \(2,\), specular \(3,\)"),
        ({"diffuse": np.zeros((6, 33))}, "32 bands"),
        ({"diffuse": [0.5] * 5}, "5 rows.*material 5"),
    ],
)
def test_a_wrong_table_is_refused_by_name(room, table, cause):
    with pytest.raises(ValueError, match=cause):
        room.transmittance(INSIDE, UP, Materials(**table))


def test_transmittance_is_the_product_over_all_crossings(panes):
    table = Materials(transmit=[[0.5, 1], [0.9, 0.25], [0, 0.1]])
    # The rays pass along the diagonal that two faces share.
    found = panes.transmittance([0, 0, 0], UP, table, t_max=[0.5, 1.5, 2.5, 9])
    assert_allclose(found, [[1, 1], [0.5, 1], [0.405, 0.0625], [0, 0.00625]], rtol=2e-6)
    assert panes.transmittance([0, 0, 0], UP, Materials(transmit=0.5)) == pytest.approx(1 / 16)
    sky, points = [UP, [1, 0, 0.1]], np.zeros((40, 3))
    sums = panes.visibility(points, sky, weights=[2, 3], materials=table, t_max=2.5)
    assert_allclose(sums, [[3.81, 3.125]] * 40, rtol=2e-6)


def test_mirror_paths_unfold_to_straight_lines(room):
    directions = np.random.default_rng(1).normal(size=(300, 3)).astype("f4")
    paths = room.paths(INSIDE, directions, bounces=12)
    assert (
        paths.point.shape == (300, 12, 3)
        and (paths.count == 12).all()
        and (paths.energy == 1).all()
    )
    units = directions / np.linalg.norm(directions, axis=1, keepdims=True)
    line = INSIDE + np.cumsum(paths.t, 1)[..., None] * units[:, None]
    assert_allclose(paths.point, SIZE - abs(line % (2 * SIZE) - SIZE), atol=1e-4)
    assert_allclose(paths.length, paths.t.sum(1), rtol=1e-6)
    assert_array_equal(paths.primitive[:, 0], room.closest(INSIDE, directions).primitive)
    assert (np.diff(paths.primitive.astype(int)) != 0).all()
    short = room.paths(INSIDE, units, bounces=12, t_max=5)
    assert_array_equal(short.hit, np.cumsum(paths.t, 1) < 5)


def test_a_paths_range_is_in_multiples_of_its_direction_and_its_t_is_a_distance(room):
    unit = room.paths(INSIDE, [1, 0, 0], bounces=12, t_max=10)
    double = room.paths(INSIDE, [2, 0, 0], bounces=12, t_max=5)
    assert 0 < unit.count < 12
    assert_allclose(double.t, unit.t, rtol=1e-6)


def test_a_path_goes_through_glass_and_ends_where_it_escapes(panes):
    paths = panes.paths(
        [0, 0, 0],
        [0, 0, 2],
        bounces=5,
        materials=Materials(transmit=0.5),
        fields=("t", "length", "energy", "material"),
    )
    assert (paths.t.tolist(), paths.length, paths.energy) == ([1, 1, 1, np.inf, np.inf], 3, 0.125)
    assert paths.material.tolist() == [0, 1, 2, NO_ID, NO_ID]


def test_a_diffuse_room_obeys_the_laws_of_rooms(room):
    """It is hit 1 / (1 - albedo) times a unit sent, and its mean free path is 4 V / S."""
    absorbed, escaped, carried = room.tally(
        Sphere(INSIDE, 500), by="material", materials=Materials(0.6), bounces=60, remainder=True
    )
    assert (absorbed.sum() / (1 - 0.6) / 500, escaped) == (pytest.approx(1 / (1 - 0.6)), 0)
    assert carried < 1e-9
    paths = room.paths(Sphere(INSIDE, 1000), bounces=110, materials=Materials(1), fields="t")
    assert paths.t[:, 10:].mean() == pytest.approx(4 * 24 / 52, rel=0.01)


@pytest.mark.parametrize("kind", ["mesh", "walls", "slabs"])
def test_no_path_leaves_a_closed_room(client, kind):
    """RAYCASTD_TEST_FULL follows over 10^9 bounces in each."""
    turn, shift = rotation(np.random.default_rng(2)), np.array([30, -20, 7])
    # A wedge, whose sharp edges and corners trap paths.
    vertices = np.array([(0, 0, 0), (4, 0, 0), (4, 1, 0), (3, 0.3, 0.6)])
    faces, inside = np.array([(0, 2, 1), (0, 1, 3), (1, 2, 3), (2, 0, 3)]), vertices.mean(0)
    if kind == "mesh":
        subject = client.mesh(vertices @ turn.T + shift, faces, origin=(0, 0, 0))
    elif kind == "walls":
        walls = (client.mesh(vertices, [face], origin=(0, 0, 0)) for face in faces)
        subject = client.scene(
            [Instance(wall, placing(turn, shift)) for wall in walls], origin=(0, 0, 0)
        )
    else:
        corners = vertices[faces]
        crossing = (3 * corners - 2 * corners.mean(1, keepdims=True)).reshape(-1, 3)
        subject = client.mesh(
            crossing @ turn.T + shift, np.arange(12).reshape(4, 3), origin=(0, 0, 0)
        )
    rays, bounces = (1 << 20, 1000) if os.environ.get("RAYCASTD_TEST_FULL") else (2000, 100)
    start = turn @ inside + shift
    corners = (vertices - inside) @ turn.T
    for source in ((Sphere(start, rays),), (start, corners)):
        paths = subject.paths(
            *source, bounces=bounces, materials=Materials(0.5, 0.5), fields="count"
        )
        assert (paths.count == bounces).all()


def test_absorbed_escaped_and_carried_add_up_to_what_was_sent(room):
    weights = np.random.default_rng(3).uniform(-1, 3, 2000).astype("f4")
    options = {"weights": weights, "materials": MIXED, "bounces": 3}
    absorbed, escaped, carried = room.tally(
        Sphere(INSIDE, 2000), by="material", remainder=True, **options
    )
    assert absorbed.shape == (6, 3) and (escaped > 0).all() and (carried > 0).all()
    assert_allclose(absorbed.sum(0) + escaped + carried, weights.sum(dtype="f8"), rtol=1e-10)
    by_face = room.tally(Sphere(INSIDE, 2000), **options)
    assert_allclose(by_face.reshape(6, 2, 3).sum(1), absorbed, rtol=1e-12)
    for band in range(3):
        own = Materials(MIXED.diffuse[:, band], MIXED.specular[:, band], MIXED.transmit[:, band])
        assert_allclose(
            room.tally(Sphere(INSIDE, 2000), by="material", **options | {"materials": own}),
            absorbed[:, band],
            rtol=1e-6,
        )


def test_plain_hits_are_tallied_by_any_group(client, room):
    ground = client.mesh(*level(50, -1), materials=[7, 7])
    scene = client.scene(
        [
            Instance(ground, label=3),
            Instance(room, label=1),
            Instance(ground, placing(np.eye(3), (0, 0, 9)), label=3),
        ]
    )
    rays, weights = Sphere([5, 1, 1], 999), np.random.default_rng(4).random(999).astype("f4")
    hits = scene.closest(rays, fields=("hit", "instance", "label", "material", "primitive"))
    groups = {
        name: getattr(hits, name)[hits.hit].astype(int)
        for name in ("instance", "label", "material", "primitive")
    }
    groups["primitive"] += scene.face_offsets[groups["instance"]]
    for by, length in zip(groups, (3, 4, 8, 16), strict=True):
        counts = scene.tally(rays, by=by)
        assert counts.dtype == np.int64
        assert_array_equal(counts, np.bincount(groups[by], minlength=length))
        assert_allclose(
            scene.tally(rays, by=by, weights=weights),
            np.bincount(groups[by], weights[hits.hit], length),
        )
    labels, counts = scene.tally(rays, by="label", sparse=True)
    assert_array_equal([labels, counts], np.unique(groups["label"], return_counts=True))


def test_paths_that_pass_many_faces_are_tallied_whole(client):
    layers = client.mesh(*joined(*(level(1, z) for z in range(1, 301))))
    origins = np.random.default_rng(5).uniform((-1, -1, 0), (1, 1, 0), (64, 3))
    absorbed = layers.tally(origins, UP, materials=Materials(transmit=0.99))
    assert_allclose(absorbed.reshape(300, 2).sum(1), 64 * 0.01 * 0.99 ** np.arange(300), rtol=1e-4)


def test_view_factors_of_unit_squares(client):
    floor = quad((0, 0, 0), (1, 0, 0), (1, 1, 0), (0, 1, 0))
    ceiling, wall = (
        quad((0, 0, 1), (0, 1, 1), (1, 1, 1), (1, 0, 1)),
        quad((0, 0, 0), (0, 1, 0), (0, 1, 1), (0, 0, 1)),
    )
    factors = client.mesh(*joined(floor, ceiling, wall)).view_factors([0, 0, 1, 1, 2, 2])
    # Four standard errors.
    error = 4 * (0.2 * 0.8 / 2**16) ** 0.5
    expected = [[0, 0.199825, 0.200044], [0.199825, 0, 0.200044], [0.200044, 0.200044, 0]]
    assert_allclose(factors[:, :3], expected, atol=error)
    assert_allclose(factors.sum(1), 1, rtol=1e-12)


def test_view_factors_are_reciprocal(client):
    factors = client.mesh(ROOM[0], ROOM[1][:, ::-1], materials=WALLS).view_factors(samples=1 << 15)
    exchanged = np.repeat([6, 8, 12], 2)[:, None] * factors[:, :6]
    assert_allclose(exchanged, exchanged.T, atol=0.12)
    assert not factors[:, 6].any()


def test_sampled_sources_have_their_spreads(client, room):
    origins, directions = room.rays(Sphere([INSIDE, UP], 4000))
    assert_allclose(origins[:, 0], [INSIDE, UP], atol=1e-6)
    assert_allclose(
        np.einsum("pni,pnj->pij", directions, directions) / 4000, [np.eye(3) / 3] * 2, atol=0.002
    )
    assert room.rays(Hemisphere(INSIDE, UP, 4000))[1][:, 2].mean() == pytest.approx(
        2 / 3, abs=0.001
    )
    origins, directions = room.rays(Surface(room, 8000))
    assert_allclose(origins.mean(0), SIZE / 2, atol=0.02)
    assert (origins[:, 2] < 0).mean() == pytest.approx(12 / 52, abs=0.002)
    assert not room.occluded(origins, directions).any()


def test_an_echogram_has_each_image_of_the_source(client):
    floor, rays = client.mesh(*level(100, 0)), 100_000
    table = Materials(specular=[[0.5, 0.1]])
    found = floor.echogram(
        Sphere([0, 0, 2], rays), [[3, 0, 2], [0, 0, -3]], 0.5, table, bins=[0, 2.5, 3.5, 4.5, 5.5]
    )
    caught = [rays * (1 - (1 - (0.5 / way) ** 2) ** 0.5) / 2 for way in (3, 5)]
    assert_allclose(
        found[0], [[0, 0], [caught[0]] * 2, [0, 0], [0.5 * caught[1], 0.1 * caught[1]]], rtol=0.03
    )
    assert found.shape == (2, 4, 2) and not found[1].any()


def test_reflected_light_in_closed_form(client):
    """A lit plain sends back its albedo; a sphere that lets light in adds a series."""
    plain, sun = client.mesh(*level(1e4, 0)), [[0.6, 0, 0.8], [0, 0, -1]]
    options = {
        "weights": [[10, 1], [0, 0]],
        "materials": Materials([[0.3, 0.5]]),
        "bounces": 2,
        "samples": 64,
    }
    assert_allclose(
        plain.visibility([0, 0, 1], sun, normals=[0, 0, -1], cosine=True, **options),
        [2.4, 0.4],
        rtol=1e-5,
    )
    assert_allclose(
        plain.visibility([0, 0, 1], sun, **options), [10 + 2 * 2.4, 1 + 2 * 0.4], rtol=1e-5
    )
    # The inside gets a quarter of what passes on average, and as much again through the far wall.
    shell = client.mesh(*ball(12))
    for bounces in (1, 3):
        options = {"materials": Materials(0.4, 0, 0.5), "bounces": bounces, "samples": 20_000}
        found = shell.visibility([0, 0, 0], [UP], **options)
        assert found == pytest.approx(
            0.5 + sum(0.5 * 0.4**n for n in range(1, bounces + 1)), rel=0.02
        )


def test_interpolate(client, room):
    scene = client.scene([room, Instance(room, placing(np.eye(3), (6, 0, 0)))])
    hits = scene.closest(Sphere([5, 1, 1], 200))
    assert_allclose(scene.interpolate(scene.vertices, hits), hits.point, atol=1e-5)
    assert room.interpolate(np.arange(8), room.closest(INSIDE, UP)).shape == ()


def test_the_bits_are_the_same_whatever_the_split_the_transport_and_the_losses(room):
    def answers(mesh):
        rays = Sphere([INSIDE, [2, 2, 1]], 700, seed=3)
        options = {"materials": MIXED, "bounces": 4, "seed": 9}
        return [
            *vars(mesh.paths(rays, **options)).values(),
            mesh.tally(rays, **options),
            mesh.echogram(rays, [1, 2, 1], 0.5, MIXED, bins=np.arange(9)),
            mesh.visibility([INSIDE] * 3, [[1, 0.1, 0.2], UP], samples=300, **options),
        ]

    expected = answers(room)
    # In the midst of the queries. A slice makes far fewer fallible calls on the CPU.
    call = 60 if room.client.status().device == "CPU" else 900
    faults = ["--inject", f"call:{call}:lost", "--allow-faults"]
    with (
        Daemon("--slice-rays", "96", *faults) as daemon,
        raycastd.connect(daemon.address) as client,
    ):
        for found, wanted in zip(
            answers(client.mesh(*ROOM, materials=WALLS, preset="fast")), expected, strict=True
        ):
            assert_array_equal(found, wanted)
        assert "recovered" in daemon.stop()
