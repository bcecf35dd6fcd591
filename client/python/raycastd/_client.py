"""Clients."""

from __future__ import annotations

import atexit
import os
import threading
import warnings
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Literal
from weakref import WeakValueDictionary

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from . import _native
from ._arrays import Path, integer, number, point
from ._content import Content, MeshContent, Settings
from ._device import DeviceArray
from ._mesh import Instance, Instances, Mesh, upload_mesh
from ._moves import hides
from ._placing import upload_scene
from ._route import DEFAULT_PATIENCE, Route, start_daemon
from ._scene import Scene

_clients: WeakValueDictionary[int, Client] = WeakValueDictionary()
#: Clients that unpickling made. They stay, so that each of a worker's tasks does not connect anew.
_received: dict[Route, Client] = {}
_receiver: Client | None = None


@dataclass(frozen=True)
class Status:
    """A daemon's device and load."""

    version: str
    ready: bool
    device: str
    driver: str
    software: bool
    """The device is a CPU."""
    meshes: int
    scenes: int
    device_bytes: int
    """The device memory in use."""
    rays: int
    """Answered since the daemon started."""


class Client:
    """A daemon or a pool of them, from `connect` or `local`.

    Threads can share it, it goes on working in a forked child, and it can be pickled.
    """

    def __init__(self, route: Route, session: _native.Session | None) -> None:
        self._route, self._opened, self._closed = route, session, False
        self._contents: WeakValueDictionary[int, Content] = WeakValueDictionary()
        self._locks: dict[int, threading.RLock] = {}
        self._arenas: dict[int | None, _native.Arena] = {}
        _clients[id(self)] = self

    @property
    def _lock(self) -> threading.RLock:
        """Makes threads share the first connection and upload of what was unpickled.

        Each process has its own, so that a fork at any moment is safe.
        """
        return self._locks.setdefault(os.getpid(), threading.RLock())

    @property
    def _session(self) -> _native.Session:
        session = self._opened
        if session is None or self._closed:
            with self._lock:
                if self._closed:
                    raise ValueError("this client is closed")
                session = self._opened = self._opened or self._route.open()
        return session

    @property
    def _current_route(self) -> Route:
        """Its route, or that to the private daemon which it started for want of the first."""
        return self._route._replace(address=self.address)

    @property
    def address(self) -> str:
        """Where another process can `connect` to the same daemon."""
        return self._opened.address if self._opened else self._route.address

    def status(self) -> Status:
        """The device and load of the daemon, or of one daemon in a pool."""
        return Status(**self._session.status())

    def mesh(
        self,
        vertices: ArrayLike | Any,
        faces: ArrayLike | None = None,
        *,
        origin: ArrayLike | None = None,
        preset: Literal["default", "fast"] = "default",
        materials: ArrayLike | None = None,
    ) -> Mesh:
        """Uploads vertices of shape (V, 3) and faces of shape (F, 3), and builds their tree.

        One mesh of trimesh, Open3D or PyVista can take the place of both. Faces of shape (F, 4) are
        quads, each cut in two, or left as one triangle if it repeats a vertex. A hit's quad, or its
        PyVista cell, is `mesh.polygons[primitive]`.

        Coordinates are rounded to float32 relative to `origin`, which by default is chosen so that
        map coordinates keep their precision. The "fast" `preset` builds sooner and traces slower.
        `materials` is each given face's or cell's row in a table of `Materials`; 0 by default.
        """
        if preset not in ("default", "fast"):
            raise ValueError(f'preset is {preset!r}, not "default" or "fast"')
        return upload_mesh(self, vertices, faces, _origin(origin), preset == "fast", materials)

    def scene(
        self,
        instances: Iterable[Instance | Instances | Mesh | Scene] | Any,
        *,
        origin: ArrayLike | None = None,
        invalid: Literal["raise", "hide"] = "raise",
    ) -> Scene:
        """Uploads a scene. A bare mesh in the list is an instance that stays where it is.

        Meshes may be those of trimesh, Open3D or PyVista, and each object is uploaded once. In
        place of the list, a trimesh `Scene` or a PyVista `MultiBlock` gives its parts, by name.

        `origin` is as for `mesh`. A transform that is singular or not finite is refused, or with
        `invalid="hide"` leaves its instance unseen.
        """
        return upload_scene(self, instances, _origin(origin), hides(invalid))

    def empty(self, shape: int | Sequence[int], dtype: DTypeLike = "float32") -> DeviceArray:
        """CUDA memory with undefined content, which queries read and write with no copy."""
        sizes = [integer("shape", size) for size in np.atleast_1d(shape).tolist()]
        return DeviceArray(self._arena(None).empty(sizes, np.dtype(dtype).name))

    def _arena(self, device: int | None) -> _native.Arena:
        """Its memory on that CUDA device, or by default on the daemon's."""
        if (arena := self._arenas.get(device)) is not None:
            return arena
        with self._lock:
            arena = self._session.arena(device)
            is_new = arena.device not in self._arenas
            arena = self._arenas[device] = self._arenas.setdefault(arena.device, arena)
        if is_new and arena.obstacle:
            message = f"CUDA arrays go through the host, which is slow: {arena.obstacle}"
            warnings.warn(message, RuntimeWarning, stacklevel=2)
        return arena

    def load(self, path: Path) -> Mesh | Scene:
        """Reads and uploads an OBJ, PLY, STL, OFF, 3MF or glTF file.

        The result is a `Scene` if the file places meshes with nodes, and otherwise a `Mesh`.
        """
        parts, nodes, names = _native.read_model(path, False)
        meshes = []
        for vertices, faces, polygons, materials, objects in parts:
            settings = Settings(
                len(polygons),
                None,
                False,
                polygons,
                objects,
                materials if materials.any() else None,
                tuple(names),
            )
            uploaded = self._session.mesh(vertices, (faces, settings.material_ids), None, False)
            meshes.append(Mesh(MeshContent(self, settings, uploaded)))
        if not nodes:
            return meshes[0]
        return self.scene(Instance(meshes[mesh], matrix, name=name) for mesh, matrix, name in nodes)

    def close(self) -> None:
        """Closes its meshes and scenes, disconnects, and stops the daemon if it is private."""
        self._closed = True
        if _received.get(self._route) is self:
            _received.pop(self._route, None)
        contents = (reference() for reference in self._contents.valuerefs())
        uploads = [content.uploaded for content in contents if content and content.uploaded]
        # Closing a spare handle last sends all the releases at once.
        spare = uploads[0].duplicate() if uploads else None
        for uploaded in uploads:
            uploaded.close(False)
        if spare is not None:
            spare.close(True)
        self._opened = None
        self._arenas.clear()

    def __enter__(self) -> Client:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __reduce__(self) -> tuple[Callable[[Route], Client], tuple[Route]]:
        return _receive, (self._current_route,)

    def __repr__(self) -> str:
        return f"<raycastd.Client of {self.address}>"


