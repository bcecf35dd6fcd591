"""A scene inside `map_blocks`, on a real cluster of local processes of which one is killed."""

import os
import signal

import dask
import dask.array as da
import distributed
import numpy as np
import pytest

import raycastd
from shapes import box
from support import DOWN, PATIENCE, SQUARE, Daemon, above_square

# In a full run the origins alone, at 24 bytes each, are more than both workers may hold.
WORKER_BYTES = 280_000_000
BLOCKS, BLOCK_RAYS = (200, 125_000) if os.environ.get("RAYCASTD_TEST_FULL") == "1" else (24, 5_000)


@pytest.fixture
def cluster():
    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    options["memory_limit"] = WORKER_BYTES
    with distributed.LocalCluster(n_workers=2, **options) as local, local.get_client() as cluster:
        yield cluster


def depths(origins, scene, marker, block_id=None):
    """The first worker to trace the middle block is killed with its answer in hand."""
    t = scene.closest(origins, DOWN, fields="t").t
    if block_id[0] == BLOCKS // 2 and not marker.exists():
        marker.touch()
        os.kill(os.getpid(), signal.SIGKILL)
    return t


def check_on(cluster, client, marker):
    """Casts rays that exist only a block at a time, and only in the workers."""
    scene = client.scene([raycastd.Instance(client.mesh(*SQUARE), box((0, 0, -3), (1, 1, 1)))])
    blocks = (dask.delayed(above_square)(BLOCK_RAYS, seed) for seed in range(BLOCKS))
    origins = da.concatenate([da.from_delayed(block, (BLOCK_RAYS, 3), float) for block in blocks])
    t = origins.map_blocks(depths, dask.delayed(scene), marker, drop_axis=1, meta=np.float32([]))
    error = cluster.compute(abs(t - (origins[:, 2] + 3)).max()).result(PATIENCE)
    assert error < 1e-5
    assert marker.exists()


def test_a_pool_of_daemons(cluster, tmp_path):
    # A process whose blocks each fit one request keeps to one daemon, which it picks at random.
    small_requests = "--max-request", "16KiB"
    with Daemon(*small_requests) as one, Daemon(*small_requests) as other:
        with raycastd.connect(f"{one.address},{other.address}") as pool:
            check_on(cluster, pool, tmp_path / "killed")
        rays = [raycastd.connect(daemon.address).status().rays for daemon in (one, other)]
    assert min(rays) > 0
    assert sum(rays) > BLOCKS * BLOCK_RAYS


def test_a_daemon_for_each_worker(cluster, client, tmp_path):
    cluster.register_worker_callbacks(lambda: raycastd.receive_on(raycastd.local()))
    rays = client.status().rays
    check_on(cluster, client, tmp_path / "killed")
    assert client.status().rays == rays, "no ray came back to the daemon that made the scene"
