"""Pickles for later versions to open, and what each answers.

With a released wheel installed, `python released_pickles.py FOLDER` writes them.
"""

import dataclasses
import os
import pickle
import sys
import tempfile
from pathlib import Path

import numpy as np

import raycastd
from support import DOWN, ROOT, Daemon

#: The working folder of whichever process opens a pickle. Sockets and the token are named by it.
HERE = "/proc/self/cwd"
TENT = (
    np.array([[0, 0, 0], [2, 0, 0.1], [2, 2, 0], [0, 2, 0.2], [0.9, 1.2, 1]]),
    [[0, 1, 4], [1, 2, 4], [2, 3, 4], [3, 0, 4]],
)
ON_THE_MAP = np.array([500_000.25, 4_100_000.5, 300])
#: Where rays start, as shares of a geometry's bounds. None passes near an edge.
SHARES = np.random.RandomState(0).uniform((-0.1, -0.1, 2), (1.1, 1.1, 3), (40, 3))


def shared_daemon():
    """The daemon that the pickles of a connected client name."""
    Path("token").write_text("sesame")
    return Daemon("--token-file", "token", listen=f"unix:{HERE}/socket")


def pose(x, y, z, turn=0.0):
    cos, sin = np.cos(turn), np.sin(turn)
    return [[cos, -sin, 0, x], [sin, cos, 0, y], [0, 0, 1, z]]


def samples(client, connected):
    mesh = client.mesh(*TENT)
    house = client.load(ROOT / "client/mesh/tests/fixtures/house.obj")
    instance = raycastd.Instance(house, pose(0.3, 0.1, -2, 0.4), mask=2, label=-(2**40), name="hut")
    tents = [raycastd.Instance(mesh, pose(0, 0, 2), mask=5, label=7, name="tent"), mesh]
    scene = client.scene([instance, *tents], origin=[1, 1, 0])
    poses = [pose(0.8, 0.7, -3), pose(1.3, 1.1, -2, 0.5)]
    lens = [[9, 0, 1.2], [0, 7, 0.8], [0, 0, 1]]
    origins, directions = [[[0, 0, 0]], [[0.3, 0.1, 0]]], [[0, 0, 1], [0.1, 0, 2], [1, 1, 0]]
    return {
        "client": client,
        "connected_client": connected,
        "connected_mesh": connected.mesh(*TENT, origin=[1, 1, 0], preset="fast"),
        "mesh": mesh,
        "map_mesh": client.mesh(TENT[0] + ON_THE_MAP, TENT[1]),
        "loaded_mesh": house,
        "refitted_mesh": house.refit(house.vertices * [1, 2, 3]),
        "scene": scene,
        "instance": instance,
        "pinhole": raycastd.Pinhole(4, 3, eye=[1.1, 0.3, 4], target=[1, 1, 0], fov=0.6),
        "pinhole_poses": raycastd.Pinhole(4, 3, intrinsics=lens, poses=poses),
        "orthographic": raycastd.Orthographic(4, 3, window=[2.1, 1.3], poses=poses[1]),
        "lidar": raycastd.Lidar([1.2, 1.4], [0.1, 2, 4], poses),
        "pattern": raycastd.Pattern(origins, directions, poses),
        "closest_hits": scene.closest(_above(scene), DOWN),
        "all_hits": scene.all_hits(_above(scene), DOWN, fields=["t", "label", "point"]),
        "status": client.status(),
    }


def answers(subject, client):
    """What a program can learn from `subject`, as arrays by name. Sensors look at a tent."""
    return dict(_flatten("", subject, client))


def _flatten(name, value, client):
    parts = _parts(value, client)
    if parts is None:
        yield name, np.asarray(value)
        return
    yield f"{name}.class", np.asarray(type(value).__name__)
    for part, inner in parts.items():
        yield from _flatten(f"{name}.{part}", inner, client)


def _parts(value, client):
    match value:
        case raycastd.Client():
            return {"hits": value.mesh(*TENT).closest([1, 0.5, 3], DOWN)}
        case raycastd.Mesh():
            moved = value.refit(value.vertices + 1000)
            return _geometry(value, "objects", "polygons") | {"refit": moved.origin}
        case raycastd.Scene():
            masked = value.closest(_above(value), DOWN, mask=2, fields="label")
            return _geometry(value) | {"masked": masked} | dict(enumerate(value.instances))
        case raycastd.Sensor():
            tent = client.mesh(*TENT)
            return {"shape": value.shape, "rays": tent.rays(value), "hits": tent.closest(value)}
        case raycastd.Hits():
            return vars(value)
        case raycastd.Instance() | raycastd.Status():
            return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}


def _geometry(geometry, *more):
    names = "origin", "bounds", "vertices", "faces", "face_normals", "face_offsets", "names", *more
    hits = geometry.closest(_above(geometry), DOWN)
    return {name: getattr(geometry, name) for name in names} | {"hits": hits}


def _above(geometry):
    low, high = geometry.bounds
    return low + SHARES * (high - low)


def write(folder):
    folder.mkdir(parents=True)
    os.environ["TMPDIR"] = HERE
    with shared_daemon() as daemon, raycastd.local() as client:
        connected = raycastd.connect(daemon.address, token_file=f"{HERE}/token", patience=30)
        recorded = {}
        for name, subject in samples(client, connected).items():
            (folder / f"{name}.pickle").write_bytes(pickle.dumps(subject))
            recorded |= {name + part: array for part, array in answers(subject, client).items()}
        np.savez_compressed(folder / "answers.npz", **recorded)
        connected.close()


if __name__ == "__main__":
    destination = Path(sys.argv[1]).resolve()
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        write(destination)
