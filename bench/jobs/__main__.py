"""Whole jobs as a user with data on the GPU runs them, in raycastd and in NVIDIA Warp.

Each prints a line of JSON: the milliseconds of a step, and how many answers differ.
"""

import argparse
import json
from pathlib import Path

import numpy as np
import warp as wp
import warp_side
from harness import Timer, differ, warp_mesh

import raycastd

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("scenes", type=Path, help="the folder of sponza.obj.xz and the others")
parser.add_argument("jobs", nargs="*", help="by default, all")
parser.add_argument("--small", action="store_true", help="toy sizes, to check the script itself")
parser.add_argument("--seconds", type=float, default=1, help="of each warm-up and each timing")
options = parser.parse_args()
SMALL, ms = options.small, Timer(0 if options.small else options.seconds)
wp.config.quiet = True
wp.init()
client, rng = raycastd.local(), np.random.default_rng(1)


def scene(name):
    vertices, faces = raycastd.read_mesh(options.scenes / f"{name}.obj.xz")
    return vertices.astype("f4"), faces.astype("i4")


def unit(n):
    d = rng.normal(size=(n, 3)).astype("f4")
    return d / np.linalg.norm(d, axis=1, keepdims=True)


def surface(mesh, side):
    eye = np.array([-7.5, 1.5, -0.25])
    seen = mesh.closest(
        raycastd.Pinhole(side, side, eye=eye, target=(9, 3, -0.25), fov=np.radians(60))
    )
    points, normals = seen.point[seen.hit], seen.normal[seen.hit]
    normals[np.einsum("ij,ij->i", normals, points - eye) > 0] *= -1
    return (points + 3e-3 * normals).astype("f4"), normals


def tensors():
    """4 million diffuse rays on Sponza."""
    v, f = scene("sponza")
    mesh = client.mesh(v, f)
    points, normals = surface(mesh, 32 if SMALL else 2048)
    o, d = wp.array(points, wp.vec3), wp.array(normals + 0.999 * unit(len(points)), wp.vec3)
    t, face = wp.empty(len(o), float), wp.empty(len(o), int)

    def ours():
        return mesh.closest(o, d, fields=("t", "primitive"))

    times = ms.warp(v, f, lambda m: wp.launch(warp_side.cast, len(o), [m.id, o, d, t, face]))
    return times | {"raycastd": ms(ours), "differ": differ(ours().t, t, 3e-3)}


def height_scan():
    """4,096 robots, each with 17 x 11 rays down at a terrain of 2 million triangles."""
    n, robots = (40, 8) if SMALL else (1001, 4096)
    x, y = np.meshgrid(*[np.linspace(0, 100, n)] * 2)
    heights = np.sin(x) * np.cos(y) + 0.05 * rng.random(x.shape)
    v = np.stack([x, y, heights], -1).reshape(-1, 3).astype("f4")
    a = np.arange(n * n, dtype="i4").reshape(n, n)[:-1, :-1].ravel()
    f = np.concatenate([np.stack([a, a + 1, a + n + 1], 1), np.stack([a, a + n + 1, a + n], 1)])
    spots = np.meshgrid(np.linspace(-0.8, 0.8, 17), np.linspace(-0.5, 0.5, 11), [0.0])
    grid = np.stack(spots, -1).reshape(-1, 3).astype("f4")
    placed = np.tile(np.eye(4, dtype="f4"), (robots, 1, 1))
    placed[:, :3, 3] = rng.uniform([2, 2, 20], [98, 98, 20], (robots, 3))
    mesh, poses, pattern = client.mesh(v, f), wp.array(placed, wp.mat44), wp.array(grid, wp.vec3)
    t, scanner = wp.empty((robots, len(grid)), float), raycastd.Pattern(grid, [0, 0, -1], poses)

    def ours():
        return mesh.closest(scanner, fields="t").t

    times = ms.warp(v, f, lambda m: wp.launch(warp_side.scan, t.shape, [m.id, poses, pattern, t]))
    return times | {"raycastd": ms(ours), "differ": differ(ours(), t, 1e-3)}


