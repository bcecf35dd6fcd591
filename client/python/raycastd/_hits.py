"""The fields that a query returns."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any, Literal, NoReturn, TypeAlias, TypeVar, get_args

import numpy as np
from numpy.typing import NDArray

from . import _native
from ._arrays import U32_MAX

#: The `primitive` and `instance` of a miss.
NO_ID = U32_MAX

Field: TypeAlias = Literal[
    "hit", "t", "primitive", "instance", "label", "uv", "normal", "point", "depth", "material"
]
Fields: TypeAlias = Field | Iterable[str] | None

_FIELDS: tuple[str, ...] = get_args(Field)
PATH_FIELDS = "length", "count", "energy"
_DEFAULTS = [*_native.DEFAULT_FIELDS, "label"]


class Hits:
    """Arrays in the shape of the batch, or from `all_hits` with one element for each hit.

    Only the fields that were asked for are there, and `vars(hits)` is a dict of them. A miss has an
    infinite `t`, `NO_ID` as its `primitive` and `instance`, and zeros elsewhere.

    If an argument was a CUDA array, these are arrays of its library. PyTorch gets int32 ids, among
    which a miss is -1.
    """

    hit: NDArray[np.bool_]
    """Whether anything was hit."""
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
    """From `all_hits` only: ray i, in C order, has the hits `offsets[i]:offsets[i + 1]`."""

    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> NoReturn:
            hint = "; ask for it in fields" if name in _FIELDS else ""
            raise AttributeError(f"these hits have {', '.join(vars(self))} and no {name!r}{hint}")

    def __repr__(self) -> str:
        fields = ", ".join(f"{name} {array.shape}" for name, array in vars(self).items())
        return f"<raycastd.{type(self).__name__}: {fields}>"


class Paths(Hits):
    """From `Geometry.paths`. The fields of `Hits` have an axis for the bounces after the batch's.

    `t` is the distance from the hit before. After a path's end they are those of a miss.
    """

    length: NDArray[np.float32]
    """Of each path, up to its last hit."""
    count: NDArray[np.uint32]
    """Each path's hits."""
    energy: NDArray[np.float32]
    """The share that each path still carries."""


def chosen(fields: Fields, more: Sequence[str] = ()) -> list[str]:
    """The names that `fields` stands for, each once. The query has `more` besides a hit's."""
    known = (*_FIELDS, *more)
    if not isinstance(fields, Iterable | None):
        raise TypeError(f"fields must be a name or a list of names, not {type(fields).__name__}")
    names = (
        [*_DEFAULTS, *more]
        if fields is None
        else [fields]
        if isinstance(fields, str)
        else list(fields)
    )
    if not names or any(name not in known for name in names):
        raise ValueError(f"fields is {names}; choose one or more of {', '.join(known)}")
    return [name for name in known if name in names]


_Result = TypeVar("_Result", bound=Hits)


def assemble(kind: type[_Result], arrays: dict[str, Any]) -> _Result:
    hits = kind()
    vars(hits).update(arrays)
    return hits
