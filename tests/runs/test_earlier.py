"""An old record means what it meant when it was written."""

import json
import re
import shutil
import tomllib
from dataclasses import fields
from pathlib import Path

import pytest

import fedlite as fl
from fedlite.algorithms import METHODS
from fedlite.checks import Settings
from fedlite.cli import main
from fedlite.engine.simulation import Options
from fedlite.experiments.ledger import Ledger
from fedlite.experiments.trial import Scene
from fedlite.runs.saving.earlier import when_absent

TESTS = Path(__file__).parents[1]
FIRST = tomllib.loads((TESTS / "runs" / "first_settings.toml").read_text())
PUBLIC = {x for module in (fl, fl.nn, fl.parts) for x in vars(module).values() if type(x) is type}
BASES = {fl.Algorithm, fl.Part, fl.Split, fl.nn.Layer, fl.nn.Loss}
RECORDED = {x for x in PUBLIC - BASES if issubclass(x, Settings)} | {Options, Scene}


@pytest.mark.parametrize("cls", sorted(RECORDED, key=str), ids=lambda cls: cls.__name__)
def test_every_setting_is_in_old_records_or_has_a_meaning_there(cls):
    assert cls.__name__ in FIRST, "a new class: list its settings in first_settings.toml"
    first = set(FIRST[cls.__name__].split())
    if cls in METHODS.values():
        first.update(FIRST["Training"].split())
    now = {field.name for field in fields(cls)}
    assert first <= now, "old records hold a setting that is gone"
    assert now - first <= when_absent(cls).keys(), "say in ADDED what old records mean without it"


def test_a_changed_default_does_not_relabel_a_saved_run(ragged, tmp_path, monkeypatch):
    fl.run(fl.FedAvg(lr=0.1), fl.Linear(), ragged, rounds=2, out=tmp_path)
    saved = json.loads((tmp_path / "run.json").read_text())
    del saved["identity"]["settings"]["optimizer"]
    (tmp_path / "run.json").write_text(json.dumps(saved))
    monkeypatch.setattr(fl.FedAvg.__dataclass_fields__["optimizer"], "default", "adam")
    with pytest.raises(fl.FedliteError, match="optimizer was 'sgd' and is now 'adam'"):
        fl.run(fl.FedAvg(lr=0.1, optimizer="adam"), fl.Linear(), ragged, rounds=2, out=tmp_path)


def test_lines_of_0_1_0_have_the_defaults_of_their_time():
    ledger = Ledger(TESTS / "storage" / "0.1.0" / "reproduce")
    by_class = {line["method"]["class"]: line for line in ledger.find(seed=0)}
    assert by_class["FedRAC"]["method"]["warmup_lam"] == 0.2
    assert by_class["PSE"]["training"].items() >= {"lr": 0.05, "batch_size": 16}.items()
    assert by_class["PSE"]["scene"]["model"]["loss"] is None


@pytest.mark.parametrize(
    "recipe, row",  # as 0.1.0 printed it
    [("fedrac-ablation", "without reputation +91.1 / 41.2"), ("pse-ablation", "cold start +31.11")],
)
def test_a_reproduce_folder_of_0_1_0_shows_its_tables(recipe, row, tmp_path, capsys):
    folder = shutil.copytree(TESTS / "storage" / "0.1.0" / "reproduce", tmp_path / "out")
    assert main(["reproduce", recipe, "--quick", "--recorded", "--out", str(folder)]) == 0
    shown = capsys.readouterr().out
    assert re.search(row, shown) and "not run" not in shown


def test_the_docs_results_hold_every_setting_by_value():
    for path in (TESTS.parent / "docs" / "results").glob("*.jsonl"):
        for line in map(json.loads, path.read_text().splitlines()):
            if "method" in line:
                first = FIRST.get(line["method"]["class"], "server_lr")  # a recipe's own method
                assert line["method"].keys() >= set(first.split())
                assert line["training"].keys() >= set(FIRST["Training"].split())
