"""Times the CPU backend beside Open3D, from NumPy arrays to NumPy arrays, and compares the answers.

Both sides return t, ids, uv and the normal for rays. They take turns, and the best run counts.
"""

import argparse
import json
import os
import sys
import time
from pathlib import Path

import numpy as np
import open3d
from python_rate import EYE, TARGET, diagonal, diffuse_rays

import raycastd

FIELDS = ("t", "instance", "primitive", "uv", "normal")
#: Of the diagonal.
TOLERANCE = 1e-4
#: Correct tracers disagree about rays that graze an edge. Open3D signs a distance by one ray, so
#: near a hole it is wrong more often.
MAX_DIFFERING = {"t": 1e-4, "distance": 1e-4, "sign": 1e-3}


def race(runs, ours, theirs):
    """Both sides' answers, and their figures."""
    answers, best = [None, None], [np.inf, np.inf]
    for _ in range(runs + 1):
        for side, call in enumerate((ours, theirs)):
            start = time.perf_counter()
            answers[side] = call()
            best[side] = min(best[side], time.perf_counter() - start)
    figures = {"ms": 1e3 * best[0], "open3d_ms": 1e3 * best[1], "vs_open3d": best[1] / best[0]}
    return *answers, {name: round(value, 2) for name, value in figures.items()}


def load(client, folder, stem, threads):
    paths = [at / f"{stem}.obj{end}" for at in (folder / "scenes", folder) for end in ("", ".xz")]
    mesh = client.load(next((path for path in paths if path.exists()), paths[0]))
    peer = open3d.t.geometry.RaycastingScene(nthreads=threads)
    # A face with two equal corners would be a closest point to Open3D alone.
    corners = mesh.vertices[mesh.faces]
    live = (corners != np.roll(corners, 1, axis=1)).any(axis=2).all(axis=1)
    peer.add_triangles(mesh.vertices.astype("f4"), mesh.faces[live].astype("u4"))
    return mesh, peer


def share_apart(mesh, ours, theirs):
    return float((~np.isclose(ours, theirs, rtol=0, atol=TOLERANCE * diagonal(mesh))).mean())


def cast(mesh, peer, origins, directions, options):
    packed = open3d.core.Tensor.from_numpy(np.concatenate([origins, directions], axis=1))
    ours, theirs, figures = race(
        options.runs,
        lambda: mesh.closest(origins, directions, fields=FIELDS).t,
        lambda: peer.cast_rays(packed, nthreads=options.threads)["t_hit"].numpy(),
    )
    return figures | {"differing": {"t": share_apart(mesh, ours, theirs)}}


def camera_rays(count):
    side = int(count**0.5)
    forward = np.subtract(TARGET, EYE) / np.linalg.norm(np.subtract(TARGET, EYE))
    right = np.cross(forward, (0, 1, 0)) / np.linalg.norm(np.cross(forward, (0, 1, 0)))
    steps = np.tan(np.radians(30)) * ((2 * np.arange(side) + 1) / side - 1)
    aims = forward + steps[:, None, None] * np.cross(forward, right) + steps[:, None] * right
    directions = (aims / np.linalg.norm(aims, axis=2, keepdims=True)).reshape(-1, 3).astype("f4")
    return np.tile(np.float32(EYE), (len(directions), 1)), directions


def signed_distances(mesh, peer, options):
    axes = np.linspace(*mesh.bounds, options.side, dtype="f4").T
    points = np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1)
    tensor = open3d.core.Tensor.from_numpy(points)
    ours, theirs, figures = race(
        min(options.runs, 1),
        lambda: mesh.signed_distance(points),
        lambda: peer.compute_signed_distance(tensor, nthreads=options.threads).numpy(),
    )
    signs = float(((ours < 0) != (theirs < 0)).mean())
    differing = {"distance": share_apart(mesh, abs(ours), abs(theirs)), "sign": signs}
    return figures | {"differing": differing}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder with sponza.obj and dragon_871k.obj")
    parser.add_argument("--rays", type=int, default=1 << 20)
    parser.add_argument("--side", type=int, default=128, help="of the grid about the dragon")
    parser.add_argument("--runs", type=int, default=9, help="after the first; a grid takes one")
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    options = parser.parse_args()

    start = time.perf_counter()
    client = raycastd.local(device="cpu", flags=["--threads", str(options.threads)])
    client.mesh(np.eye(3), [[0, 1, 2]]).closest([0, 0, 0], [1, 1, 1])
    first_answer = time.perf_counter() - start

    sponza = load(client, options.data, "sponza", options.threads)
    dragon = load(client, options.data, "dragon_871k", options.threads)
    results = {
        "sponza_camera": cast(*sponza, *camera_rays(options.rays), options),
        "sponza_diffuse": cast(*sponza, *diffuse_rays(sponza[0], options.rays), options),
        "dragon_signed_distance": signed_distances(*dragon, options),
    }
    about = {"driver": client.status().driver, "open3d": open3d.__version__}
    print(json.dumps(about | {"first_answer_ms": round(1e3 * first_answer)} | results, indent=2))
    shares = [pair for result in results.values() for pair in result["differing"].items()]
    sys.exit("wrong answers" if any(share > MAX_DIFFERING[name] for name, share in shares) else 0)


if __name__ == "__main__":
    main()
