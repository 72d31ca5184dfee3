"""docs/gpu-check.ipynb from top to bottom, with the stand-in for a GPU, and a mock of pip."""

import os
import re
import zipfile
from importlib.util import find_spec
from pathlib import Path

import nbformat
import pytest

nbclient = pytest.importorskip("nbclient")

ROOT = Path(__file__).parent.parent
PIP = "import sys; print('pip', *sys.argv[1:])"
# Python runs this at the start of each of the notebook's commands.
SITECUSTOMIZE = """
import os, sys
from importlib.util import find_spec

command = " ".join(sys.orig_argv)
if "torch.version.cuda" in command:
    print("13.0", flush=True)
    os._exit(0)
if "-m pip" not in command:
    from fedlite.cli import gpu_check
    from fedlite.testing import stand_in

    sys.modules["cupy"] = stand_in.cupy
    gpu_check.METHODS = {"fedrac": gpu_check.METHODS["fedrac"]}
    gpu_check.PARTS = {"topk": gpu_check.PARTS["topk"]}
if "rounds.py" in command and find_spec("torch"):
    import torch

    class OnTheCPU(torch.overrides.TorchFunctionMode):
        def __torch_function__(self, function, types, args=(), options=None):
            options = dict(options or {})
            options.pop("device", None)
            return function(*args, **options)

    OnTheCPU().__enter__()
    torch.cuda.synchronize = torch.cuda._lazy_init = lambda *_: None
"""


def read():
    return nbformat.read(ROOT / "docs/gpu-check.ipynb", as_version=4)


def execute(folder, settings):
    (folder / "pip.py").write_text(PIP)
    (folder / "sitecustomize.py").write_text(SITECUSTOMIZE)
    notebook = read()
    path = os.pathsep.join(map(str, [folder, ROOT]))
    notebook.cells[1].source += f"\n{settings}\nimport os\nos.environ['PYTHONPATH'] = {path!r}"
    return nbclient.execute(notebook, cwd=folder)


def test_it_installs_from_an_archive_and_prints_both_tables(tmp_path):
    with zipfile.ZipFile(tmp_path / "fedlite.zip", "w") as archive:
        for path in ROOT.glob("tests/benchmarks/*.py"):
            archive.write(path, path.relative_to(ROOT))
    notebook = execute(tmp_path, "SOURCE = 'fedlite.zip'\nQUICK = True")
    cells = [cell for cell in notebook.cells if cell.cell_type == "code"]
    _, _, installs, _, _, tables, _ = ("".join(x.text for x in cell.outputs) for cell in cells)
    assert "fedlite-source[bench]" in installs and "install -q cupy-cuda13x>=14" in installs
    times = r"[\d.]+ \| [\d.]+ \| [\d.]+ " if find_spec("torch") else "FAILED"
    assert re.search(rf"^\| Small MLP, 100 clients \| {times}", tables, re.MULTILINE)
    assert "| FedRAC | CNN |" in tables and "| FedAvg with TopK" in tables
    assert tables.endswith("Every method and part equals the CPU.\n")


def test_it_asks_where_fedlite_is(tmp_path):
    with pytest.raises(nbclient.exceptions.CellExecutionError, match="set SOURCE"):
        execute(tmp_path, "")


def test_its_jobs_are_the_benchmarks():
    pattern = re.compile(r'^    "(\w+)": [("]', re.MULTILINE)
    own = pattern.findall("\n".join(cell.source for cell in read().cells))
    benchmark = (ROOT / "tests/benchmarks/rounds.py").read_text("utf-8")
    assert own and set(own) == set(pattern.findall(benchmark))
