"""The queries."""

from __future__ import annotations

from math import inf
from typing import Any, Literal, overload

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _hits, _sources
from ._answer import Answer
from ._arguments import Ignore, filters, vectors
from ._arrays import Array, frozen, integer
from ._batch import Batch
from ._handle import Handle, remembered
from ._hits import Fields, Hits
from ._progress import Progress
from ._sensors import Sensor
from ._sources import Cull

_Counts = NDArray[np.int64]
_SparseTally = tuple[NDArray[np.uint32], NDArray[np.uint32], _Counts]


class Geometry(Handle):
    """What a `Mesh` and a `Scene` have in common: the queries.

    Positions and directions have shape (..., 3), in world space and any real dtype. Arguments
    broadcast as in NumPy, and results take the broadcast shape, so `origins[:, None]` against
    `directions` is N x M rays, which are formed on the GPU. A `Sensor` can stand in for both.

    Any array may be a CUDA array. The results are then arrays of the first such argument's library,
    on its device.

    These options mean the same wherever they appear:

    - `t_min`, `t_max`: a ray hits where t_min <= t < t_max, in multiples of its direction.
    - `normals`, `offset`: each origin moves that far along its normal, off the surface that it lies
      on. By default the offset just clears the rounding of the origin's coordinates.
    - `mask`: an instance is seen if its mask shares a bit with this one; all bits by default.
    - `world`: only the instances of this world are seen, and those with none. -1 sees all.
    - `ignore_instance`: an instance that is not seen. For a sensor, this and `world` have one value
      for each pose.
    - `cull`: "front" skips faces whose normal opposes the ray, and "back" the others.
    - `ignore`: a tuple (instance, primitive) of the face that each ray passes through.
    - `fields`: the names of the arrays of `Hits` to return; by default all but `depth`. Fewer are
      faster.
    - `out`: your own array for the result, or a dict of them by field, on the host or the device.
    - `progress`: `True` for a bar, or a function of the rays answered and the rays in all.
    """

    @property
    @remembered
    def face_offsets(self) -> _Counts:
        """Where each instance starts in `faces`, `face_normals` and a tally, and then the total."""
        return frozen(self._content.face_offsets())

    def closest(
        self,
        origins: ArrayLike | Sensor,
        directions: ArrayLike | None = None,
        *,
        t_min: ArrayLike = 0,
        t_max: ArrayLike = inf,
        normals: ArrayLike | None = None,
        offset: float | None = None,
        mask: ArrayLike | None = None,
        world: ArrayLike | None = None,
        ignore_instance: ArrayLike | None = None,
        cull: Cull = None,
        ignore: Ignore = None,
        fields: Fields = None,
        out: Any = None,
        progress: Progress = None,
    ) -> Hits:
        """Each ray's nearest hit; of equal t, the lowest (instance, primitive)."""
        return self._hits("Closest", _rays(locals()), fields, out, progress)

    def occluded(
        self,
        origins: ArrayLike | Sensor,
        directions: ArrayLike | None = None,
        *,
        t_min: ArrayLike = 0,
        t_max: ArrayLike = inf,
        normals: ArrayLike | None = None,
        offset: float | None = None,
        mask: ArrayLike | None = None,
        world: ArrayLike | None = None,
        ignore_instance: ArrayLike | None = None,
        cull: Cull = None,
        ignore: Ignore = None,
        out: Any = None,
        progress: Progress = None,
    ) -> NDArray[np.bool_]:
        """Whether each ray hits anything."""
        return self._array("Any", "hit", _rays(locals()), out, progress)

    def count(
        self,
        origins: ArrayLike | Sensor,
        directions: ArrayLike | None = None,
        *,
        t_min: ArrayLike = 0,
        t_max: ArrayLike = inf,
        normals: ArrayLike | None = None,
        offset: float | None = None,
        mask: ArrayLike | None = None,
        world: ArrayLike | None = None,
        ignore_instance: ArrayLike | None = None,
        cull: Cull = None,
        ignore: Ignore = None,
        out: Any = None,
        progress: Progress = None,
    ) -> NDArray[np.uint32]:
        """How many times each ray crosses the surface. A shared edge or vertex counts once."""
        return self._array("Count", "count", _rays(locals()), out, progress)

    def all_hits(
        self,
        origins: ArrayLike | Sensor,
        directions: ArrayLike | None = None,
        *,
        t_min: ArrayLike = 0,
        t_max: ArrayLike = inf,
        normals: ArrayLike | None = None,
        offset: float | None = None,
        mask: ArrayLike | None = None,
        world: ArrayLike | None = None,
        ignore_instance: ArrayLike | None = None,
        cull: Cull = None,
        ignore: Ignore = None,
        fields: Fields = None,
        progress: Progress = None,
    ) -> Hits:
        """Every crossing, by ray and then t. Ray i, in C order, has `offsets[i]:offsets[i + 1]`."""
        answer = Answer(self._content, "All", _rays(locals()), progress)
        return _hits.assemble(answer.all_hits(_hits.chosen(fields)))

    @overload
    def tally(
        self,
        origins: ArrayLike | Sensor,
        directions: ArrayLike | None = None,
        *,
        sparse: Literal[False] = False,
        **options: Any,
    ) -> _Counts: ...

    @overload
    def tally(
        self,
        origins: ArrayLike | Sensor,
        directions: ArrayLike | None = None,
        *,
        sparse: Literal[True],
        **options: Any,
    ) -> _SparseTally: ...

    def tally(  # type: ignore[misc]  # The overloads leave the options to this signature.
        self,
        origins: ArrayLike | Sensor,
        directions: ArrayLike | None = None,
        *,
        t_min: ArrayLike = 0,
        t_max: ArrayLike = inf,
        normals: ArrayLike | None = None,
        offset: float | None = None,
        mask: ArrayLike | None = None,
        world: ArrayLike | None = None,
        ignore_instance: ArrayLike | None = None,
        cull: Cull = None,
        ignore: Ignore = None,
        sparse: bool = False,
        out: Any = None,
        progress: Progress = None,
    ) -> Any:
        """For each of `faces`, how many rays have it as their closest hit.

        With `sparse`, the arrays (instance, primitive, rays) of only the faces that were hit.
        """
        answer = Answer(self._content, "Closest", _rays(locals()), progress)
        if not sparse:
            return answer.arrays(["face_tally"], out, (int(self.face_offsets[-1]),))["face_tally"]
        if out is not None:
            raise TypeError("out is not for a sparse tally, whose size is not known before")
        return tuple(answer.sparse_tally())

    def rays(self, sensor: Sensor) -> tuple[Array, Array]:
        """The origins and directions that a sensor casts at this geometry, in world space."""
        if not isinstance(sensor, Sensor):
            raise TypeError(f"sensor must be one such as a Pinhole, not {type(sensor).__name__}")
        answer = Answer(self._content, "Rays", _sources.rays(sensor, None), None)
        origins, directions = answer.arrays(["point", "direction"]).values()
        return origins, directions

    def line_of_sight(
        self,
        points: ArrayLike,
        targets: ArrayLike,
        *,
        margin: float | None = None,
        normals: ArrayLike | None = None,
        offset: float | None = None,
        mask: ArrayLike | None = None,
        world: ArrayLike | None = None,
        ignore_instance: ArrayLike | None = None,
        cull: Cull = None,
        ignore: Ignore = None,
        out: Any = None,
        progress: Progress = None,
    ) -> NDArray[np.bool_]:
        """Whether nothing lies between each point and its target.

        The distance `margin` is left out at both ends, so that points on a surface can be seen. By
        default it just clears the rounding of their coordinates.
        """
        ends = {"origins": vectors("points", points), "aims": vectors("targets", targets)}
        options, margin = filters(**_seen(locals())), _sources.distance("margin", margin)
        batch = _sources.lifted(ends, normals, offset, options, aim="Targets", margin=margin)
        return self._array("Any", "clear", _sources.culled(batch, cull), out, progress)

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
        world: ArrayLike | None = None,
        ignore_instance: ArrayLike | None = None,
        cull: Cull = None,
        ignore: Ignore = None,
        out: Any = None,
        progress: Progress = None,
    ) -> NDArray[np.float64]:
        """For each point, the summed weights of those of the M directions that hit nothing.

        Weights of shape (M,), ones by default, give a sum for each point; (M, K) give K sums. Given
        `normals`, `cosine` scales each weight by the cosine to the normal, or by 0 behind it. The
        other options broadcast against the points.
        """
        if cosine and normals is None:
            raise ValueError("cosine needs normals")
        places, sky = {"origins": vectors("points", points)}, vectors("directions", directions)
        if len(sky.shape) > 1:
            raise ValueError(f"directions must have shape (N, 3), not {sky.given}")
        size, options = (*sky.shape, 1)[0], filters(**_seen(locals()))
        batch = _sources.lifted(places, normals, offset, options, rays_each=size, aim="Directions")
        batch.source["aims"] = batch.column(*sky.column(sky.shape))
        return self._sums(_sources.culled(batch, cull), weights, out, progress, cosine=bool(cosine))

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
        world: ArrayLike | None = None,
        ignore_instance: ArrayLike | None = None,
        cull: Cull = None,
        ignore: Ignore = None,
        out: Any = None,
        progress: Progress = None,
    ) -> NDArray[np.float64]:
        """The share of cosine-weighted rays about each normal that hit nothing: 1 in the open.

        The options broadcast against the points.
        """
        samples, seed = integer("samples", samples, least=1), integer("seed", seed)
        surface = {"points": vectors("points", points), "normals": vectors("normals", normals)}
        options, offset = filters(**_seen(locals())), _sources.distance("offset", offset)
        source = {"samples": samples, "seed": seed, "offset": offset}
        batch = Batch.broadcast("Hemispheres", surface, options, rays_each=samples, **source)
        return self._sums(_sources.culled(batch, cull), None, out, progress, mean=True)

    def closest_point(
        self,
        points: ArrayLike,
        *,
        radius: ArrayLike = inf,
        mask: ArrayLike | None = None,
        world: ArrayLike | None = None,
        ignore_instance: ArrayLike | None = None,
        fields: Fields = None,
        out: Any = None,
        progress: Progress = None,
    ) -> Hits:
        """The nearest point of the surface, with its distance as `t`; a miss beyond `radius`."""
        return self._hits("ClosestPoint", _points(locals()), fields, out, progress)

    def contains(
        self,
        points: ArrayLike,
        *,
        mask: ArrayLike | None = None,
        world: ArrayLike | None = None,
        ignore_instance: ArrayLike | None = None,
        out: Any = None,
        progress: Progress = None,
    ) -> NDArray[np.bool_]:
        """Whether each point is inside an instance. Winding does not matter."""
        return self._array("Contains", "hit", _points(locals()), out, progress)

    def signed_distance(
        self,
        points: ArrayLike,
        *,
        radius: ArrayLike = inf,
        mask: ArrayLike | None = None,
        world: ArrayLike | None = None,
        ignore_instance: ArrayLike | None = None,
        out: Any = None,
        progress: Progress = None,
    ) -> NDArray[np.float32]:
        """Each point's distance to the surface, negative inside; infinite beyond `radius`."""
        return self._array("SignedDistance", "t", _points(locals()), out, progress)

    def _array(self, question: str, name: str, batch: Batch, out: Any, progress: Progress) -> Array:
        array: Array = Answer(self._content, question, batch, progress).arrays([name], out)[name]
        return array

    def _hits(
        self, question: str, batch: Batch, fields: Fields, out: Any, progress: Progress
    ) -> Hits:
        answer = Answer(self._content, question, batch, progress)
        return _hits.assemble(answer.arrays(_hits.chosen(fields), out))

    def _sums(
        self, batch: Batch, weights: ArrayLike | None, out: Any, progress: Progress, **more: bool
    ) -> Array:
        sums, shape = _sources.sums(batch, weights, **more)
        answer = Answer(self._content, "Any", batch, progress, sums=sums)
        array: Array = answer.arrays(["sums"], out, shape)["sums"]
        return array


def _seen(arguments: dict[str, Any]) -> dict[str, Any]:
    """Those of a query's arguments that say what its rays see."""
    names = "t_min", "t_max", "radius", "mask", "world", "ignore_instance", "ignore"
    return {name: arguments[name] for name in names if name in arguments}


def _rays(arguments: dict[str, Any]) -> Batch:
    source = (arguments[name] for name in ("origins", "directions", "normals", "offset", "cull"))
    return _sources.rays(*source, **_seen(arguments))


def _points(arguments: dict[str, Any]) -> Batch:
    return _sources.points(arguments["points"], **_seen(arguments))
