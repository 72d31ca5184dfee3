"""The process that runs one submission: its cells in IPython, and then the instructor's checks.

Each top-level statement and each question is a step. The worker logs a step before it begins, so
that the grader can stop one that runs away, and start again without it.
"""

import builtins
import json
import os
import sys
import threading
import time
from pathlib import Path
from types import CodeType
from typing import Any
from unittest.mock import MagicMock, patch

import psutil
from IPython.core.interactiveshell import InteractiveShell

from fedlite.course.source import load

Variables = dict[str, Any]

_BUILTINS = {name for name in dir(builtins) if not name.startswith("_")}
_HOST_MAGICS = ["bash", "sh", "shell", "script", "sx", "matplotlib"]


class Steps:
    """The log of steps, and the problems that they met."""

    def __init__(self, stopped: dict[str, str], memory: int) -> None:
        self.stopped = stopped  # why each was stopped in an earlier run
        self.memory = memory
        self.problems: list[str] = []
        self._log = Path("steps").absolute()

    def begin(self, step: str) -> bool:
        """Log the step, and say whether it may run."""
        while psutil.Process().memory_info().rss > self.memory:
            time.sleep(1)  # until the grader ends this process, and blames the step before
        if step in self.stopped:
            self.problems.append(f"{step} {self.stopped[step]}")
            return False
        with self._log.open("a", encoding="utf-8") as file:
            print(step, file=file)
        return True


class Shell(InteractiveShell):
    """An IPython that skips what belongs to the student's machine, and goes on after an error.

    So a line that worked only there does not cost the imports and answers under it.
    """

    def run_notebook(self, cells: dict[str, str], steps: Steps, answers: "Answers") -> None:
        self._steps = steps
        vars(self).update(system=_skip, getoutput=MagicMock())  # `!git clone`, `%pip install`
        for magic in _HOST_MAGICS:
            self.magics_manager.register_function(_skip, "line_cell", magic)
        colab = sys.modules["google.colab"] = MagicMock()
        sys.modules.setdefault("google", MagicMock(colab=colab, __path__=[]))
        for number, text in cells.items():
            self._cell = f"cell {number}"
            self._statements = 0
            if error := self.run_cell(text, silent=True).error_before_exec:
                self._note(error)
            answers.remember_new()

    async def run_code(self, code: CodeType, result: Any = None, *, async_: bool = False) -> bool:
        """Run one top-level statement. Returning False makes IPython go on to the next."""
        self._statements += 1
        try:
            if self._steps.begin(f"statement {self._statements} of {self._cell}"):
                value = eval(code, self.user_ns)
                if async_:
                    await value
        except BaseException as error:
            self._note(error)
        return False

    def _note(self, error: BaseException) -> None:
        self._steps.problems.append(f"{self._cell} raised {type(error).__name__}: {error!s:.400}")


class Answers:
    """The notebook's variables, now and earlier, so that a scratch cell cannot spoil an answer."""

    def __init__(self, variables: Variables, module: str, checks: str, steps: Steps) -> None:
        self.now = variables
        self.steps = steps
        self.grader = load(module, checks).grader
        self._when_defined: dict[str, Variables] = {}
        self._when_checked: dict[str, Variables] = {}
        for name in _BUILTINS:  # IPython's own `open` and `exit` must not pass for the student's
            variables.pop(name, None)
        # The notebook imports a copy that judges nothing, so checks and experiments take no time.
        sys.modules[module] = load(module, checks)
        vars(sys.modules[module].grader).update(check=self._remember_check, passed=_skip)

    def remember_new(self) -> None:
        for name in self.grader.points:
            function = self.now.get(name)
            if callable(function) and function is not self._when_defined.get(name, {}).get(name):
                self._when_defined[name] = dict(self.now)

    def _remember_check(self, *names: str) -> None:
        for name in names or self.grader.points:
            self._when_checked[name] = dict(self.now)
            if not callable(self.now.get(name)):  # the check told the student so
                self._when_defined.pop(name, None)

    def hint(self, name: str) -> str | None:
        """What is wrong with an answer, or None if it is right, or was until a variable changed."""
        if not self.steps.begin(name):
            return f"It {self.steps.stopped[name]}"
        hint = self.grader.hint(name, self.now)
        if not hint:
            return None
        unshadowed = {key: x for key, x in self.now.items() if key not in _BUILTINS}
        for earlier in self._when_checked.get(name), self._when_defined.get(name), unshadowed:
            if earlier and (changed := self._changed_since(earlier)):
                with patch.dict(self.now, earlier, clear=True):
                    was_right = not self.grader.hint(name, self.now)
                if was_right:
                    self.steps.problems.append(f"{name} counts, though a cell changed {changed}")
                    return None
        if name not in self.now:
            self.steps.problems.append(f"no cell defines {name}")
        elif not callable(self.now[name]):
            self.steps.problems.append(f"a cell replaced the function {name} by `{name} = ...`")
        return hint[:400]

    def _changed_since(self, earlier: Variables) -> str:
        names = [*earlier, *sorted(_BUILTINS - earlier.keys())]
        absent = object()
        return ", ".join(x for x in names if self.now.get(x, absent) is not earlier.get(x, absent))


def main() -> None:
    """Do what job.json in the current folder says, and leave the outcome in outcome.json."""
    job = json.loads(Path("job.json").read_bytes())
    outcome = Path("outcome.json").absolute()
    threading.Thread(target=_end_with, args=[job["grader"]], daemon=True).start()
    steps = Steps(job["stopped"], job["memory"])
    os.mkdir("notebook")
    os.chdir("notebook")
    shell = Shell.instance()
    answers = Answers(shell.user_ns, job["module"], job["checks"], steps)
    os.dup2(1, 2)  # from here on, what goes to standard error is the student's
    shell.run_notebook(job["cells"], steps, answers)
    of_cells = steps.problems
    steps.problems = []
    hints = {name: answers.hint(name) for name in answers.grader.points}
    outcome.write_text(json.dumps([hints, steps.problems + of_cells]))
    os._exit(0)  # without waiting for the notebook's threads


def _end_with(grader: int) -> None:
    try:
        psutil.Process(grader).wait()
    finally:
        os._exit(1)


def _skip(*words: str) -> None:
    pass
