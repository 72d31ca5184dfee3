"""A client is shown by its name, and a name never picks another client."""

import numpy as np
import pytest

import fedlite as fl
from fedlite.cli import main

X = np.random.default_rng(0).normal(size=(300, 2))


def sites(*names):
    """Each site has a class of its own, which is its name with an s in front."""
    site = np.resize(names, len(X))
    data = fl.Dataset(X, np.char.add("s", site.astype(str)), groups={"site": site})
    return fl.partition(data, fl.ByColumn("site"))


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    "names, given, meant",
    [
        ((1, 2, 3), "1", "1"),
        ((1, 2, 3), "3", "3"),
        ((1, 2, 3), "0", None),
        (("10", "2", "north"), "1", None),
        (("01", "02"), "1", None),
        (("north", "south"), "1", "south"),
        (("north", "south"), "South", "south"),
        (("north", "south"), "2", None),
        (("east", "global"), "global", "global"),
    ],
)
def test_the_command_takes_a_name_before_an_index(names, given, meant, tmp_path, capsys):
    fl.run(fl.Local(), fl.Linear(), sites(*names), rounds=20, out=tmp_path / "run")
    np.savez(tmp_path / "new.npz", X=np.zeros((1, 2)))
    words = ["show", f"{tmp_path}/run", "--predict", f"{tmp_path}/new.npz", "--client", given]
    status = main(words)
    out, err = capsys.readouterr()
    if meant is None:
        assert status == 2 and "client" in err
    else:
        assert out == f"s{meant}\n" and f"client {meant}'s own model" in err


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_in_python_text_is_a_name_and_a_number_an_index():
    result = fl.run(fl.Local(), fl.Linear(), sites(1, 2, 3), rounds=20)
    for holder in result, result.state():
        assert holder.client_model("1").predict([[0, 0]]) == "s1"
        assert holder.client_model(1).predict([[0, 0]]) == "s2"
        with pytest.raises(fl.FedliteError, match="unknown client '0'; choose from: 1, 2, 3"):
            holder.client_model("0")
    heading, _, first = [line.split()[:2] for line in str(result).splitlines()[3:6]]
    assert (heading, first) == (["client", "index"], ["1", "0"])


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_figures_show_names():
    federation, names = sites(7, 8, 9), {"7", "8", "9"}
    fedrac = fl.run(fl.FedRAC(), fl.MLP((6,)), federation, rounds=2).state()
    pse = fl.run(fl.PSE(epochs=1), fl.MLP((6,)), federation, rounds=2)
    for axis in (
        pse.plot().axes[1].xaxis,
        fl.plots.split(federation).axes[0].xaxis,
        fl.plots.ladder(fedrac).axes[1].xaxis,
        fl.plots.submodels(fedrac).axes[0].yaxis,
    ):
        assert {label.get_text() for label in axis.get_ticklabels()} == names
    for client in 1, "8":
        assert "client 8 " in fl.plots.gates(pse.state(), client).get_suptitle()
        assert "client 8 " in fl.plots.attention(pse.state(), client).get_suptitle()
        assert "client 8 " in fl.plots.rolling([fedrac], client).get_suptitle()


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_report_says_who_was_held_out():
    result = fl.run(fl.FedAvg(), fl.Linear(), sites("a", "b", "c"), rounds=1, held_out=1)
    marked = [line[0] for line in str(result).splitlines() if line.endswith(" yes")]
    assert marked == ["abc"[result.held_out[0]]]
