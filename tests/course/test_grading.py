"""`fedlite grade`, with the notebooks really run. A worker is slow to start, so few are."""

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
from fedlite.course.notebooks import Cell, notebook
from fedlite.course.worker import Answers

FIRST = NAMES[0]
FORMULA = "=1+1.ipynb"


def test_a_handout_with_its_checks_grades_like_its_source(tmp_path):
    (tmp_path / "ada.ipynb").write_bytes(notebook(quick_work(name="5-theory")))
    assert grade(HANDOUTS / "5-theory.ipynb", tmp_path, tmp_path / "marks.csv") == 0
    row = dict(file="ada.ipynb", total=20, problems="", feedback="", student="ada", id="")
    assert rows_of(tmp_path / "marks.csv") == {"ada.ipynb": row | source_of("5-theory").points}


def quick_work(lines="", name=FIRST, **answers):
    """`own_work`, with these lines in the imports' cell in place of Matplotlib's slow import."""
    slow = "import matplotlib.pyplot as plt"
    return [Cell(kind, text.replace(slow, lines)) for kind, text in own_work(name, **answers)]


def run(cells, timeout=200):
    """The total for assignment 1, the problems and the hints. Text stands for a cell of code."""
    cells = [Cell("code", cell) if isinstance(cell, str) else cell for cell in cells]
    outcome = submission.run_submission(source_of(FIRST), cells, timeout, Event())
    return sum(outcome.marks(source_of(FIRST).points)), outcome.problems, outcome.hints


def beginning_with(question, statement):
    return {question: edited(FIRST, question, "# BEGIN SOLUTION", statement)}


@pytest.mark.parametrize(
    ("first", "before_last_check", "last", "wrong", "words"),
    [
        ("", "", "batches = batches(9, 4, np.random.default_rng(0))", [], "changed batches"),
        ("", "", "len = 3; max = 4; range = 5", [], "a cell changed len, max, range"),
        ("", "len = 3; np = 0", "", [], "a cell changed np, len"),
        ("len = 3", "", "", [], "gradient counts, though a cell changed len"),
        ("", "batches = [1]", "", ["batches"], "a cell replaced the function batches"),
        ("", "del gradient", "", ["gradient"], "no cell defines gradient"),
    ],
)
def test_a_scratch_cell_costs_only_an_answer_that_the_student_saw_replaced(
    first, before_last_check, last, wrong, words, monkeypatch
):
    source = source_of(FIRST)
    monkeypatch.setitem(sys.modules, source.module, None)
    answers = Answers({}, source.module, source.checks)
    *cells, last_check = [text for kind, text in quick_work() if kind == "code"]
    for text in first, *cells, before_last_check, last_check, last:
        exec(text, answers.now)
        answers.remember_new()
    assert [question for question in source.points if answers.hint(question)] == wrong
    assert words in " | ".join(answers.problems)


def test_lines_that_worked_only_on_the_students_machine_cost_nothing(tmp_path):
    touch = f"touch '{tmp_path / 'ran'}'"
    skipped = [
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
    failing = ["import absent", "%load_ext absent", "open('/content/absent')", "input()", "exit()"]
    figure = "import matplotlib.pyplot as plt; plt.plot([1]); plt.show()"
    total, problems, _ = run([*cells, *quick_work("\n".join(skipped + failing)), figure])
    assert total == 20 and not list(tmp_path.iterdir())
    assert [problem[:13] for problem in problems] == ["cell 8 raised"] * len(failing)
    assert problems[0] == "cell 8 raised ModuleNotFoundError: No module named 'absent'"


def test_an_answer_that_never_ends_is_left_out(monkeypatch):
    monkeypatch.setattr(submission, "SHARE", 1 / 200)
    loop_in_c = beginning_with("batches", "sum(range(10**14))")
    total, (problem,), hints = run(quick_work("pass", **loop_in_c))
    assert total == 16 and "endless loop" in hints["batches"]
    assert problem.startswith("batches was stopped after 1 s")


def test_a_statement_that_crashes_or_fills_the_memory_is_left_out(monkeypatch):
    monkeypatch.setattr(submission, "MEMORY", 3 * 10**8)
    child = "x = b'x' * 3 * 10**8; import time; time.sleep(300)"
    statements = {
        "kept = b'x' * 3 * 10**8": "was stopped: it took more than 0.3 GB of memory",
        f"__import__('subprocess').run([{sys.executable!r}, '-c', {child!r}])": "GB of memory",
        "__import__('os')._exit(1)": "crashed Python",
    }
    total, problems, _ = run(quick_work("\n".join(statements)))
    assert total == 20
    for number, (problem, words) in enumerate(zip(problems, statements.values(), strict=True), 1):
        assert problem.startswith(f"statement {number} of cell 2") and words in problem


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
    assert run([never_ends], timeout=0.2)[:2] == (0, ["Not graded: it was stopped after 0.2 s"])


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
    broken = quick_work(gradient=edited(FIRST, "gradient", "ridge):", "ridge)"))
    submissions = {
        "zoë/syntax.ipynb": [*broken, broken[1]],
        "edits.ipynb": quick_work(**wrong) + [Cell("code", text) for text in edits],
        FORMULA: [*quick_work(), Cell("code", "len = 3")],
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
    ("zoë/syntax.ipynb", 15, "student", "zoë"),
    ("zoë/syntax.ipynb", 15, "problems", "cell 5 raised SyntaxError"),
    ("zoë/syntax.ipynb", 15, "problems", "no cell defines gradient"),
    ("zoë/syntax.ipynb", 15, "problems", "duplicates cell 2"),
    ("edits.ipynb", 7, "feedback", "weighted_mean: This is the unweighted mean"),
    ("edits.ipynb", 7, "feedback", "gradient: It calls the library"),
    (f"'{FORMULA}", 20, "problems", "gradient counts, though a cell changed len"),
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
    assert len(rows) == 5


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
            cells = quick_work(logged.replace("NAME", name), "8-cheats", **answers)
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
