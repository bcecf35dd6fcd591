"""The queries."""

from __future__ import annotations

import copy
from math import inf, prod
from typing import Any, Literal, TypeAlias, overload

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _hits
from ._arrays import Array, flat, frozen, integer, number, reals, require, table, vectors
from ._batch import Batch
from ._broadcast import Argument, Ignore, filters, require_within
from ._handle import Handle, remembered
from ._hits import Fields, Hits
from ._progress import Progress, reporting
from ._sensors import Sensor

Cull: TypeAlias = Literal["front", "back"] | None
_Counts = NDArray[np.int64]
_SparseTally = tuple[NDArray[np.uint32], NDArray[np.uint32], _Counts]
_TALLY_ENTRY = np.dtype([("instance", np.uint32), ("primitive", np.uint32), ("rays", np.int64)])


class Geometry(Handle):
    """What a `Mesh` and a `Scene` have in common: the queries.

    Positions and directions have shape (..., 3), in world space and any real dtype. Arguments
    broadcast as in NumPy, and results take the broadcast shape, so `origins[:, None]` against
    `directions` is N x M rays, which are formed on the GPU. A `Sensor` can stand in for both.

    These options mean the same wherever they appear:

    - `t_min`, `t_max`: a ray hits where t_min <= t < t_max, in multiples of its direction.
    - `mask`: an instance is seen if its mask shares a bit with this one; all bits by default.
    - `cull`: "front" skips faces whose normal opposes the ray, and "back" the others.
    - `ignore`: a tuple (instance, primitive) of the face that each ray passes through.
    - `fields`: the names of the arrays of `Hits` to return; by default all but `depth`. Fewer are
      faster.
    - `progress`: `True` for a bar, or a function of the rays answered and the rays in all.
    """

    @property
    @remembered
    def face_offsets(self) -> _Counts:
        """Where each instance starts in `faces`, `face_normals` and a tally, and then the total."""
        ends = np.cumsum(self._content.face_counts(), dtype=np.int64)
        return frozen(np.concatenate([[0], ends]))

    def closest(
        self,
        origins: ArrayLike | Sensor,
        directions: ArrayLike | None = None,
        *,
        t_min: ArrayLike = 0,
        t_max: ArrayLike = inf,
        mask: ArrayLike | None = None,
        cull: Cull = None,
        ignore: Ignore = None,
        fields: Fields = None,
        progress: Progress = None,
    ) -> Hits:
        """Each ray's nearest hit; of equal t, the lowest (instance, primitive)."""
        batch = _rays(origins, directions, t_min, t_max, mask, cull, ignore)
        return self._hits("Closest", batch, fields, progress)

    def occluded(
        self,
        origins: ArrayLike | Sensor,
        directions: ArrayLike | None = None,
        *,
        t_min: ArrayLike = 0,
        t_max: ArrayLike = inf,
        mask: ArrayLike | None = None,
        cull: Cull = None,
        ignore: Ignore = None,
        progress: Progress = None,
    ) -> NDArray[np.bool_]:
        """Whether each ray hits anything."""
        batch = _rays(origins, directions, t_min, t_max, mask, cull, ignore)
        return self._array("Any", "hit", batch, progress)

    def count(
        self,
        origins: ArrayLike | Sensor,
        directions: ArrayLike | None = None,
        *,
        t_min: ArrayLike = 0,
        t_max: ArrayLike = inf,
        mask: ArrayLike | None = None,
        cull: Cull = None,
        ignore: Ignore = None,
        progress: Progress = None,
    ) -> NDArray[np.uint32]:
        """How many times each ray crosses the surface. A shared edge or vertex counts once."""
        batch = _rays(origins, directions, t_min, t_max, mask, cull, ignore)
        return self._array("Count", "count", batch, progress)

    def all_hits(
        self,
        origins: ArrayLike | Sensor,
        directions: ArrayLike | None = None,
        *,
        t_min: ArrayLike = 0,
        t_max: ArrayLike = inf,
        mask: ArrayLike | None = None,
        cull: Cull = None,
        ignore: Ignore = None,
        fields: Fields = None,
        progress: Progress = None,
    ) -> Hits:
        """Every crossing, by ray and then t. Ray i, in C order, has `offsets[i]:offsets[i + 1]`."""
        batch = _rays(origins, directions, t_min, t_max, mask, cull, ignore)
        return self._hits("All", batch, fields, progress)

    @overload
    def tally(
        self,
        origins: ArrayLike | Sensor,
        directions: ArrayLike | None = None,
        *,
        t_min: ArrayLike = 0,
        t_max: ArrayLike = inf,
        mask: ArrayLike | None = None,
        cull: Cull = None,
        ignore: Ignore = None,
        sparse: Literal[False] = False,
        progress: Progress = None,
    ) -> _Counts: ...

    @overload
    def tally(
        self,
        origins: ArrayLike | Sensor,
        directions: ArrayLike | None = None,
        *,
        t_min: ArrayLike = 0,
        t_max: ArrayLike = inf,
        mask: ArrayLike | None = None,
        cull: Cull = None,
        ignore: Ignore = None,
        sparse: Literal[True],
        progress: Progress = None,
    ) -> _SparseTally: ...

    def tally(
        self,
        origins: ArrayLike | Sensor,
        directions: ArrayLike | None = None,
        *,
        t_min: ArrayLike = 0,
        t_max: ArrayLike = inf,
        mask: ArrayLike | None = None,
        cull: Cull = None,
        ignore: Ignore = None,
        sparse: bool = False,
        progress: Progress = None,
    ) -> _Counts | _SparseTally:
        """For each of `faces`, how many rays have it as their closest hit.

        With `sparse`, the arrays (instance, primitive, rays) of only the faces that were hit.
        """
        batch = _rays(origins, directions, t_min, t_max, mask, cull, ignore)
        entries = self._ask("Closest", ["tally"], batch, progress)["tally"].view(_TALLY_ENTRY)
        instance, primitive, rays = entries["instance"], entries["primitive"], entries["rays"]
        if sparse:
            return instance, primitive, rays
        offsets = self.face_offsets
        counts = np.zeros(offsets[-1], np.int64)
        counts[offsets[instance] + primitive] = rays
        return counts

    def rays(self, sensor: Sensor) -> tuple[Array, Array]:
        """The origins and directions that a sensor casts at this geometry, in world space."""
        if not isinstance(sensor, Sensor):
            raise TypeError(f"sensor must be one such as a Pinhole, not {type(sensor).__name__}")
        batch = _rays(sensor, None, 0, inf, None, None, None)
        rays = self._array("Rays", "ray", batch, None)
        origins, shift = rays[..., :3], self.origin
        return origins + shift if shift.any() else origins, rays[..., 4:7]

    def line_of_sight(
        self,
        points: ArrayLike,
        targets: ArrayLike,
        *,
        margin: float | None = None,
        mask: ArrayLike | None = None,
        cull: Cull = None,
        ignore: Ignore = None,
        progress: Progress = None,
    ) -> NDArray[np.bool_]:
        """Whether nothing lies between each point and its target.

        The distance `margin` is left out at both ends, so that points on a surface can be seen. By
        default it suits the geometry's scale.
        """
        ends = {
            "origins": Argument.of_vectors("points", points),
            "aims": Argument.of_vectors("targets", targets),
        }
        options, margin = filters(mask=mask, ignore=ignore), _distance("margin", margin)
        batch = Batch.broadcast("Vectors", ends, options, aim="Targets", margin=margin)
        blocked = self._array("Any", "hit", _culled(batch, cull), progress)
        return np.logical_not(blocked, out=blocked)

    def visibility(
        self,
        points: ArrayLike,
        directions: ArrayLike,
        *,
        weights: ArrayLike | None = None,
        normals: ArrayLike | None = None,
        cosine: bool = False,
        offset: float | None = None,
        t_max: ArrayLike = inf,
        mask: ArrayLike | None = None,
        cull: Cull = None,
        ignore: Ignore = None,
        progress: Progress = None,
    ) -> NDArray[np.float64]:
        """For each point, the summed weights of those of the M directions that hit nothing.

        Weights of shape (M,), ones by default, give a sum for each point; (M, K) give K sums. Given
        `normals`, each point is lifted by `offset`, whose default suits the geometry's scale, and
        `cosine` scales each weight by the cosine to the normal, or by 0 behind it. The other
        options broadcast against the points.
        """
        sky = table("directions", np.atleast_2d(vectors("directions", directions)))
        places = {"origins": Argument.of_vectors("points", points)}
        if normals is not None:
            places["normals"] = Argument.of_vectors("normals", normals)
        elif cosine or offset is not None:
            raise ValueError(f"{'cosine' if cosine else 'offset'} needs normals")
        options, offset = (
            filters(t_max=t_max, mask=mask, ignore=ignore),
            _distance("offset", offset),
        )
        batch = Batch.broadcast(
            "Vectors", places, options, rays_each=len(sky), aim="Directions", offset=offset
        )
        batch.source["aims"] = batch.column(flat(sky), 1)
        return self._sums(_culled(batch, cull), weights, bool(cosine), progress)

    def ambient_occlusion(
        self,
        points: ArrayLike,
        normals: ArrayLike,
        *,
        samples: int = 256,
        seed: int = 0,
        offset: float | None = None,
        t_max: ArrayLike = inf,
        mask: ArrayLike | None = None,
        cull: Cull = None,
        ignore: Ignore = None,
        progress: Progress = None,
    ) -> NDArray[np.float64]:
        """The share of cosine-weighted rays about each normal that hit nothing: 1 in the open.

        Each point is lifted along its normal by `offset`, which by default suits the geometry's
        scale. The other options broadcast against the points.
        """
        samples, seed = integer("samples", samples, least=1), integer("seed", seed)
        surface = {
            "points": Argument.of_vectors("points", points),
            "normals": Argument.of_vectors("normals", normals),
        }
        options, offset = (
            filters(t_max=t_max, mask=mask, ignore=ignore),
            _distance("offset", offset),
        )
        batch = Batch.broadcast(
            "Hemispheres",
            surface,
            options,
            rays_each=samples,
            samples=samples,
            seed=seed,
            offset=offset,
        )
        clear = self._sums(_culled(batch, cull), None, False, progress)
        return np.divide(clear, samples, out=clear)

    def closest_point(
        self,
        points: ArrayLike,
        *,
        radius: ArrayLike = inf,
        mask: ArrayLike | None = None,
        fields: Fields = None,
        progress: Progress = None,
    ) -> Hits:
        """The nearest point of the surface, with its distance as `t`; a miss beyond `radius`."""
        return self._hits("ClosestPoint", _points(points, radius, mask), fields, progress)

    def contains(
        self, points: ArrayLike, *, mask: ArrayLike | None = None, progress: Progress = None
    ) -> NDArray[np.bool_]:
        """Whether each point is inside an instance. Winding does not matter."""
        return self._array("Contains", "hit", _points(points, inf, mask), progress)

    def signed_distance(
        self,
        points: ArrayLike,
        *,
        radius: ArrayLike = inf,
        mask: ArrayLike | None = None,
        progress: Progress = None,
    ) -> NDArray[np.float32]:
        """Each point's distance to the surface, negative inside; infinite beyond `radius`."""
        return self._array("SignedDistance", "t", _points(points, radius, mask), progress)

    def _ask(
        self, question: str, fields: list[str], batch: Batch, progress: Progress, **more: Any
    ) -> dict[str, Array]:
        query = batch.query(question=question, fields=fields, **more)
        with reporting(progress) as report:
            return self._native.ask(query, batch.arrays, report)

    def _array(self, question: str, field: str, batch: Batch, progress: Progress) -> Array:
        return _hits.shaped(
            self._ask(question, [field], batch, progress)[field], field, batch.shape
        )

    def _hits(self, question: str, batch: Batch, fields: Fields, progress: Progress) -> Hits:
        names = _hits.chosen(fields)
        arrays = self._ask(question, _hits.to_fetch(names), batch, progress)
        shape = None if question == "All" else batch.shape
        return _hits.assemble(arrays, names, shape, self._content.labels)

    def _sums(
        self, batch: Batch, weights: ArrayLike | None, cosine: bool, progress: Progress
    ) -> Array:
        size, shape = batch.rays_each, batch.shape
        sums: dict[str, Any] = {"group_size": size, "channels": 1, "cosine": cosine}
        if weights is not None:
            values = reals("weights", weights)
            if values.ndim not in (1, 2) or len(values) != size:
                raise ValueError(
                    f"weights must have shape ({size},) or ({size}, K), not {values.shape}"
                )
            fits = abs(values) <= np.finfo(np.float32).max
            require("weights", values, fits, "not a finite float32")
            sums["channels"] = prod(values.shape[1:])
            sums["weights"] = batch.column(flat(values, np.float32), 1)
            shape += values.shape[1:]
        totals = self._ask("Any", ["sums"], batch, progress, sums=sums)["sums"]
        return totals.reshape(shape) if size else np.zeros(shape)


