"""The echogram of a hall in three octave bands, and their decay times. Writes echogram.png."""

import argparse

import matplotlib.pyplot as plt
import numpy as np

import raycastd
from shapes import CUBE

SIZE, SOURCE, LISTENER, RADIUS = (20, 12, 8), (3, 5, 1.5), (14, 7, 1.5), 1.0  # Metres.
SPEED, STEP, DURATION = 343, 0.005, 2.0  # Metres a second, and seconds.
BANDS = "250 Hz", "1 kHz", "4 kHz"
# For the walls, the seats and the ceiling: what each band loses, and how much of the rest scatters.
ABSORPTION = np.array([[0.10, 0.12, 0.20], [0.35, 0.60, 0.75], [0.15, 0.20, 0.35]])
SCATTERING = np.array([[0.3], [0.7], [0.2]])

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--rays", type=int, default=400_000)
rays = parser.parse_args().rays

client = raycastd.local()
vertices, faces = CUBE
heights = vertices[faces, 2]
materials = np.select([heights.max(axis=1) == 0, heights.min(axis=1) == 1], [1, 2])
hall = client.mesh(vertices * SIZE, faces, materials=materials)
reflected = 1 - ABSORPTION
table = raycastd.Materials(diffuse=SCATTERING * reflected, specular=(1 - SCATTERING) * reflected)

times = np.arange(0, DURATION, STEP)
energy = hall.echogram(raycastd.Sphere(SOURCE, rays), LISTENER, RADIUS, table, bins=times * SPEED)
times = times[:-1]
with np.errstate(divide="ignore"):
    levels = 10 * np.log10(energy / energy.max())
    # Schroeder's integral: the share of the energy that is still to come.
    decays = 10 * np.log10(np.cumsum(energy[::-1], axis=0)[::-1] / energy.sum(axis=0))

figure, (left, right) = plt.subplots(1, 2, figsize=(10, 3.6), layout="constrained")
for band, level, decay in zip(BANDS, levels.T, decays.T, strict=True):
    is_fitted = (decay < -5) & (decay > -35)
    slope, _ = np.polyfit(times[is_fitted], decay[is_fitted], 1)
    label = f"{band}: T30 = {-60 / slope:.2f} s"
    print(label)
    left.fill_between(times, -60, np.maximum(level, -60), step="post", linewidth=0)
    right.plot(times, decay, label=label)
left.set(title="Energy at the listener, each 5 ms", ylabel="dB")
right.set(title="Energy still to come")
for panel in (left, right):
    panel.set(xlabel="seconds", xlim=(0, 1.5), ylim=(-60, 2))
right.grid(alpha=0.3)
right.legend()
figure.savefig("echogram.png")
