"""The daylight factor in an office, without and with reflected light. Writes daylight.png."""

import argparse

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.colors import BoundaryNorm

import office
import raycastd

LEVELS = [0, 0.25, 0.5, 1, 1.5, 2, 3, 5, 10, 15, 25]  # Per cent.

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--spacing", type=float, default=0.25, help="of the points, in metres")
parser.add_argument("--samples", type=int, default=8192, help="paths a point")
options = parser.parse_args()

client = raycastd.local()
vertices, faces, materials = office.geometry()
room = client.mesh(vertices, faces, materials=materials)
table = raycastd.Materials(diffuse=office.DIFFUSE, transmit=office.TRANSMIT)
sky, weights = office.overcast_sky(4096)
points = office.desk_points(options.spacing)
is_free = office.is_free(points)
desks = points[is_free]

figure, panels = plt.subplots(1, 2, figsize=(7.4, 5), layout="constrained", sharey=True)
for panel, bounces in zip(panels, (0, 3), strict=True):
    paths = {"materials": table, "bounces": bounces, "samples": options.samples}
    light = room.visibility(desks, sky, weights=weights, normals=(0, 0, 1), cosine=True, **paths)
    # The daylight factor is the irradiance as a share of that in the open.
    factors = np.full(is_free.shape, np.nan)
    factors[is_free] = 100 * light
    title = f"{bounces} bounces: mean {np.nanmean(factors):.1f}%"
    print(title)
    colours = panel.pcolormesh(
        points[..., 0], points[..., 1], factors, cmap="viridis", norm=BoundaryNorm(LEVELS, 256)
    )
    panel.plot([office.LEFT, office.RIGHT], [0, 0], color="deepskyblue", linewidth=8)
    middle = (office.FRONT + office.WIDTH) / 2, (office.NEAR + office.FAR) / 2
    panel.text(*middle, "cupboard", ha="center", va="center", fontsize=9)
    panel.set(title=title, aspect="equal", xlabel="metres; the window is in blue")
panels[0].set_ylabel("metres from the window")
figure.colorbar(colours, ax=panels, ticks=LEVELS, format="%g", label="daylight factor, %")
figure.savefig("daylight.png")
