"""Answers in float64 that visit every face, and share no code with the product."""

import numpy as np


def dot(a, b):
    return (a * b).sum(-1)


def winding_number(triangles, points):
    """The sum of the solid angles (Van Oosterom and Strackee 1983)."""
    triangles, sums = np.asarray(triangles, "f8"), []
    for point in np.asarray(points, "f8").reshape(-1, 3):
        offsets = (triangles - point).swapaxes(0, 1)
        a, b, c = offsets / np.linalg.norm(offsets, axis=-1, keepdims=True)
        sums.append(np.arctan2(dot(a, np.cross(b, c)), 1 + dot(a, b) + dot(b, c) + dot(c, a)).sum())
    return np.reshape(sums, np.shape(points)[:-1]) / (2 * np.pi)


def on_plane(triangle, origins, directions):
    """Each ray's t at the triangle's plane, and the cosine at which it meets that."""
    a, b, c = np.asarray(triangle, "f8")
    normal = np.cross(b - a, c - a)
    normal /= np.linalg.norm(normal)
    rates = dot(normal, directions.astype("f8"))
    return dot(normal, a - origins) / rates, abs(rates) / np.linalg.norm(directions, axis=-1)


def rotation(rng):
    matrix = np.linalg.qr(rng.normal(size=(3, 3)))[0]
    return matrix * np.linalg.det(matrix)


def placing(matrix, position):
    return np.column_stack([matrix, position])


def joined(*meshes):
    firsts = np.cumsum([0] + [len(vertices) for vertices, _ in meshes])
    faces = [np.add(faces, first) for (_, faces), first in zip(meshes, firsts, strict=False)]
    return np.concatenate([vertices for vertices, _ in meshes]), np.concatenate(faces)


def quad(*corners):
    return np.array(corners, "f8"), np.array([[0, 1, 2], [0, 2, 3]])


def level(half, z):
    """A square about the z axis that faces up."""
    return quad((-half, -half, z), (half, -half, z), (half, half, z), (-half, half, z))


def solid(low, high):
    """A box whose faces look out: two for each of -x, +x, -y, +y, -z and +z."""
    corners = np.where(np.indices((2, 2, 2)).reshape(3, 8).T, high, low).astype("f8")
    quads = np.array(
        [[0, 1, 3, 2], [4, 6, 7, 5], [0, 4, 5, 1], [2, 3, 7, 6], [0, 2, 6, 4], [1, 5, 7, 3]]
    )
    return corners, quads[:, [0, 1, 2, 0, 2, 3]].reshape(-1, 3)


def ball(rows):
    """The unit sphere, facing out. Its poles and its seam repeat positions exactly."""
    tilt, turn = np.meshgrid(
        np.linspace(0, np.pi, rows + 1),
        np.arange(2 * rows + 1) % (2 * rows) * np.pi / rows,
        indexing="ij",
    )
    across = np.sin(tilt).round(12)
    vertices = np.stack([across * np.cos(turn), across * np.sin(turn), np.cos(tilt)], -1).reshape(
        -1, 3
    )
    a, below = np.arange(tilt.size).reshape(tilt.shape)[:-1, :-1].ravel(), 2 * rows + 1
    faces = np.stack([a, a + below, a + below + 1, a, a + below + 1, a + 1], 1).reshape(-1, 3)
    return vertices.astype("f4"), faces
