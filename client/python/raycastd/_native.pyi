"""The Rust client and file readers. Every array is flat, contiguous and aligned."""

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias, final

from ._arrays import Array, Path

_Vector: TypeAlias = Sequence[float]
_Progress: TypeAlias = Callable[[int, int], object] | None
_MeshParts: TypeAlias = tuple[Array, Array, Array, list[tuple[str, int, int]]]

VERSION: str
DEFAULT_ADDRESS: str
FIELD_WIDTHS: dict[str, int]
DEFAULT_FIELDS: list[str]

@final
class Session:
    @staticmethod
    def connect(
        address: str,
        token: str | None,
        tls: tuple[str | None, str | None, tuple[str, str] | None] | None,
        patience: float,
    ) -> Session: ...
    @staticmethod
    def local(program: str, flags: Sequence[str]) -> Session: ...
    @property
    def address(self) -> str: ...
    def status(self) -> dict[str, Any]: ...
    def mesh(self, vertices: Array, faces: Array, origin: _Vector | None, fast: bool) -> Handle: ...
    def scene(
        self,
        meshes: Sequence[Handle],
        numbers: Array,
        transforms: Array,
        masks: Array,
        origin: _Vector | None,
    ) -> Handle: ...

@final
class Handle:
    @property
    def origin(self) -> _Vector: ...
    @property
    def bounds(self) -> Sequence[_Vector] | None: ...
    def vertices(self) -> Array: ...
    def faces(self) -> Array: ...
    def face_normals(self) -> Array: ...
    def refit(self, vertices: Array) -> Handle: ...
    def duplicate(self) -> Handle: ...
    def close(self, flush: bool) -> None: ...
    def ask(
        self, query: dict[str, Any], arrays: Sequence[Array], progress: _Progress
    ) -> dict[str, Array]: ...

def read_model(
    path: Path, flatten: bool
) -> tuple[list[_MeshParts], list[tuple[int, Sequence[_Vector], str]]]: ...
def read_rays(path: Path) -> Array: ...
def read_points(path: Path) -> Array: ...
