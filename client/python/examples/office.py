"""A room with a glazed window and a cupboard, and an overcast sky. x is east, y north and z up."""

import numpy as np
from numpy.typing import NDArray

WIDTH, DEPTH, HEIGHT = 4.0, 6.0, 3.0
#: The window is in the south wall, at y = 0.
LEFT, RIGHT, SILL, LINTEL = 0.5, 3.0, 0.9, 2.7
#: The cupboard stands against the east wall: x from here, y between these, and z up to this.
FRONT, NEAR, FAR, TOP = 3.0, 2.0, 2.5, 2.0
DESK_HEIGHT = 0.8

#: Each material's diffuse share, its transmitted share, and its rectangles by opposite corners.
PARTS = {
    "ground": (0.2, 0.0, [((-50, -50, -0.1), (50, 50, -0.1))]),
    "floor": (0.3, 0.0, [((0, 0, 0), (WIDTH, DEPTH, 0))]),
    "ceiling": (0.8, 0.0, [((0, 0, HEIGHT), (WIDTH, DEPTH, HEIGHT))]),
    "glass": (0.0, 0.7, [((LEFT, 0, SILL), (RIGHT, 0, LINTEL))]),
    "wall": (
        0.6,
        0.0,
        [
            ((0, 0, 0), (0, DEPTH, HEIGHT)),
            ((WIDTH, 0, 0), (WIDTH, DEPTH, HEIGHT)),
            ((0, DEPTH, 0), (WIDTH, DEPTH, HEIGHT)),
            ((0, 0, 0), (LEFT, 0, HEIGHT)),
            ((RIGHT, 0, 0), (WIDTH, 0, HEIGHT)),
            ((LEFT, 0, 0), (RIGHT, 0, SILL)),
            ((LEFT, 0, LINTEL), (RIGHT, 0, HEIGHT)),
        ],
    ),
    "cupboard": (
        0.4,
        0.0,
        [
            ((FRONT, NEAR, 0), (WIDTH, NEAR, TOP)),
            ((FRONT, FAR, 0), (WIDTH, FAR, TOP)),
            ((FRONT, NEAR, 0), (FRONT, FAR, TOP)),
            ((FRONT, NEAR, TOP), (WIDTH, FAR, TOP)),
        ],
    ),
}
DIFFUSE = [diffuse for diffuse, _, _ in PARTS.values()]
TRANSMIT = [transmit for _, transmit, _ in PARTS.values()]


def geometry() -> tuple[NDArray[np.float64], NDArray[np.int64], NDArray[np.int64]]:
    """The vertices, the faces and each face's material."""
    corners, materials = [], []
    for material, (_, _, rectangles) in enumerate(PARTS.values()):
        for low, high in np.array(rectangles, float):
            u, v = np.diag(high - low)[low != high]
            corners += [low, low + u, high, low, high, low + v]
            materials += [material, material]
    return np.array(corners), np.arange(len(corners)).reshape(-1, 3), np.array(materials)


def desk_points(spacing: float) -> NDArray[np.float64]:
    """The centres of a grid's cells at the height of a desk, indexed by x and y."""
    x, y = np.mgrid[spacing / 2 : WIDTH : spacing, spacing / 2 : DEPTH : spacing]
    return np.stack([x, y, np.full_like(x, DESK_HEIGHT)], axis=-1)


def is_free(points: NDArray[np.float64]) -> NDArray[np.bool_]:
    """Whether each point at the height of a desk is outside the cupboard."""
    return (points[..., 0] < FRONT) | (points[..., 1] < NEAR) | (points[..., 1] > FAR)


def overcast_sky(count: int) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Evenly spread directions and their weights, for an irradiance of 1 on open level ground.

    This is the CIE's overcast sky, whose zenith is three times as bright as its horizon.
    """
    z, turn = (np.arange(count) + 0.5) / count, np.arange(count) * np.pi * (3 - 5**0.5)
    radius = np.sqrt(1 - z * z)
    directions = np.column_stack([radius * np.cos(turn), radius * np.sin(turn), z])
    radiance, solid_angle = (1 + 2 * z) * 3 / (7 * np.pi), 2 * np.pi / count
    return directions, radiance * solid_angle
