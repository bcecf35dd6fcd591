"""CUDA arrays: taking those of any library, and giving ours to one."""

import sys
from typing import Any, NoReturn

import numpy as np
from numpy.typing import NDArray

from ._native import Arena, Tensor

_CUDA, _CUDA_MANAGED = 2, 13
#: DLPack's number for the stream on which the native module copies.
_LEGACY_STREAM = 1
_ON_HOST = frozenset([np.ndarray, list, tuple, int, float, type(None)])


class DeviceArray:
    """Memory on a GPU that the daemon reads and writes in place, from `Client.empty`.

    Use it through your own library, as in `torch.from_dlpack(array)`; that copies nothing.
    """

    def __init__(self, tensor: Tensor) -> None:
        self._tensor = tensor

    @property
    def shape(self) -> tuple[int, ...]:
        """The size of each axis."""
        return self._tensor.shape

    @property
    def dtype(self) -> np.dtype[Any]:
        """The type of its numbers."""
        return np.dtype(self._tensor.dtype)

    def __dlpack__(self, **options: Any) -> object:
        return self._tensor.to_dlpack()

    def __dlpack_device__(self) -> tuple[int, int]:
        return _CUDA, self._tensor.device

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        data = self._tensor.lend(), False
        return {"shape": self.shape, "typestr": self.dtype.str, "data": data, "version": 3}

    def __array__(self, dtype: object = None, copy: object = None) -> NoReturn:
        raise TypeError(
            "a DeviceArray lies on a GPU; copy it to the host through your own library, "
            "as in torch.from_dlpack(array).cpu()"
        )

    def __repr__(self) -> str:
        return f"<raycastd.DeviceArray of {self.dtype}, shape {self.shape}>"


def is_on_device(value: Any) -> bool:
    if type(value) in _ON_HOST:
        return False
    if hasattr(value, "__dlpack_device__"):
        return value.__dlpack_device__()[0] in (_CUDA, _CUDA_MANAGED)
    return hasattr(value, "__cuda_array_interface__")


def take(name: str, value: Any) -> Tensor:
    """The array where it lies. The native module's copies will wait for the work that makes it."""
    try:
        if isinstance(value, DeviceArray):
            # It knows nothing of the streams on which other libraries write it.
            value._tensor.wait_for_device()
            return value._tensor
        if hasattr(value, "__dlpack__"):
            return Tensor.from_dlpack(value.__dlpack__(stream=_LEGACY_STREAM))
        entries = value.__cuda_array_interface__
        dtype, strides = np.dtype(entries["typestr"]), entries.get("strides")
        if entries.get("mask") is not None or any(step % dtype.itemsize for step in strides or ()):
            raise ValueError("it has a mask, or strides that are not whole numbers")
        steps = strides and [step // dtype.itemsize for step in strides]
        address, stream = entries["data"][0], entries.get("stream")
        return Tensor.from_interface(value, address, dtype.name, entries["shape"], steps, stream)
    except (BufferError, RuntimeError, ValueError) as error:
        # Such as a tensor that needs gradients.
        raise TypeError(f"{name} cannot be read as an array: {error}") from error


def library_of(value: object) -> str:
    """The name of the module whose arrays results are to be."""
    for base in type(value).__mro__:
        name = base.__module__.partition(".")[0]
        if name in ("torch", "cupy", "warp", "jax", "jaxlib"):
            return "jax" if name == "jaxlib" else name
    return "raycastd"


def dtype_in(library: str, dtype: str) -> str:
    """PyTorch neither computes nor indexes with uint32, so it gets the same bits as int32."""
    return "int32" if library == "torch" and dtype == "uint32" else dtype


def give(tensor: Tensor, library: str, width: int) -> Any:
    """An array of `library`. For Warp, the last axis of a `width` over one is a vector's."""
    if library == "raycastd":
        return DeviceArray(tensor)
    module = sys.modules[library]
    if library == "jax":
        return module.numpy.from_dlpack(DeviceArray(tensor))
    if library == "torch":
        # Given a bare capsule, it does not look up its stream, for which nothing has to wait.
        return module.from_dlpack(tensor.to_dlpack())
    if library != "warp":
        return module.from_dlpack(DeviceArray(tensor))
    # Warp has no arrays without an axis.
    if len(tensor.shape) == (width > 1):
        tensor = tensor.view((1, *tensor.shape), None)
    if width == 1:
        return module.from_dlpack(tensor.to_dlpack())
    vector = f"vec{width}{'d' if tensor.dtype == 'float64' else 'f'}"
    return module.from_dlpack(tensor.to_dlpack(), getattr(module, vector, None))


def to_host(tensor: Tensor) -> NDArray[Any]:
    """A copy with the same strides."""
    size, start = tensor.extent
    span = np.empty(size, np.uint8)
    if size:
        tensor.read(span)
    # A bfloat16 is the upper half of a float32.
    dtype = np.dtype("uint16" if tensor.dtype == "bfloat16" else tensor.dtype)
    strides = [step * dtype.itemsize for step in tensor.strides] if size else None
    array: NDArray[Any] = np.ndarray(tensor.shape, dtype, span, start, strides)
    return (array.astype(np.uint32) << 16).view(np.float32) if tensor.dtype == "bfloat16" else array


def to_device(arena: Arena, array: NDArray[Any], target: Tensor | None = None) -> Tensor:
    """A copy in `target`, or else in new memory."""
    if array.dtype.itemsize > 8 or not array.dtype.isnative:
        array = array.astype(np.float64)
    tensor = arena.empty(array.shape, array.dtype.name) if target is None else target
    if array.size:
        tensor.write(np.ascontiguousarray(array).reshape(-1).view(np.uint8))
    return tensor
