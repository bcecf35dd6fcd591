"""The queries in which materials matter."""

from math import inf
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _deposits, _hits, _materials, _native, _sources
from ._answer import Answer
from ._arguments import Ignore
from ._arrays import Array, flat, frozen, integer, reals, words
from ._asker import Asker
from ._batch import Batch
from ._handle import remembered
from ._hits import NO_ID, PATH_FIELDS, Fields, Hits, Paths
from ._materials import Materials
from ._progress import Progress
from ._sensors import Sensor
from ._sources import Cull, rays_of


class PathQueries(Asker):
    @property
    def material_names(self) -> tuple[str, ...]:
        """The name of each material in its file; empty for meshes from arrays or several files."""
        lists = {mesh.settings.material_names for mesh in self._content.parts()} - {()}
        return lists.pop() if len(lists) == 1 else ()

    @property
    @remembered
    def materials(self) -> NDArray[np.uint32]:
        """The material of each of `faces`."""
        own = [mesh.settings for mesh in self._content.parts()]
        ids = [
            np.zeros(one.face_count, np.uint32) if one.materials is None else one.materials
            for one in own
        ]
        return frozen(
            np.concatenate(
                [np.empty(0, np.uint32), *(ids[part] for part in self._content.part_numbers())]
            )
        )

    def transmittance(
        self,
        origins: ArrayLike | Sensor,
        directions: ArrayLike | Materials | None = None,
        materials: Materials | None = None,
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
    ) -> NDArray[np.float32]:
        """The product of the `transmit` shares at all of each ray's crossings.

        After a sensor, the materials come second.
        """
        if isinstance(directions, Materials):
            directions, materials = None, directions
        if materials is None:
            raise TypeError("transmittance needs materials")
        batch = rays_of(locals())
        table = _materials.spelled(materials, batch, self._content.material_count())
        answer = Answer(self._content, "Transmittance", batch, progress, materials=table)
        arrays = answer.arrays(
            ["transmittance"], out, batch.shape + _materials.band_axis(materials)
        )
        shares: Array = arrays["transmittance"]
        return shares

    def paths(
        self,
        origins: ArrayLike | Sensor,
        directions: ArrayLike | None = None,
        *,
        bounces: int = 8,
        materials: Materials | None = None,
        seed: int = 0,
        fields: Fields = None,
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
    ) -> Paths:
        """Each ray's path through up to `bounces` hits. Without materials, faces are mirrors.

        At each hit a path is scattered, mirrored or let through at random, in the shares of the
        first band, and ends if all is absorbed. `t_max` ends the whole path. Like `t_min` it counts
        in multiples of the direction, but the results' `t` and `length` are distances.
        """
        batch, bounces = (
            rays_of(locals()),
            integer("bounces", bounces, least=1, most=_native.MAX_BOUNCES),
        )
        table = _materials.spelled(materials, batch, self._content.material_count())
        paths = {"bounces": bounces, "seed": integer("seed", seed)}
        answer = Answer(self._content, "Paths", batch, progress, materials=table, paths=paths)
        names, by_path = _hits.chosen(fields, PATH_FIELDS), dict.fromkeys(PATH_FIELDS, batch.shape)
        arrays = answer.arrays(names, out, (*batch.shape, bounces), **by_path)
        return _hits.assemble(Paths, arrays, answer.arena())

    def echogram(
        self,
        source: Sensor,
        receivers: ArrayLike,
        radius: ArrayLike,
        materials: Materials,
        *,
        bins: ArrayLike,
        weights: ArrayLike | None = None,
        bounces: int = 10_000,
        seed: int = 0,
        mask: ArrayLike | None = None,
        world: ArrayLike | None = None,
        ignore_instance: ArrayLike | None = None,
        out: Any = None,
        progress: Progress = None,
    ) -> NDArray[np.float64]:
        """The energy of the paths that pass within `radius` of each receiver, by their length.

        `bins` are the edges, in the scene's units. Each ray sends its weight, 1 by default. Results
        are (receivers, bins), or (receivers, bins, bands).
        """
        if not isinstance(source, Sensor):
            raise TypeError(f"source must be one such as a Sphere, not {type(source).__name__}")
        batch = _sources.rays(source, None, mask=mask, world=world, ignore_instance=ignore_instance)
        energies: Array = _deposits.echogram(self._content, batch, locals())
        return energies

    def view_factors(
        self, groups: ArrayLike | None = None, samples: int = 1 << 16, seed: int = 0
    ) -> NDArray[np.float64]:
        """The share of what each group's faces send diffusely from their fronts that meets each.

        `groups` numbers each of `faces`, by default with its material. The result is (G, G + 1),
        the last column being the sky. Each row takes `samples` rays; that of a group with no area
        is 0.
        """
        ids, triangles = (
            self.materials if groups is None else words("groups", groups),
            self._triangles(),
        )
        if ids.shape != (len(triangles),):
            raise ValueError(
                f"groups must have shape ({len(triangles)},), one for each face, not {ids.shape}"
            )
        samples, seed = integer("samples", samples, least=1, most=2**53), integer("seed", seed)
        faces = np.arange(triangles.size // 3, dtype=np.uint32), flat(ids, np.uint32)
        factors = self._client._session.mesh(flat(triangles), faces, None, False).view_factors(
            samples, seed
        )
        count = int(ids.max(initial=0)) + 1
        factors = self._given(factors.reshape(count, count + 1), groups)
        return factors

    def interpolate(self, vertex_values: ArrayLike, hits: Hits) -> Array:
        """Values of shape (V, ...), one for each of `vertices`, at the hits; 0 for a miss.

        The hits need `primitive` and `uv`, and in a scene `instance`.
        """
        values, uv = reals("vertex_values", vertex_values), reals("uv", hits.uv)
        if values.shape[:1] != (len(self.vertices),):
            raise ValueError(
                f"vertex_values must have shape ({len(self.vertices)}, ...), not {values.shape}"
            )
        primitives = words("primitive", hits.primitive, signed=True)
        is_hit, firsts = primitives != NO_ID, self.face_offsets
        instances = reals("instance", hits.instance)[is_hit] if len(firsts) > 2 else 0
        corners, (u, v) = self.faces[firsts[instances] + primitives[is_hit]], uv[is_hit].T
        result = np.zeros((*is_hit.shape, *values.shape[1:]), np.result_type(values, np.float32))
        result[is_hit] = np.einsum("ch,hc...->h...", [1 - u - v, u, v], values[corners])
        return self._given(result, vertex_values, hits.uv)

    def _given(self, array: Array, *arguments: object) -> Array:
        batch = Batch("", ())
        batch.note(*arguments)
        result: Array = Answer(self._content, "", batch, None).given(array)
        return result
