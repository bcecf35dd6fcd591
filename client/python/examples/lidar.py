"""A 32-beam lidar on a vehicle that drives past parked cars. Writes lidar.png."""

import matplotlib.pyplot as plt
import numpy as np

import raycastd
from shapes import CUBE, box

ROAD, HOUSE, CAR, POLE = 1, 2, 3, 4
random = np.random.default_rng(1)

client = raycastd.local()
cube = client.mesh(*CUBE)
street = [raycastd.Instance(cube, box((-60, -40, -1), (180, 80, 1)), label=ROAD)]
for x in range(-30, 90, 15):
    for y, side in ((9, 1), (-9, -1)):
        house = box((x, y + side * random.uniform(0, 3), 0), (11, side * 9, random.uniform(6, 14)))
        car = box((x + random.uniform(0, 9), side * 4, 0.2), (4.4, side * 1.8, 1.3))
        pole = box((x + 13, side * 7, 0), (0.3, 0.3, 6))
        street += [
            raycastd.Instance(cube, transform, label=label)
            for transform, label in ((house, HOUSE), (car, CAR), (pole, POLE))
        ]
scene = client.scene(street)

# Eight sweeps, 1.9 m above the road, while the vehicle changes lane.
x = np.linspace(0, 56, 8)
y = 1.8 * np.tanh((x - 28) / 10)
yaw = np.arctan(np.gradient(y, x))
poses = np.tile(np.eye(4), (len(x), 1, 1))
poses[:, :2, :2] = np.moveaxis([[np.cos(yaw), -np.sin(yaw)], [np.sin(yaw), np.cos(yaw)]], -1, 0)
poses[:, :3, 3] = np.column_stack([x, y, np.full_like(x, 1.9)])

elevations = np.radians(np.linspace(12, -24, 32))
azimuths = np.linspace(np.pi, -np.pi, 720, endpoint=False)
hits = scene.closest(raycastd.Lidar(elevations, azimuths, poses), t_max=60)
print(f"{hits.hit.sum():,} returns from {hits.hit.size:,} rays")

figure, (above, sweep) = plt.subplots(2, figsize=(11, 6), height_ratios=(5, 2), layout="tight")
kinds = {
    ROAD: ("road", "0.75"),
    HOUSE: ("houses", "C0"),
    CAR: ("cars", "C3"),
    POLE: ("poles", "C2"),
}
for label, (name, colour) in kinds.items():
    above.plot(*hits.point[hits.label == label].T[:2], ".", ms=1, color=colour, label=name)
above.plot(x, y, "k>-", ms=1.5, label="vehicle")
above.set(title="All sweeps from above, m", xlim=(-20, 76), ylim=(-18, 18), aspect="equal")
above.legend(markerscale=7, ncols=5, loc="lower center")
ranges = sweep.imshow(hits.t[3], vmax=40, extent=(180, -180, -24, 12), aspect="auto")
sweep.set(title="The fourth sweep", xlabel="azimuth, °", ylabel="elevation, °")
figure.colorbar(ranges, label="range, m")
figure.savefig("lidar.png")
