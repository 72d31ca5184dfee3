"""`fedlite grade`, with the notebooks really run."""

import os
import subprocess
import sys
import time
import zipfile
from threading import Event

import psutil
import pytest
from course.assignments import (
    HANDOUTS,
    NAMES,
    edited,
    grade,
    own_work,
    path_of,
    rows_of,
    source_of,
)

from fedlite.cli import main
from fedlite.course import submission
from fedlite.course.notebooks import Cell, notebook, read_cells

FIRST = NAMES[0]
FORMULA = "=1+1.ipynb"


def test_a_handout_with_its_checks_grades_like_its_source(tmp_path):
    (tmp_path / "ada.ipynb").write_bytes(notebook(own_work("5-theory")))
    assert grade(HANDOUTS / "5-theory.ipynb", tmp_path, tmp_path / "marks.csv") == 0
    row = dict(file="ada.ipynb", total=20, problems="", feedback="", student="ada", id="")
    assert rows_of(tmp_path / "marks.csv") == {"ada.ipynb": row | source_of("5-theory").points}


def run(cells, timeout=200):
    """The total for assignment 1, the problems and the hints. Text stands for a cell of code."""
    cells = [Cell("code", cell) if isinstance(cell, str) else cell for cell in cells]
    source = source_of(FIRST)
    outcome = submission.run_submission(source, cells, timeout, Event())
    total = sum(worth for name, worth in source.points.items() if outcome.is_right(name))
    return total, " | ".join(outcome.problems), outcome.hints


def beginning_with(question, statement):
    return {question: edited(FIRST, question, "# BEGIN SOLUTION", statement)}


@pytest.mark.parametrize(
    ("before_last_check", "after_it", "total", "words"),
    [
        ("", "batches = batches(9, 4, np.random.default_rng(0))", 20, "a cell changed batches"),
        ("", "len = 3; max = 4; range = 5", 20, "a cell changed len, max, range"),
        ("len = 3; np = 0", "", 20, "a cell changed np, len"),
        ("batches = [1]", "", 16, "a cell replaced the function batches"),
    ],
)
def test_a_scratch_cell_costs_only_an_answer_that_the_student_saw_replaced(
    before_last_check, after_it, total, words
):
    *answers, last_check = own_work(FIRST)
    got, problems, _ = run([*answers, before_last_check, last_check, after_it])
    assert got == total and words in problems


def test_a_builtin_that_is_shadowed_from_the_top_costs_nothing():
    total, problems, _ = run(["len = 3", *own_work(FIRST)])
    assert total == 20 and "gradient counts, though a cell changed len" in problems


def test_a_notebook_of_another_assignment_is_flagged():
    total, problems, _ = run(own_work("3-fairness"))
    assert total == 0 and problems.startswith("no cell defines gradient")


def with_imports(lines):
    """Right answers, with these lines above the imports that they need, in one cell."""
    cells = own_work(FIRST)
    return [f"{lines}\n{x.text}" if x.text.startswith("import matplotlib") else x for x in cells]


def test_a_hosted_notebooks_lines_are_skipped(tmp_path):
    touch = f"touch '{tmp_path / 'ran'}'"
    lines = [
        "from google.colab import drive, files",
        "import google.colab",
        "drive.mount('/content/drive')",
        "for name in files.upload(): print(name)",
        "google.colab.output.enable_custom_widget_manager()",
        f"!{touch}",
        f"listed = !{touch}",
        f"!!{touch}",
        "%pip install ./fedlite",
        "%cd /content/absent",
        "%cp absent/checks_*.py .",
        "%matplotlib widget",
    ]
    cells = [f"%%bash\n{touch}", f"%%shell\n{touch}", "pip install absent"]
    cells += ["%%writefile helper.py\nx = 1", "%%capture\nfrom helper import x", "display(x)"]
    assert run([*cells, *with_imports("\n".join(lines)), "plt.plot([1]); plt.show()"])[:2] == (
        20,
        "",
    )
    assert not list(tmp_path.iterdir())


def test_a_line_that_worked_only_on_the_students_machine_costs_nothing():
    lines = ["import absent", "%load_ext absent", "open('/content/absent')", "input()", "exit()"]
    total, problems, _ = run(with_imports("\n".join(lines)))
    assert total == 20 and problems.count("cell 2 raised") == len(lines)
    assert "cell 2 raised ModuleNotFoundError: No module named 'absent'" in problems


HOG = "kept = [np.ones(10**6) for _ in range(100)]"  # 800 MB
CHILD = "import subprocess, sys; subprocess.run([sys.executable, '-c', {!r}])"


