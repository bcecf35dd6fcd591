"""Opening the sensors of format version 1, the pickles of the first release."""

import math
from typing import Any

import numpy as np

from ._batch import Batch

_GRIDS = ("pinhole", "orthographic", "lidar")


def upgraded(batch: Batch) -> Batch:
    """That release's `Batch` has an attribute for each part of any source."""
    old: dict[str, Any] = vars(batch)
    if "lens" not in old:
        return batch
    (width, height), lens, shape = old["integers"], list(old["lens"]), old["shape"]
    if old["source"] == "pinhole":
        new = Batch("Pinhole", shape, width=width, height=height, focal=lens[:2], centre=lens[2:])
    elif old["source"] == "orthographic":
        new = Batch("Orthographic", shape, width=width, height=height, window=lens[:2])
    elif old["source"] == "lidar":
        new, (beams, columns) = Batch("Lidar", shape), map(np.array, old["angles"])
        new.source = {
            "elevations": new.column(beams, shape[-1]),
            "azimuths": new.column(columns, 1),
        }
    else:
        new = Batch("Vectors", shape, aim="Directions")
        new.source |= {role: new.column(*old[role]) for role in ("origins", "aims")}
    repeat = math.prod(shape) // max(len(old["poses"]) // 12, 1)
    new.options["poses"] = new.column(old["poses"], repeat)
    # It did not keep the poses' shape, only their number.
    ranks = [rank for rank in range(len(shape) + 1) if math.prod(shape[rank:]) == repeat]
    new.pose_rank = len(shape) - 2 if old["source"] in _GRIDS else min(ranks, default=0)
    return new
