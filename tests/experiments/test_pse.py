"""PSE's recipes, in their quick form."""

from dataclasses import replace

import numpy as np
import pytest
from matplotlib import pyplot as plt

import fedlite as fl
from fedlite.cli import main
from fedlite.experiments import RECIPES, pse
from fedlite.experiments.ledger import Ledger
from fedlite.experiments.protocol import Protocol
from fedlite.experiments.pse_setup import Setup, tries
from fedlite.experiments.tables import PUBLISHED, Table
from fedlite.experiments.trial import TUNING_SEED

pytestmark = pytest.mark.filterwarnings("ignore:L2GD draws")


@pytest.fixture(scope="module")
def quick(tmp_path_factory):
    """All tests share a folder, so each run is made once."""
    return Protocol(out=tmp_path_factory.mktemp("pse"), quick=True)


def cook(name, protocol):
    """The names of a recipe's figures, and the rows of its first table by their first cell."""
    outputs = list(RECIPES[name](protocol))
    plt.close("all")
    table = next(x for _, x in outputs if isinstance(x, Table))
    figures = [name for name, x in outputs if not isinstance(x, Table)]
    return figures, {first: rest for first, *rest in table.rows}


def test_every_method_has_three_tries_and_trains_alike():
    found = tries(60)
    assert list(found) == PUBLISHED["pse"]["methods"]
    for name, own in found.items():
        assert len(set(own)) == 3 and {method.label.split()[0] for method in own} == {name}
        assert {(x.epochs, x.batch_size, x.momentum) for x in own} == {(3, 16, 0.5)}
        assert {x.lr for x in own} == {0.05} or name == "Local"
    assert {len(numbers) for numbers in (pse.TABLE_1 | pse.TABLE_2).values()} == {11}


def test_tuning_scores_no_test_rows_and_the_tables_no_validation_rows(quick):
    setup = Setup(quick, ["label:100:3"], ["label:100:3"])
    scene, data = setup.scenes["label:100:3"], setup.protocol.dataset
    tuning, reported = (scene.deal(data, seed) for seed in (TUNING_SEED, 0))
    assert not any(map(len, tuning.own_test)) and all(map(len, tuning.own_validation))
    assert all(map(len, reported.own_test)) and not any(map(len, reported.own_validation))
    assert len(np.unique(reported.client(0).train.y)) == 3


@pytest.mark.parametrize(
    "name, scene, published",
    [("pse-table1", "color-edge:200:4", 87.95), ("pse-table2", "label:20:2", 86.95)],
)
def test_a_table_shows_real_runs_beside_the_published(quick, digits, name, scene, published):
    protocol = replace(quick, scenes=(scene,))
    figures, rows = cook(name, protocol)
    assert figures == [name] and rows.keys() > set(PUBLISHED["pse"]["methods"])
    setup, (shift, _, k) = Setup(protocol, [scene], [scene]), scene.split(":")
    shift = None if shift == "label" else shift
    dealt = fl.partition(digits, fl.ClassesPerClient(int(k)), 4, rows_per_client=32, shift=shift)
    own, local = (
        100 * fl.run(x, fl.CNN((4,), (16,)), dealt, rounds=4, participation=0.5).personal_accuracy
        for x in setup.tuned(setup.scenes[scene], "PSE", "Local").values()
    )
    assert rows["PSE"] == [f"{own:.2f} [{published}]"]
    assert rows["PSE minus Local"] == [f"{own - local:+.2f}"]


def test_each_ablation_changes_its_own_switch(quick):
    assert cook("pse-ablation", quick)[0] == ["pse-ablation"]
    methods = [line["method"] for line in Ledger(quick.out).find(seed=0)]
    changes = [("gate", gate) for gate in ("all", "random", "none")]
    changes += [("attention", False), ("global_branch", False), ("start", 1)]
    counts = [[change in x.items() for change in changes] for x in methods if x["class"] == "PSE"]
    assert np.sum(counts, axis=0).tolist() == [1] * 6 and np.sum(counts, axis=1).max() == 1


def test_attention_maps_are_drawn_for_a_client_of_each_modality(quick):
    figures, rows = cook("pse-attention", quick)
    assert figures == [f"pse-attention-gray-color-100-4-client-{i}" for i in (0, 1)]
    assert rows.keys() > {"Local", "FedAvg+FT", "Ditto", "FedRep", "PSE"}


def test_rows_that_are_not_images_serve_for_label_shift_only(tmp_path, capsys):
    X = np.random.default_rng(0).normal(size=(120, 3))
    np.savez(tmp_path / "rows.npz", X=X, y=X[:, 0] > 0)
    words = ["--quick", "--data", str(tmp_path / "rows.npz"), "--out", str(tmp_path / "out")]
    for name in "pse-table1", "pse-ablation", "pse-attention":
        assert main(["reproduce", name, *words]) == 2
        assert "needs images, but the rows of rows" in capsys.readouterr().err
    assert not (tmp_path / "out").exists() or not any((tmp_path / "out").iterdir())
    assert main(["reproduce", "pse-table2", *words]) == 0
    assert "label (4, 2)" in capsys.readouterr().out
