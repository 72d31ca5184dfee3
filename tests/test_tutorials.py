import base64
import importlib
import json
import os
import re
from pathlib import Path

import pytest

import fedlite as fl

FOLDER = Path(__file__).parent.parent / "tutorials"
NOTEBOOKS = sorted(path.name for path in FOLDER.glob("*.ipynb"))
OFFLINE = """
import os, pathlib, fedlite.data.sources
os.environ["FEDLITE_DATA"] = "absent"
fedlite.data.sources.fetch = None
"""
WITHOUT_FASHION = "fedlite.data.sources.FASHION_DEBIAN = pathlib.Path('absent')"


def read(name):
    return json.loads((FOLDER / name).read_text("utf-8"))


def sources(name, kind="code"):
    return ["".join(cell["source"]) for cell in read(name)["cells"] if cell["cell_type"] == kind]


def needs(module):
    if os.environ.get("FEDLITE_REQUIRE_NOTEBOOKS") == "1":
        return importlib.import_module(module)
    return pytest.importorskip(module)


RUNS = [(name, "on-disk") for name in NOTEBOOKS]
RUNS += [(name, "digits") for name in NOTEBOOKS if "fallback=" in "".join(sources(name))]


@pytest.mark.parametrize("name, data", RUNS)
def test_it_runs_offline_and_leaves_no_files(name, data, tmp_path):
    nbclient, nbformat, _ = map(needs, ["nbclient", "nbformat", "ipykernel"])
    notebook = nbformat.read(FOLDER / name, as_version=4)
    notebook.cells.insert(
        0, nbformat.v4.new_code_cell(OFFLINE + WITHOUT_FASHION * (data == "digits"))
    )
    nbclient.execute(notebook, cwd=str(tmp_path), timeout=900)
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    assert any("image/png" in output.get("data", {}) for output in outputs)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("name", NOTEBOOKS)
def test_it_is_saved_with_the_outputs_of_one_clean_run(name):
    notebook = read(name)
    cells = [cell for cell in notebook["cells"] if cell["cell_type"] == "code"]
    assert notebook["metadata"]["kernelspec"]["name"] == "python3"
    assert [cell["execution_count"] for cell in cells] == list(range(1, len(cells) + 1))
    assert not any("execution" in cell["metadata"] for cell in cells), "timestamps"

    outputs = [output for cell in cells for output in cell["outputs"]]
    assert not any(o["output_type"] == "error" or o.get("name") == "stderr" for o in outputs)
    shown = [output.get("data", {}) for output in outputs]
    assert all(kind.startswith(("text/", "image/")) for data in shown for kind in data), "widgets"
    images = [
        base64.b64decode("".join(data.pop("image/png"))) for data in shown if "image/png" in data
    ]
    assert images and max(map(len, images)) < 300_000
    assert not re.search(r"/(home|Users|tmp|usr|var)/|site-packages| at 0x", json.dumps(outputs))


def test_the_index_lists_all_ten_in_order():
    index = (FOLDER / "README.md").read_text("utf-8")
    assert re.findall(r"^\| \d+ \| \[.*?\]\((.*?)\)", index, re.MULTILINE) == NOTEBOOKS
    assert len(NOTEBOOKS) == 10


@pytest.mark.parametrize("name", ["README.md", *NOTEBOOKS])
def test_its_links_lead_to_files(name):
    prose = sources(name, "markdown") if name in NOTEBOOKS else [(FOLDER / name).read_text("utf-8")]
    links = re.findall(r"\]\(([\w./-]+\.(?:md|ipynb|py))[)#]", "\n".join(prose))
    assert links and [link for link in links if not (FOLDER / link).is_file()] == []


def test_a_method_that_the_library_lacks_takes_one_cell_of_thirty_lines():
    (cell,) = [code for code in sources("10-your-method.ipynb") if "class FedAdam(" in code]
    assert len(cell.splitlines()) <= 30 and not hasattr(fl, "FedAdam")
    names = {"__name__": __name__}
    exec(cell, names)
    fl.testing.check_algorithm(names["FedAdam"]())
