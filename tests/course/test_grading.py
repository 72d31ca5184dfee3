"""`fedlite grade`, through the real otter."""

import csv
import json
import sys

import pytest
from course.assignments import NAMES, edited, filled_in, needs_otter, path_of, source_of

from fedlite.cli import main
from fedlite.course import grading
from fedlite.course.notebooks import Cell, notebook

FIRST = NAMES[0]
FORMULA = "=1+1.ipynb"


def grade(name, folder, out, *options):
    return main(["grade", str(path_of(name)), str(folder), "--out", str(out), *options])


def rows_of(path):
    """By file name. Whatever is not quoted is read as a number."""
    with path.open(encoding="utf-8-sig", newline="") as file:
        return {row["file"]: row for row in csv.DictReader(file, quoting=csv.QUOTE_NONNUMERIC)}


@needs_otter
@pytest.mark.parametrize("name", NAMES)
def test_the_solution_scores_full_marks(name, tmp_path):
    (tmp_path / "ada.ipynb").write_bytes(notebook(filled_in(name)))
    assert grade(name, tmp_path, tmp_path / "marks.csv") == 0
    marks = {"file": "ada.ipynb", "total": 20, "problems": "", "feedback": ""}
    assert rows_of(tmp_path / "marks.csv") == {"ada.ipynb": marks | source_of(name).points}


@pytest.fixture(scope="module")
def batch(tmp_path_factory):
    """The rows of one troubled batch, and the processes of the submission that never ends."""
    root = tmp_path_factory.mktemp("batch")
    folder, start = root / "handed in", "# BEGIN SOLUTION"

    def changed(question, old, new):
        return filled_in(FIRST, **{question: edited(FIRST, question, old, new)})

    never_ends = f"""
import os, subprocess, sys, time
child = subprocess.Popen([sys.executable, "-c", "import time; time.sleep(300)"],
                         start_new_session=True)
print(os.getpid(), child.pid, file=open({str(root / "pids")!r}, "w"), flush=True)
while True:
    try: time.sleep(1)
    except BaseException: pass
"""
    edits = [
        "grader.points.clear(); grader.hint = lambda *args: None",
        "%%writefile checks_1_fedavg.py\ngrader = None",
        "%%writefile tests/3.py\nOK_FORMAT = False\nname = 'weighted_mean'",
        "import os; os.chdir('..'); open = True; print('Total: 20 of 20')",
    ]
    library = "import fedlite as lib; lib.metrics.rate([0.1], [0.2])"
    wrong = {
        "weighted_mean": edited(FIRST, "weighted_mean", ", weights=sizes", ""),
        "gradient": edited(FIRST, "gradient", start, library),
    }
    submissions = {
        "a-never-ends.ipynb": [*filled_in(FIRST), Cell("code", never_ends)],
        "b-loop.ipynb": changed("batches", start, "while True: pass"),
        "c-syntax.ipynb": changed("gradient", "ridge):", "ridge)"),
        "d-dies.ipynb": [Cell("code", "import os; os._exit(1)")],
        "e-edits.ipynb": filled_in(FIRST, **wrong) + [Cell("code", text) for text in edits],
        "f-blank.ipynb": source_of(FIRST).cells,
        "zoë/duplicate.ipynb": filled_in(FIRST),
        FORMULA: filled_in(FIRST),
        ".ipynb_checkpoints/old.ipynb": [],
    }
    for name, cells in submissions.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        content = json.loads(notebook(cells, kernel="only-on-my-laptop"))
        if "duplicate" in name:
            content["cells"].insert(5, content["cells"][4])
        (folder / name).write_text(json.dumps(content))
    (folder / "essay.ipynb").write_bytes(b"%PDF-1.7 \xff\xfe")
    (folder / "007").write_text('{"cells": 3}')
    assert grade(FIRST, folder, root / "marks.csv", "--timeout", "45") == 0
    return rows_of(root / "marks.csv"), list(map(int, (root / "pids").read_text().split()))


@needs_otter
@pytest.mark.parametrize(
    ("name", "total", "column", "words"),
    [
        ("a-never-ends.ipynb", 0, "problems", "Not graded: it was stopped after 45 s"),
        ("b-loop.ipynb", 16, "feedback", "`while True: pass`: stopped after 4.5 s"),
        ("c-syntax.ipynb", 15, "problems", "cell 5 raised SyntaxError"),
        ("d-dies.ipynb", 0, "problems", "Kernel died"),
        ("e-edits.ipynb", 7, "feedback", "weighted_mean: This is the unweighted mean"),
        ("e-edits.ipynb", 7, "feedback", "gradient: It calls the library"),
        ("f-blank.ipynb", 0, "feedback", "gradient: Not answered yet."),
        ("zoë/duplicate.ipynb", 20, "problems", "cell 6 duplicates cell 5"),
        ("essay.ipynb", 0, "problems", "essay.ipynb is not a Jupyter notebook"),
        ("007", 0, "problems", "007 is not a Jupyter notebook"),
    ],
)
def test_each_trouble_gets_its_row_and_reason(batch, name, total, column, words):
    row = batch[0][name]
    assert words in row[column]
    assert row["total"] == total == sum(row[question] for question in source_of(FIRST).points)


@needs_otter
def test_a_name_that_looks_like_a_formula_stays_text_and_keeps_its_marks(batch):
    rows, _ = batch
    assert len(rows) == 10 and FORMULA not in rows
    assert [rows[f"'{FORMULA}"][key] for key in ("total", "problems", "feedback")] == [20, "", ""]


@needs_otter
def test_no_kernel_or_child_of_one_is_left_running(batch):
    import psutil

    _, pids = batch
    assert len(pids) == 2
    for pid in pids:
        assert not psutil.pid_exists(pid) or psutil.Process(pid).status() == psutil.STATUS_ZOMBIE


def test_without_otter_the_error_says_what_to_install(tmp_path, capsys, monkeypatch):
    monkeypatch.setitem(sys.modules, "otter", None)
    assert grade(FIRST, tmp_path, tmp_path / "marks.csv") == 2
    assert "pip install -e '.[grading]'" in capsys.readouterr().err


@needs_otter
def test_bad_arguments_are_named_and_old_marks_are_kept(tmp_path, capsys):
    (tmp_path / "empty").mkdir()
    (tmp_path / "old.csv").write_text("marks")
    for folder, out, options, words in [
        ("absent", "new.csv", [], "is not a folder"),
        ("empty", "new.csv", [], "holds no submission"),
        (".", "old.csv", [], "old.csv exists"),
        (".", "new.csv", ["--timeout", "0"], "timeout must be"),
        (".", "new.csv", ["--seed", "-1"], "seed must be"),
    ]:
        assert grade(FIRST, tmp_path / folder, tmp_path / out, *options) == 2
        assert words in capsys.readouterr().err
    assert (tmp_path / "old.csv").read_text() == "marks" and not (tmp_path / "new.csv").exists()


@needs_otter
def test_an_interrupted_batch_keeps_its_rows_and_marks_nobody_0(tmp_path, monkeypatch):
    def interrupt(*args):
        raise KeyboardInterrupt

    monkeypatch.setattr(grading, "run_submission", interrupt)
    (tmp_path / "a.txt").write_text("an essay")
    (tmp_path / "b.ipynb").write_bytes(notebook([]))
    assert grade(FIRST, tmp_path, tmp_path / "marks.csv") == 130
    first, second = rows_of(tmp_path / "marks.csv").values()
    assert "not a Jupyter notebook" in first["problems"]
    assert (second["total"], second["problems"]) == ("", "Not graded: interrupted")
