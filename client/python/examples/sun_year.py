"""A year of direct sun on a block with trees and a glass roof. Writes sun_year.png.

pvlib gives the sun's place, and a typical year's weather at Greensboro, North Carolina.
"""

import argparse
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pvlib

import raycastd
from shapes import CUBE, box, sphere

SOLID, GLASS, LEAVES = range(3)
# The two bands are the seasons. A ray crosses two faces of a crown, and two of the roof.
SEASONS = "May to October, trees in leaf", "November to April, trees bare"
TABLE = raycastd.Materials(transmit=np.sqrt([[0, 0], [0.6, 0.6], [0.15, 0.7]]))

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--width", type=int, default=400, help="of each view, in pixels")
parser.add_argument("--cell", type=float, default=10, help="of the sky, in degrees")
options = parser.parse_args()

# Houses north and west of a square, a tower to its east, a glass roof on posts, and trees.
# x is east, y north and z up.
client = raycastd.local()
cube, pane = (client.mesh(*CUBE, materials=np.full(12, kind)) for kind in (SOLID, GLASS))
vertices, faces = sphere(4)
crown = client.mesh(vertices, faces, materials=np.full(len(faces), LEAVES))
boxes = [((-12, -8, -1), (84, 66, 1)), ((54, 6, 0), (12, 12, 26))]
boxes += [((12 * x, 40, 0), (12, 12, 9 + 3 * (2 * x % 3))) for x in range(5)]
boxes += [((-8, 12 * y + 4, 0), (8, 12, 6 + 3 * y)) for y in range(3)]
boxes += [((x, y, 0), (0.5, 0.5, 7)) for x in (30, 45.5) for y in (20, 31.5)]
parts = [raycastd.Instance(pane, box((30, 20, 7), (16, 12, 0.2)))]
for x, y in [(9, 24), (19, 22), (10, 2), (24, 0), (38, 2)]:
    boxes.append(((x - 0.3, y - 0.3, 0), (0.6, 0.6, 5)))
    parts.append(raycastd.Instance(crown, box((x, y, 8), (4, 4, 3.5))))
scene = client.scene(parts + [raycastd.Instance(cube, box(*sides)) for sides in boxes])

# Each row of the weather is the hour that ends at its time.
weather, site = pvlib.iotools.read_tmy3(Path(pvlib.__file__).parent / "data/723170TYA.CSV")
times = weather.index - np.timedelta64(30, "m")
place = pvlib.solarposition.get_solarposition(times, site["latitude"], site["longitude"])
height, azimuth = np.radians(place[["apparent_elevation", "azimuth"]].to_numpy().T)
sun = np.column_stack(
    [np.cos(height) * np.sin(azimuth), np.cos(height) * np.cos(azimuth), np.sin(height)]
)
is_summer = (times.month >= 5) & (times.month <= 10)
energy = weather["dni"].to_numpy()[:, None] / 1000 * np.column_stack([is_summer, ~is_summer])
shines = (height > 0) & energy.any(axis=1)

# Hours in which the sun stands in one cell of the sky share a ray, along their weighted mean.
_, cells = np.unique(np.round(sun[shines] / np.radians(options.cell)), axis=0, return_inverse=True)
directions, weights = np.zeros((cells.max() + 1, 3)), np.zeros((cells.max() + 1, len(SEASONS)))
np.add.at(directions, cells.ravel(), (sun * energy.sum(axis=1, keepdims=True))[shines])
np.add.at(weights, cells.ravel(), energy[shines])
directions /= np.linalg.norm(directions, axis=1, keepdims=True)

# Study the points that a camera sees. Glass and leaves are seen from their outsides.
view = {"eye": (2, -76, 80), "target": (33, 17, 4), "up": (0, 0, 1), "fov": 0.58}
camera = raycastd.Pinhole(options.width, options.width * 3 // 4, **view)
seen = scene.closest(camera)
sums = np.full((*camera.shape, len(SEASONS)), np.nan)
points, normals = seen.point[seen.hit], seen.normal[seen.hit]
sums[seen.hit] = scene.visibility(
    points, directions, weights=weights, normals=normals, cosine=True, materials=TABLE
)
roof = scene.visibility((60, 12, 26), directions, weights=weights, normals=(0, 0, 1), cosine=True)
print(f"{len(points):,} points x {len(directions)} directions, for {shines.sum():,} hours of sun")
print(f"the tower's roof gets {roof.sum():.0f} kWh/m² a year")

# Darken the pixels at which the instance or the slope changes, to outline the shapes.
is_edge = np.zeros(camera.shape, bool)
for axis in (0, 1):
    is_edge |= seen.instance != np.roll(seen.instance, 1, axis)
    is_edge |= seen.hit & ((seen.normal * np.roll(seen.normal, 1, axis)).sum(axis=-1) < 0.3)
outlines = is_edge[..., None] * np.array([0, 0, 0, 0.45])

figure, panels = plt.subplots(1, len(SEASONS), figsize=(10, 3.6), layout="constrained")
for panel, season, picture in zip(panels, SEASONS, np.moveaxis(sums, -1, 0), strict=True):
    colours = panel.imshow(picture, cmap="inferno", vmin=0, vmax=np.nanmax(sums))
    panel.imshow(outlines)
    panel.set_title(season)
    panel.axis("off")
figure.colorbar(colours, label="direct sun, kWh/m²")
figure.savefig("sun_year.png")
