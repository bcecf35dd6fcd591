"""The queries."""

from __future__ import annotations

from math import inf
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _deposits, _hits, _preview, _sources, _visibility
from ._answer import Answer
from ._arguments import Ignore, filters, vectors
from ._arrays import Array, integer
from ._batch import Batch
from ._deposits import By
from ._hits import Fields, Hits
from ._materials import Materials
from ._path_queries import PathQueries
from ._point_queries import PointQueries
from ._preview import Preview
from ._progress import Progress
from ._sensors import Sensor
from ._sources import Cull, rays_of


class Geometry(PointQueries, PathQueries):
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
    - `fields`: the names of the arrays of `Hits` to return; by default all but `depth` and
      `material`. Fewer are faster.
    - `out`: your own array for the result, or a dict of them by field, on the host or the device.
    - `progress`: `True` for a bar, or a function of the rays answered and the rays in all.
    """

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
        return self._hits("Closest", rays_of(locals()), fields, out, progress)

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
        return self._array("Any", "hit", rays_of(locals()), out, progress)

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
        return self._array("Count", "count", rays_of(locals()), out, progress)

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
        max_hits: int | None = None,
        progress: Progress = None,
    ) -> Hits:
        """Every crossing, by ray and then t. Ray i, in C order, has `offsets[i]:offsets[i + 1]`.

        `ray` is each hit's i. With `max_hits`, each ray keeps only that many, the first. The others
        are dropped on the host, so that saves no tracing, as `t_max` does.
        """
        limit = None if max_hits is None else integer("max_hits", max_hits, least=1)
        answer = Answer(self._content, "All", rays_of(locals()), progress)
        return _hits.assemble(Hits, answer.all_hits(_hits.chosen(fields), limit), answer.arena())

    def tally(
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
        by: By = "primitive",
        weights: ArrayLike | None = None,
        materials: Materials | None = None,
        bounces: int = 0,
        seed: int = 0,
        remainder: bool = False,
        sparse: bool = False,
        out: Any = None,
        progress: Progress = None,
    ) -> Any:
        """For each of `faces`, how many rays have it as their closest hit.

        `by` groups the faces: by "instance", "label" or "material" instead. With `weights`, one for
        each ray, it adds those up. With `materials`, it is what each group absorbs, over up to
        `bounces` reflections and any faces that the rays pass through.

        With `sparse`, it gives only the groups that got some: the arrays (instance, primitive,
        amount), or (group, amount). With `remainder`, two more follow: what escaped, and what the
        paths still carried at their ends.
        """
        batch = rays_of(locals())
        if sparse and out is not None:
            raise TypeError("out is not for a sparse tally, whose size is not known before")
        if (
            by != "primitive"
            or weights is not None
            or materials is not None
            or bounces
            or remainder
        ):
            return _deposits.tally(self._content, batch, locals())
        answer = Answer(self._content, "Closest", batch, progress)
        if not sparse:
            return answer.arrays(["face_tally"], out, (int(self.face_offsets[-1]),))["face_tally"]
        return tuple(answer.sparse_tally())

    def rays(self, sensor: Sensor) -> tuple[Array, Array]:
        """The origins and directions that a sensor casts at this geometry, in world space."""
        if not isinstance(sensor, Sensor):
            raise TypeError(f"sensor must be one such as a Pinhole, not {type(sensor).__name__}")
        answer = Answer(self._content, "Rays", _sources.rays(sensor, None), None)
        origins, directions = answer.arrays(["point", "direction"]).values()
        return origins, directions

    def preview(
        self,
        width: int = 640,
        height: int = 480,
        *,
        direction: ArrayLike | None = None,
        up: ArrayLike = (0, 1, 0),
        mask: int | None = None,
        world: int | None = None,
        cull: Cull = None,
    ) -> Preview:
        """A shaded picture of all of it, which a notebook shows. Instances differ in colour.

        The view is parallel, along `direction`: by default from the front, above and to the right.
        Give `up=(0, 0, 1)` where z is up. `cull="back"` looks into a room whose walls face inwards.
        """
        return _preview.preview(
            self, width, height, direction, up, mask=mask, world=world, cull=cull
        )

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
        options, margin = filters(**_sources.seen(locals())), _sources.distance("margin", margin)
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
        materials: Materials | None = None,
        bounces: int = 0,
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
        """For each point, the summed weights of those of the M directions that hit nothing.

        Weights of shape (M,), ones by default, give a sum for each point; (M, K) give K sums. Given
        `normals`, `cosine` scales each weight by the cosine to the normal, or by 0 behind it. The
        other options broadcast against the points.

        With `materials`, each weight is scaled by its ray's transmittance. `bounces` adds the light
        that is reflected up to that often, from `samples` paths a point: what falls on the side of
        its normal, or without normals what comes from all sides.
        """
        sums: Array = _visibility.visibility(self._content, locals())
        return sums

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
        options, offset = filters(**_sources.seen(locals())), _sources.distance("offset", offset)
        source = {"samples": samples, "seed": seed, "offset": offset}
        batch = Batch.broadcast("Hemispheres", surface, options, rays_each=samples, **source)
        sums, shape = _sources.sums(batch, None, mean=True)
        answer = Answer(self._content, "Any", _sources.culled(batch, cull), progress, sums=sums)
        shares: Array = answer.arrays(["sums"], out, shape)["sums"]
        return shares
