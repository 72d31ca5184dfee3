"""Run one submission in a folder and process of its own, and leave nothing of it behind."""

import json
import os
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from subprocess import DEVNULL
from threading import Event
from typing import Any, NamedTuple

from fedlite.course.notebooks import Cell
from fedlite.course.source import Source

MEMORY = 2 * 10**9  # bytes, for a notebook and the processes that it starts
SHARE = 0.1  # of the timeout, which one statement or question may use in CPU time


class Outcome(NamedTuple):
    hints: dict[str, str | None]  # None for a right answer. Empty if the notebook was not graded
    problems: list[str]

    @classmethod
    def not_graded(cls, reason: object) -> "Outcome":
        return cls(hints={}, problems=[f"Not graded: {reason}"])

    def is_right(self, name: str) -> bool:
        return name in self.hints and self.hints[name] is None


def run_submission(source: Source, cells: list[Cell], timeout: float, stop: Event) -> Outcome:
    """If a statement or a question runs away or crashes, the notebook runs again without it."""
    stopped: dict[str, str] = {}
    job = {
        "module": source.module,
        "checks": source.checks,
        "cells": {n: cell.text for n, cell in enumerate(cells, 1) if cell.kind == "code"},
        "stopped": stopped,
        "memory": MEMORY,
        "grader": os.getpid(),
    }
    deadline = time.monotonic() + timeout
    while True:
        with tempfile.TemporaryDirectory(prefix="fedlite-", ignore_cleanup_errors=True) as name:
            folder = Path(name)
            (folder / "job.json").write_text(json.dumps(job))
            try:
                step, reason = _run_worker(folder, timeout * SHARE, deadline, stop)
            except TimeoutError:
                return Outcome.not_graded(f"it was stopped after {timeout:g} s")
            with suppress(OSError, ValueError):
                return Outcome(*json.loads((folder / "outcome.json").read_bytes()))
        if not step:
            return Outcome.not_graded(f"it {reason}")
        stopped[step] = reason


def _run_worker(folder: Path, seconds: float, deadline: float, stop: Event) -> tuple[str, str]:
    """The step at which the worker ended, and why, in case it left no outcome.

    A step gets `seconds` of CPU time, which a busy machine does not stretch.
    """
    import psutil

    worker = psutil.Popen(
        [sys.executable, "-c", "from fedlite.course.worker import main; main()"],
        cwd=folder,
        env=_environment(folder),
        stdin=DEVNULL,
        stdout=DEVNULL,
    )
    family = {worker}
    step = ""
    cpu_before = 0.0
    try:
        while worker.poll() is None:
            if stop.wait(0.1) or time.monotonic() > deadline:
                raise TimeoutError
            with suppress(psutil.Error):
                family.update(worker.children(recursive=True))
            cpu, memory = _usage(family)
            if (latest := _last_step(folder)) != step:
                step = latest
                cpu_before = cpu
            elif memory > MEMORY:
                return step, f"was stopped: it took more than {MEMORY / 1e9:g} GB of memory."
            elif step and cpu - cpu_before > seconds:
                return step, f"was stopped after {seconds:g} s. Is there an endless loop?"
        return _last_step(folder), "crashed Python."
    finally:
        for process in list(family):
            with suppress(psutil.Error):
                family.update(process.children(recursive=True))
        for process in family:
            with suppress(psutil.Error):
                process.kill()
        psutil.wait_procs(family, timeout=3)


def _usage(processes: set[Any]) -> tuple[float, int]:
    """Their seconds of CPU time and bytes of memory."""
    import psutil

    cpu = 0.0
    memory = 0
    for process in processes:
        with suppress(psutil.Error):
            cpu += process.cpu_times().user + process.cpu_times().system
            memory += process.memory_info().rss
    return cpu, memory


def _last_step(folder: Path) -> str:
    with suppress(OSError, IndexError):
        return (folder / "steps").read_text("utf-8", "replace").splitlines()[-1]
    return ""


def _environment(folder: Path) -> dict[str, str]:
    return (
        dict(os.environ)
        | dict.fromkeys(["IPYTHONDIR", "TMPDIR"], str(folder))
        | dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"], "1")
        | {"MPLBACKEND": "agg"}  # so that no window opens
        | {"PIP_NO_INDEX": "1"}  # a notebook that calls pip must not change the others' packages
    )
