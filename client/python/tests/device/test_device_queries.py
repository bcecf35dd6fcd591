"""Every query gives the bits of the host path."""

import pickle

import numpy as np
import pytest

import crowd
import raycastd
from raycastd import Poses
from support import DOWN, Daemon

FAR = np.array([5e5, 4e6, 0])


@pytest.fixture(scope="module", params=[0, FAR], ids=["near", "far"])
def site(request, cube):
    """A scene, and f64 origins and directions that meet it."""
    rng = np.random.default_rng(1)
    scene = crowd.scene(cube, crowd.placings(rng, 3, 5, shift=request.param), (3, 5))
    origins = rng.uniform((-2, -2, 0), (2, 2, 7), (301, 3)) + request.param
    return scene, origins, rng.uniform((-0.3, -0.3, 1), (0.3, 0.3, 2), (301, 3))


@pytest.mark.parametrize("query", ["closest", "occluded", "count", "all_hits", "tally"])
def test_rays(library, site, query):
    scene, *rays = site
    ask = getattr(scene, query)
    library.assert_same(ask(*map(library.put, rays)), ask(*rays))


@pytest.mark.parametrize("query", ["closest_point", "contains", "signed_distance"])
def test_points(library, site, query):
    ask, points = getattr(site[0], query), site[1]
    library.assert_same(ask(library.put(points)), ask(points))


def test_sums_and_sights(library, site):
    scene, points, aims = site
    weights = np.random.default_rng(2).normal(size=(7, 3))
    for ask in [
        lambda put: scene.line_of_sight(put(points), put(points + 3 * aims)),
        lambda put: scene.ambient_occlusion(put(points), put(aims), samples=33),
        lambda put: scene.visibility(put(points), put(aims[:7])),
        lambda put: scene.visibility(
            points, aims[:7], weights=put(weights), normals=aims, cosine=True
        ),
        lambda put: scene.visibility(put(points), aims[:0]),
        lambda put: scene.tally(put(points), aims, sparse=True),
        lambda put: scene.all_hits(put(points), DOWN, t_max=0),
        lambda put: scene.closest(put(points[:0]), DOWN),
    ]:
        library.assert_same(ask(library.put), ask(np.asarray))


def test_options_of_every_type_beside_host_arrays(library, site):
    scene, origins, aims = site
    first, rng = scene.closest(origins, aims), np.random.default_rng(3)
    for options in [
        {"t_min": rng.random(301), "t_max": rng.integers(1, 5, 301).astype(np.int16)},
        {"t_max": rng.uniform(1, 5, 301).astype(np.float16)},
        {"world": rng.integers(-1, 3, 301), "mask": rng.integers(0, 2, 301).astype(np.uint8)},
        {"world": rng.integers(-1, 3, (2, 1)).astype(np.int8)},
        {"ignore_instance": first.instance.view(np.int32), "normals": aims.astype("f4")},
    ]:
        on_device = {name: library.put(value) for name, value in options.items()}
        library.assert_same(
            scene.closest(origins, aims, **on_device), scene.closest(origins, aims, **options)
        )
    ignore = library.put(first.instance.astype(np.int64)), first.primitive
    expected = scene.closest(origins, aims, ignore=(first.instance, first.primitive))
    library.assert_same(scene.closest(origins, aims, ignore=ignore), expected)


@pytest.mark.parametrize("pick", [np.s_[:, 1, 2:5], np.s_[::3, :, 1:7:2], np.s_[:, :1, 6:9]])
def test_strided_and_broadcast_arrays(library, cube, pick):
    table = np.random.default_rng(4).uniform(-1, 2, (40, 6, 9)).astype("f4")
    aims = np.random.default_rng(5).normal(size=(5, 1, 1, 3))
    library.assert_same(
        cube.closest(library.put(table, pick), library.put(aims), fields="t"),
        cube.closest(table[pick], aims, fields="t"),
    )


