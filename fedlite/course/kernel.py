"""The part of grading that runs in the submission's kernel, around the student's cells."""

import os
import signal
import sys
from pathlib import Path
from typing import Any

from fedlite.course.source import load

_TEST = """\
from otter.test_files import test_case
from fedlite.course.kernel import Marking

OK_FORMAT = False
name = {name!r}

@test_case(points={points!r})
def test(env):
    if hint := Marking.current.hint(name, env):
        raise AssertionError(hint)
"""


def otter_tests(points: dict[str, float]) -> dict[str, str]:
    """Otter's test files, by path. Each hands one question to the assignment's own check."""
    return {
        f"tests/{number}.py": _TEST.format(name=name, points=float(worth))
        for number, (name, worth) in enumerate(points.items())
    }


class Marking:
    """Holds the instructor's checks from before the first cell, where no edit of a file counts."""

    current: "Marking"

    def __init__(self, shell: Any, module: str, checks: str, seconds: float) -> None:
        self.shell, self.seconds, self.folder = shell, seconds, Path.cwd()
        self.grader = load(module, checks).grader
        # The notebook imports a copy that does nothing, so its checks and experiments take no time.
        sys.modules[module] = load(module, checks)
        vars(sys.modules[module].grader).update(check=_skip, passed=_skip)
        shell.events.register("pre_run_cell", lambda info: self._allow(seconds))
        shell.events.register("post_run_cell", lambda result: self._allow(0))
        Marking.current = self

    def finish(self) -> None:
        """Put back what otter's last cell relies on, in case the student's cells changed it."""
        os.chdir(self.folder)
        self.shell.user_ns.pop("open", None)
        for path, text in otter_tests(self.grader.points).items():
            Path(path).write_text(text, "utf-8")

    def hint(self, name: str, namespace: dict[str, Any]) -> str | None:
        self._allow(self.seconds)
        return self.grader.hint(name, namespace)

    def _allow(self, seconds: float) -> None:
        """Limit CPU time, which a busy machine does not stretch. 0 lifts the limit."""

        def stop(*_: Any) -> None:
            raise TimeoutError(f"stopped after {seconds:g} s. Is there an endless loop?")

        if sys.platform != "win32":
            signal.signal(signal.SIGPROF, stop)
            signal.setitimer(signal.ITIMER_PROF, seconds, seconds)


def _skip(*names: str) -> None:
    pass
