"""The office of the examples, as Radiance lights it."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pyradiance
from numpy.typing import ArrayLike, NDArray

import office

#: `office.overcast_sky`, as a function of the direction.
OVERCAST_SKY = """
void brightfunc overcast 2 (1+2*Dz)*3/(7*PI) . 0 0
overcast glow sky_glow 0 0 4 1 1 1 0
sky_glow source sky 0 0 4 0 0 1 180
"""
SUN_DEGREES = 0.5


def sun(direction: Sequence[float]) -> str:
    """A sun that sheds an irradiance of 1 on what faces it."""
    radiance = 1 / (2 * np.pi * (1 - np.cos(np.radians(SUN_DEGREES / 2))))
    return f"""
void light solar 0 0 3 {radiance} {radiance} {radiance}
solar source sun 0 0 4 {" ".join(map(str, direction))} {SUN_DEGREES}
"""


def octree(folder: Path, light: str) -> Path:
    """Compiles the office under `light`.

    Radiance's `glass` depends on the angle. A `trans` whose transmission is all specular does not.
    """
    lines = [light]
    for name, (diffuse, transmit, _) in office.PARTS.items():
        if transmit:
            lines.append(f"void trans {name} 0 0 7 {transmit} {transmit} {transmit} 0 0 1 1")
        else:
            lines.append(f"void plastic {name} 0 0 5 {diffuse} {diffuse} {diffuse} 0 0")
    vertices, faces, materials = office.geometry()
    for index, (corners, material) in enumerate(zip(vertices[faces], materials, strict=True)):
        numbers = " ".join(map(str, corners.flat))
        lines.append(f"{list(office.PARTS)[material]} polygon face{index} 0 0 9 {numbers}")
    (folder / "office.rad").write_text("\n".join(lines) + "\n")
    (folder / "office.oct").write_bytes(pyradiance.oconv(str(folder / "office.rad")))
    return folder / "office.oct"


def path_tracing(samples: int, least_weight: float = 1e-3) -> str:
    """rtrace's options for `samples` rays a point, with no cache.

    Russian roulette ends the rays that weigh under `least_weight` of one of those. By default
    that is none within three bounces.
    """
    return f"-aa 0 -as 0 -ad {samples} -lr -16 -lw {least_weight / samples}"


def irradiance(scene: Path, points: ArrayLike, normals: ArrayLike, options: str) -> NDArray:
    """At each of the points, with no ambient term and no shadow ray left out."""
    rays = np.column_stack(np.broadcast_arrays(points, normals)).astype("f8")
    output = pyradiance.rtrace(
        rays.tobytes(),
        scene,
        header=False,
        inform="d",
        outform="d",
        irradiance=True,
        params=f"-av 0 0 0 -dt 0 -dc 1 -st 0 {options}".split(),
    )
    return np.frombuffer(output).reshape(len(rays), 3)[:, 1]
