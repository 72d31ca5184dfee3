"""The real CuPy on a GPU that is not there, for tests/test_gpu.py.

`install` replaces the calls that CuPy makes to CUDA, for good, so it needs a process of its own.
CuPy then checks arguments, works out shapes and types, and writes kernels as it always does, but
no kernel runs. A copy to the host gets its values from the stand-in instead: see `replay`.

    python tests/mock_driver.py "fl.CNN()"      the launches of one step, by name
"""

import ctypes
import gc
import importlib
import inspect
import os
import pkgutil
import sys
import warnings
from collections import Counter
from contextlib import suppress
from ctypes import c_int, c_size_t, py_object
from functools import partial
from operator import attrgetter
from unittest import mock

import numpy as np

import fedlite as fl
from fedlite import backend
from fedlite.testing import stand_in

MEMORY = 15 * 2**30
HOST_TO_DEVICE = 1
DEVICE_TO_HOST = 2
CAPABILITY = 75, 76  # the numbers of the attributes that hold its major and minor version
ATTRIBUTES = {  # of a T4, which hosted notebooks lend
    "MultiProcessorCount": 40,
    "WarpSize": 32,
    "MaxThreadsPerBlock": 1024,
    "MaxThreadsPerMultiProcessor": 1024,
    "MaxSharedMemoryPerBlock": 48 * 1024,
    "MaxGridDimX": 2**31 - 1,
    "MaxGridDimY": 2**16 - 1,
    "MaxGridDimZ": 2**16 - 1,
}
IGNORED = """_ensure_context deviceSynchronize eventDestroy eventRecord eventSynchronize free
    moduleUnload setDevice streamSynchronize""".split()
CONSTANTS = dict.fromkeys(IGNORED) | {
    "ctxGetCurrent": 1,
    "driverGetVersion": 13000,
    "eventCreateWithFlags": 1,
    "eventQuery": 0,
    "funcGetAttribute": 1024,
    "getDevice": 0,
    "getDeviceCount": 1,
    "memGetInfo": (MEMORY, MEMORY),
    "moduleLoadData": 1,
    "pointerGetMemoryType": 0,
    "runtimeGetVersion": 13000,
    "streamIsCapturing": 0,
}


class Device:
    """Takes CUDA's calls, by their names, and keeps a record. Annotations give the C types."""

    def __init__(self):
        self.attributes = {}
        self.pinned = {}
        self.kernels = []  # their names. A kernel's handle is its place here, from 1
        self.sources = []  # the arguments of each call of CuPy's compiler
        self.top = 2**40  # of the device's memory, which has addresses and no contents
        self.reset(contents=bytes)

    def reset(self, contents):
        """Start a new record. `contents(size)` gives the bytes of each copy to the host."""
        self.contents = contents
        self.launches = Counter()
        self.uploads = []  # the size of each copy to the device
        self.downloads = []  # and to the host

    def deviceGetAttribute(self, attribute: c_int, *_):
        return self.attributes.get(attribute, 0)

    def malloc(self, size: c_size_t, *_):
        start = self.top
        self.top += size
        return start

    def hostAlloc(self, size: c_size_t, *_):
        buffer = np.empty(size, np.uint8)
        self.pinned[buffer.ctypes.data] = buffer
        return buffer.ctypes.data

    def freeHost(self, address: c_size_t, *_):
        del self.pinned[address]

    def memcpy(self, target: c_size_t, source: c_size_t, size: c_size_t, kind: c_int, *_):
        if kind == HOST_TO_DEVICE:
            self.uploads.append(size)
        elif kind == DEVICE_TO_HOST:
            self.downloads.append(size)
            ctypes.memmove(target, self.contents(size).ljust(size, b"\0"), size)
        else:
            self.launch("memcpy")

    def memset(self, *_):
        self.launch("memset")

    memcpyAsync = memcpy
    memsetAsync = memset

    def moduleGetFunction(self, module: c_size_t, name: py_object, *_):
        self.kernels.append(name)
        return len(self.kernels)

    def launchKernel(self, kernel: c_size_t, *_):
        self.launch(self.kernels[kernel - 1])

    def launch(self, name, *_):
        self.launches[name] += 1


class Cublas:
    """Stands for the module of matrix products, which cannot be imported without its library."""

    def __getattr__(self, name):
        if name.startswith("__"):
            raise AttributeError(name)
        if name.startswith("CUBLAS_"):
            return 0
        return partial(device.launch, name) if "gem" in name else always(1)


device = Device()


def always(value):
    return lambda *_: value


def redirect(module, name, function):
    """Cython's modules call each other through a table of pointers. Put a function in that."""
    api = ctypes.pythonapi
    capsule = py_object(module.__pyx_capi__[name])
    api.PyCapsule_GetName.restype = ctypes.c_char_p
    result = py_object if api.PyCapsule_GetName(capsule).startswith(b"PyObject") else c_size_t
    callback = ctypes.PYFUNCTYPE(result, *inspect.get_annotations(function).values())(function)
    api.Py_IncRef(py_object(callback))  # never freed, since CuPy calls it even as Python exits
    api.PyCapsule_SetPointer(capsule, callback)
    setattr(module, name, function)


