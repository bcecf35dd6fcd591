"""Times the Python client on Sponza's diffuse rays: float32 arrays in; t, primitive and uv out.

The time is the whole call, the allocation of its results included. Every answer is checked.
"""

import argparse
import json
import statistics
import sys
import time

import numpy as np

import raycastd

EYE, TARGET = (-7.5, 1.5, -0.25), (9, 3, -0.25)
FIELDS = ("t", "primitive", "uv")
#: A GPU's clock takes about this long to rise, and sinks again in any pause between runs.
WARM_UP_SECONDS = 1.5
#: Rays that NumPy handles at a time while it makes or checks them.
BLOCK = 1 << 18
#: Of the diagonal.
LIFT, TOLERANCE = 1e-4, 1e-4


def diagonal(mesh):
    return float(np.linalg.norm(mesh.bounds[1] - mesh.bounds[0]))


def diffuse_rays(mesh, count):
    """Cosine-distributed rays from the primary hits in order, going round as often as needed."""
    side = min(2048, int(count**0.5))
    camera = raycastd.Pinhole(side, side, eye=EYE, target=TARGET, fov=np.radians(60))
    seen = mesh.closest(camera, fields=("hit", "point", "normal"))
    points, normals = seen.point[seen.hit], seen.normal[seen.hit]
    normals[np.einsum("ij,ij->i", normals, points - EYE) > 0] *= -1
    origins = np.resize(points + LIFT * diagonal(mesh) * normals, (count, 3)).astype("f4")
    directions = np.resize(normals, (count, 3))
    random = np.random.default_rng(1)
    for start in range(0, count, BLOCK):
        # A unit normal plus a point on the unit sphere is cosine-distributed.
        block = directions[start : start + BLOCK]
        sphere = random.standard_normal(block.shape, "f4")
        block += 0.9999 * sphere / np.linalg.norm(sphere, axis=1, keepdims=True)
        block /= np.linalg.norm(block, axis=1, keepdims=True)
    return origins, directions


def differ(hits, others):
    return any((getattr(hits, name) != getattr(others, name)).any() for name in FIELDS)


def inconsistent(mesh, origins, directions, hits):
    """Counts the hits whose primitive and uv name another point than their t does."""
    corners, wrong = mesh.vertices[mesh.faces], 0
    for start in range(0, len(origins), BLOCK):
        rays = start + np.flatnonzero(np.isfinite(hits.t[start : start + BLOCK]))
        a, b, c = corners[hits.primitive[rays]].transpose(1, 0, 2)
        on_face = a + hits.uv[rays, :1] * (b - a) + hits.uv[rays, 1:] * (c - a)
        on_ray = origins[rays] + hits.t[rays, None] * directions[rays]
        wrong += int((~(abs(on_face - on_ray) <= TOLERANCE * diagonal(mesh))).any(axis=1).sum())
    return wrong


def unlike_brute_force(mesh, origins, directions, t):
    """Counts the rays whose t is not the nearest over all faces (Möller and Trumbore, in f64)."""
    a, b, c = mesh.vertices[mesh.faces].astype("f8").transpose(1, 0, 2)
    first, second = b - a, c - a
    normal, first_moment, second_moment = (
        np.cross(first, second),
        np.cross(a, first),
        np.cross(a, second),
    )
    plane = np.einsum("ij,ij->i", a, normal)
    wrong = 0
    for origin, direction, found in zip(
        origins.astype("f8"), directions.astype("f8"), t, strict=True
    ):
        moment = np.cross(direction, origin)
        with np.errstate(all="ignore"):
            scale = 1 / (normal @ direction)
            u = (second_moment @ direction - second @ moment) * -scale
            v = (first_moment @ direction - first @ moment) * scale
            distance = (plane - normal @ origin) * scale
            nearest = distance[(u >= 0) & (v >= 0) & (u + v <= 1) & (distance >= 0)].min(
                initial=np.inf
            )
        wrong += not np.isclose(found, nearest, rtol=0, atol=TOLERANCE * diagonal(mesh))
    return wrong


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sponza", help="sponza.obj or sponza.obj.xz")
    parser.add_argument("--rays", type=int, default=16_000_000)
    parser.add_argument("--runs", type=int, default=9, help="timed runs, after a warm-up")
    parser.add_argument("--sample", type=int, default=500, help="rays to check by brute force")
    parser.add_argument(
        "--keep",
        action="store_true",
        help="keep every run's results, so that each gets memory that was not just in use",
    )
    parser.add_argument("--server", help="a running daemon, instead of a private one")
    options = parser.parse_args()

    client = raycastd.connect(options.server) if options.server else raycastd.local()
    mesh = client.load(options.sponza)
    origins, directions = diffuse_rays(mesh, options.rays)
    warm = time.perf_counter() + WARM_UP_SECONDS
    while time.perf_counter() < warm:
        first = mesh.closest(origins, directions, fields=FIELDS)
    seconds, kept, changed = [], [], 0
    for _ in range(options.runs):
        start = time.perf_counter()
        kept.append(mesh.closest(origins, directions, fields=FIELDS))
        seconds.append(time.perf_counter() - start)
        if not options.keep:
            changed += differ(kept.pop(), first)
    changed += sum(differ(hits, first) for hits in kept)

    sample = np.random.default_rng(2).integers(options.rays, size=options.sample)
    wrong = {
        "runs_that_differ": changed,
        "inconsistent_hits": inconsistent(mesh, origins, directions, first),
        "unlike_brute_force": unlike_brute_force(
            mesh, origins[sample], directions[sample], first.t[sample]
        ),
    }
    report = {
        "device": client.status().device,
        "rays": options.rays,
        "hit_share": round(float(np.isfinite(first.t).mean()), 4),
        "milliseconds": [round(1e3 * run, 1) for run in seconds],
        "median_mrays_per_second": round(options.rays / statistics.median(seconds) / 1e6, 2),
    }
    print(json.dumps(report | wrong))
    sys.exit("wrong answers" if any(wrong.values()) else 0)


if __name__ == "__main__":
    main()
