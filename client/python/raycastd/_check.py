"""Whether a mesh has an inside."""

import warnings
from typing import NamedTuple

import numpy as np

from . import _native
from ._arrays import flat
from ._content import Content, MeshContent


class MeshCheck(NamedTuple):
    """From `Mesh.check`. Vertices at one position count as one."""

    closed: bool
    """It has faces, no boundary edges and no duplicates, as the rule "parity" needs."""
    oriented: bool
    """Faces that share an edge agree on which side is their front, as "winding" needs."""
    boundary_edges: int
    """The edges that border an odd number of faces, as around a hole."""
    duplicate_faces: int
    """The faces that have the corners of an earlier one, in any order."""
    shells: int
    """The groups of faces that edges connect."""


class ParityWarning(UserWarning):
    """No rule was named, and the default, "parity", means little for the mesh."""


def check(mesh: MeshContent) -> MeshCheck:
    return MeshCheck(*_native.check_mesh(flat(mesh.vertices()), flat(mesh.faces(), np.uint32)))


def warn_of_parity(content: Content) -> None:
    """Looks at each mesh once, and not again at its refits."""
    new = [mesh for mesh in content.parts() if "parity" not in mesh.findings]
    found = [mesh.findings.setdefault("parity", check(mesh)) for mesh in new]
    edges, faces = (
        sum(one.boundary_edges for one in found),
        sum(one.duplicate_faces for one in found),
    )
    if edges or faces:
        message = (
            f"with {edges:,} boundary edges and {faces:,} duplicate faces, parity may not tell the "
            'inside. Use rule="winding" for holes, overlaps and faces doubled alike, or '
            'rule="enclosed" for faces that point any way'
        )
        warnings.warn(message, ParityWarning, stacklevel=4)