def install():
    """Call this before anything imports CuPy, whose modules read the pointers as they load."""
    os.environ["CUPY_ACCELERATORS"] = ""  # CUB is compiled into CuPy, and calls CUDA by itself
    os.environ["CUPY_CACHE_IN_MEMORY"] = "1"
    from cupy_backends.cuda import libs
    from cupy_backends.cuda.api import driver, runtime

    for name, value in ATTRIBUTES.items():
        device.attributes[getattr(runtime, f"cudaDevAttr{name}")] = value
    device.attributes |= dict(zip(CAPABILITY, (7, 5)))
    for module in driver, runtime:
        for name in module.__pyx_capi__:
            if name in CONSTANTS:
                redirect(module, name, always(CONSTANTS[name]))
            elif hasattr(device, name):
                redirect(module, name, getattr(device, name))
    libs.cublas = sys.modules[f"{libs.__name__}.cublas"] = Cublas()

    import cupy

    for name in "sort", "argsort", "lexsort":  # Thrust calls CUDA by itself too
        setattr(cupy.cuda.thrust, name, partial(device.launch, name))

    def put_off(*args, **options):
        device.sources.append((args, options))
        module = cupy.cuda.function.Module()
        module.load(b"never run")
        return module

    device.compile = cupy.cuda.compiler._compile_module_with_cache
    cupy.cuda.compiler._compile_module_with_cache = put_off


def play(method, model, federation, **options):
    """A whole run, with its scores, and the last client's model."""
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        result = fl.run(method, model, federation, device="gpu", progress=False, **options)
    return result.summary(), result.client_model(federation.n_clients - 1).w.tolist()


def replay(*job, **options):
    """Play a run on the stand-in, and again on CuPy, whose copies to the host get the same values.

    So CuPy is taken down the path of a true run. For each of the two, this returns the outcome and
    the size of every copy to the host. They differ if CuPy gives an array another shape or type
    than NumPy does, or if one of its functions waits for the device unasked.
    """
    copies = []
    get = stand_in.DeviceArray.get

    def recorded(x):
        found = get(x)
        if found.size:
            copies.append(found.tobytes())
        return found

    with (
        stand_in.installed(),
        mock.patch.object(stand_in.DeviceArray, "get", recorded),
        mock.patch.object(stand_in.cupy.cuda.runtime, "memGetInfo", always((MEMORY, MEMORY))),
    ):
        expected = play(*job, **options), list(map(len, copies))
    left = iter(copies)
    device.reset(contents=lambda size: next(left, b""))
    with unchanging_memory():
        return (play(*job, **options), device.downloads), expected


def unchanging_memory():
    """Blocks follow the free memory, which would grow with all that earlier runs left in CuPy."""
    return mock.patch.object(backend, "free_memory", always(MEMORY))


def first_round(method, model, federation, contents=lambda size: b"\1" * size, **options):
    """Play one round, and return its launches and uploaded bytes.

    By default all bytes that reach the host are 1: a flag is true, and a float is nearly 0.
    """
    if method.needs_contributions:
        options["contributions"] = np.linspace(0.2, 0.5, federation.n_clients)
    states = fl.rounds(method, model, federation, device="gpu", progress=False, **options)
    device.reset(contents)
    next(states)
    return device.launches.copy(), sum(device.uploads)


def round_of_noise(*job, seed, **options):
    """A round in which all that reaches the host is random bytes. Returns how many copies did."""
    with suppress(fl.FedliteError), warnings.catch_warnings(action="ignore"):
        first_round(*job, contents=np.random.default_rng(seed).bytes, **options)
    return len(device.downloads)


def launches_of_a_step(model):
    """For one block of four clients with images of CIFAR's shape."""
    data = fl.Dataset(np.zeros((400, 3, 32, 32), "float32"), np.arange(400) % 10)
    federation = fl.partition(data, n_clients=4, scale=False)
    one, two = (first_round(fl.FedAvg(local_steps=n), model, federation)[0] for n in (1, 2))
    return two - one


def call(name):
    """Call a function of CuPy, such as "linalg.norm", on a matrix."""
    import cupy

    attrgetter(name)(cupy)(cupy.ones((2, 2)))


def fused_formulas():
    """Every formula in the library that is marked `@fused`."""
    for module in pkgutil.walk_packages(fl.__path__, "fedlite."):
        if not module.name.endswith("__main__"):
            importlib.import_module(module.name)
    marked = backend.fused(abs).__code__
    functions = filter(inspect.isfunction, gc.get_objects())
    return {f.__wrapped__ for f in functions if f.__code__ is marked} - {abs}


def compile_fused(jobs):
    """Compile each fused formula with NVRTC, for the types that these runs call it with.

    Returns the number of kernels of each formula. A result must have NumPy's shape and type.
    """
    import cupy

    uses = {}

    def recording(formula):
        def noted(*args):
            types = [getattr(x, "dtype", type(x)) for x in args]
            uses.setdefault((formula, *types), args)
            return formula(*args)

        return partial(stand_in._call, "fuse", noted)

    with stand_in.installed(), mock.patch.object(stand_in.cupy, "fuse", recording):
        for job, options in jobs:
            play(*job, **options)

    kernels = dict.fromkeys(fused_formulas(), 0)
    for (formula, *_), args in uses.items():
        moved = [cupy.asarray(x) if isinstance(x, np.ndarray) else x for x in args]
        cupy.clear_memo()  # or a kernel that an earlier run has used is not written again
        device.sources.clear()
        found = cupy.fuse(formula)(*moved)
        assert _kinds(found) == _kinds(formula(*args)), formula.__name__
        for source, options in device.sources:
            device.compile(*source, **options)
            kernels[formula] += 1
    return {f"{f.__module__}.{f.__qualname__}": n for f, n in kernels.items()}


def _kinds(results):
    arrays = results if isinstance(results, tuple) else [results]
    return [None if x is None else (x.shape, x.dtype) for x in arrays]


if __name__ == "__main__":
    install()
    launches = launches_of_a_step(eval(sys.argv[1]))
    for name, n in [*launches.most_common(), ("in all", launches.total())]:
        print(f"{n:4} {name}")
