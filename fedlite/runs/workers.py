"""Calling one function many times: here, in local processes, or on a Dask cluster."""

import os
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import cache, partial
from threading import Thread
from typing import Any, NamedTuple

from fedlite.checks import FedliteError

Call = tuple[Any, Any]  # a large argument that many calls share, and a small one of its own


class Failure(NamedTuple):
    reason: str


def call_all(
    function: Callable[[Any, Any], Any], calls: Sequence[Call], jobs: int, scheduler: str | None
) -> Iterator[tuple[int, Any]]:
    """Yield each call's number with its value or its Failure, as they finish."""
    if scheduler and calls:
        return _on_dask(function, calls, scheduler)
    return _on_joblib(function, calls, jobs)


def _guarded(function: Callable[[Any, Any], Any], k: int, shared: Any, own: Any) -> tuple[int, Any]:
    try:
        return k, function(shared, own)
    except Exception as error:
        return k, _failure(error)


def _as_worker(parent: int, *call: Any) -> tuple[int, Any]:
    if os.getpid() != parent and os.name == "posix":
        _end_with(parent)
    return _guarded(*call)


@cache
def _end_with(parent: int) -> None:
    """End this process once its parent is killed, or it would go on and keep its folder locked."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.1)
        os._exit(1)

    Thread(target=watch, daemon=True).start()


def _failure(error: BaseException) -> Failure:
    named = "" if isinstance(error, FedliteError) else f"{type(error).__name__}: "
    return Failure(named + " ".join(str(error).split()))


def _on_joblib(
    function: Callable[[Any, Any], Any], calls: Sequence[Call], jobs: int
) -> Iterator[tuple[int, Any]]:
    from concurrent.futures import BrokenExecutor

    from joblib import Parallel, delayed

    left = {k: delayed(_as_worker)(os.getpid(), function, k, *call) for k, call in enumerate(calls)}
    with suppress(BrokenExecutor):
        for k, value in Parallel(jobs, "loky", return_as="generator_unordered")(
            list(left.values())
        ):
            del left[k]
            yield k, value
    for k, task in left.items():  # a worker died, so try the rest alone to find which kills it
        try:
            yield from Parallel(jobs, "loky")([task])
        except BrokenExecutor as error:
            yield k, _failure(error)


def _on_dask(
    function: Callable[[Any, Any], Any], calls: Sequence[Call], address: str
) -> Iterator[tuple[int, Any]]:
    try:
        from dask import delayed
        from distributed import Client, as_completed
    except ImportError as error:
        raise FedliteError("a scheduler needs Dask: pip install 'dask[distributed]'") from error
    try:
        client = Client(address, timeout=10, set_as_default=False)
    except (OSError, ValueError) as error:
        raise FedliteError(f"cannot reach a Dask scheduler at {address}: {error}") from error
    with client:
        # Data travels inside the task graph, and not by scatter, so it outlives a lost worker.
        # Inside a partial, Dask does not take a dataclass or a tuple apart.
        shared = {id(x): delayed(partial(_same, x))() for x, _ in calls}
        tasks = [
            delayed(partial(_guarded, function, k, own=own))(shared[id(x)])
            for k, (x, own) in enumerate(calls)
        ]
        numbers = {future: k for k, future in enumerate(client.compute(tasks))}
        for future in as_completed(numbers, loop=client.loop):
            try:
                yield future.result()
            except Exception as error:
                yield numbers[future], _failure(error)


def _same(x: Any) -> Any:
    return x
