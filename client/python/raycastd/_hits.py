"""The fields that a query returns."""

import math
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any, Literal, TypeAlias, TypeVar, get_args

import numpy as np
from numpy.typing import NDArray

from . import _native
from ._arrays import U32_MAX, Array, reals, words
from ._device import give, is_on_device, library_of, to_device

#: The `primitive` and `instance` of a miss.
NO_ID = U32_MAX

Field: TypeAlias = Literal[
    "hit", "t", "primitive", "instance", "label", "uv", "normal", "point", "depth", "material"
]
Fields: TypeAlias = Field | Iterable[str] | None

_FIELDS: tuple[str, ...] = get_args(Field)
PATH_FIELDS = "length", "count", "energy"
_DEFAULTS = [*_native.DEFAULT_FIELDS, "label"]
_VECTORS = "uv", "normal", "point"

_Result = TypeVar("_Result", bound="Hits")


class Hits:
    """Arrays in the shape of the batch, or from `all_hits` with one element for each hit.

    Only the fields that were asked for are there, and `vars(hits)` is a dict of them. A miss has an
    infinite `t`, `NO_ID` as its `primitive` and `instance`, and zeros elsewhere.

    `hits[index]` applies any NumPy index over the rays to each field, as in `hits[hits.hit]`. For
    `all_hits` it is over the hits, as the arrays are: `hits[hits.t < 5]`, or `hits[hits.ray == 3]`.

    If an argument was a CUDA array, these are arrays of its library, which does the indexing.
    PyTorch gets int32 ids, among which a miss is -1.
    """

    # What is no field has a slot, which keeps it out of `vars`.
    __slots__ = "__dict__", "__weakref__", "_arena", "_derived"
    _arena: _native.Arena | None
    _derived: dict[str, Any]

    hit: NDArray[np.bool_]
    """Whether anything was hit. If not asked for, it follows from `t`, `depth` or an id."""
    t: NDArray[np.float32]
    """In multiples of the ray's direction; for a point, the distance."""
    primitive: NDArray[np.uint32]
    """The face's index as uploaded."""
    instance: NDArray[np.uint32]
    """The position in the scene's list; 0 for a mesh."""
    label: NDArray[np.int64]
    """The instance's label."""
    uv: NDArray[np.float32]
    """Shape (..., 2). The point is (1 - u - v) v0 + u v1 + v v2."""
    normal: NDArray[np.float32]
    """Shape (..., 3). The unit geometric normal, in world space."""
    point: NDArray[np.float32 | np.float64]
    """Shape (..., 3), in world space; float64 unless the geometry's origin is zero."""
    depth: NDArray[np.float32]
    """The distance along a camera's axis, infinite for a miss. It comes only when asked for."""
    material: NDArray[np.uint32]
    """The face's material, or `NO_ID` for a miss. It comes only when asked for."""
    offsets: NDArray[np.int64]
    """From `all_hits` only: ray i, in C order, has the hits `offsets[i]:offsets[i + 1]`.

    An index keeps it true, or drops it if the hits are no longer one row in the order of the rays.
    """
    ray: NDArray[np.int64]
    """From `all_hits` only: the number of each hit's ray, in C order."""

    def __getstate__(self) -> dict[str, Any]:
        return vars(self)

    def __getitem__(self: _Result, index: Any) -> _Result:
        arrays = dict(vars(self))
        if (offsets := arrays.pop("offsets", None)) is not None:
            arrays["ray"] = self.ray
        axes = index if isinstance(index, tuple) else (index,)
        for name, array in arrays.items():
            picked = array[(*axes, *[slice(None)] * self._inner_rank(name))]
            # For an array of indices Warp gives a view that no other library can read.
            is_view = type(picked).__name__ == "indexedarray" and library_of(picked) == "warp"
            arrays[name] = picked.contiguous() if is_view else picked
        if offsets is not None:
            rays = reals("ray", arrays["ray"])
            if rays.ndim == 1 and (rays[:-1] <= rays[1:]).all():
                starts = np.searchsorted(rays, np.arange(offsets.shape[0]))
                arrays["offsets"] = self._beside(offsets, starts)
        return assemble(type(self), arrays, self._arena)

    # Python would otherwise iterate by indexing, without end where a library clamps its indices.
    __iter__ = None

    def _inner_rank(self, name: str) -> int:
        """How many of a field's axes follow those of the rays. Warp's vectors take none."""
        return int(name in _VECTORS and library_of(vars(self)[name]) != "warp")

    def _beside(self, field: Any, array: Array) -> Any:
        """An array from the host, put where `field` lies."""
        if self._arena is None or not is_on_device(field):
            return array
        return give(to_device(self._arena, array), library_of(field), 1)

    def _derive(self, name: str) -> Any:
        """`hit` or `ray`, from the fields that say it."""
        fields = vars(self)
        if name == "ray" and "offsets" in fields:
            counts = np.diff(reals("offsets", self.offsets))
            return self._beside(self.offsets, np.repeat(np.arange(len(counts)), counts))
        for source in ("t", "depth", "primitive", "instance") if name == "hit" else ():
            if (field := fields.get(source)) is None:
                continue
            if source in ("primitive", "instance"):
                return self._beside(field, words(source, field, signed=True) != NO_ID)
            if library_of(field) in ("torch", "cupy", "jax"):
                return field < math.inf
            return self._beside(field, reals(source, field) < math.inf)
        hint = "; ask for it in fields" if name in _FIELDS else ""
        raise AttributeError(f"these hits have {', '.join(fields)} and no {name!r}{hint}")

    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any:
            # The slots start empty, also after unpickling.
            if name in ("_arena", "_derived"):
                setattr(self, name, None if name == "_arena" else {})
                return getattr(self, name)
            if name not in self._derived:
                self._derived[name] = self._derive(name)
            return self._derived[name]

    def __repr__(self) -> str:
        fields = ", ".join(f"{name} {array.shape}" for name, array in vars(self).items())
        return f"<raycastd.{type(self).__name__}: {fields}>"


class Paths(Hits):
    """From `Geometry.paths`. The fields of `Hits` have an axis for the bounces after the batch's.

    `t` is the distance from the hit before. After a path's end they are those of a miss. An index
    picks whole paths.
    """

    length: NDArray[np.float32]
    """Of each path, up to its last hit."""
    count: NDArray[np.uint32]
    """Each path's hits."""
    energy: NDArray[np.float32]
    """The share that each path still carries."""

    def _inner_rank(self, name: str) -> int:
        return super()._inner_rank(name) + (name not in PATH_FIELDS)


def chosen(fields: Fields, more: Sequence[str] = ()) -> list[str]:
    """The names that `fields` stands for, each once. The query has `more` besides a hit's."""
    if fields is None or isinstance(fields, str):
        names = [*_DEFAULTS, *more] if fields is None else [fields]
    elif isinstance(fields, Iterable):
        names = list(fields)
    else:
        raise TypeError(f"fields must be a name or a list of names, not {type(fields).__name__}")
    known = (*_FIELDS, *more)
    if not names or not all(map(known.__contains__, names)):
        raise ValueError(f"fields is {names}; choose one or more of {', '.join(known)}")
    return [name for name in known if name in names]


def assemble(kind: type[_Result], arrays: dict[str, Any], arena: _native.Arena | None) -> _Result:
    hits = kind()
    hits._arena = arena
    vars(hits).update(arrays)
    return hits
