import json
import re
import shutil
from dataclasses import replace

import numpy as np
import pytest

import fedlite as fl
from fedlite.cli import main
from fedlite.experiments import RECIPES, fedrac_report, fedrac_setup, fedrac_sweeps, protocol
from fedlite.experiments.fedrac_optimizer import FedAvgWithOptimizer, FedSACWithOptimizer
from fedlite.experiments.protocol import Protocol
from fedlite.experiments.tables import cell
from fedlite.experiments.trial import TUNING_SEED, Scene


@pytest.fixture(scope="module")
def out(tmp_path_factory):
    return tmp_path_factory.mktemp("recipes")


def reproduce(out, capsys, *words):
    assert main(["reproduce", *words, "--quick", "--out", str(out)]) == 0
    return capsys.readouterr().out


@pytest.mark.parametrize(
    ("name", "shown"),
    [
        ("fedrac-main", r"FedSAC .* \[48.63\]"),
        ("fedrac-ablation", r"without allocation .* \[98.59 / 47.37 / 0.2\]"),
        ("fedrac-alpha", r"Maximum accuracy .* \[50.95\]"),
        ("fedrac-beta-lambda", r"beta=5 .* \d+\.\d / "),
        ("fedrac-radar", r"IAFL .* \[96.9 / 47.65 / 0.77\]"),
        ("fedrac-resnet", r"Standalone +\d+\.\d"),
        ("fedrac-traffic", r"FedAvg +\d+"),
        ("fedrac-m", r"FedSAC, with the optimiser .* \d+\.\d / "),
    ],
)
def test_quick_recipes_print_draw_and_resume(name, shown, out, capsys, monkeypatch):
    first = reproduce(out, capsys, name)
    assert re.search(shown, first) and (out / f"{name}.png").stat().st_size > 5000
    assert "not run" not in first
    monkeypatch.setattr(protocol, "partial", lambda *_: None)  # so any run would fail
    assert reproduce(out, capsys, name) == first


def test_a_cell_is_the_mean_of_plain_runs(digits, out, capsys):
    text = reproduce(out, capsys, "fedrac-m", "--scene", "cla", "--seeds", "2", "--jobs", "2")
    found = []
    for seed in 0, 1:
        federation = fl.partition(digits, fl.ClassImbalance(share_rows=True), seed=seed)
        method = fl.FedRAC(**fedrac_setup.SGD, beta=10, lam=0.95, reputation="calibrated")
        result = fl.run(method, fl.MLP((16, 16)), federation, rounds=4, seed=seed)
        found.append([result.fairness, 100 * result.max_accuracy, result.rate])
    assert "{:.1f} / {:.1f} / {:.2f}".format(*np.mean(found, axis=0)) in text


def test_the_data_files_alone_say_what_is_left_to_run(out, tmp_path, capsys, monkeypatch):
    whole = reproduce(out, capsys, "fedrac-ablation").replace(str(out), "")
    for path in out.glob("*.jsonl"):
        shutil.copy(path, tmp_path)
    file = tmp_path / "fedrac-ablation.jsonl"
    lines = file.read_text().splitlines(keepends=True)
    file.write_text("".join(line for line in lines if "random" not in line))
    with monkeypatch.context() as patch:
        patch.setattr(protocol, "load", None)
        shown = reproduce(tmp_path, capsys, "fedrac-ablation", "--recorded")
    assert re.search(r"without allocation +not run \[", shown) and shown.count("not run") == 1
    monkeypatch.setattr(protocol, "alone", None)  # contributions are on record too
    assert reproduce(tmp_path, capsys, "fedrac-ablation").replace(str(tmp_path), "") == whole
    assert file.read_text() == "".join(lines)

    file.write_text("{")
    assert main(["reproduce", "fedrac-ablation", "--quick", "--out", str(tmp_path)]) == 2
    assert "fedrac-ablation.jsonl is damaged" in capsys.readouterr().err


def test_a_recipe_takes_a_table_and_notices_if_it_changes(tmp_path, capsys):
    rows = np.random.default_rng(0).normal(size=(300, 2))
    lines = [f"{a},{b},{'up' if a > b else 'down'}" for a, b in rows]
    (tmp_path / "my data.csv").write_text("\n".join(["a,b,side", *lines]))
    words = "fedrac-main", "--data", str(tmp_path / "my data.csv"), "--label", "side"
    assert re.search(
        r"CFFL +\d+\.\d \[42.89\]", reproduce(tmp_path, capsys, *words, "--scene", "cla")
    )
    (tmp_path / "my data.csv").write_text("\n".join(["b,a,side", *reversed(lines)]))
    assert main(["reproduce", *words, "--quick", "--out", str(tmp_path)]) == 2
    assert "other data that is also named my data" in capsys.readouterr().err


