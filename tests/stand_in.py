"""A stand-in for CuPy. It computes in NumPy, and refuses what a GPU refuses or would wait for."""

from types import SimpleNamespace

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

SYNCHRONISING = {"nonzero", "flatnonzero", "unique", "bincount", "tolist", "item"}


def _inside(x):
    if isinstance(x, list | tuple):
        return type(x)(map(_inside, x))
    if isinstance(x, np.ndarray):
        raise TypeError("a host array met a device array")
    return x._data if isinstance(x, DeviceArray) else x


def _call(function, *args, **options):
    if function.__name__ in SYNCHRONISING:
        raise TypeError(f"{function.__name__} waits for the device")
    result = function(*_inside(args), **{key: _inside(x) for key, x in options.items()})
    return DeviceArray(result) if isinstance(result, np.ndarray | np.generic) else result


class DeviceArray(NDArrayOperatorsMixin):
    __cuda_array_interface__ = {}

    def __init__(self, data):
        self._data = np.asarray(data)

    def get(self):
        return self._data.copy()

    def __array_ufunc__(self, ufunc, method, *args, **options):
        return _call(getattr(ufunc, method), *args, **options)

    def __array_function__(self, function, types, args, options):
        return _call(function, *args, **options)

    def __getattr__(self, name):
        if name in ("shape", "ndim", "size", "dtype", "itemsize"):
            return getattr(self._data, name)
        if name.startswith("_") or not callable(getattr(np.ndarray, name, None)):
            raise AttributeError(name)
        return lambda *args, **options: _call(getattr(self._data, name), *args, **options)

    def __getitem__(self, key):
        return _call(self._data.__getitem__, key)

    def __setitem__(self, key, value):
        _call(self._data.__setitem__, key, value)

    def __len__(self):
        return len(self._data)

    def _refuse(self, *args, **options):
        raise TypeError("a device array was read on the host without get()")

    __array__ = __bool__ = __float__ = __int__ = __index__ = _refuse


cupy = SimpleNamespace(
    asarray=lambda x: DeviceArray(np.array(x)),
    arange=lambda n: DeviceArray(np.arange(n)),
    cuda=SimpleNamespace(
        runtime=SimpleNamespace(getDeviceCount=lambda: 1, memGetInfo=lambda: (2**30, 2**30))
    ),
)
