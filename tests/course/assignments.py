"""The assignments as a student meets them: cells to edit and to run."""

import csv
import re
from functools import cache
from pathlib import Path

from fedlite.cli import main
from fedlite.course.notebooks import Cell, read_cells
from fedlite.course.source import Source, load

ROOT = Path(__file__).parents[2]
FOLDER, HANDOUTS = ROOT / "docs" / "instructors" / "assignments", ROOT / "tutorials" / "assignments"
NAMES = ["1-fedavg", "2-drift", "3-fairness", "4-personalization", "5-theory", "6-audit"]
NAMES += ["7-privacy", "8-cheats", "9-compression", "10-asynchrony"]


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


def own_work(name, **answers):
    """The same, with no markers, and with one statement more in each answer than the source has."""
    cells = filled_in(name, **answers)
    unmarked = [re.sub(r"# (BEGIN|END) SOLUTION", "pass", cell.text) for cell in cells]
    return [Cell(cell.kind, text) for cell, text in zip(cells, unmarked)]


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


def grade(source, folder, out, *options):
    return main(["grade", str(source), str(folder), "--out", str(out), *options])


def rows_of(path):
    """By file name. Whatever is not quoted is read as a number."""
    with path.open(encoding="utf-8-sig", newline="") as file:
        return {row["file"]: row for row in csv.DictReader(file, quoting=csv.QUOTE_NONNUMERIC)}