def _rays(
    origins: ArrayLike | Sensor,
    directions: ArrayLike | None,
    t_min: ArrayLike,
    t_max: ArrayLike,
    mask: ArrayLike | None,
    cull: Cull,
    ignore: Ignore,
) -> Batch:
    options = filters(t_min=t_min, t_max=t_max, mask=mask, ignore=ignore)
    if isinstance(origins, Sensor) and directions is None:
        batch = copy.copy(origins._batch)
        require_within(batch.shape, options)
        batch.options = batch.options | batch.columns(options)
    elif isinstance(origins, Sensor) or directions is None:
        raise TypeError("give either origins and directions, or a sensor such as a Pinhole")
    else:
        source = {
            "origins": Argument.of_vectors("origins", origins),
            "aims": Argument.of_vectors("directions", directions),
        }
        batch = Batch.broadcast("Vectors", source, options, aim="Directions")
    return _culled(batch, cull)


def _points(points: ArrayLike, radius: ArrayLike, mask: ArrayLike | None) -> Batch:
    source = {"points": Argument.of_vectors("points", points)}
    return Batch.broadcast("Points", source, filters(radius=radius, mask=mask))


def _culled(batch: Batch, cull: Cull) -> Batch:
    if not isinstance(cull, str | None) or cull not in (None, "front", "back"):
        raise ValueError(f'cull is {cull!r}, not "front", "back" or None')
    batch.options["cull"] = cull or "none"
    return batch


def _distance(name: str, value: float | None) -> float | None:
    return None if value is None else number(name, value)
