"""Times a daylight job beside Radiance at equal error.

The job is the irradiance at desk height in the examples' office, under an overcast sky, with three
bounces. Each method doubles its rays a point until its error is below `--error`. The error is the
root mean square of the relative errors at 23 points, against daylight_reference.json, which
`--write-reference` makes with Radiance. The time at that error is interpolated between the last two
steps. Times leave out making the scene and starting the daemon, and include starting rtrace.
Processor seconds are those of this process and all that it started, so not of a `--server`.

`--side ours` needs no package but NumPy and raycastd.
"""

import argparse
import json
import os
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

HERE = Path(__file__).resolve().parent
sys.path[:0] = [str(HERE.parent / "client/python" / folder) for folder in ("examples", "tests")]

import office  # noqa: E402 - it lies on the path just added

Array: TypeAlias = NDArray[np.float64]
#: Gives the irradiance at the points, from so many rays a point and a seed.
Method: TypeAlias = Callable[[Array, int, int], Array]

REFERENCE = HERE / "daylight_reference.json"
REFERENCE_RUNS, REFERENCE_SAMPLES = 8, 1 << 16
BOUNCES, UP = 3, (0, 0, 1)
#: Radiance spends an ambient bounce on reaching the sky.
AMBIENT_BOUNCES = f"-ab {BOUNCES + 1}"
FIRST_SAMPLES = 256
#: As many as a table of lights holds.
MOST_DIRECTIONS = 1 << 16
#: A GPU's clock takes about this long to rise.
WARM_UP_SECONDS = 1.5


def job_points(per_metre: int) -> tuple[Array, NDArray[np.bool_]]:
    """The points, and which of them have a reference: the centres of the square metres."""
    points = office.desk_points(1 / per_metre).round(9)
    points = points[office.is_free(points)]
    return points, (points[:, :2] % 1 == 0.5).all(axis=1)


