"""The solids that the examples are built from."""

import numpy as np

#: The vertices and faces of the cube from 0 to 1.
CUBE = (
    np.indices((2, 2, 2)).reshape(3, 8).T,
    np.reshape([int(corner) for corner in "013032467475045051237276026064157173"], (12, 3)),
)


def box(corner, size):
    """The transform that makes CUBE a box."""
    return np.column_stack([np.diag(size), corner])


def cup(sides=96):
    """A cup in millimetres whose bore was drilled off centre, so that one side is thin."""
    # The outline from the middle of the underside to the middle of the floor: radius, z, x shift.
    outline = [(0, 0, 0), (26, 0, 0), (30, 6, 0), (30, 34, 0), (34, 38, 0), (34, 44, 0)]
    outline += [(25, 44, 3.5), (25, 9, 3.5), (21, 5, 3.5), (0, 5, 3.5)]
    angles = np.linspace(0, 2 * np.pi, sides, endpoint=False)
    circle = np.column_stack([np.cos(angles), np.sin(angles), np.zeros(sides)])
    vertices = np.concatenate([radius * circle + (x, 0, z) for radius, z, x in outline])
    rings = np.arange(len(vertices)).reshape(-1, sides)
    turned = np.roll(rings, -1, axis=1)
    corners = rings[:-1], turned[:-1], turned[1:], rings[:-1], turned[1:], rings[1:]
    return vertices, np.stack(corners, axis=-1).reshape(-1, 3)


def sphere(cells):
    """The unit sphere, from a cube with `cells` by `cells` squares on each side."""
    u, v = np.indices((cells + 1, cells + 1)) * 2 - cells
    side = np.stack([u, v, np.full_like(u, cells)], -1)
    sides = [np.roll(face, axis, -1) for axis in range(3) for face in (side, -side[::-1])]
    points, numbers = np.unique(np.reshape(sides, (-1, 3)), axis=0, return_inverse=True)
    grid = numbers.reshape(6, cells + 1, cells + 1)
    a, b, c, d = grid[:, :-1, :-1], grid[:, 1:, :-1], grid[:, 1:, 1:], grid[:, :-1, 1:]
    faces = np.stack([a, b, c, a, c, d], -1).reshape(-1, 3)
    return points / np.linalg.norm(points, axis=1, keepdims=True), faces
