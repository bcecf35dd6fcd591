"""Handles that travel to other processes."""

import copy
import multiprocessing
import pickle
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import psutil
import pytest
from numpy.testing import assert_array_equal

import raycastd
from raycastd._content import MeshContent
from shapes import box, cup
from support import DOWN, PATIENCE, SQUARE, check_square


@pytest.fixture
def orphan():
    """The pickle of a scene whose private daemon has ended."""
    with raycastd.local() as client:
        return pickle.dumps(client.scene([client.mesh(*SQUARE)]))


def children():
    return set(psutil.Process().children())


def test_a_pickle_carries_a_scene_to_another_process(floors):
    origins = np.random.default_rng(0).uniform(0, 10, (500, 3))
    with raycastd.local() as client, multiprocessing.get_context("spawn").Pool(1) as pool:
        there = pool.apply(client.scene(floors.instances).closest, (origins, DOWN))
        assert client.status().rays == 500
    for name, array in vars(floors.closest(origins, DOWN)).items():
        assert_array_equal(getattr(there, name), array, strict=True)


def test_a_pickle_outlives_its_private_daemon(orphan):
    before = children()
    scene = pickle.loads(orphan)
    assert not children() - before, "unpickling starts nothing"
    with scene.client:
        check_square(scene)
        with multiprocessing.get_context("spawn").Pool(1) as pool:
            pool.apply(check_square, (scene, 7))
        assert scene.client.status().rays == 107, "the next process shares the new daemon"


def test_threads_that_unpickle_together_share_one_daemon(orphan):
    together = threading.Barrier(4)

    def use(_):
        together.wait(PATIENCE)
        scene = pickle.loads(orphan)
        check_square(scene)
        return scene

    with ThreadPoolExecutor(4) as pool:
        [client] = {scene.client for scene in pool.map(use, range(4))}
    with client:
        assert client.status().rays == 400


def test_a_pickle_holds_a_mesh_once_for_all_its_scenes(client):
    mesh = client.mesh(*cup())
    frames = [client.scene([raycastd.Instance(mesh, box((0, 0, z), (1, 1, 1)))]) for z in range(9)]
    pickled = pickle.dumps(frames)
    assert len(pickled) < 1.2 * len(pickle.dumps(mesh))
    floor = [frame.closest([1, 1, 20], DOWN).t for frame in pickle.loads(pickled)]
    assert floor == pytest.approx(15 - np.arange(9))


def test_an_unpickled_mesh_is_sent_once_for_all_its_scenes(client, square, monkeypatch):
    sent, upload = [], MeshContent._upload
    monkeypatch.setattr(MeshContent, "_upload", lambda mesh: sent.append(1) or upload(mesh))
    mesh = pickle.loads(pickle.dumps(square))
    for _ in range(3):
        check_square(client.scene([mesh]))
    assert len(sent) == 1


@pytest.mark.parametrize("duplicate", [copy.copy, copy.deepcopy])
def test_a_copy_closes_separately(client, square, duplicate):
    scene = client.scene([square])
    duplicate(scene).close()
    assert scene.faces.tolist() == SQUARE[1]
    other = duplicate(scene)
    scene.close()
    check_square(other)
