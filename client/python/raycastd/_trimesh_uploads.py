"""The daemon's copy of each trimesh mesh, kept up to date for as long as the mesh lives."""

import weakref
from typing import Any, NamedTuple

import numpy as np

from . import Client, Mesh


class _Upload(NamedTuple):
    handle: Mesh
    #: trimesh's hash of the vertices and faces, by which it renews its own caches.
    version: int
    vertex_count: int


#: By `id`, since a mesh's hash changes with it. Nothing is stored on the mesh, which can therefore
#: be copied and pickled as before.
_uploads: dict[int, dict[Client, _Upload]] = {}


def uploaded(mesh: Any, client: Client) -> Mesh:
    """The mesh as it is now. If only vertices have moved, only they are sent."""
    if id(mesh) not in _uploads:
        weakref.finalize(mesh, _uploads.pop, id(mesh), None).atexit = False
    copies = _uploads.setdefault(id(mesh), {})
    last, version = copies.get(client), hash(mesh)
    if last and last.version == version:
        return last.handle
    vertices, faces = np.asarray(mesh.vertices), np.asarray(mesh.faces)
    if last and last.vertex_count == len(vertices) and np.array_equal(last.handle.faces, faces):
        handle = last.handle.refit(vertices)
    else:
        handle = client.mesh(vertices, faces)
    copies[client] = _Upload(handle, version, len(vertices))
    return handle
