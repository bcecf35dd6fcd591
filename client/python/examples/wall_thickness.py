"""The wall thickness of a part: the file named, or else a cup. Writes wall_thickness.png."""

import sys

import matplotlib.pyplot as plt
import numpy as np

import raycastd
from shapes import cup

client = raycastd.local()
part = client.load(sys.argv[1]) if len(sys.argv) > 1 else client.mesh(*cup())

low, high = part.bounds
centre, size = (low + high) / 2, np.linalg.norm(high - low)
eyes = centre + size * np.array([(1.3, -0.5, 0.9), (-1.3, -0.5, 0.9)])
seen = part.closest(raycastd.Pinhole(320, 320, eye=eyes, target=centre, up=(0, 0, 1), fov=0.6))

# From each point seen, go straight in, through the face that it lies on, to the other side.
# A pixel that shows nothing has a zero normal, which is a miss again.
facing = np.sum(seen.normal * (seen.point - eyes[:, None, None]), axis=-1, keepdims=True)
inward = np.sign(facing) * seen.normal  # Whichever way the file winds its faces.
own_face = seen.instance, seen.primitive
thickness = part.closest(seen.point, inward, ignore=own_face, fields="t").t
print(f"The thinnest wall in view is {thickness.min():.2f}")

figure, panels = plt.subplots(1, 2, figsize=(9, 4), layout="constrained")
top = np.percentile(thickness[np.isfinite(thickness)], 85)
shade = np.where(seen.hit, 0.3 * (1 - abs(seen.normal @ (0.3, -0.7, 0.65))), 0)
for panel, picture, darkness in zip(panels, thickness, shade.clip(0), strict=True):
    colours = panel.imshow(picture, cmap="RdYlBu", vmin=0, vmax=top)
    panel.imshow(darkness[..., None] * (0, 0, 0, 1))
    panel.axis("off")
figure.colorbar(colours, label="wall thickness", extend="max")
figure.savefig("wall_thickness.png")
