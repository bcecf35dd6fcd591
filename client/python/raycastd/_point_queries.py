"""The queries about points."""

from math import inf
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ._asker import Asker
from ._batch import Batch
from ._check import warn_of_parity
from ._hits import Fields, Hits
from ._progress import Progress
from ._sensors import Grid
from ._sources import points_of

Rule: TypeAlias = Literal["parity", "winding", "enclosed"]


class PointQueries(Asker):
    def closest_point(
        self,
        points: ArrayLike | Grid,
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
        return self._hits("ClosestPoint", points_of(locals()), fields, out, progress)

    def contains(
        self,
        points: ArrayLike | Grid,
        *,
        rule: Rule | None = None,
        mask: ArrayLike | None = None,
        world: ArrayLike | None = None,
        ignore_instance: ArrayLike | None = None,
        out: Any = None,
        progress: Progress = None,
    ) -> NDArray[np.bool_]:
        """Whether each point is inside.

        - "parity": rays from it cross some instance an odd number of times. For closed meshes.
        - "winding": the winding number is 1/2 or more in size. For holes, overlapping parts and
          duplicated faces.
        - "enclosed": none of 32 rays escapes. For faces that point any way; cavities are inside.

        With no `rule` it is "parity", and a mesh that is not closed gives one `ParityWarning`.
        """
        return self._array("Contains", "hit", self._ruled(points_of(locals()), rule), out, progress)

    def signed_distance(
        self,
        points: ArrayLike | Grid,
        *,
        rule: Rule | None = None,
        radius: ArrayLike = inf,
        mask: ArrayLike | None = None,
        world: ArrayLike | None = None,
        ignore_instance: ArrayLike | None = None,
        out: Any = None,
        progress: Progress = None,
    ) -> NDArray[np.float32]:
        """Distances to the surface, negative where `contains` and infinite beyond `radius`."""
        return self._array(
            "SignedDistance", "t", self._ruled(points_of(locals()), rule), out, progress
        )

    def winding_number(
        self,
        points: ArrayLike | Grid,
        *,
        mask: ArrayLike | None = None,
        world: ArrayLike | None = None,
        ignore_instance: ArrayLike | None = None,
        out: Any = None,
        progress: Progress = None,
    ) -> NDArray[np.float32]:
        """The faces' solid angles over 4 pi: 1 inside a solid, 0 outside, between near a hole."""
        return self._array("WindingNumber", "winding", points_of(locals()), out, progress)

    def _ruled(self, batch: Batch, rule: Rule | None) -> Batch:
        if rule is None:
            warn_of_parity(self._content)
            rule = "parity"
        elif not isinstance(rule, str) or rule not in ("parity", "winding", "enclosed"):
            raise ValueError(f'rule is {rule!r}, not "parity", "winding" or "enclosed"')
        batch.options["inside_rule"] = rule
        return batch
