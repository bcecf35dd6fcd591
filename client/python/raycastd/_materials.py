"""Tables of materials."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _native
from ._arrays import Shape, flat, frozen, reals
from ._batch import Batch


class Materials:
    """What the faces of each material do to what reaches them, from either side.

    `diffuse`, `specular` and `transmit` are the shares that are scattered, reflected as by a
    mirror, and let through unturned. The rest is absorbed. Each has shape (M,) or (M, bands), or is
    one number for all. With bands, results get a last axis for them. The table is part of a query,
    so changing it rebuilds nothing.
    """

    def __init__(
        self, diffuse: ArrayLike = 0, specular: ArrayLike = 0, transmit: ArrayLike = 0
    ) -> None:
        given = {"diffuse": diffuse, "specular": specular, "transmit": transmit}
        arrays = {name: reals(name, value) for name, value in given.items()}
        rank = max(array.ndim for array in arrays.values())
        try:
            columns = np.broadcast_arrays(
                *(a[:, None] if a.ndim == 1 else a for a in arrays.values()), [[0]]
            )
        except ValueError:
            rank = 3
        if rank > 2 or not 1 <= columns[0].shape[1] <= _native.MAX_BANDS:
            shapes = ", ".join(f"{name} {array.shape}" for name, array in arrays.items())
            raise ValueError(
                f"materials must have one shape (M,) or (M, bands), "
                f"with 1 to {_native.MAX_BANDS} bands, not {shapes}"
            )
        with np.errstate(over="ignore"):
            self._table = frozen(np.stack(columns[:3], axis=-1).astype(np.float32))
        self._rank = rank
        _native.check_materials(flat(self._table), self._table.shape[1])

    @property
    def diffuse(self) -> NDArray[np.float32]:
        """In the table's shape."""
        return self._column(0)

    @property
    def specular(self) -> NDArray[np.float32]:
        """In the table's shape."""
        return self._column(1)

    @property
    def transmit(self) -> NDArray[np.float32]:
        """In the table's shape."""
        return self._column(2)

    def _column(self, index: int) -> NDArray[np.float32]:
        return self._table[..., index].reshape(self._table.shape[: self._rank])

    def __repr__(self) -> str:
        return f"<raycastd.Materials of shape {self._table.shape[: self._rank]}>"


def band_axis(materials: Materials | None) -> Shape:
    """What the bands add to the shape of a result."""
    if not isinstance(materials, Materials | None):
        raise TypeError(f"materials must be a Materials, not {type(materials).__name__}")
    return () if materials is None else materials._table.shape[1 : materials._rank]


def row_count(materials: Materials | None, needed: int) -> int:
    return needed if materials is None or materials._rank == 0 else len(materials._table)


def spelled(materials: Materials | None, batch: Batch, needed: int) -> dict[str, Any] | None:
    """The model's `Materials`, for a geometry that needs so many rows."""
    band_axis(materials)
    if materials is None:
        return None
    if (rows := row_count(materials, needed)) < needed:
        raise ValueError(
            f"materials has {rows} rows, and the geometry has a face of material {needed - 1}"
        )
    table = np.broadcast_to(materials._table[:needed], (needed, *materials._table.shape[1:]))
    return {"bands": table.shape[1], "table": batch.column(flat(table), 1)}
