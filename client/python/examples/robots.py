"""A thousand robots with lidar and depth cameras among moving bodies, in PyTorch.

Writes robots.png. Without CUDA the tensors lie on the host, and it takes only a few steps.
"""

import time

import matplotlib.pyplot as plt
import numpy as np
import torch

import raycastd
from shapes import CUBE, box, cup

HAS_CUDA = torch.cuda.is_available()
ROBOTS, BODIES, STEPS = 1000, 12, 200 if HAS_CUDA else 2
torch.set_default_device("cuda" if HAS_CUDA else "cpu")
torch.manual_seed(0)
client = raycastd.local()


def about_z(angles):
    """Quaternions (x, y, z, w)."""
    zero = torch.zeros_like(angles)
    return torch.stack([zero, zero, (angles / 2).sin(), (angles / 2).cos()], -1)


def circling(radii, angles, height=0.0):
    """On a circle, facing along it."""
    positions = torch.stack([radii * angles.cos(), radii * angles.sin(), 0 * angles + height], -1)
    return raycastd.Poses(positions, about_z(angles + np.pi / 2))


# Each robot has a world of its own, and all worlds lie in the same room. Body 0 is the robot.
radii = torch.rand(ROBOTS, BODIES) * 4 + 1.5
phases, speeds = torch.rand(ROBOTS, BODIES) * 2 * np.pi, torch.randn(ROBOTS, BODIES) * 0.3
worlds = torch.arange(ROBOTS)
own_body = 1 + worlds * BODIES

vertices, faces = cup(32)
room = raycastd.Instance(client.mesh(*CUBE), box((-7, -7, 0), (14, 14, 3)))
body = client.mesh(vertices / 60, faces)
scene = client.scene(
    [room, raycastd.Instances(body, circling(radii, phases), worlds=worlds[:, None])]
)

beams, columns = np.radians(np.linspace(-15, 15, 16)), np.radians(np.arange(-180, 180))
# A camera has x right, y down and z forward.
to_camera = torch.tensor([[0.0, 0, 1], [-1, 0, 0], [0, -1, 0]])
cameras = torch.eye(4).repeat(ROBOTS, 1, 1)
# The daemon writes the client's own device memory in place.
shape = ROBOTS, 48, 64
depth = torch.from_dlpack(client.empty(shape)) if HAS_CUDA else torch.empty(shape)

for step in range(STEPS):
    if step == STEPS // 2:
        start = time.perf_counter()
    now, later = (phases + speeds * 0.1 * at for at in (step, step + 1))
    moved = scene.refit(circling(radii, now), slice(1, None), invalid="hide")
    head, next_head = (circling(radii[:, 0], angles[:, 0], 0.5) for angles in (now, later))
    cos, sin = -now[:, 0].sin(), now[:, 0].cos()
    cameras[:, :2, :3] = torch.stack([cos, -sin, sin, cos], -1).view(-1, 2, 2) @ to_camera[:2]
    cameras[:, 2, :3], cameras[:, :3, 3] = to_camera[2], head.positions

    seen = {"world": worlds, "ignore_instance": own_body}
    lidar = raycastd.Lidar(beams, columns, head, end_poses=next_head)
    ranges = torch.as_tensor(moved.closest(lidar, fields="t", **seen).t)
    camera = raycastd.Pinhole(64, 48, fov=1.0, poses=cameras)
    moved.closest(camera, fields="depth", out=depth, **seen)
rate = STEPS // 2 / (time.perf_counter() - start)
print(
    f"{ROBOTS:,} robots: {ranges.numel() + depth.numel():,} rays a step, {rate:.1f} steps a second"
)

figure, panels = plt.subplots(2, 4, figsize=(12, 5), layout="constrained")
for robot, (top, bottom) in enumerate(panels.T):
    top.imshow(depth[robot].cpu(), cmap="turbo_r", vmin=0, vmax=12)
    level = ranges[robot, 7].cpu().numpy()
    bottom.scatter(-level * np.sin(columns), level * np.cos(columns), s=3, c=level, cmap="turbo_r")
    top.set(title=f"robot {robot}", xticks=[], yticks=[])
    bottom.set(aspect="equal", xticks=[], yticks=[])
figure.savefig("robots.png")