@pytest.mark.parametrize("shape", [(), (1,), (1, 1, 1, 1, 1, 1, 4), (2, 1, 1, 1, 1, 1, 3, 1)])
def test_axes_of_one(first_library, cube, shape):
    origins, put = np.random.default_rng(7).uniform(0, 1, (*shape, 3)), first_library.put
    found, expected = (cube.closest(one, DOWN, fields="t").t for one in (put(origins), origins))
    first_library.assert_same(found, expected)


def test_sensors(library, site):
    scene, origins, aims = site
    rng, put = np.random.default_rng(6), library.put
    poses, turns = crowd.cameras(3, origins[0] * (1, 1, 0)), crowd.quaternions(rng, 3)
    lenses = np.array([[[f, 0, 2], [0, f, 1], [0, 0, 1]] for f in (3.0, 5.0, 7.0)])
    for sensor in [
        lambda put: raycastd.Pinhole(9, 7, intrinsics=put(lenses), poses=put(poses)),
        lambda put: raycastd.Orthographic(9, 7, window=(4, 4), poses=put(poses[:, :3])),
        lambda put: raycastd.Pattern(put(aims), aims, Poses(put(poses[:, :3, 3]), turns, "wxyz")),
        lambda put: raycastd.Lidar(
            [1, 1.2], np.arange(6), poses, end_poses=Poses(origins[0], put(turns))
        ),
    ]:
        made, expected = sensor(put), sensor(np.asarray)
        fields = "t", "label", *["depth"] * isinstance(made, raycastd.Pinhole)
        library.assert_same(
            scene.closest(made, world=put([2, 0, 1]), fields=fields),
            scene.closest(expected, world=[2, 0, 1], fields=fields),
        )
        library.assert_same(scene.rays(made), scene.rays(expected))
        np.testing.assert_array_equal(
            scene.closest(pickle.loads(pickle.dumps(made))).t, scene.closest(expected).t
        )


def test_out(first_library, client, site):
    library, (scene, origins, aims) = first_library, site
    expected = scene.closest(origins, aims)
    out = {
        "t": library.put(np.zeros(301, "f4")),
        "hit": client.empty(301, bool),
        "label": np.zeros(301, int),
    }
    hits = scene.closest(library.put(origins), aims, out=out)
    assert all(getattr(hits, name) is array for name, array in out.items())
    library.assert_same((hits.t, hits.normal), (expected.t, expected.normal))
    np.testing.assert_array_equal(raycastd._arrays.reals("hit", hits.hit), expected.hit)
    np.testing.assert_array_equal(hits.label, expected.label)

    # The result takes the place of its own input.
    scene.closest(origins, aims, t_min=out["t"], fields="t", out=out["t"])
    library.assert_same(out["t"], scene.closest(origins, aims, t_min=expected.t).t)
    with pytest.raises(ValueError, match="must be contiguous"):
        scene.closest(
            origins, aims, fields="t", out=library.put(np.zeros((301, 2), "f4"), np.s_[:, 0])
        )


def test_two_fields_do_not_share_memory(first_library, client, floors):
    origins, expected = np.float32([[1, 2, 3]] * 8), [[2] * 8, [1] * 8]
    for ids in (first_library.put(np.zeros(8, "i4")), client.empty(8, "uint32")):
        with pytest.raises(ValueError, match=r"out\['instance'\] and out\['primitive'\] share"):
            floors.closest(origins, DOWN, out={"instance": ids, "primitive": ids})
    whole = client.empty(16, "uint32")._tensor
    first, middle, last = (raycastd.DeviceArray(whole.view([8], None, at)) for at in (0, 7, 8))
    with pytest.raises(ValueError, match="share memory"):
        floors.closest(origins, DOWN, out={"instance": middle, "primitive": first})
    floors.closest(origins, DOWN, out={"instance": first, "primitive": last})
    assert raycastd._device.to_host(whole).reshape(2, 8).tolist() == expected


