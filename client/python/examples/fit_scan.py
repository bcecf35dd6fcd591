"""Fits a sphere to scans of a lumpy body by gradient descent, in PyTorch. Writes fit_scan.png.

The daemon says which face each ray hits. PyTorch computes t again from that face, with gradients.
Without CUDA the tensors lie on the host, and results are NumPy's, which `torch.as_tensor` takes.
"""

import matplotlib.pyplot as plt
import numpy as np
import torch

import raycastd
from shapes import sphere

torch.set_default_device("cuda" if torch.cuda.is_available() else "cpu")
client = raycastd.local()
directions, faces = (torch.tensor(array) for array in sphere(24))
directions = directions.float()

x, y, z = directions.T
lumpy = directions * (1 + 0.12 * (4 * x).sin() * (3 * y).cos() + 0.1 * (5 * z).sin())[:, None]
eyes = np.concatenate([np.eye(3), -np.eye(3), np.indices((2, 2, 2)).reshape(3, 8).T - 0.5])
eyes *= 4 / np.linalg.norm(eyes, axis=1, keepdims=True)
scanner = raycastd.Pinhole(96, 96, eye=torch.tensor(eyes), target=(0, 0, 0), fov=0.7)
body = client.mesh(lumpy, faces)
scan = torch.as_tensor(body.closest(scanner, fields="t").t)
origins, aims = map(torch.as_tensor, body.rays(scanner))

radii = torch.ones(len(directions), 1, requires_grad=True)
optimiser, mesh, errors = torch.optim.Adam([radii], lr=0.005), client.mesh(directions, faces), []
for _ in range(150):
    vertices = directions * radii
    hits = mesh.refit(vertices.detach()).closest(origins, aims, fields=("t", "primitive"))
    both = torch.as_tensor(hits.hit) & scan.isfinite()
    a, b, c = vertices[faces[torch.as_tensor(hits.primitive).long()[both]]].unbind(1)
    normals = torch.nn.functional.normalize(torch.linalg.cross(b - a, c - a), dim=1)
    cosines = (normals * aims[both]).sum(1)
    t = (normals * (a - origins[both])).sum(1) / cosines
    # Rays that graze a face say little about it.
    loss = ((t - scan[both]) * cosines.detach()).abs().mean()
    optimiser.zero_grad()
    loss.backward()
    optimiser.step()
    errors.append(loss.item())
print(f"The mean error fell from {errors[0]:.4f} to {errors[-1]:.4f}")

figure, panels = plt.subplots(1, 4, figsize=(12, 3), layout="constrained")
pictures = {"start": mesh.closest(scanner).t, "fitted": hits.t, "scan": scan}
for panel, (title, ranges) in zip(panels, pictures.items(), strict=False):
    panel.imshow(torch.as_tensor(ranges[6]).cpu(), cmap="turbo_r", vmin=2.8, vmax=3.9)
    panel.set(title=title, xticks=[], yticks=[])
panels[3].semilogy(errors)
panels[3].set(title="mean error", xlabel="step")
figure.savefig("fit_scan.png")