def moving_bodies():
    """1,024 worlds of 16 moving bodies (Spot) and a 64 x 64 camera each: depth and which body."""
    v, f = scene("spot")
    worlds, count, side = (4, 3, 8) if SMALL else (1024, 16, 64)
    mesh, ids = client.mesh(v, f), np.arange(worlds, dtype="i4")
    homes = np.stack([ids % 32, ids // 32, 0 * ids], 1).astype("f4") * 30
    at_home = np.tile(np.eye(4, dtype="f4"), (worlds, count, 1, 1))
    at_home[..., :3, :3] = np.linalg.qr(rng.normal(size=(worlds, count, 3, 3)))[0]
    at_home[..., :3, 3] = rng.uniform([-2, -2, 3], [2, 2, 7], (worlds, count, 3))

    def layout(homes):
        placed, cameras = at_home.copy(), np.tile(np.eye(4, dtype="f4"), (worlds, 1, 1))
        placed[..., :3, 3] += homes[:, None]
        cameras[:, :3, 3] = homes
        return placed, cameras

    def stepper(placed, cameras, put):
        bodies, world = put(placed), put(ids)
        first = client.scene([raycastd.Instances(mesh, bodies, worlds=ids[:, None])])
        eyes = raycastd.Pinhole(side, side, fov=1.0, poses=put(cameras))
        out = None
        if isinstance(bodies, np.ndarray):
            images = (worlds, side, side)
            out = {"t": np.empty(images, "f4"), "instance": np.empty(images, "u4")}

        def step(moves=True):
            if out:
                # Or the daemon would know the scene already.
                bodies[0, 0, 0, 3] += 1e-6 * moves
            moved = first.refit(bodies)
            return moved.closest(eyes, world=world, t_max=8, fields=("t", "instance"), out=out)

        return step

    def on_device(array):
        return wp.array(array, wp.mat44 if array.ndim > 1 else wp.int32)

    placed, cameras = layout(homes)
    bodies, eyes = on_device(placed), wp.array(homes, wp.vec3)
    pixels = wp.array(mesh.rays(raycastd.Pinhole(side, side, fov=1.0))[1].reshape(-1, 3), wp.vec3)
    t, which = wp.empty((worlds, side * side), float), wp.empty((worlds, side * side), int)
    results = ms.warp(
        v, f, lambda m: wp.launch(warp_side.look, t.shape, [m.id, eyes, bodies, pixels, t, which])
    )
    for name, step in {
        "": stepper(placed, cameras, on_device),
        "_in_one_place": stepper(*layout(0 * homes), on_device),
        "_from_numpy": stepper(placed, cameras, np.copy),
    }.items():
        results[f"differ{name}"] = differ(step(False).t, t, 1e-2)
        results[f"raycastd{name}"] = ms(step)
    return results


def deforming():
    """The dragon's vertices move on the GPU; refit, then a million random rays."""
    v, f = scene("spot" if SMALL else "dragon_871k")
    n, mesh = 500 if SMALL else 1 << 20, client.mesh(v, f)
    o, d = (
        wp.array(rng.uniform(v.min(0), v.max(0), (n, 3)).astype("f4"), wp.vec3),
        wp.array(unit(n), wp.vec3),
    )
    moved, t, face = wp.array(v, wp.vec3), wp.empty(n, float), wp.empty(n, int)

    def ours():
        return mesh.refit(moved).closest(o, d, fields="t").t

    times = ms.warp(
        v, f, lambda m: (m.refit(), wp.launch(warp_side.cast, n, [m.id, o, d, t, face]))
    )
    return times | {"raycastd": ms(ours), "differ": differ(ours(), t, 1e-3 * np.ptp(v))}


def sdf_grid():
    """Signed distances to the dragon, scaled into the unit cube, on a 256^3 grid about it."""
    v, f = scene("spot" if SMALL else "dragon_871k")
    v = ((v - (v.min(0) + v.max(0)) / 2) / np.ptp(v, axis=0).max() * 1.8).astype("f4")
    side = 8 if SMALL else 256
    axis = np.linspace(-1, 1, side, dtype="f4")
    p = wp.array(np.stack(np.meshgrid(axis, axis, axis, indexing="ij"), -1).reshape(-1, 3), wp.vec3)
    grid = raycastd.Grid([-1] * 3, [1] * 3, (side,) * 3)
    mesh, theirs, out = client.mesh(v, f), wp.empty(len(p), float), wp.empty((side,) * 3, float)
    results = ms.warp(v, f, lambda m: wp.launch(warp_side.distances, len(p), [m.id, p, theirs]))
    results["raycastd"] = ms(lambda: mesh.signed_distance(grid, rule="parity", out=out))
    results["differ"] = differ(out, theirs, 1e-3)
    results["raycastd_from_points"] = ms(lambda: mesh.signed_distance(p, rule="parity"))

    def by_winding(name, faces):
        mesh, wound = (
            client.mesh(v, faces),
            warp_mesh(v, faces, "lbvh", support_winding_number=True),
        )
        arguments = [wound.id, p, theirs]
        return {
            f"warp_{name}": ms(lambda: wp.launch(warp_side.wound_distances, len(p), arguments)),
            f"raycastd_{name}": ms(lambda: mesh.signed_distance(grid, rule="winding", out=out)),
            f"differ_{name}": differ(out, theirs, 1e-3),
        }

    return results | by_winding("winding", f) | by_winding("holes", f[rng.random(len(f)) >= 0.1])


def sky_sums():
    """A million points of Sponza times 145 directions, summed for each point."""
    v, f = scene("sponza")
    mesh, directions = client.mesh(v, f), unit(145)
    directions[:, 1] = abs(directions[:, 1])
    p, d = wp.array(surface(mesh, 8 if SMALL else 1000)[0], wp.vec3), wp.array(directions, wp.vec3)
    out = wp.empty(len(p), float)

    def ours():
        return mesh.visibility(p, d)

    times = ms.warp(
        v, f, lambda m: (out.zero_(), wp.launch(warp_side.sky, (len(d), len(p)), [m.id, p, d, out]))
    )
    return times | {"raycastd": ms(ours), "differ": differ(ours(), out, 0.5)}


def bounces():
    """A million mirror paths of 8 bounces in Sibenik: the length of each."""
    v, f = scene("sibenik")
    mesh, start = client.mesh(v, f), np.float32([-6, 3, 0.25])
    d = wp.array(unit(200 if SMALL else 1 << 20), wp.vec3)
    length = wp.empty(len(d), float)

    def ours():
        return mesh.paths(start, d, bounces=8, fields="length").length

    times = ms.warp(
        v, f, lambda m: wp.launch(warp_side.bounce, len(d), [m.id, wp.vec3(*start), d, length])
    )
    return times | {"raycastd": ms(ours), "differ": differ(ours(), length, 0.1)}


JOBS = {
    job.__name__: job
    for job in (tensors, height_scan, moving_bodies, deforming, sdf_grid, sky_sums, bounces)
}
print(client.status().device, "| Warp", wp.__version__, wp.get_device().name)
for name in options.jobs or JOBS:
    print(name, json.dumps(JOBS[name]()), flush=True)
