"""A stand-in for CuPy. It computes in NumPy, and refuses what a GPU refuses or would wait for."""

import sys
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from types import SimpleNamespace
from typing import Any, NoReturn

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin
from numpy.lib.stride_tricks import as_strided

# What a device array gives without a call.
ATTRIBUTES = "shape ndim size dtype itemsize nbytes strides flags T".split()
# What makes the host wait for the device, because the answer or its size is needed there.
WAITING = """allclose argpartition argwhere array_equal bincount compress delete extract flatnonzero
    histogram intersect1d item nanmax nanmin nonzero setdiff1d sliding_window_view tolist
    trim_zeros union1d unique unique_counts unique_inverse unique_values unravel_index""".split()
# What NumPy has and CuPy lacks.
ABSENT = """block insert linalg.diagonal linalg.matrix_norm linalg.multi_dot linalg.outer
    linalg.svdvals linalg.trace linalg.vecdot linalg.vector_norm logaddexp.reduce
    logical_and.reduce logical_or.reduce matvec maximum.accumulate maximum.reduce minimum.accumulate
    minimum.reduce nanpercentile nanquantile unstack vecdot vecmat""".split()
ABSENT_KEYWORDS = "initial", "max", "min", "where"
MIXED = "a host array met a device array: move it with fedlite.backend.put_beside(x, w)"
WAITS = "waits for the device: choose with np.where(test, a, b), or call fedlite.backend.get(x)"

_calls: Counter[str] = Counter()  # by name, as under `cupy`: "exp", "linalg.norm", "ndarray.sum"


@contextmanager
def installed() -> Iterator[Counter[str]]:
    """Inside, `device="gpu"` means the stand-in. Yields a running count of the calls on it."""
    before = {"cupy": sys.modules["cupy"]} if "cupy" in sys.modules else {}
    sys.modules["cupy"] = cupy
    _calls.clear()
    try:
        yield _calls
    finally:
        del sys.modules["cupy"]
        sys.modules.update(before)


def _call(name: str, function: Callable[..., Any], /, *args: Any, **options: Any) -> Any:
    """Count a call, and make it in NumPy unless CuPy would refuse it or wait for it."""
    _calls[name] += 1
    is_nonzero = name == "where" and len(args) == 1
    if name.split(".")[-1] in WAITING or is_nonzero or "weights" in options:
        raise TypeError(f"{name} {WAITS}")
    if name in ABSENT:
        raise TypeError(f"CuPy has no {name}: write it with @, sum, max or concatenate")
    if absent := options.keys() & ABSENT_KEYWORDS:
        raise TypeError(
            f"CuPy's {name} has no {min(absent)}=: pass it by position, or use np.where"
        )
    if options.get("shape") == 0:
        raise TypeError(f"CuPy's {name} takes shape=0 for no shape at all: write shape=(0,)")
    return _wrap(function(*_unwrap(args), **{key: _unwrap(x) for key, x in options.items()}))


def _unwrap(x: Any) -> Any:
    """The NumPy arrays inside the device arrays of x. A host array among them is an error."""
    if isinstance(x, np.ndarray):
        raise TypeError(MIXED)
    if type(x) in (list, tuple):
        return type(x)(map(_unwrap, x))
    return x._data if isinstance(x, DeviceArray) else x


def _wrap(x: Any) -> Any:
    """The reverse of `_unwrap`. As in CuPy, even a single number stays on the device."""
    if isinstance(x, list | tuple):
        return (list if isinstance(x, list) else tuple)(map(_wrap, x))
    return DeviceArray(x) if isinstance(x, np.ndarray | np.generic) else x


def _index(key: Any) -> Any:
    """An index for the NumPy array. A mask is refused: the result's size depends on its values."""
    if any(isinstance(part, DeviceArray) and part.dtype == bool for part in np.index_exp[key]):
        raise TypeError(f"indexing by a mask {WAITS}")
    return _unwrap(key)


class DeviceArray(NDArrayOperatorsMixin):
    """The stand-in's `cupy.ndarray`: a NumPy array, whose every use goes through `_call`."""

    __cuda_array_interface__: dict[str, Any] = {}

    def __init__(self, data: Any) -> None:
        self._data = np.asarray(data)

    def get(self) -> Any:
        return _call("ndarray.get", np.ndarray.copy, self)._data

    def __array_ufunc__(self, ufunc: Any, method: str, *args: Any, **options: Any) -> Any:
        if any(isinstance(x, list | tuple) for x in args):
            raise TypeError(MIXED)
        name = f"{ufunc.__name__}.{method}".removesuffix(".__call__")
        return _call(name, getattr(ufunc, method), *args, **options)

    def __array_function__(self, function: Any, types: Any, args: Any, options: Any) -> Any:
        name = f"{function.__module__}.{function.__name__}".removeprefix("numpy.")
        return _call(name, function, *args, **options)

    def __getattr__(self, name: str) -> Any:
        if name in ATTRIBUTES:
            return _wrap(getattr(self._data, name))
        if name.startswith("_") or not callable(getattr(np.ndarray, name, None)):
            raise AttributeError(f"a device array has no {name!r}")
        return partial(_call, f"ndarray.{name}", getattr(np.ndarray, name), self)

    def __getitem__(self, key: Any) -> Any:
        return _wrap(self._data[_index(key)])

    def __setitem__(self, key: Any, value: Any) -> None:
        self._data[_index(key)] = _unwrap(value)

    def __len__(self) -> int:
        return len(self._data)

    def _refuse(self, *args: Any, **options: Any) -> NoReturn:
        raise TypeError(f"reading a device array with `if`, float() or np.array() {WAITS}")

    __array__ = __bool__ = __float__ = __int__ = __index__ = _refuse


def _asarray(x: Any) -> DeviceArray:
    return x if isinstance(x, DeviceArray) else _call("asarray", lambda _: np.array(x), None)


# The names that the library takes from CuPy itself. All else reaches it through NumPy's functions.
cupy: Any = SimpleNamespace(
    __version__="stand-in",
    ndarray=DeviceArray,
    get_default_memory_pool=lambda: SimpleNamespace(free_bytes=lambda: 0),
    asarray=_asarray,
    fuse=lambda formula: partial(_call, "fuse", formula),
    arange=partial(_call, "arange", np.arange),
    lib=SimpleNamespace(
        stride_tricks=SimpleNamespace(
            as_strided=partial(_call, "lib.stride_tricks.as_strided", as_strided)
        )
    ),
    cuda=SimpleNamespace(
        runtime=SimpleNamespace(
            getDeviceCount=lambda: 1,
            getDeviceProperties=lambda _: {"name": b"NumPy in disguise"},
            memGetInfo=lambda: (2**30, 2**30),
        )
    ),
)
