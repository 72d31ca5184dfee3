"""Moves arrays to and from the device. This is the only module that knows CuPy.

NumPy forwards `np.exp(x)` and its kin to CuPy arrays, so all other code is plain NumPy.
"""

import atexit
import ctypes
import os
import platform
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache, wraps
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from fedlite.checks import FedliteError
from fedlite.threads import allowance

Array = NDArray[Any]
Device = Literal["cpu", "gpu"]


def put(x: Array, device: Device) -> Array:
    """Move a host array to `device`."""
    return x if device == "cpu" else _cupy().asarray(x)


def try_a_kernel(x: Array) -> None:
    """CuPy compiles its kernels on first use. If it cannot, say so before any work is done."""
    try:
        get(arange_beside(2, x) + 1)
    except Exception as error:
        raise FedliteError(
            f"CuPy found the GPU but cannot run code on it ({error!s:.300}). CUDA 13 needs a GPU "
            "from 2018 on: install 'cupy-cuda12x[ctk]' in place of this CuPy"
        ) from error


def on_cpu(x: Array) -> bool:
    """Whether the array is on the host."""
    return isinstance(x, np.ndarray)


def fused(formula: Callable[..., Any]) -> Callable[..., Any]:
    """Mark an elementwise formula of arrays, which a GPU then runs as one kernel.

    It may use operators, `astype` and `out[...] =`: CuPy cannot see into NumPy's functions here.
    """
    compiled = cache(lambda fuse: fuse(formula))
    atexit.register(compiled.cache_clear)  # kernels must be freed while the driver is still there

    @wraps(formula)
    def run(x: Array, *others: Array) -> Any:
        return formula(x, *others) if on_cpu(x) else compiled(_library(x).fuse)(x, *others)

    return run


def put_beside(x: Array, other: Array) -> Array:
    """Move a host array to the device that holds `other`."""
    return np.asarray(x) if on_cpu(other) else _library(other).asarray(x)


def get(x: Any) -> Any:
    """Bring an array to the host."""
    return x.get() if hasattr(x, "__cuda_array_interface__") else x


def host_copy(x: Any) -> Any:
    """For the user to keep or change: a copy of an array, or of those in a list, tuple or dict."""
    if type(x) in (list, tuple):
        return type(x)(map(host_copy, x))
    if type(x) is dict:
        return {key: host_copy(item) for key, item in x.items()}
    return x.copy() if on_cpu(x) else get(x)


def arange_beside(n: int, other: Array) -> Array:
    """0 to n − 1, made on the device that holds `other`."""
    return _library(other).arange(n)


def windows(x: Array, axis: int, size: int, step: int = 1) -> Array:
    """Sliding windows of `size` along an axis, `step` apart, as a view.

    The axis becomes two: which window, and the place in it.
    """
    shape = list(x.shape)
    strides = list(x.strides)
    shape[axis : axis + 1] = (shape[axis] - size) // step + 1, size
    strides[axis : axis + 1] = strides[axis] * step, strides[axis]
    return _library(x).lib.stride_tricks.as_strided(x, tuple(shape), tuple(strides))


def read_only(x: Array) -> Array:
    """A view that refuses writes. CuPy has no such flag, so there it is `x` itself."""
    if on_cpu(x):
        x = x.view()
        x.flags.writeable = False
    return x


def free_memory(x: Array) -> int:
    """The bytes that are free on the GPU that holds `x`. CuPy's own cached blocks count as free."""
    cupy = _library(x)
    return cupy.cuda.runtime.memGetInfo()[0] + cupy.get_default_memory_pool().free_bytes()


def working_size(x: Array) -> int:
    """How many numbers like those in `x` to work on at once.

    A CPU is fastest while the work stays in its cache; a GPU, when it is given a lot.
    """
    if on_cpu(x):
        return 2**21 // x.itemsize
    _, gpu_bytes = allowance.get()
    return (gpu_bytes or free_memory(x)) // 32 // x.itemsize


def gpu_name() -> str:
    """The first GPU's name, and CuPy's version."""
    cupy = _cupy()
    return f"{cupy.cuda.runtime.getDeviceProperties(0)['name'].decode()}, CuPy {cupy.__version__}"


@cache
def keep_freed_memory() -> None:
    """Ask the C library to keep up to 256 MiB of freed memory for the next step to use.

    By default glibc returns it to the system, and getting it back takes two fifths of a round of
    a ResNet.
    """
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(-2, 2**28)  # M_TOP_PAD: how much to keep
        mallopt(-3, 2**25)  # M_MMAP_THRESHOLD: larger arrays are still returned at once


def host_memory() -> int:
    """The bytes that this process may use: the machine's, or a cap on it or on its container."""
    try:
        import resource
    except ImportError:  # on Windows and in a browser, where no limit is known
        return 2**40
    limits = [os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")]
    limits += [resource.getrlimit(cap)[0] for cap in (resource.RLIMIT_AS, resource.RLIMIT_DATA)]
    for cap in "memory.max", "memory/memory.limit_in_bytes":
        with suppress(OSError, ValueError):
            limits.append(int(Path("/sys/fs/cgroup", cap).read_text()))
    return min(limit for limit in limits if limit > 0)


def _library(x: Array) -> Any:
    """NumPy or CuPy, whichever made `x`."""
    return np if on_cpu(x) else sys.modules["cupy"]


def _cupy() -> Any:
    """CuPy, if it has a GPU to work on. It imports even without a driver."""
    try:
        import cupy
    except ImportError as error:
        raise FedliteError(
            f"device 'gpu' needs CuPy, which cannot be imported ({error}): pip install "
            "'cupy-cuda12x[ctk]', which suits every GPU from 2014 on"
        ) from error
    try:
        cupy.cuda.runtime.getDeviceCount()  # it raises an error if there is none
    except RuntimeError as error:
        problem = _diagnose(str(error), cupy.cuda.runtime.driverGetVersion())
        raise FedliteError(f"device 'gpu' {problem}, or use device 'cpu'") from error
    return cupy


def _diagnose(error: str, driver: int) -> str:
    """Why CUDA does not start. `driver` is the newest CUDA that it supports, 12040 for 12.4."""
    if "cudaErrorNoDevice" in error:
        return "found a driver but no NVIDIA GPU: check nvidia-smi and CUDA_VISIBLE_DEVICES"
    if not driver:
        return "found CuPy but no NVIDIA driver: install one from nvidia.com/drivers"
    if "cudaErrorInsufficientDriver" in error:
        return (
            f"found a driver for CUDA {driver // 1000}.{driver % 1000 // 10}, too old for this "
            "CuPy: update the driver, or install the CuPy for that CUDA in place of this one"
        )
    return f"could not start CUDA ({error}): check that nvidia-smi works"
