"""Files to arrays, with no daemon.

A missing file raises `OSError`. A damaged one raises `ValueError` with the place and the cause.
"""

from typing import TypedDict

import numpy as np
from numpy.typing import NDArray

from . import _native
from ._arrays import Path


class Rays(TypedDict):
    """Arrays of shape (N, 3), (N, 3), (N,) and (N,), named as a query's arguments are."""

    origins: NDArray[np.float64]
    directions: NDArray[np.float64]
    t_min: NDArray[np.float64]
    t_max: NDArray[np.float64]


def read_mesh(path: Path) -> tuple[NDArray[np.float64], NDArray[np.uint32]]:
    """The vertices and faces of a file as for `Client.load`, with all instances joined."""
    [(vertices, faces, *_)], _, _ = _native.read_model(path, True)
    return vertices.reshape(-1, 3), faces.reshape(-1, 3)


def read_rays(path: Path) -> Rays:
    """The rays of an NPY or CSV file, as a dict for `mesh.closest(**read_rays(path))`."""
    rows = _native.read_rays(path).reshape(-1, 8)
    return Rays(origins=rows[:, :3], directions=rows[:, 3:6], t_min=rows[:, 6], t_max=rows[:, 7])


def read_points(path: Path) -> NDArray[np.float64]:
    """The points of an NPY or CSV file, of shape (N, 3)."""
    return _native.read_points(path).reshape(-1, 3)
