"""Timing a step, and comparing answers."""

import statistics
import time

import numpy as np
import warp as wp


class Timer:
    def __init__(self, seconds):
        self.seconds = seconds

    def __call__(self, step):
        """The median milliseconds of a step that is run back to back, after as long a warm-up."""
        for _ in range(2):
            times, end = [], time.perf_counter() + self.seconds
            while not times or time.perf_counter() < end:
                start = time.perf_counter()
                step()
                wp.synchronize()
                times.append(time.perf_counter() - start)
        return round(1e3 * statistics.median(times), 3)

    def warp(self, vertices, faces, step):
        """Warp's time with its default tree, and with its slower-built, better one."""
        meshes = {name: warp_mesh(vertices, faces, name) for name in ("lbvh", "cubql")}
        return {f"warp_{name}": self(lambda mesh=mesh: step(mesh)) for name, mesh in meshes.items()}


def warp_mesh(vertices, faces, builder, **more):
    points, indices = wp.array(vertices, wp.vec3), wp.array(faces.ravel(), wp.int32)
    return wp.Mesh(points, indices, bvh_constructor=builder, **more)


def differ(ours, theirs, tolerance):
    arrays = (array.numpy() if isinstance(array, wp.array) else array for array in (ours, theirs))
    ours, theirs = (np.minimum(np.ravel(array), 1e9) for array in arrays)
    return f"{int((~(abs(ours - theirs) <= tolerance)).sum())} of {ours.size}"