def our_method(server: str | None, points: Array) -> tuple[Method, str]:
    """Our method, warmed up, and its device."""
    import raycastd

    client = raycastd.connect(server) if server else raycastd.local()
    vertices, faces, materials = office.geometry()
    mesh = client.mesh(vertices, faces, materials=materials)
    table = raycastd.Materials(diffuse=office.DIFFUSE, transmit=office.TRANSMIT)
    skies = {1 << n: office.overcast_sky(1 << n) for n in range(MOST_DIRECTIONS.bit_length())}

    def method(points: Array, samples: int, seed: int) -> Array:
        # A quarter as many directions leave the direct light's error well below the paths'.
        sky, weights = skies[min(samples // 4, MOST_DIRECTIONS)]
        paths = {"materials": table, "bounces": BOUNCES, "samples": samples, "seed": seed}
        return mesh.visibility(points, sky, weights=weights, normals=UP, cosine=True, **paths)

    warm = time.perf_counter() + WARM_UP_SECONDS
    while time.perf_counter() < warm:
        method(points, FIRST_SAMPLES, 0)
    return method, client.status().device


def radiance_methods(folder: Path, processes: int) -> dict[str, Method]:
    """Path tracing, with and without Russian roulette, and the ambient cache."""
    import radiance_office as peer

    scene = peer.octree(folder, peer.OVERCAST_SKY)

    def method(options: Callable[[int], str]) -> Method:
        # rtrace takes no seed, and draws its own from the clock.
        shared = f"{AMBIENT_BOUNCES} -u+ -n {processes}"
        return lambda points, samples, _: peer.irradiance(
            scene, points, UP, f"{shared} {options(samples)}"
        )

    return {
        "radiance_paths": method(peer.path_tracing),
        "radiance_roulette": method(lambda samples: peer.path_tracing(samples, 1)),
        "radiance_cache": method(
            lambda samples: f"-aa 0.2 -ar 128 -ad {samples} -as {samples // 4} -lw {1 / samples}"
        ),
    }


def root_mean_square(values: Any) -> float:
    return float(np.sqrt(np.mean(np.square(values))))


def write_reference(method: Method) -> None:
    points, _ = job_points(1)
    runs = np.array([method(points, REFERENCE_SAMPLES, run) for run in range(REFERENCE_RUNS)])
    errors = runs.std(axis=0, ddof=1) / REFERENCE_RUNS**0.5 / runs.mean(axis=0)
    reference = {
        "samples": REFERENCE_RUNS * REFERENCE_SAMPLES,
        "error": round(root_mean_square(errors), 4),
        "irradiance": runs.mean(axis=0).round(7).tolist(),
    }
    REFERENCE.write_text(json.dumps(reference, indent=1) + "\n")


def processor_seconds(process: str = "self") -> float:
    """Of a process and its descendants, whether they still run or have been waited for."""
    folder = Path("/proc", process)
    # The user and system ticks of the process, and of the children that it has waited for.
    ticks = sum(map(int, (folder / "stat").read_text().rpartition(")")[2].split()[11:15]))
    children = " ".join(path.read_text() for path in folder.glob("task/*/children")).split()
    return ticks / os.sysconf("SC_CLK_TCK") + sum(map(processor_seconds, children))


def measure(method: Method, reference: Array, options: argparse.Namespace) -> dict[str, Any]:
    """The steps, and the times at the wanted error if two steps lie either side of it."""
    points, is_checked = job_points(options.per_metre)
    steps: list[dict[str, float]] = []
    while True:
        samples, seconds, errors = FIRST_SAMPLES << len(steps), [], []
        used = processor_seconds()
        for seed in range(options.runs):
            start = time.perf_counter()
            found = method(points, samples, seed)
            seconds.append(time.perf_counter() - start)
            errors.append(found[is_checked] / reference - 1)
        median, error = statistics.median(seconds), root_mean_square(errors)
        times = {
            "seconds": median,
            "processor_seconds": (processor_seconds() - used) / options.runs,
        }
        steps.append({"samples": samples, **times, "error": error, "bias": float(np.mean(errors))})
        if error <= options.error or median > options.most_seconds:
            break
    at_error = {}
    if len(steps) > 1 and error <= options.error:
        # Time is a power of the error between the two steps.
        before, after = steps[-2:]
        share = np.log(before["error"] / options.error) / np.log(before["error"] / error)
        at_error = {name: before[name] ** (1 - share) * after[name] ** share for name in times}
    return {"at_error": rounded(at_error), "steps": [rounded(step) for step in steps]}


def rounded(figures: dict[str, float]) -> dict[str, float]:
    return {name: round(value, 5) for name, value in figures.items()}


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add, cores = parser.add_argument, len(os.sched_getaffinity(0))
    add("--side", choices=["ours", "radiance", "both"], default="both")
    add("--error", type=float, default=0.03, help="the relative error to reach")
    add("--per-metre", type=int, default=1, choices=range(1, 22, 2), help="of the job's points")
    add("--runs", type=int, default=3, help="of each step")
    add("--most-seconds", type=float, default=30, help="a method gives up after a longer run")
    add("--processes", type=int, default=cores, help="of rtrace")
    add("--server", help="a running daemon, instead of a private one")
    add("--write-reference", action="store_true", help="and measure nothing")
    options = parser.parse_args()

    with tempfile.TemporaryDirectory() as folder:
        if options.write_reference:
            write_reference(radiance_methods(Path(folder), options.processes)["radiance_paths"])
            return
        reference, (points, _) = json.loads(REFERENCE.read_text()), job_points(options.per_metre)
        job = {"points": len(points), "error": options.error, "reference_error": reference["error"]}
        job |= {"cores": cores, "load": round(os.getloadavg()[0], 1)}
        methods: dict[str, Method] = {}
        if options.side != "radiance":
            methods["ours"], job["device"] = our_method(options.server, points)
        if options.side != "ours":
            methods |= radiance_methods(Path(folder), options.processes)
        print(json.dumps(job), flush=True)
        for name, method in methods.items():
            measured = measure(method, np.array(reference["irradiance"]), options)
            print(json.dumps({"method": name} | measured), flush=True)


if __name__ == "__main__":
    main()
