"""What handles and scenes share: the geometry itself, and its upload."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from . import _native
from ._arrays import Array, flat
from ._broadcast import Argument, DeviceArgument, on_host, snapshots
from ._device import to_device, to_host
from ._native import Arena, Tensor

if TYPE_CHECKING:
    from ._client import Client


class Content(ABC):
    """Geometry that a daemon holds for as long as this object lives and its client is open.

    One that was unpickled uploads itself when first used, so a process that only passes it on, as a
    scheduler does, needs no daemon. A pickle holds it once, however many scenes refer to it.
    """

    #: Of each instance.
    labels: Array
    #: The CUDA device that has its vertices or transforms, if the host does not.
    device: int | None = None

    def __init__(self, client: Client, uploaded: _native.Handle | None = None) -> None:
        self.client, self.uploaded = client, uploaded
        self.tables: dict[str, Tensor] = {}
        client._contents[id(self)] = self

    @property
    def native(self) -> _native.Handle:
        if self.uploaded is None:
            with self.client._lock:
                if self.uploaded is None:
                    self.uploaded = self._upload()
        return self.uploaded

    def face_offsets(self) -> Array:
        return np.concatenate([[0], np.cumsum(self.face_counts(), dtype=np.int64)])

    def table(self, field: str, arena: Arena) -> Tensor:
        """What a device needs of each instance for a "label" or a "face_tally"."""
        if field not in self.tables:
            self.tables[field] = to_device(
                arena, self.labels if field == "label" else self.face_offsets()
            )
        return self.tables[field]

    def material_count(self) -> int:
        """The rows that a table of materials needs."""
        return max((mesh.material_count() for mesh in self.parts()), default=1)

    @abstractmethod
    def parts(self) -> Sequence[MeshContent]:
        """Its distinct meshes."""

    def part_numbers(self) -> Array:
        """Each instance's mesh among the `parts`."""
        return np.zeros(1, np.int64)

    @abstractmethod
    def face_counts(self) -> Array:
        """The faces of each instance."""

    @abstractmethod
    def _upload(self) -> _native.Handle:
        """Sends the geometry to the client's daemon."""


class Settings(NamedTuple):
    """What a mesh has besides vertices and faces. A refit keeps it."""

    face_count: int
    #: As the caller set it.
    origin: Sequence[float] | None = None
    fast: bool = False
    polygons: Array | None = None
    #: Each object's name, first face and end.
    objects: Sequence[tuple[str, int, int]] = ()
    #: `None` if all are zero.
    materials: Array | None = None
    material_names: tuple[str, ...] = ()

    @property
    def material_ids(self) -> Array:
        """As the native module takes them."""
        return flat(np.empty(0) if self.materials is None else self.materials, np.uint32)


class Triangles(NamedTuple):
    """A mesh as it is traced, in flat arrays."""

    vertices: Array
    faces: Array
    origin: Sequence[float]


