"""A query as the native module takes it: the model's `Query`, in dicts."""

import math
from typing import Any

from ._arrays import Array, Shape
from ._broadcast import Argument, common_shape


class Batch:
    """Rays or points from the variant `kind` of the model's `Source`.

    Each result stands for `rays_each` rays. Columns go to `arrays`, and are spelled as their number
    there and their repeat.
    """

    def __init__(self, kind: str, shape: Shape, rays_each: int = 1, **source: Any) -> None:
        self.kind, self.shape, self.rays_each, self.source = kind, shape, rays_each, source
        self.options: dict[str, Any] = {}
        self.arrays: list[Array] = []

    @classmethod
    def broadcast(
        cls, kind: str, columns: dict[str, Argument], options: dict[str, Argument], **source: Any
    ) -> "Batch":
        """A batch with a result for each element of all the arguments' common shape."""
        batch = cls(kind, common_shape([*columns.values(), *options.values()]), **source)
        batch.source |= batch.columns(columns)
        batch.options |= batch.columns(options)
        return batch

    def column(self, elements: Array, repeat: int) -> tuple[int, int]:
        self.arrays = [*self.arrays, elements]
        return len(self.arrays) - 1, repeat

    def columns(self, arguments: dict[str, Argument]) -> dict[str, tuple[int, int]]:
        """The columns of arguments that broadcast to the shape."""
        columns = ((role, *argument.column(self.shape)) for role, argument in arguments.items())
        return {role: self.column(data, repeat * self.rays_each) for role, data, repeat in columns}

    def query(self, **asked: Any) -> dict[str, Any]:
        rays = {"start": 0, "end": min(math.prod(self.shape) * self.rays_each, 2**64 - 1)}
        return {"rays": rays, "source": {self.kind: self.source}, **self.options, **asked}
