"""What only the real libraries have: streams, their own types, and the examples."""

import functools
import re
import subprocess
import sys

import numpy as np
import pytest
import torch
import warp as wp

import raycastd
from support import DOWN, ROOT, above_square


def delay():
    """Keeps the current stream busy for tens of milliseconds."""
    torch.cuda._sleep(50_000_000)


def test_a_query_waits_for_the_stream_that_makes_its_rays(square):
    origins = torch.zeros(1000, 3, device="cuda")
    wanted = torch.tensor(above_square(1000), dtype=torch.float32, device="cuda")
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        delay()
        origins.copy_(wanted)
        assert torch.equal(square.closest(origins, DOWN).t, wanted[:, 2])


def test_a_sensor_reads_its_poses_in_place_after_their_writer(client, square):
    poses = torch.from_dlpack(client.empty((5, 4, 4))).copy_(torch.eye(4))
    probe = raycastd.Pattern([0.5, 0.25, 0], DOWN, poses)
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        for height in (1, 2):
            delay()
            poses[:, 2, 3] = height
            assert square.closest(probe).t.tolist() == [height] * 5


def test_a_freed_result_stays_as_it_is_for_a_queued_kernel(square):
    high = torch.tensor([0.5, 0.25, 7], device="cuda").expand(1 << 22, 3)
    t = square.closest(high, DOWN, fields="t").t
    with torch.cuda.stream(torch.cuda.Stream()):
        delay()
        copy = t.clone()
    del t
    for _ in range(12):
        square.closest(
            high[0] / 2, DOWN, t_min=high[:, 0], t_max=torch.ones(1 << 22, device="cuda")
        )
    torch.cuda.synchronize()
    assert (copy == 7).all()


def test_pytorch_gets_ids_that_index_and_gives_bfloat16(square):
    origins = torch.tensor([[0.5, 0.25, 1], [5, 5, 1]], dtype=torch.bfloat16, device="cuda")
    hits = square.closest(origins, DOWN)
    assert hits.primitive.tolist() == [0, -1]
    assert torch.tensor([7, 8], device="cuda")[hits.primitive].tolist() == [7, 8]
    assert square.closest(origins[0], DOWN).t.shape == ()
    with pytest.raises(TypeError, match="origins cannot be read as an array"):
        square.closest(origins.requires_grad_(), DOWN)


def test_warp_gives_and_gets_its_vectors_on_its_own_streams(client, square):
    wp.init()
    points = above_square(100).astype("f4")
    with wp.ScopedStream(wp.Stream()):
        placed = wp.array(np.eye(4, dtype="f4")[None], wp.mat44)
        scene = client.scene([raycastd.Instances(square, placed)])
        t = wp.empty(100, float)
        hits = scene.closest(wp.array(points, wp.vec3), DOWN, out={"t": t})
        assert (hits.point.dtype, hits.uv.dtype, hits.hit.dtype) == (wp.vec3, wp.vec2, wp.bool)
        np.testing.assert_array_equal(t.numpy(), points[:, 2])


def test_an_array_is_written_unless_it_is_jaxs(library, square):
    t = library.put(np.zeros(1, "f4"))
    if library.name == "jax":
        with pytest.raises(TypeError, match="immutable"):
            square.closest([[0.5, 0.25, 3]], DOWN, fields="t", out=t)
    else:
        square.closest([[0.5, 0.25, 3]], DOWN, fields="t", out=t)
        assert library.get(t).tolist() == [3]


#: Over the floors, these rays cross 3, 0, 1, 2, 3 and 0 of them.
ORIGINS = np.float32([[[1, 2, 3], [-1, 2, 3], [3, 2, 0.5]], [[4, 2, 1.5], [5, 2, 4], [6, 2, -1]]])


@pytest.mark.parametrize("index", [1, np.s_[:, 1:], np.s_[:, 2], np.s_[:1, ::2]], ids=str)
def test_hits_and_paths_are_sliced_where_they_lie(library, floors, index):
    for ask in (floors.closest, functools.partial(floors.paths, bounces=3)):
        library.assert_same(ask(library.put(ORIGINS), DOWN)[index], ask(ORIGINS, DOWN)[index])


def test_hits_are_picked_by_the_librarys_arrays(library, floors):
    origins, numbers = ORIGINS.reshape(-1, 3), np.int32([4, 0, 1, 4])
    hits, expected = floors.closest(library.put(origins), DOWN), floors.closest(origins, DOWN)
    picked = hits[library.put(numbers)]
    library.assert_same(picked, expected[numbers])
    library.assert_same(
        floors.closest_point(picked.point), floors.closest_point(expected.point[numbers])
    )
    # Warp's arrays take no masks.
    if library.name != "warp":
        library.assert_same(hits[hits.hit], expected[expected.hit])
        hits = floors.closest(library.put(ORIGINS), DOWN, fields=("t", "point"))
        library.assert_same(hits[hits.hit].point, expected.point[expected.hit])
        library.assert_same(hits[hits.hit].hit, np.ones(4, bool))


def test_an_index_of_all_hits_keeps_their_rays_and_offsets_true(library, floors):
    hits, expected = floors.all_hits(library.put(ORIGINS), DOWN), floors.all_hits(ORIGINS, DOWN)
    library.assert_same(hits[2:7], expected[2:7])
    for numbers, is_sorted in (([0, 3, 4, 8], True), ([8, 0], False)):
        picked = hits[library.put(np.int32(numbers))]
        library.assert_same(picked, expected[numbers])
        assert hasattr(picked, "offsets") == is_sorted
    if library.name != "warp":
        library.assert_same(hits[hits.t < 2], expected[expected.t < 2])
        library.assert_same(hits[hits.ray == 3], expected[expected.ray == 3])


@pytest.mark.parametrize(
    ("name", "promised"),
    [("robots", r"1,000 robots: .* steps a second"), ("fit_scan", r"fell from 0\.\d+ to 0\.00")],
)
def test_an_example_ends_in_a_picture(name, promised, tmp_path):
    command = sys.executable, ROOT / f"client/python/examples/{name}.py"
    output = subprocess.run(
        command, cwd=tmp_path, check=True, stdout=subprocess.PIPE, text=True
    ).stdout
    print(output)
    assert re.search(promised, output)
    assert (tmp_path / f"{name}.png").stat().st_size > 10_000
