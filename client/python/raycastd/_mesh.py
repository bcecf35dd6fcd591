"""Meshes, and their placings."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import TYPE_CHECKING, Any, cast

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _foreign
from ._arguments import Poses, Transforms, table, transforms
from ._arrays import U32_MAX, Array, flat, frozen, reals, refuse_bools, words
from ._broadcast import DeviceArgument, on_host, snapshots
from ._check import MeshCheck, check
from ._content import MeshContent, Settings
from ._device import is_on_device, take
from ._geometry import Geometry
from ._handle import remembered

if TYPE_CHECKING:
    from ._client import Client


class Mesh(Geometry):
    """Triangles, from `Client.mesh` or `Client.load`. It can be queried like a scene."""

    @property
    def _content(self) -> MeshContent:
        return cast(MeshContent, super()._content)

    @property
    @remembered
    def vertices(self) -> NDArray[np.float32 | np.float64]:
        """As they are traced, in world space: shape (V, 3), float64 unless the origin is zero."""
        return frozen(self._content.vertices().reshape(-1, 3))

    @property
    @remembered
    def faces(self) -> NDArray[np.uint32]:
        """Shape (F, 3), as uploaded. Quads have been cut; see `polygons`."""
        return frozen(self._content.faces().reshape(-1, 3))

    @property
    @remembered
    def face_normals(self) -> NDArray[np.float32]:
        """Shape (F, 3): unit normals, or zero for a face with no area."""
        return frozen(self._content.face_normals().reshape(-1, 3))

    @property
    def instances(self) -> tuple[Instance]:
        """The mesh itself, where it is."""
        return (Instance(self, np.eye(4)),)

    @property
    def names(self) -> tuple[str, ...]:
        """The names of the objects in its file; see `objects`."""
        return tuple(name for name, _, _ in self._content.settings.objects)

    @property
    @remembered
    def objects(self) -> NDArray[np.int32]:
        """For each face, the index of its object in `names`, or -1 if it is in none."""
        objects = np.full(self._content.settings.face_count, -1, np.int32)
        for index, (_, first, end) in enumerate(self._content.settings.objects):
            objects[first:end] = index
        return frozen(objects)

    @property
    @remembered
    def polygons(self) -> NDArray[np.uint32]:
        """For each face, the number of the quad, PyVista cell or file's polygon it was cut from."""
        polygons, count = self._content.settings.polygons, self._content.settings.face_count
        return frozen(np.arange(count, dtype=np.uint32) if polygons is None else polygons)

    def check(self) -> MeshCheck:
        """Whether it is closed and oriented, and what keeps it from that."""
        return check(self._content)

    def _triangles(self) -> Array:
        return self.vertices[self.faces]

    def refit(self, vertices: ArrayLike) -> Mesh:
        """A new mesh with the same faces and these vertices, which are all that is sent.

        From a CUDA array it keeps this mesh's origin, and is built with its first query, which then
        reports a vertex that is not finite.
        """
        return Mesh(self._content.refit(table("vertices", vertices)))


def upload_mesh(
    client: Client,
    vertices: Any,
    faces: ArrayLike | None,
    origin: Sequence[float] | None,
    fast: bool,
    materials: ArrayLike | None = None,
) -> Mesh:
    vertices, faces, polygons, count = _triangulated(vertices, faces)
    arrays = [table("vertices", vertices), table("faces", faces)]
    settings = Settings(arrays[1].shape[0], origin, fast, polygons)
    if materials is not None:
        ids = words("materials", materials)
        if ids.shape not in ((), (count,)):
            raise ValueError(
                f"materials must have shape ({count},), one for each face, not {ids.shape}"
            )
        ids = np.broadcast_to(ids, count)
        settings = settings._replace(materials=ids.copy() if polygons is None else ids[polygons])
    devices = [array.device for array in arrays if isinstance(array, DeviceArgument)]
    if devices and not (arena := client._arena(devices[0])).obstacle:
        copies = [snapshots(array, array.shape, arena)[0][0] for array in arrays]
        return Mesh(MeshContent.on_device(client, settings, arena, copies))
    corners = flat(words("faces", on_host(arrays[1]).array), np.uint32)
    uploaded = client._session.mesh(
        flat(on_host(arrays[0]).array), (corners, settings.material_ids), origin, fast
    )
    return Mesh(MeshContent(client, settings, uploaded))


def _triangulated(vertices: Any, faces: Any) -> tuple[Any, Any, Array | None, int]:
    """Vertices, triangles, the caller's polygon for each if any were cut, and how many it gave."""
    cells, cell_count = None, 0
    is_foreign = _foreign.is_mesh(vertices) and not isinstance(vertices, Geometry)
    if is_foreign and faces is None:
        vertices, faces, cells, cell_count = _foreign.polygons_of(vertices)
    elif is_foreign or faces is None:
        hint = "; give a scene to Client.scene" if _foreign.is_scene(vertices) else ""
        raise TypeError(
            "give either vertices and faces, or one mesh of trimesh, Open3D or PyVista, not "
            f"{type(vertices).__name__} {'alone' if faces is None else 'and faces'}{hint}"
        )
    faces = faces if is_on_device(faces) else reals("faces", faces)
    array = take("faces", faces) if is_on_device(faces) else faces
    refuse_bools("faces", array)
    shape = array.shape
    if shape != (0,) and shape[1:] not in ((3,), (4,)):
        raise ValueError(f"faces must have shape (N, 3) or (N, 4), not {shape}")
    if shape[1:] == (4,):
        faces, quads = _foreign.cut_quads(reals("vertices", vertices), reals("faces", faces))
        cells = quads if cells is None else cells[quads]
    return vertices, faces, cells, cell_count or shape[0]


@dataclass(frozen=True, eq=False)
class Instance:
    """A mesh placed in a scene. A scene in its place is joined into one mesh.

    Either may be one of trimesh, Open3D or PyVista, which is read when the scene is made.

    `transform` is an invertible 4 x 4 or 3 x 4 affine matrix from the mesh's space to the world, or
    `Poses` of one; by default the mesh stays where it is. A query sees the instance if its own mask
    shares a bit with `mask`, and unless it is of another `world`. Hits on it have its integer
    `label`, and `name` is listed in `Scene.names`.
    """

    mesh: Geometry | Any
    transform: Transforms | None = None
    _: KW_ONLY
    mask: int = U32_MAX
    label: int = 0
    name: str = ""
    world: int | None = None

    def __post_init__(self) -> None:
        # A loop may fill one matrix again for each instance.
        if isinstance(self.transform, Poses):
            matrices = on_host(transforms("transform", self.transform))
            object.__setattr__(self, "transform", matrices.array.reshape(*matrices.shape, 3, 4))
        if self.transform is not None:
            matrix = reals("transform", cast(ArrayLike, self.transform))
            object.__setattr__(self, "transform", frozen(matrix.copy()))


@dataclass(frozen=True, eq=False)
class Instances:
    """An instance of one mesh for each element of the arrays, which broadcast together.

    `transforms` have shape (..., 4, 4) or (..., 3, 4), or are `Poses`. The rest are as for an
    `Instance`, and a world of -1 is none. The arrays are read when a scene is made, in which the
    instances are numbered on in C order.
    """

    mesh: Geometry | Any
    transforms: Transforms
    masks: ArrayLike | None = None
    labels: ArrayLike | None = None
    worlds: ArrayLike | None = None
