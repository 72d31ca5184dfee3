"""The assignments as a student meets them: cells to edit and to run."""

import os
from functools import cache
from importlib.util import find_spec
from pathlib import Path

import pytest

from fedlite.course.notebooks import Cell, read_cells
from fedlite.course.source import Source, load

FOLDER = Path(__file__).parents[2] / "tutorials" / "assignments"
NAMES = ["1-fedavg", "2-drift", "3-fairness", "4-personalization", "5-theory", "6-audit"]

needs_otter = pytest.mark.skipif(
    not find_spec("otter") and os.environ.get("FEDLITE_REQUIRE_OTTER") != "1",
    reason="needs the grading extra",
)


def path_of(name):
    return FOLDER / f"{name}.ipynb"


@cache
def source_of(name, seed=0):
    return Source(path_of(name), seed)


def grader_of(name, seed=0):
    return load("checks", source_of(name, seed).checks).grader


def solution_cells(name):
    """Each question's cell in the source."""
    code = [cell.text for cell in read_cells(path_of(name)) if cell.kind == "code"]
    return {
        q: text for q in source_of(name).points for text in code if text.startswith(f"def {q}(")
    }


def filled_in(name, **answers):
    """The student's notebook, with these cells as answers and the solution for the rest."""
    answers = solution_cells(name) | answers

    def fill(cell):
        asked = cell.text.removeprefix("def ").partition("(")[0]
        return Cell("code", answers[asked]) if cell.kind == "code" and asked in answers else cell

    return list(map(fill, source_of(name).cells))


def namespace_of(name, **answers):
    """What those answers define, after the notebook's imports."""
    namespace = {"__name__": "__main__"}
    imports = next(cell.text for cell in source_of(name).cells if cell.kind == "code")
    for text in [imports, *(solution_cells(name) | answers).values()]:
        exec(text, namespace)
    return namespace


def edited(name, question, old, new):
    text = solution_cells(name)[question]
    assert old in text
    return text.replace(old, new)
