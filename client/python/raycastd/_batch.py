"""A query as the native module takes it: the model's `Query`, in dicts."""

import math
from typing import Any

from ._arrays import Array, Shape
from ._broadcast import Argument, DeviceColumn, common_shape
from ._device import is_on_device, library_of, take


class Batch:
    """Rays or points from the variant `kind` of the model's `Source`.

    Each result stands for `rays_each` rays. Columns go to `arrays`, and are spelled as their number
    there and their repeat.
    """

    #: The library and the device of the first argument that lies on one, which the results get.
    home: tuple[str, int] | None = None
    #: Of a sensor: how many of the axes are those of its poses.
    pose_rank = 0

    def __init__(self, kind: str, shape: Shape, rays_each: int = 1, **source: Any) -> None:
        self.kind, self.shape, self.rays_each, self.source = kind, shape, rays_each, source
        self.options: dict[str, Any] = {}
        self.arrays: list[Array | DeviceColumn] = []

    @classmethod
    def broadcast(
        cls, kind: str, columns: dict[str, Argument], options: dict[str, Argument], **source: Any
    ) -> "Batch":
        """A batch with a result for each element of all the arguments' common shape."""
        batch = cls(kind, common_shape([*columns.values(), *options.values()]), **source)
        batch.source |= batch.columns(columns)
        batch.options |= batch.columns(options)
        return batch

    def copy(self) -> "Batch":
        """With the same source, and options and arrays of its own to add to."""
        batch = object.__new__(Batch)
        vars(batch).update(vars(self), options=dict(self.options), arrays=list(self.arrays))
        return batch

    def column(self, elements: Array | DeviceColumn, repeat: int) -> tuple[int, int]:
        if self.home is None and isinstance(elements, DeviceColumn):
            self.home = library_of(elements.argument.sources[0]), elements.argument.device
        self.arrays.append(elements)
        return len(self.arrays) - 1, repeat

    def columns(
        self, arguments: dict[str, Argument], rank: int | None = None
    ) -> dict[str, tuple[int, int]]:
        """The columns of arguments that broadcast to the shape, or to its first `rank` axes."""
        if not arguments:
            return {}
        shape = self.shape[:rank]
        each = math.prod(self.shape[len(shape) :]) * self.rays_each
        columns = {}
        for role, argument in arguments.items():
            elements, repeat = argument.column(shape)
            columns[role] = self.column(elements, repeat * each)
        return columns

    def note(self, *values: object) -> None:
        """Takes account of arguments that the host reads, wherever they lie."""
        for value in values:
            if self.home is None and is_on_device(value):
                self.home = library_of(value), take("an argument", value).device

    @property
    def ray_count(self) -> int:
        return min(math.prod(self.shape) * self.rays_each, 2**64 - 1)

    def query(self, **asked: Any) -> dict[str, Any]:
        rays = {"start": 0, "end": self.ray_count}
        return {"rays": rays, "source": {self.kind: self.source}, **self.options, **asked}
