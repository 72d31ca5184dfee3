"""Run one submission in a folder and process of its own, and leave nothing of it behind."""

import json
import os
import subprocess
import sys
import tempfile
import time
import zipfile
from contextlib import suppress
from pathlib import Path

from fedlite.checks import FedliteError
from fedlite.course.kernel import otter_tests
from fedlite.course.notebooks import Cell, notebook
from fedlite.course.source import Source

_KERNEL = "fedlite-grading"
_IMPORT = "from fedlite.course.kernel import Marking as _Marking\n"


def run_submission(
    source: Source, cells: list[Cell], timeout: float
) -> tuple[dict[str, str | None], list[str]]:
    """Each question's hint (None if it is right), and the errors that cells raised."""
    begin = f"_Marking(get_ipython(), {source.module!r}, {source.checks!r}, {timeout / 10})"
    code = {n: cell for n, cell in enumerate(cells, 1) if cell.kind == "code"}
    first, last = Cell("code", _IMPORT + begin), Cell("code", _IMPORT + "_Marking.current.finish()")
    with tempfile.TemporaryDirectory(prefix="fedlite-", ignore_cleanup_errors=True) as name:
        folder = Path(name)
        (folder / "submission.ipynb").write_bytes(notebook([first, *code.values(), last], _KERNEL))
        with zipfile.ZipFile(folder / "autograder.zip", "w") as archive:
            for path, text in otter_tests(source.points).items():
                archive.writestr(path, text)
        _run_worker(folder, timeout)
        try:
            outcome = json.loads((folder / "outcome.json").read_bytes())
            hints = {name: outcome["hints"][name] for name in source.points}
        except (OSError, ValueError, KeyError) as error:
            log = (folder / "log").read_text("utf-8", "replace").strip().splitlines()
            raise FedliteError(
                f"it did not run to the end ({log[-1] if log else error})"
            ) from error
    raised = {n: outcome["errors"].get(f"cell-{place}") for place, n in enumerate(code, 2)}
    return hints, [f"cell {n} raised {error}" for n, error in raised.items() if error]


def _run_worker(folder: Path, timeout: float) -> None:
    """Otter has no time limit, and its kernel leaves the process group, so follow the family."""
    import psutil  # type: ignore[import, unused-ignore]

    with (folder / "log").open("wb") as log:
        worker = psutil.Popen(
            [sys.executable, "-m", "fedlite.course.worker"],
            cwd=folder,
            env=_environment(folder),
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
        )
    family, deadline = {worker}, time.monotonic() + timeout
    try:
        while worker.poll() is None:
            with suppress(psutil.Error):
                family.update(worker.children(recursive=True))
            if time.monotonic() > deadline:
                raise FedliteError(f"it was stopped after {timeout:g} s. Is there an endless loop?")
            time.sleep(0.2)
    finally:
        for process in list(family):
            with suppress(psutil.Error):
                family.update(process.children(recursive=True))
        for process in family:
            with suppress(psutil.Error):
                process.kill()
        psutil.wait_procs(family, timeout=3)


def _environment(folder: Path) -> dict[str, str]:
    """A kernel of this very Python, with its temporary files inside `folder`."""
    kernel = folder / "kernels" / _KERNEL
    kernel.mkdir(parents=True)
    argv = [sys.executable, "-m", "ipykernel_launcher", "-f", "{connection_file}"]
    spec = {"argv": argv, "display_name": _KERNEL, "language": "python"}
    (kernel / "kernel.json").write_text(json.dumps(spec))
    return (
        dict(os.environ)
        | dict.fromkeys(["JUPYTER_PATH", "IPYTHONDIR", "TMPDIR"], str(folder))
        | dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"], "1")
        | {"PIP_NO_INDEX": "1"}  # a leftover `%pip install` must not change the others' packages
    )