class MeshContent(Content):
    labels = np.zeros(1, np.int64)
    #: Snapshots on a device, which the native handle reads in place of arrays of its own.
    _device_vertices: Tensor | None = None
    _device_faces: Tensor | None = None

    def __init__(
        self, client: Client, settings: Settings, source: _native.Handle | Triangles
    ) -> None:
        self.settings = settings
        #: What has been found out about its faces. Its refits share this.
        self.findings: dict[str, Any] = {}
        self._copied = source if isinstance(source, Triangles) else None
        super().__init__(client, None if isinstance(source, Triangles) else source)

    @classmethod
    def on_device(
        cls, client: Client, settings: Settings, arena: Arena, arrays: list[Tensor]
    ) -> MeshContent:
        """Of snapshots of the vertices and faces."""
        uploaded = client._session.mesh_on_device(
            arena, arrays, settings.material_ids, settings.origin, settings.fast
        )
        content = cls(client, settings, uploaded)
        content._device_vertices, content._device_faces = arrays
        content.device = arrays[0].device
        return content

    def vertices(self) -> Array:
        if self._device_vertices is None:
            return self._copied.vertices if self._copied else self.native.vertices()
        origin = np.array(self.native.origin)
        relative = (to_host(self._device_vertices) - origin).astype(np.float32)
        return flat(relative + origin if origin.any() else relative)

    def faces(self) -> Array:
        if self._device_faces is not None:
            return flat(to_host(self._device_faces), np.uint32)
        return self._copied.faces if self._copied else self.native.faces()

    def face_normals(self) -> Array:
        copy = (
            self
            if self.device is None
            else MeshContent(self.client, self.settings, self._triangles())
        )
        return copy.native.face_normals()

    def face_counts(self) -> Array:
        return np.array([self.settings.face_count])

    def material_count(self) -> int:
        if "materials" not in self.findings:
            self.findings["materials"] = int(self.settings.material_ids.max(initial=0)) + 1
        return int(self.findings["materials"])

    def parts(self) -> Sequence[MeshContent]:
        return [self]

    def refit(self, vertices: Argument) -> MeshContent:
        content = self._refitted(vertices)
        content.findings = self.findings
        return content

    def _refitted(self, vertices: Argument) -> MeshContent:
        device = vertices.device if isinstance(vertices, DeviceArgument) else self.device
        if device is not None and not (arena := self.client._arena(device)).obstacle:
            [(snapshot, _)] = snapshots(vertices, vertices.shape, arena)
            content = MeshContent(
                self.client, self.settings, self.native.refit_on_device(arena, snapshot)
            )
            content._device_vertices, content._device_faces = snapshot, self._device_faces
            content.device = device
            return content
        array = flat(on_host(vertices).array)
        if self._copied and len(array) == len(self._copied.vertices):
            # A copy is uploaded with its origin fixed, which the new mesh must not inherit.
            uploaded = self._send(self._copied._replace(vertices=array), self.settings.origin)
        else:
            uploaded = self.native.refit(array)
        return MeshContent(self.client, self.settings, uploaded)

    def on(self, client: Client) -> MeshContent:
        """The same mesh in the daemon of `client`."""
        if client is self.client:
            return self
        return MeshContent(client, self.settings, self._triangles())

    def _triangles(self) -> Triangles:
        return self._copied or Triangles(self.vertices(), self.faces(), self.native.origin)

    def _upload(self) -> _native.Handle:
        assert self._copied
        return self._send(self._copied, self._copied.origin)

    def _send(self, triangles: Triangles, origin: Sequence[float] | None) -> _native.Handle:
        # Arrays that travelled outside the pickle, as Dask sends them, may lie unaligned.
        faces = flat(triangles.faces, np.uint32), self.settings.material_ids
        return self.client._session.mesh(
            flat(triangles.vertices), faces, origin, self.settings.fast
        )

    def __reduce__(self) -> tuple[Any, ...]:
        return MeshContent, (self.client, self.settings, self._triangles())


class Placings(NamedTuple):
    """A scene's instances, a column for each of their attributes."""

    #: Into the scene's list of distinct meshes.
    meshes: Array
    #: Of shape (N, 3, 4); `None` where only the native handle has them.
    transforms: Array | None
    masks: Array
    labels: Array
    names: tuple[str, ...]
    #: `None` if no instance has one.
    worlds: Array | None = None


class SceneContent(Content):
    def __init__(
        self,
        client: Client,
        meshes: list[MeshContent],
        placings: Placings,
        origin: Sequence[float] | None,
        hides_invalid: bool = False,
    ) -> None:
        self.meshes, self.placings, self._origin = meshes, placings, origin
        self.labels, self.hides_invalid = placings.labels, hides_invalid
        #: The meshes that the first scene of a line of refits had.
        self.first_meshes = meshes
        super().__init__(client)

    def face_counts(self) -> Array:
        counts = np.array([mesh.settings.face_count for mesh in self.meshes], np.int64)
        return counts.take(self.placings.meshes)

    def parts(self) -> Sequence[MeshContent]:
        return self.meshes

    def part_numbers(self) -> Array:
        return self.placings.meshes

    def transforms(self) -> Array:
        """Of shape (N, 3, 4)."""
        if self.placings.transforms is not None:
            return self.placings.transforms
        if self.device is None:
            return self.native.transforms().reshape(-1, 3, 4)
        return to_host(self.merged()[1])[:, :12].reshape(-1, 3, 4)

    def merged(self) -> tuple[_native.Handle, Tensor]:
        """The same scene with all its transforms in one array on its device, and that array."""
        arena = self.client._arena(self.device)
        room = arena.empty((len(self.labels), 13), "float64")
        return self.native.merge(arena, room), room

    def _upload(self) -> _native.Handle:
        return self.send([])

    def send(self, runs: Sequence[tuple[int, Arena, list[tuple[Tensor, str]]]]) -> _native.Handle:
        """Each of the `runs` has snapshots of the transforms from an instance on."""
        numbers, _, masks, _, _, worlds = self.placings
        columns = (
            flat(numbers, np.uint32),
            flat(self.transforms(), np.float64),
            flat(masks, np.uint32),
            flat(np.empty(0) if worlds is None else worlds, np.uint32),
        )
        meshes = [mesh.native for mesh in self.meshes]
        return self.client._session.scene(meshes, columns, runs, self._origin, self.hides_invalid)

    def __reduce__(self) -> tuple[Any, ...]:
        placings = self.placings._replace(transforms=self.transforms())
        origin = self._origin if self.device is None else self.native.origin
        return SceneContent, (self.client, self.meshes, placings, origin, self.hides_invalid)
