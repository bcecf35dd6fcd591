"""The instances that `invalid="hide"` leaves unseen."""

import numpy as np
from numpy.typing import NDArray

from ._arrays import Array

#: These, and the rule below, are those of the model's `invert`.
_MIN_VOLUME, _MAX_ENTRY = 1e-12, 1e28


def is_invalid(transforms: Array) -> NDArray[np.bool_]:
    """Whether each of shape (N, 3, 4) is singular, not finite, or out of float32's reach."""
    rows = transforms[..., :3]
    with np.errstate(all="ignore"):
        cofactors = np.cross(rows[:, [1, 2, 0]], rows[:, [2, 0, 1]])
        volume = abs((rows[:, 0] * cofactors[:, 0]).sum(axis=1))
        lengths = np.minimum(*(np.linalg.norm(rows, axis=axis).prod(axis=1) for axis in (1, 2)))
        inverse_norm = abs(cofactors).sum(axis=1).max(axis=1) / volume
    # NaN fails each comparison.
    is_valid = (abs(transforms) <= _MAX_ENTRY).all(axis=(1, 2)) & (volume > _MIN_VOLUME * lengths)
    return np.asarray(~(is_valid & (inverse_norm <= _MAX_ENTRY)))