def connect(
    address: str | None = None,
    *,
    token: str | None = None,
    token_file: Path | None = None,
    tls_ca: Path | None = None,
    tls_name: str | None = None,
    client_cert: Path | None = None,
    client_key: Path | None = None,
    patience: float = DEFAULT_PATIENCE,
) -> Client:
    """Connects to a running daemon, or raises `UnavailableError` if none answers.

    `address` is HOST:PORT, https://HOST:PORT or unix:PATH; by default RAYCASTD_SERVER, or else
    127.0.0.1:50151. A name with several addresses is a pool, as are several joined by commas.

    `token`, or the text of `token_file`, is the bearer token. `tls_ca` is a PEM file of authorities
    to trust instead of the system's, `tls_name` the name to expect in the daemon's certificate, and
    `client_cert` and `client_key` are PEM files for mutual TLS. All but `token` default to the
    variables that `raycast` reads, such as RAYCASTD_TOKEN_FILE.

    Later calls retry for up to `patience` seconds while the daemon is away, silent or full. If it
    is given, connecting waits as long for a daemon to start; otherwise it fails at once.
    """
    waits = patience is not DEFAULT_PATIENCE
    patience = float(number("patience", patience))
    if not patience >= 0:
        raise ValueError(f"patience is {patience}, not a number of seconds")
    for name, text in (("address", address), ("token", token), ("tls_name", tls_name)):
        if not isinstance(text, str | None):
            raise TypeError(f"{name} must be a string, not {type(text).__name__}")
    route = Route(
        address or os.environ.get("RAYCASTD_SERVER") or _native.DEFAULT_ADDRESS,
        _absolute(token_file),
        _absolute(tls_ca),
        tls_name,
        _absolute(client_cert),
        _absolute(client_key),
        patience,
    )
    session = route.open(token, waits=waits)
    return Client(route._replace(address=session.address), session)


def local(*, device: str | int | None = None, flags: Sequence[Path | int] = ()) -> Client:
    """Starts a private daemon, which ends with its client or with this process.

    `device` is "auto", "gpu", "cpu", or an index or name from `raycastd devices`. `flags` are more
    arguments for the daemon, such as `["--device-memory", "4GiB"]`.
    """
    if isinstance(flags, str):
        raise TypeError("flags must be a list of strings, not one string")
    given = flags if device is None else ("--device", str(device), *flags)
    arguments = tuple(str(flag) if isinstance(flag, int) else os.fspath(flag) for flag in given)
    session = start_daemon(arguments)
    return Client(Route(session.address, private=arguments), session)


def receive_on(client: Client | None) -> None:
    """Makes meshes and scenes that this process unpickles from now on use `client`.

    This gives each worker of a cluster a daemon of its own. `None` goes back to the address that
    each was pickled with.
    """
    global _receiver
    if not isinstance(client, Client | None):
        raise TypeError(f"client must be a Client or None, not {type(client).__name__}")
    _receiver = client


def _receive(route: Route) -> Client:
    if _receiver is not None:
        return _receiver
    for client in _open_clients():
        if client._opened and route in (client._route, client._current_route):
            return client
    return _received.setdefault(route, Client(route, None))


def _open_clients() -> list[Client]:
    clients = (reference() for reference in _clients.valuerefs())
    return [client for client in clients if client is not None and not client._closed]


@atexit.register
def _close_clients() -> None:
    # Python need not finalise objects at exit, and shared daemons would hold their geometry on.
    for client in _open_clients():
        client.close()


def _origin(origin: ArrayLike | None) -> list[float] | None:
    return None if origin is None else point("origin", origin)


def _absolute(path: Path | None) -> str | None:
    return None if path is None else os.path.abspath(path)
