import ast
import json
import re
import sys

import matplotlib.pyplot as plt
import pytest
from course.assignments import FOLDER, HANDOUTS, NAMES, ROOT, path_of, solution_cells, source_of

from fedlite import FedliteError
from fedlite.cli import main
from fedlite.course import release
from fedlite.course.notebooks import Cell, notebook, read_cells
from fedlite.course.source import is_instructors

CHECKS = """# CHECKS
from fedlite.course import Grader
grader = Grader()
@grader.question(points=2)
def check_f(f, rng):
    assert f(2) == 4
"""
ANSWER = "def f(x):\n    # BEGIN SOLUTION\n    return 2 * x\n    # END SOLUTION"


@pytest.fixture(scope="module")
def released(tmp_path_factory):
    out = tmp_path_factory.mktemp("release") / "week één"
    assert main(["release", str(FOLDER), "--out", str(out), "--seed", "5"]) == 0
    return out


def run(path):
    namespace = {"__name__": "__main__"}
    for cell in read_cells(path):
        if cell.kind == "code":
            exec(cell.text, namespace)
    plt.close("all")
    return namespace


def write(path, *code):
    path.write_bytes(notebook(Cell("code", text) for text in code))
    return path


def test_a_release_is_a_notebook_and_its_checks(released):
    wanted = {f"{name}.ipynb" for name in NAMES} | {f"{source_of(n).module}.py" for n in NAMES}
    assert {path.name for path in released.iterdir() if path.is_file()} == wanted


def texts(folder):
    return {path.name: path.read_text("utf-8") for path in folder.iterdir() if path.is_file()}


def test_the_handouts_are_the_release_of_the_sources(tmp_path):
    """If this fails after a change to a source, see "The public handouts" in the guide."""
    release(FOLDER, tmp_path)
    handed_out = texts(HANDOUTS)
    index = handed_out.pop("README.md")
    assert handed_out == texts(tmp_path)
    assert re.findall(r"\]\((\d+-\w+)\.ipynb\)", index) == NAMES


def test_handouts_can_be_released_again_with_another_seed(released, tmp_path):
    release(HANDOUTS, tmp_path, seed=5)
    assert texts(tmp_path) == texts(released)


def test_no_solution_is_in_the_tutorials_or_the_package():
    notebooks = [*(ROOT / "tutorials").rglob("*.ipynb")]
    cells = [cell for path in notebooks for cell in read_cells(path)]
    assert not any(map(is_instructors, cells))
    modules = [path for top in ("tutorials", "fedlite") for path in (ROOT / top).rglob("*.py")]
    public = "\n".join([*(cell.text for cell in cells), *(p.read_text("utf-8") for p in modules)])
    for name in NAMES:
        for question, solution in solution_cells(name).items():
            lines = [line.strip() for line in solution.partition("BEGIN SOLUTION")[2].splitlines()]
            assert not [line for line in lines if len(line) > 45 and line in public], question
    assert not list((ROOT / "fedlite").rglob("*.ipynb"))


@pytest.mark.parametrize("page", [HANDOUTS / "README.md", FOLDER.parent / "README.md"])
def test_the_pages_link_to_files(page):
    links = re.findall(r"\]\((?!http)([^)#]+)", page.read_text("utf-8"))
    assert links and [link for link in links if not (page.parent / link).exists()] == []


@pytest.mark.parametrize("name", NAMES)
def test_the_source_runs_and_scores_full_marks(name, capsys):
    run(path_of(name))
    printed = capsys.readouterr().out
    assert printed.endswith("Total: 20 of 20\n") and "Run this cell again" not in printed


@pytest.mark.parametrize("name", NAMES)
def test_the_blank_runs_without_the_grading_extra_and_scores_0(name, released, capsys, monkeypatch):
    monkeypatch.syspath_prepend(released)
    monkeypatch.setitem(sys.modules, "psutil", None)
    grader = run(released / f"{name}.ipynb")["grader"]
    printed = capsys.readouterr().out
    assert grader.seed == 5 and printed.endswith("Total: 0 of 20\n")
    for question, points in grader.points.items():
        assert printed.count(f"{question}: 0 of {points}. Not answered yet.") == 2