@pytest.mark.parametrize(
    ("statement", "words"),
    [
        (HOG, "was stopped: it took more than 0.4 GB of memory"),
        (CHILD.format("x = b'x' * 5 * 10**8; import time; time.sleep(300)"), "GB of memory"),
        ("import os; os._exit(1)", "crashed Python"),
        ("sum(range(10**14))", "was stopped after 3 s"),
    ],
    ids=["memory", "a child's memory", "crash", "loop in C"],
)
def test_a_statement_that_runs_away_is_left_out(statement, words, monkeypatch):
    monkeypatch.setattr(submission, "MEMORY", 4 * 10**8)
    monkeypatch.setattr(submission, "SHARE", 3 / 200)
    total, problems, _ = run(with_imports(f"import numpy as np\n{statement}"))
    assert total == 20 and "of cell 2" in problems and words in problems and "|" not in problems


def test_an_answer_that_runs_away_loses_only_its_question(monkeypatch):
    monkeypatch.setattr(submission, "MEMORY", 4 * 10**8)
    monkeypatch.setattr(submission, "SHARE", 3 / 200)
    answers = beginning_with("gradient", f"global kept; {HOG}")
    answers |= beginning_with("batches", "while True: pass")
    total, problems, hints = run(own_work(FIRST, **answers))
    assert total == 11 and "batches was stopped after 3 s" in problems
    assert "GB of memory" in hints["gradient"] and "endless loop" in hints["batches"]


def test_a_notebook_that_never_ends_is_not_graded_and_its_processes_are_ended(tmp_path):
    never_ends = f"""
import os, subprocess, sys, time
child = subprocess.Popen([sys.executable, "-c", "import time; time.sleep(300)"],
                         start_new_session=True)
print(os.getpid(), child.pid, file=open({str(tmp_path / "pids")!r}, "w"), flush=True)
while True:
    try: time.sleep(1)
    except BaseException: pass
"""
    pids = tmp_path / "pids"

    class OnceItRuns:
        def wait(self, seconds):
            time.sleep(seconds)
            return pids.exists() and pids.read_text().endswith("\n")

    cells = [Cell("code", never_ends)]
    outcome = submission.run_submission(source_of(FIRST), cells, 200, OnceItRuns())
    assert outcome == ({}, ["Not graded: it was stopped after 200 s"])
    assert [is_running(int(pid)) for pid in pids.read_text().split()] == [False, False]
    assert run([never_ends], timeout=0.2)[:2] == (0, "Not graded: it was stopped after 0.2 s")


def batch(root):
    folder = root / "handed in"
    edits = [
        "grader.points.clear(); grader.hint = lambda *args: None",
        "%%writefile checks_1_fedavg.py\ngrader = None",
        "%%writefile outcome.json\n3",
        "import os; os.chdir('..'); open = True; print('Total: 20 of 20')",
    ]
    wrong = beginning_with("gradient", "import fedlite as lib; lib.metrics.rate([0.1], [0.2])")
    wrong["weighted_mean"] = edited(FIRST, "weighted_mean", ", weights=np.minimum(sizes, cap)", "")
    right = own_work(FIRST)
    submissions = {
        "syntax.ipynb": own_work(FIRST, gradient=edited(FIRST, "gradient", "ridge):", "ridge)")),
        "edits.ipynb": own_work(FIRST, **wrong) + [Cell("code", text) for text in edits],
        "blank.ipynb": source_of(FIRST).cells,
        "source.ipynb": read_cells(path_of(FIRST)),
        "zoë/duplicate.ipynb": [*right[:5], *right[4:]],
        FORMULA: right,
        ".ipynb_checkpoints/old.ipynb": [],
    }
    for name, cells in submissions.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(notebook(cells).replace(b"python3", b"only-on-my-laptop"))
    (folder / "essay.ipynb").write_bytes(b"%PDF-1.7 \xff\xfe")
    (folder / "007").write_text('{"cells": 3}')
    assert grade(path_of(FIRST), folder, root / "marks.csv", "--jobs", "2") == 0
    return rows_of(root / "marks.csv")


TROUBLES = [
    ("syntax.ipynb", 15, "problems", "cell 5 raised SyntaxError"),
    ("edits.ipynb", 7, "feedback", "weighted_mean: This is the unweighted mean"),
    ("edits.ipynb", 7, "feedback", "gradient: It calls the library"),
    ("blank.ipynb", 0, "feedback", "gradient: Not answered yet."),
    ("source.ipynb", 20, "problems", "it is copied from a source"),
    ("zoë/duplicate.ipynb", 20, "student", "zoë"),
    ("zoë/duplicate.ipynb", 20, "problems", "cell 6 duplicates cell 5"),
    ("essay.ipynb", 0, "problems", "essay.ipynb is not a Jupyter notebook"),
    ("007", 0, "problems", "007 is not a Jupyter notebook"),
]


