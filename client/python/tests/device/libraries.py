"""Each array library, behind the same two verbs."""

import importlib

import numpy as np

import raycastd
from raycastd import _device


class Lent:
    """An array that has only `__cuda_array_interface__`."""

    def __init__(self, owner, array, offset):
        self.owner = owner
        address = owner.__cuda_array_interface__["data"][0] + offset
        self.__cuda_array_interface__ = array.__array_interface__ | {"data": (address, False)}


class Library:
    def __init__(self, name):
        self.name = name
        if name == "interface":
            # Another client's memory is as foreign as any library's.
            self.module = raycastd.local()
        else:
            self.module = importlib.import_module(name)
        if name == "jax":
            self.module.config.update("jax_enable_x64", True)
        if name == "warp":
            self.module.init()

    def put(self, value, pick=...):
        """`value[pick]` on the device, as a strided view where the library has those."""
        array = np.array(value, order="C")
        if self.name == "interface":
            owner = self.module.empty(array.shape, array.dtype)
            _device.to_device(None, array, owner._tensor)
            return Lent(owner, array[pick], array[pick].ctypes.data - array.ctypes.data)
        if self.name == "torch":
            return self.module.from_numpy(array).cuda()[pick]
        if self.name == "warp":
            whole = self.module.from_numpy(
                array, self.module.dtype_from_numpy(array.dtype), array.shape
            )
            return whole if pick is ... else whole[pick]
        return (self.module.numpy if self.name == "jax" else self.module).asarray(array)[pick]

    def get(self, array):
        """Checks that it is an array of this library on a device."""
        assert _device.is_on_device(array)
        assert _device.library_of(array) == self.name.replace("interface", "raycastd")
        if self.name == "interface":
            return _device.to_host(_device.take("array", array))
        if self.name == "torch":
            return array.cpu().numpy()
        return {"warp": lambda: array.numpy(), "cupy": lambda: array.get()}.get(
            self.name, lambda: np.array(array)
        )()

    def assert_same(self, found, expected):
        """The same bits, in an array or in each field of `Hits`."""
        if isinstance(expected, raycastd.Hits):
            assert list(vars(found)) == list(vars(expected))
            found, expected = tuple(vars(found).values()), tuple(vars(expected).values())
        if isinstance(expected, tuple):
            for pair in zip(found, expected, strict=True):
                self.assert_same(*pair)
            return
        array = self.get(found)
        assert array.shape == expected.shape
        assert array.dtype == expected.dtype or (array.dtype, expected.dtype) == ("int32", "uint32")
        np.testing.assert_array_equal(array.view(expected.dtype), expected)
