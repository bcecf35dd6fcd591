"""Ray queries against triangle meshes on a GPU.

>>> import raycastd
>>> client = raycastd.local()
>>> mesh = client.mesh([[0, 0, 1], [1, 0, 1], [0, 1, 1]], [[0, 1, 2]])
>>> float(mesh.closest([0.25, 0.25, 0], [0, 0, 1]).t)
1.0
"""

from . import _native, _sensors
from ._arguments import Poses
from ._check import MeshCheck, ParityWarning
from ._client import Client, Status, connect, local, receive_on
from ._device import DeviceArray
from ._errors import DeniedError, Error, ExhaustedError, UnavailableError
from ._files import read_mesh, read_points, read_rays
from ._geometry import Geometry
from ._hits import NO_ID, Hits, Paths
from ._materials import Materials
from ._mesh import Instance, Instances, Mesh
from ._preview import Preview
from ._scene import Scene
from ._sensors import *  # noqa: F403  # Its own list names the sources.

__version__ = _native.VERSION

__all__ = [
    "NO_ID",
    "Client",
    "DeniedError",
    "DeviceArray",
    "Error",
    "ExhaustedError",
    "Geometry",
    "Hits",
    "Instance",
    "Instances",
    "Materials",
    "Mesh",
    "MeshCheck",
    "ParityWarning",
    "Paths",
    "Poses",
    "Preview",
    "Scene",
    "Status",
    "UnavailableError",
    "connect",
    "local",
    "read_mesh",
    "read_points",
    "read_rays",
    "receive_on",
]
__all__ += _sensors.__all__
