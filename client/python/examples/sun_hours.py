"""Hours of direct sun on a city block at 48° north, on three days. Writes sun_hours.png."""

import matplotlib.pyplot as plt
import numpy as np

import raycastd
from shapes import CUBE, box

LATITUDE = np.radians(48)
DAYS = {"21 December": -23.44, "21 March": 0, "21 June": 23.44}  # The sun's declination.
STEP = 0.5  # Hours.

# Houses round a courtyard, and a tower to their south. x is east, y north and z up.
client = raycastd.local()
cube = client.mesh(*CUBE)
boxes = [((-25, -45, -1), (110, 120, 1)), ((40, -30, 0), (16, 16, 48))]
for x, y in np.ndindex(5, 4):
    if x in (0, 4) or y in (0, 3):
        boxes.append(((12 * x, 12 * y, 0), (12, 12, 9 + 3 * ((2 * x + 3 * y) % 4))))
scene = client.scene([raycastd.Instance(cube, box(*sides)) for sides in boxes])

# Each direction to the sun weighs STEP hours on its own day, and nothing on the others.
declination = np.radians(list(DAYS.values()))[:, None]
hour_angle = np.radians(15 * np.arange(-12 + STEP / 2, 12, STEP))
polar, meridian = np.sin(declination), np.cos(declination) * np.cos(hour_angle)
east = -np.cos(declination) * np.sin(hour_angle)
north = polar * np.cos(LATITUDE) - meridian * np.sin(LATITUDE)
up = polar * np.sin(LATITUDE) + meridian * np.cos(LATITUDE)
sun = np.stack([east, north, up], axis=-1)[up > 0]
weights = STEP * np.eye(len(DAYS))[np.nonzero(up > 0)[0]]

# Study the points that a camera sees.
camera = raycastd.Pinhole(220, 180, eye=(-70, -90, 130), target=(30, 8, 5), up=(0, 0, 1), fov=0.62)
seen = scene.closest(camera)
hours = np.full((*camera.shape, len(DAYS)), np.nan)
points, normals = seen.point[seen.hit], seen.normal[seen.hit]
hours[seen.hit] = scene.visibility(points, sun, weights=weights, normals=normals)
print(f"{len(points):,} points x {len(sun)} directions; at most {np.nanmax(hours)} hours")

figure, panels = plt.subplots(1, len(DAYS), figsize=(12, 3.4), layout="constrained")
for panel, day, picture in zip(panels, DAYS, np.moveaxis(hours, -1, 0), strict=True):
    colours = panel.imshow(picture, cmap="inferno", vmin=0, vmax=16)
    panel.set_title(day)
    panel.axis("off")
figure.colorbar(colours, label="hours of sun")
figure.savefig("sun_hours.png")