def test_a_troubled_batch(tmp_path):
    """One test, since each process of a parallel run would otherwise grade the batch anew."""
    rows = batch(tmp_path)
    for name, total, column, words in TROUBLES:
        row = rows[name]
        assert words in row[column], row
        assert row["total"] == total == sum(row[question] for question in source_of(FIRST).points)
    assert len(rows) == 8 and FORMULA not in rows
    assert [rows[f"'{FORMULA}"][key] for key in ("total", "problems", "feedback")] == [20, "", ""]


def is_running(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def wait_for(condition):
    for _ in range(3000):
        if condition():
            return
        time.sleep(0.1)
    pytest.fail("it never happened")


def test_a_platforms_zip_resumes_after_a_kill(tmp_path):
    """Each notebook logs its runs. Bo's hangs the first time, which is when the kill comes."""
    log, out, export = tmp_path / "runs", tmp_path / "marks.csv", tmp_path / "export.zip"
    logged = f"import os, time; log = open({str(log)!r}, 'a+'); log.seek(0); seen = log.read()\n"
    logged += "print('NAME', os.getpid(), file=log, flush=True)\n"
    logged += "if 'NAME' == 'Bo' and 'Bo' not in seen: time.sleep(300)"
    wrong = {"hijack": edited("8-cheats", "hijack", " / own_size", "")}
    with zipfile.ZipFile(export, "w") as archive:
        for name, id, answers in [("Ada", "007", {}), ("Bo", "12", wrong)]:
            cells = [Cell("code", logged.replace("NAME", name)), *own_work("8-cheats", **answers)]
            archive.writestr(f"{name}_{id}_assignsubmission_file/8-cheats.ipynb", notebook(cells))
    log.touch()
    words = ["grade", str(path_of("8-cheats")), str(export), "--out", str(out), "--jobs", "1"]
    env = os.environ | {"TMPDIR": str(tmp_path)}  # the kill leaves a folder there
    with subprocess.Popen([sys.executable, "-m", "fedlite", *words], env=env) as grader:
        try:
            wait_for(lambda: "Bo" in log.read_text() and log.read_text().endswith("\n"))
        finally:
            grader.kill()
    assert [row["total"] for row in rows_of(out).values()] == [20, ""]
    wait_for(lambda: not is_running(int(log.read_text().split()[-1])))

    assert main(words) == 0
    assert log.read_text().split()[::2] == ["Ada", "Bo", "Bo"]
    marks = [(row["student"], row["id"], row["total"]) for row in rows_of(out).values()]
    assert marks == [("Ada", "007", 20), ("Bo", "12", 17)]
    letter = (tmp_path / "marks-feedback" / "feedback-Bo-12.txt").read_text("utf-8")
    assert "Total: 17 of 20" in letter and "hijack: 0 of 3. The server multiplies" in letter


def test_without_the_extra_the_error_says_what_to_install(tmp_path, capsys, monkeypatch):
    monkeypatch.setitem(sys.modules, "IPython", None)
    assert grade(path_of(FIRST), tmp_path, tmp_path / "marks.csv") == 2
    assert 'pip install ".[grading]"' in capsys.readouterr().err


def test_bad_arguments_are_named_and_old_marks_are_kept(tmp_path, capsys):
    (tmp_path / "empty").mkdir()
    (tmp_path / "old.csv").write_text("marks")
    for folder, out, options, words in [
        ("absent", "new.csv", [], "is not a folder"),
        ("old.csv", "new.csv", [], "nor a whole zip file"),
        ("empty", "new.csv", [], "holds no submission"),
        (".", "old.csv", [], "old.csv exists"),
        (".", "empty", [], "it is a folder"),
        (".", "new.csv", ["--timeout", "0"], "timeout must be"),
        (".", "new.csv", ["--seed", "-1"], "seed must be"),
        (".", "new.csv", ["--jobs", "0"], "jobs must be"),
    ]:
        assert grade(path_of(FIRST), tmp_path / folder, tmp_path / out, *options) == 2
        assert words in capsys.readouterr().err
    assert (tmp_path / "old.csv").read_text() == "marks"
    assert {path.name for path in tmp_path.iterdir()} == {"empty", "old.csv"}