@pytest.mark.parametrize("name", NAMES)
def test_the_release_holds_no_solution(name, released):
    cells = read_cells(released / f"{name}.ipynb")
    checks = (released / f"{source_of(name).module}.py").read_text("utf-8")
    text = "\n".join([*(cell.text for cell in cells), checks])
    assert "SOLUTION" not in text and "For discussion" not in text
    for question, solution in solution_cells(name).items():
        (blank,) = [cell.text for cell in cells if cell.text.startswith(f"def {question}(")]
        assert [type(node) for node in ast.parse(blank).body[0].body] == [ast.Expr, ast.Raise]
        assert re.search(rf'check\("{question}"\)  # \d points', text)
        lines = [line.strip() for line in solution.partition("BEGIN SOLUTION")[2].splitlines()]
        assert not [line for line in lines if len(line) > 32 and line in text]


def test_outputs_and_metadata_stay_behind(tmp_path):
    content = json.loads(write(tmp_path / "a.ipynb", CHECKS, ANSWER).read_bytes())
    content["cells"][1] |= {"outputs": [{"text": "secret"}], "metadata": {"note": "secret"}}
    (tmp_path / "a.ipynb").write_text(json.dumps(content))
    assert not any("secret" in p.read_text() for p in release(tmp_path, tmp_path / "out"))


@pytest.mark.parametrize(
    ("cells", "words"),
    [
        ([CHECKS, ANSWER.replace("# END SOLUTION", "")], "cell 2: a solution must lie between"),
        ([CHECKS, ANSWER.replace("BEGIN SOLUTION", "begin solution")], "must lie between"),
        ([CHECKS, ANSWER.replace("# END SOLUTION", "\n") + ANSWER], "must lie between"),
        ([CHECKS, "def f(x):\n    return 2 * x"], "must define f with"),
        ([CHECKS, ANSWER, "def f(x):\n    return x + x"], "must define f with"),
        ([CHECKS, CHECKS.removeprefix("# CHECKS"), ANSWER], "cell 2: a check's cell must begin"),
        ([ANSWER], "no cell begins with '# CHECKS'"),
        ([CHECKS + "import absent", ANSWER], "do not run: ModuleNotFoundError"),
        ([CHECKS.replace("check_f", "judge"), ANSWER], "must be named check_"),
        ([CHECKS.replace("points=2", "points=0"), ANSWER], "points must be"),
    ],
)
def test_a_faulty_source_is_refused_and_nothing_is_written(cells, words, tmp_path):
    write(tmp_path / "a.ipynb", CHECKS, ANSWER)
    write(tmp_path / "b.ipynb", *cells)
    with pytest.raises(FedliteError, match=words):
        release(tmp_path, tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_a_release_can_be_reseeded_but_overwrites_no_work(tmp_path):
    source = write(tmp_path / "a.ipynb", CHECKS, ANSWER)
    release(source, tmp_path / "out")
    student, checks = release(source, tmp_path / "out", seed=7)
    assert checks.read_text().endswith("grader.seed = 7\n")
    for precious in (write(student, "my work"), source):
        before = precious.read_bytes()
        with pytest.raises(FedliteError, match="exists and differs"):
            release(source, precious.parent)
        assert precious.read_bytes() == before


def test_the_instructors_example_is_a_whole_assignment(tmp_path):
    page = (FOLDER.parent / "README.md").read_text("utf-8")
    source = write(tmp_path / "own.ipynb", *re.findall(r"```python\n(.*?)```", page, re.DOTALL))
    solved = run(source)
    assert solved["grader"].hint("median_model", solved) is None
    mean = {"median_model": lambda models: models.mean(axis=0)}
    assert "That is the mean" in solved["grader"].hint("median_model", mean)
    assert not any("np.median" in path.read_text() for path in release(source, tmp_path / "out"))
