"""Running a query, with its results on the host or on a device."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ._arrays import Array, Shape
from ._batch import Batch
from ._broadcast import DeviceColumn
from ._content import Content
from ._device import dtype_in, give, to_device, to_host
from ._native import Arena, Tensor
from ._outputs import Output, by_name, checked, require_apart
from ._progress import Progress, reporting

_TALLY_ENTRY = np.dtype([("instance", np.uint32), ("primitive", np.uint32), ("rays", np.int64)])
#: What the host makes its results from.
_FETCHED = {"label": "instance", "clear": "hit", "face_tally": "tally"}


class Answer:
    """One question about a batch. Results are named as in `Hits`, or as the model's fields."""

    def __init__(
        self, content: Content, question: str, batch: Batch, progress: Progress, **more: Any
    ) -> None:
        self.content, self.batch, self.progress = content, batch, progress
        self.asked = {"question": question, **more}
        self.has_origin = any(content.native.origin)

    def arrays(
        self, names: Sequence[str], out: Any = None, shape: Shape | None = None, **own: Shape
    ) -> dict[str, Any]:
        """Results in their `own` shape, or in `shape`, or in the batch's.

        Those that `out` has are the caller's arrays.
        """
        shape = self.batch.shape if shape is None else shape
        outputs = {name: Output.of(name, own.get(name, shape), self.has_origin) for name in names}
        given, targets = by_name(out, names), {}
        if given:
            targets = {name: checked(name, value, outputs[name]) for name, value in given.items()}
            require_apart(targets)
            self.batch.note(*given.values())
        arena = self.arena()
        if arena is None or arena.obstacle or self.batch.rays_each > arena.group_rays:
            results: dict[str, Any] = self._on_host(outputs, targets, arena)
        else:
            results = self._on_device(outputs, targets, arena)
        for name, target in targets.items():
            _deliver(results[name], target, arena)
        return {
            name: given[name] if name in given else self._handed(results[name], output.width)
            for name, output in outputs.items()
        }

    def all_hits(self, names: Sequence[str], max_hits: int | None) -> dict[str, Any]:
        """An element for each hit, and `offsets`."""
        arena = self.arena()
        if arena is None or arena.obstacle or max_hits is not None:
            arrays = self._fetch(names, {}, arena)
            results: dict[str, Any] = {"offsets": arrays["offsets"].view(np.int64)}
            for name in names:
                results[name] = self._made(name, arrays).reshape(
                    Output.of(name, (-1,), False).shape
                )
            if max_hits is not None:
                results = _first_hits(results, max_hits)
        else:
            results = {"offsets": arena.empty((self.batch.ray_count + 1,), "int64")}
            results["offsets"].view((1,), None).fill(0)
            ends = [("end", results["offsets"].view((self.batch.ray_count,), None, 1))]
            count = self._fill(ends, arena, None)
            outputs = {name: Output.of(name, (count,), self.has_origin) for name in names}
            results |= {name: self._new(output, arena) for name, output in outputs.items()}
            fields = [(outputs[name].field, results[name]) for name in names if name != "hit"]
            if count and "hit" in names:
                results["hit"].fill(1)
            if count and fields:
                self._fill(ends + fields, arena, self.progress)
        return {
            name: self._handed(results[name], (*results[name].shape, 1)[1])
            for name in (*names, "offsets")
        }

    def sparse_tally(self) -> list[Any]:
        entries = self.tally_entries()
        return [self._handed(entries[name], 1) for name in ("instance", "primitive", "rays")]

    def tally_entries(self) -> Array:
        """The daemon joins the entries of its slices on the host, wherever the rays lie."""
        return self._fetch(["tally"], {}, self.arena())["tally"].view(_TALLY_ENTRY)

    def on_host(self, name: str, shape: Shape) -> Array:
        """A result for the host to work on, wherever the rays lie."""
        return self._on_host({name: Output.of(name, shape, False)}, {}, self.arena())[name]

    def given(self, array: Array, out: Any = None) -> Any:
        """What the host has worked out: in `out`, or else where the batch's arguments lie."""
        if out is None:
            return self._handed(array, 1)
        target = checked("result", out, Output("", array.dtype.name, array.shape, 1))
        self.batch.note(out)
        _deliver(array, target, self.arena())
        return out

    def arena(self) -> Arena | None:
        """The device memory that results go to, if an argument lies on a device."""
        return None if self.batch.home is None else self.content.client._arena(self.batch.home[1])

    def _handed(self, result: Tensor | Array, width: int) -> Any:
        """As an array of the library that the batch's arguments have."""
        if self.batch.home is None:
            return result
        library, device = self.batch.home
        if not isinstance(result, Tensor):
            typed = result.view(dtype_in(library, result.dtype.name))
            result = to_device(self.content.client._arena(device), typed)
        return give(result, library, width)

    def _new(self, output: Output, arena: Arena) -> Tensor:
        assert self.batch.home
        return arena.empty(output.shape, dtype_in(self.batch.home[0], output.dtype))

    def _on_device(
        self, outputs: dict[str, Output], targets: dict[str, Tensor | Array], arena: Arena
    ) -> dict[str, Tensor]:
        results, fields = {}, []
        for name, output in outputs.items():
            target = targets.get(name)
            results[name] = target if isinstance(target, Tensor) else self._new(output, arena)
            fields.append((output.field, results[name]))
        if self.batch.ray_count:
            self._fill(fields, arena, self.progress)
        else:
            # Sums and tallies have elements even so.
            for result in results.values():
                result.fill(0)
        return results

    def _fill(self, targets: list[tuple[str, Tensor]], arena: Arena, progress: Progress) -> int:
        fields, arrays = [field for field, _ in targets], self._columns(arena)
        query = self.batch.query(fields=fields, **self.asked)
        for table in {"label", "face_tally"}.intersection(fields):
            query["instance_values"] = len(arrays), 1
            arrays.append([(self.content.table(table, arena), "Whole")])
        with reporting(progress) as report:
            return self.content.native.ask_on_device((query, arrays, arena), targets, report)

    def _on_host(
        self, outputs: dict[str, Output], targets: dict[str, Tensor | Array], arena: Arena | None
    ) -> dict[str, Array]:
        # The daemon's bytes go straight to the caller's arrays where they need no more work.
        plain = {
            "t",
            "primitive",
            "uv",
            "normal",
            "depth",
            "count",
            "material",
            "length",
            "winding",
        }
        plain |= set() if self.has_origin else {"point"}
        plain |= set() if "label" in outputs else {"instance"}
        direct = {
            name: target
            for name, target in targets.items()
            if name in plain and not isinstance(target, Tensor) and target.flags.c_contiguous
        }
        # The query may read the array that it is to write.
        read = [array for array in self.batch.arrays if not isinstance(array, DeviceColumn)]
        direct = {
            n: a for n, a in direct.items() if not any(np.may_share_memory(a, b) for b in read)
        }
        arrays = self._fetch(list(outputs), direct, arena)
        made = {name: self._made(name, arrays) for name in outputs if name not in direct}
        if not self.batch.rays_each:
            made = {name: np.zeros(output.shape) for name, output in outputs.items()}
        return direct | {name: array.reshape(outputs[name].shape) for name, array in made.items()}

    def _fetch(
        self, names: Sequence[str], direct: dict[str, Array], arena: Arena | None
    ) -> dict[str, Array]:
        query = self.batch.query(fields=[_FETCHED.get(name, name) for name in names], **self.asked)
        out = {name: array.reshape(-1).view(np.uint8) for name, array in direct.items()}
        with reporting(self.progress) as report:
            return self.content.native.ask((query, self._columns(arena), arena), out, report)

    def _columns(self, arena: Arena | None) -> list[Any]:
        columns = self.batch.arrays
        if arena is None or arena.obstacle:
            return [one.on_host() if isinstance(one, DeviceColumn) else one for one in columns]
        return [one.parts(arena) if isinstance(one, DeviceColumn) else one for one in columns]

    def _made(self, name: str, arrays: dict[str, Array]) -> Array:
        """A flat result from what the host fetched."""
        array = arrays[_FETCHED.get(name, name)]
        if name == "clear":
            return np.logical_not(array, out=array)
        if name == "label":
            if not self.content.labels.any():
                return np.zeros(len(array), np.int64)
            # Clipping takes NO_ID to the zero at the end.
            return np.asarray(np.append(self.content.labels, 0).take(array, mode="clip"))
        if name == "face_tally":
            entries, offsets = array.view(_TALLY_ENTRY), self.content.face_offsets()
            counts = np.zeros(offsets[-1], np.int64)
            counts[offsets[entries["instance"]] + entries["primitive"]] = entries["rays"]
            return counts
        return array


def _first_hits(results: dict[str, Array], max_hits: int) -> dict[str, Array]:
    """The results of `all_hits`, with at most `max_hits` for each ray."""
    counts = np.minimum(np.diff(results["offsets"]), max_hits)
    offsets = np.concatenate([[0], np.cumsum(counts)])
    kept = np.arange(offsets[-1]) + np.repeat((results["offsets"] - offsets)[:-1], counts)
    return {name: offsets if name == "offsets" else array[kept] for name, array in results.items()}


def _deliver(result: Tensor | Array, target: Tensor | Array, arena: Arena | None) -> None:
    """Copies a result to the caller's array, unless it was written there."""
    if result is target:
        return
    array = to_host(result) if isinstance(result, Tensor) else result
    if isinstance(target, Tensor):
        assert arena
        to_device(arena, array, target)
    else:
        target[...] = array.view(target.dtype)