def test_names_are_listed_and_mistakes_named(out, capsys):
    assert main(["reproduce"]) == 0
    assert [line.split()[0] for line in capsys.readouterr().out.splitlines()] == list(RECIPES)
    for words, cause in (
        (["table"], "unknown recipe"),
        (["fedrac-m", "--scene", "x"], "pow, cla"),
        (["fedrac-m", "--seeds", "101"], "for tuning"),
        (["fedrac-m", "--recorded", "--data", "svhn"], "no runs on svhn"),
    ):
        assert main(["reproduce", *words, "--quick", "--out", str(out)]) == 2
        assert cause in capsys.readouterr().err


def test_every_method_has_four_tries_and_trains_alike():
    for own in fedrac_setup.tries(fedrac_setup.SGD).values():
        assert len(set(own)) == 4 and all(fedrac_setup.SGD.items() <= vars(x).items() for x in own)


def test_tuning_chooses_by_v_and_passes_over_a_try_that_diverges(digits, tmp_path, capsys):
    scene = Scene(heading="a", split=fl.IID(), clients=3, model=fl.Linear(), rounds=5)
    tries = [fl.FedAvg(lr=0), fl.FedAvg(lr=1e9), fl.FedAvg(lr=0.1)]
    assert Protocol(out=tmp_path).tune("any", scene, {"FedAvg": tries}) == {"FedAvg": tries[2]}
    assert "FAILED: a, FedAvg 2" in capsys.readouterr().out
    lines = map(json.loads, (tmp_path / "any-tuning.jsonl").read_text().splitlines())
    (line,) = [line for line in lines if line["training"]["lr"] == 0.1]
    federation = fl.partition(digits, n_clients=3, seed=TUNING_SEED)
    plain = fl.run(tries[2], fl.Linear(), federation, rounds=5, seed=TUNING_SEED).validation
    assert line["validation"] == {"personal_accuracy": round(plain["personal_accuracy"], 6)}
    dealt = scene.deal(digits, TUNING_SEED)
    assert not set(dealt.test.origin) & set(federation.test.origin)


def test_the_optimiser_switched_off_leaves_each_method_as_it_is(ragged):
    off = {
        "server_lr": 1,
        "server_momentum": 0,
        "server_decay": 0,
        "averaging": 0,
        "balance": False,
    }
    whole = fl.FedRACM(reputation="paper", rungs=1)
    pairs = [
        (FedAvgWithOptimizer(**off), fl.FedAvg()),
        (FedAvgWithOptimizer(), whole),
        (FedSACWithOptimizer(beta=0), whole),
        (replace(FedSACWithOptimizer(beta=0), **off), fl.FedAvg()),
    ]
    options = {"rounds": 3, "contributions": [0.5] * 5, "dtype": "float64"}
    for pair in pairs:
        ours, known = (list(fl.rounds(x, fl.MLP((8,)), ragged, **options))[-1].w for x in pair)
        np.testing.assert_allclose(ours, known, atol=1e-9)


def test_alpha_takes_the_most_accurate_that_is_fair_enough():
    def runs(rewards):
        c = [0.2, 0.3, 0.4]
        on_v = {"contributions": c, "rewards": rewards, "max_accuracy": max(rewards)}
        return [{"validation": on_v | {"fairness": fl.metrics.fairness(c, rewards)}}]

    grid = {"steep": runs([0.25, 0.37, 0.5]), "generous": runs([0.44, 0.52, 0.6])}
    chosen = [fedrac_sweeps._most_accurate(grid, alpha) for alpha in (0.5, 0.1)]
    assert chosen == ["generous", "steep"]
    assert fedrac_sweeps._most_accurate({"flat": runs([0.5, 0.5, 0.6])}, 0.5) == "none qualifies"


def test_cells_say_what_they_rest_on():
    run = {"best_held": [0.5, 0.6], "validation": {"rewards": [0.46, 0.6]}}
    assert fedrac_report.MEASURES["excess"].score(run) == pytest.approx(2)
    lines = [{"x": 1}, {"error": "diverged"}, {"x": 3}, {"x": None}, {}]
    cells = [cell(own, lambda line: line["x"], published=2.5) for own in (lines, lines[3:], [{}])]
    assert cells == ["2.0 +- 1.4 (2 of 5) [2.5]", "- [2.5]", "not run [2.5]"]
    paid = {"fairness": 80, "max_accuracy": 0.5, "rate": 0.1, "reward_spread": 0.009}
    assert fedrac_report.triple([paid, {}]) == "noise / 50.0 / 0.10 (1 of 2)"