def test_bools_are_no_ids(first_library, client, cube):
    put, rays, flags = first_library.put, (np.zeros((3, 3)), DOWN), np.ones(3, bool)
    for name, ask in [
        ("mask", lambda: cube.closest(*rays, mask=put(flags))),
        (r"ignore\[0\]", lambda: cube.closest(*rays, ignore=(put(flags), 0))),
        (r"ignore\[1\]", lambda: cube.closest(*rays, ignore=(0, put(flags)))),
        (r"ignore\[1\]", lambda: cube.closest(*rays, ignore=(put([0, 0, 0]), flags))),
        ("faces", lambda: client.mesh(cube.vertices, put([flags]))),
        ("faces", lambda: client.mesh(put(cube.vertices), [flags])),
    ]:
        with pytest.raises(TypeError, match=f"{name} must hold whole numbers, not bool"):
            ask()


def test_numpy_refuses_a_device_array(client):
    for value in (client.empty(3), [client.empty(3)]):
        with pytest.raises(TypeError, match="lies on a GPU"):
            np.asarray(value)


def test_what_only_the_device_can_see_is_named(first_library, cube):
    put, rays = first_library.put, (np.zeros((3, 3)), DOWN)
    transposed = crowd.cameras(3).swapaxes(1, 2)
    for message, ask in [
        (r"masks\[2\]: not a whole number", lambda: cube.closest(*rays, mask=put([0, 1, 2**32]))),
        (r"worlds\[1\]: not a whole number", lambda: cube.closest(*rays, world=put([0, 0.5, 1]))),
        (r"poses\[1\]: .* transposed", lambda: cube.closest(raycastd.Lidar(0, 0, put(transposed)))),
        (
            r"lenses\[0\]",
            lambda: cube.closest(raycastd.Pinhole(2, 2, intrinsics=put(np.ones((3, 3))))),
        ),
        (r"origins must have shape \(..., 3\)", lambda: cube.closest(put(np.ones((3, 2))), DOWN)),
    ]:
        with pytest.raises(ValueError, match=message):
            ask()
    first_library.assert_same(cube.count(put(rays[0]), DOWN), cube.count(*rays))


def test_slices_and_pages_join_up(first_library, site):
    (scene, origins, aims), put = site, first_library.put
    origins, aims = np.tile(origins, (30, 1)), np.tile(aims, (30, 1))
    with raycastd.local(flags=["--slice-rays", 992]) as client:
        sliced = client.scene(scene.instances)
        for query in ("closest", "all_hits", "tally", "occluded"):
            first_library.assert_same(
                getattr(sliced, query)(put(origins), aims), getattr(scene, query)(origins, aims)
            )
        first_library.assert_same(
            sliced.visibility(put(origins), aims[:7]), scene.visibility(origins, aims[:7])
        )


def test_a_daemon_out_of_reach_gives_the_same_after_one_warning(library, site, cube):
    (scene, origins, aims), put = site, library.put
    bodies = np.array([one.transform for one in scene.instances]).reshape(3, 5, 4, 4)
    with Daemon() as daemon, raycastd.connect(daemon.address) as client:
        with pytest.warns(RuntimeWarning, match="go through the host") as warned:
            mesh = client.mesh(put(cube.vertices), put(cube.faces.astype(np.int32)))
            remote = crowd.scene(mesh, put(bodies), (3, 5)).refit(put(bodies[0]), put(np.arange(5)))
            for query in ("closest", "all_hits", "tally"):
                library.assert_same(
                    getattr(remote, query)(put(origins), aims), getattr(scene, query)(origins, aims)
                )
        assert len(warned) == 1


def test_what_follows_from_fields_lies_on_the_device(library, floors):
    origins = np.float32([[1, 2, 3], [-1, 2, 3], [4, 2, 1.5]])
    for field in ("t", "primitive"):
        hits = floors.closest(library.put(origins), [0, 0, -1], fields=field)
        library.assert_same(hits.hit, np.array([True, False, True]))
    for limit, rays in ((None, [0, 0, 0, 2, 2]), (1, [0, 2])):
        hits = floors.all_hits(library.put(origins), [0, 0, -1], max_hits=limit)
        library.assert_same(hits, floors.all_hits(origins, [0, 0, -1], max_hits=limit))
        library.assert_same(hits.ray, np.array(rays))
    if library.name in ("torch", "cupy", "jax"):
        library.assert_same(hits[hits.t < 1], floors.all_hits(origins, [0, 0, -1], t_max=1)[:])
