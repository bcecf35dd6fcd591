"""Tallies of the energy that paths leave behind."""

from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from . import _materials, _native
from ._answer import Answer
from ._arguments import reals_by_ray
from ._arrays import Array, flat, integer, reals, require
from ._batch import Batch
from ._broadcast import on_host, require_within
from ._content import Content
from ._materials import Materials
from ._progress import Progress

By: TypeAlias = Literal["primitive", "instance", "label", "material"]

#: A dense tally by label has an element for each number up to the highest.
_MOST_LABEL = 1 << 24


class Deposits:
    """One query's entries, as columns: `band`, `owner`, `number` and `amount`."""

    def __init__(
        self,
        content: Content,
        batch: Batch,
        materials: Materials | None,
        progress: Progress,
        **paths: Any,
    ) -> None:
        table = _materials.spelled(materials, batch, content.material_count())
        self.answer = Answer(content, "Paths", batch, progress, materials=table, paths=paths)
        self.bands = _materials.band_axis(materials)
        entries = self.answer.tally_entries()
        self.band, self.owner = np.divmod(
            entries["instance"].astype(np.int64), 1 << _native.BAND_SHIFT
        )
        self.number, self.amount = entries["primitive"].astype(np.int64), entries["rays"]
        self.unit = 2.0 ** -paths["scale"]

    def summed(self, places: Array, count: int, chosen: Array) -> Array:
        """The `chosen` entries' energy, of shape (`count`, *bands). They have these `places`."""
        sums = np.zeros((count, *(self.bands or (1,))), np.int64)
        np.add.at(sums, (places, self.band[chosen]), self.amount[chosen])
        return np.asarray(sums.reshape(count, *self.bands) * self.unit)


def sent(batch: Batch, weights: ArrayLike | None, bounces: int, seed: int) -> dict[str, Any]:
    """What the model's `Paths` has for any tally."""
    paths: dict[str, Any] = {
        "bounces": integer("bounces", bounces, most=_native.MAX_BOUNCES),
        "seed": integer("seed", seed),
    }
    most = 1.0
    if weights is not None:
        argument = reals_by_ray("weights", weights)
        require_within(batch.shape, {"weights": argument}, "the rays")
        values = on_host(argument).array[..., 0]
        require("weights", values, abs(values) <= np.finfo(np.float32).max, "not a finite float32")
        most = max(float(values.max(initial=0)), -float(values.min(initial=0)))
        paths |= batch.columns({"weights": argument})
    return paths | {"scale": _native.scale_for(most * batch.ray_count * (bounces + 1))}


def tally(content: Content, batch: Batch, asked: dict[str, Any]) -> Any:
    """`asked` has the arguments of `Geometry.tally`."""
    by, materials, weights = asked["by"], asked["materials"], asked["weights"]
    if by not in ("primitive", "instance", "label", "material"):
        raise ValueError(f'by is {by!r}, not "primitive", "instance", "label" or "material"')
    if asked["bounces"] and materials is None:
        raise ValueError("bounces need materials")
    labels = content.labels
    if by == "label" and not asked["sparse"]:
        require(
            "labels",
            labels,
            (labels >= 0) & (labels < _MOST_LABEL),
            "so a tally by label must be sparse",
        )
    paths = sent(batch, weights, asked["bounces"], asked["seed"])
    found = Deposits(
        content, batch, materials, asked["progress"], by=by.replace("label", "instance"), **paths
    )
    is_absorbed = found.number < _native.CARRIED
    owners, numbers = found.owner[is_absorbed], found.number[is_absorbed]
    if by == "primitive":
        offsets = content.face_offsets()
        groups, count = offsets[owners] + numbers, offsets[-1]
    elif by == "material":
        groups, count = numbers, _materials.row_count(materials, content.material_count())
    else:
        groups, count = (
            (labels[owners], labels.max(initial=0) + 1) if by == "label" else (owners, len(labels))
        )
    keys: list[Array] = []
    if asked["sparse"]:
        unique, firsts, groups = np.unique(groups, return_index=True, return_inverse=True)
        keys, count = (
            [owners[firsts], numbers[firsts]] if by == "primitive" else [unique],
            len(unique),
        )
        keys = keys if by == "label" else [key.astype(np.uint32) for key in keys]
    arrays = [found.summed(groups, count, is_absorbed)]
    for end in (_native.ESCAPED, _native.CARRIED) if asked["remainder"] else ():
        arrays.append(
            found.summed(found.owner[found.number == end], 1, found.number == end).reshape(
                found.bands
            )
        )
    if weights is None and materials is None:
        arrays = [array.astype(np.int64) for array in arrays]
    results = [
        *map(found.answer.given, keys),
        found.answer.given(arrays[0], asked["out"]),
        *map(found.answer.given, arrays[1:]),
    ]
    return results[0] if len(results) == 1 else tuple(results)


def echogram(content: Content, batch: Batch, asked: dict[str, Any]) -> Any:
    """`asked` has the arguments of `Geometry.echogram`."""
    centres, radii, edges = (reals(name, asked[name]) for name in ("receivers", "radius", "bins"))
    if centres.shape[-1:] != (3,):
        raise ValueError(f"receivers must have shape (..., 3), not {centres.shape}")
    require("receivers", centres, np.isfinite(centres), "not finite")
    require("radius", radii, (radii > 0) & np.isfinite(radii), "not a positive distance")
    if edges.ndim != 1 or len(edges) < 2 or not (np.diff(flat(edges, np.float32)) > 0).all():
        raise ValueError("bins must be two or more rising path lengths, the edges of the bins")
    relative, shape = centres - np.array(content.native.origin), centres.shape[:-1]
    balls = np.column_stack([relative.reshape(-1, 3), np.broadcast_to(radii, shape).reshape(-1)])
    bands, bins = _materials.band_axis(asked["materials"]), len(edges) - 1
    paths = sent(batch, asked["weights"], asked["bounces"], asked["seed"])
    paths["edges"] = batch.column(flat(edges, np.float32), 1)
    step = int(np.clip(_native.MAX_ENTRIES // (bins * (*bands, 1)[0]), 1, _native.MAX_RECEIVERS))
    parts = [np.zeros((0, *bands))]
    for first in range(0, len(balls), step):
        some = balls[first : first + step]
        paths["receivers"] = batch.column(flat(some, np.float32), 1)
        found = Deposits(content, batch, asked["materials"], asked["progress"], **paths)
        parts.append(
            found.summed(found.owner * bins + found.number, len(some) * bins, found.number >= 0)
        )
    energies = np.concatenate(parts).reshape(*shape, bins, *bands)
    batch.note(asked["receivers"])
    return Answer(content, "Paths", batch, None).given(energies, asked["out"])
