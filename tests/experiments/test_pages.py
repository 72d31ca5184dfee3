"""The results pages say what the committed data files say."""

import re
import runpy
from pathlib import Path

import pytest

from fedlite.experiments import protocol

UPDATE = runpy.run_path(str(Path(__file__).parents[2] / "docs" / "results" / "update.py"))


@pytest.fixture(scope="module")
def tables():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(protocol, "load", None)  # no data is needed
        return UPDATE["outputs"]()[0]


@pytest.mark.parametrize("page", UPDATE["PAGES"], ids=lambda page: page.name)
def test_a_page_is_made_from_the_data_files(page, tables):
    text = page.read_text("utf-8")
    assert "<!-- end -->" in text and not re.search(r"\bnan\b", text)
    assert text == UPDATE["filled"](page, tables), "run python docs/results/update.py"
