"""One run on many cores.

Work is cut into the same pieces for any number of threads, each piece uses one BLAS thread, and
results are taken in order. So the number of threads changes no bit.
"""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import contextmanager, nullcontext
from contextvars import ContextVar, copy_context
from functools import cache, partial
from itertools import chain, islice
from threading import Event
from typing import Any, TypeVar

import numpy as np

Item = TypeVar("Item")
Value = TypeVar("Value")
# The threads, and the bytes of a GPU, that the current run may use.
allowance: ContextVar[tuple[int, int | None]] = ContextVar("allowance", default=(1, None))
_abandoned: ContextVar[Event | None] = ContextVar("abandoned", default=None)


@cache
def cores() -> int:
    """The number of cores that this process may use, or fewer if OMP_NUM_THREADS says so."""
    try:
        from joblib import cpu_count
    except ImportError:  # in a browser, which has only NumPy, and one thread
        return 1
    asked = os.environ.get("OMP_NUM_THREADS", "")
    return min(cpu_count(), int(asked) or 1) if asked.isdigit() else cpu_count()


@contextmanager
def working(threads: int, gpu_bytes: int | None = None) -> Iterator[None]:
    """Around all that a run computes. An overflow is silent here, and reported as divergence.

    Inside, `in_threads` uses so many threads, and work on a GPU is sized for so many bytes.
    """
    token = allowance.set((threads, gpu_bytes))
    try:
        with _blas_limit()(), np.errstate(all="ignore"):
            # NumPy copies a slice whose runs are shorter than its buffer. errstate resets the size.
            np.setbufsize(1024)
            yield
    finally:
        allowance.reset(token)


def in_threads(function: Callable[[Item], Value], items: Iterable[Item]) -> Iterator[Value]:
    """Like `map`. Only a few items are taken ahead, and an error or Ctrl-C stops all threads."""
    is_in_a_thread = _abandoned.get() is not None
    threads = 1 if is_in_a_thread else allowance.get()[0]
    items = iter(items)
    first = [*islice(items, min(threads, 2))]
    items = chain(first, items)
    if len(first) < 2:  # a single item stays on this thread, so that its own work can be shared out
        yield from map(function, items)
        return
    abandoned = Event()
    context = copy_context()
    context.run(_abandoned.set, abandoned)
    futures = (_pool(threads, os.getpid()).submit(context.copy().run, function, x) for x in items)
    started: deque[Future] = deque()
    try:
        started.extend(islice(futures, 2 * threads))
        while started:
            started.extend(islice(futures, 1))
            yield started[0].result()
            started.popleft()  # only now, so that after a Ctrl-C it is still waited for
    finally:
        abandoned.set()
        wait([future for future in started if not future.cancel()])


def stop_if_abandoned() -> None:
    """End a thread's work if its result is no longer wanted. Call it in long loops.

    Ctrl-C reaches only the main thread, which would otherwise have to wait for the others.
    """
    if (abandoned := _abandoned.get()) and abandoned.is_set():
        raise KeyboardInterrupt


@cache
def _pool(threads: int, process: int) -> ThreadPoolExecutor:
    """A pool that is made once for each process, since a forked one does not inherit threads."""
    return ThreadPoolExecutor(threads)


@cache
def _blas_limit() -> Callable[[], Any]:
    """Makes a context in which NumPy uses one thread for a matrix product."""
    try:
        from threadpoolctl import ThreadpoolController
    except ImportError:  # in a browser, where it has only one anyway
        return nullcontext
    return partial(ThreadpoolController().select(user_api="blas").limit, limits=1)
