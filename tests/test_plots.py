import matplotlib.pyplot as plt
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fedlite as fl


@pytest.fixture(autouse=True)
def draw_and_close():
    yield
    for number in plt.get_fignums():
        plt.figure(number).canvas.draw()
    plt.close("all")


@pytest.fixture(scope="module")
def fedrac(ragged):
    return fl.run(fl.FedRAC(reputation="calibrated"), fl.MLP((12, 9)), ragged, rounds=8)


@pytest.fixture(scope="module")
def pse(ragged):
    return fl.run(fl.PSE(), fl.CNN(), ragged, rounds=4)


def test_split(ragged):
    stacks = [patch.get_data() for patch in fl.plots.split(ragged).axes[0].patches]
    assert_array_equal([s.values - s.baseline for s in stacks], ragged.class_counts.T)


def test_curves_and_overview(fedrac, pse):
    lines = fl.plots.curves(fedrac, pse).axes[0].lines
    assert_allclose(lines[1].get_ydata() / 100, pse.history["personal_accuracy"])
    bars = pse.plot().axes[1].patches
    assert_allclose([bar.get_height() / 100 for bar in bars], pse.client_accuracies)
    assert f"rate {fedrac.rate:.2f}" in fedrac.plot().axes[1].get_title()


def test_rewards(fedrac):
    _, inside, outside = fl.plots.rewards(fedrac).axes[0].collections
    assert len(inside.get_offsets()) == round(5 * fedrac.rate) == 5 - len(outside.get_offsets())


def test_ladder_and_submodels(fedrac):
    state = fedrac.state(5)
    line = fl.plots.ladder(state).axes[0].lines[0]
    assert_allclose(line.get_ydata() / 100, state.trace.accuracies)
    held = fl.plots.submodels(state).axes[3].images[0].get_array()
    assert_array_equal(held.sum(axis=0), state.trace.counts[1] - fedrac.state(4).trace.counts[1])
    assert (held[:-1] >= held[1:]).all()


def test_rolling_and_one_submodel(fedrac):
    states = [fedrac.state(t) for t in (2, 3)]
    part = states[1].trace.submodels[0]
    for figure in fl.plots.rolling(states, 0), fl.plots.submodel(part, (12, 9)):
        assert_array_equal(np.flatnonzero(figure.axes[1].images[0].get_array()[-1]), part[1])


def test_gates_and_attention(pse):
    trace = pse.state().client_trace(2)
    gated, _, threshold = fl.plots.gates(pse.state(), 2).axes[1].lines
    assert_array_equal(gated.get_xdata(), np.flatnonzero(trace.gate[1]))
    assert threshold.get_ydata()[0] == trace.threshold[1]
    matrix = fl.plots.attention(pse.state(), 2).axes[0].images[0].get_array()
    assert_allclose(matrix[0, 1], trace.attention.mean())


def test_grad_cam(pse, ragged):
    model, X = pse.client_model(4), ragged.test.X[:3]
    shown = fl.plots.grad_cam({"PSE": model}, X, layer=0).axes[3].images[1].get_array()
    heat = model.grad_cam(X, layer=0)[0]
    assert_allclose(shown * heat.max(), heat, atol=1e-7)


def test_what_cannot_be_drawn_says_why(fedrac, pse, ragged):
    X = ragged.test.X[:2]
    for draw, message in [
        (lambda: fl.plots.rewards(pse), "fairness=True"),
        (lambda: fl.plots.ladder(pse.state()), "a run of FedRAC"),
        (lambda: fl.plots.ladder(fedrac), r"result.state\(10\)"),
        (lambda: fl.plots.gates(pse.state(1), 0), "second half"),
        (lambda: fl.plots.gates(pse.state(), 9), "client must be from 0 to 4"),
        (lambda: fl.plots.grad_cam({"MLP": fedrac.client_model(0)}, X), "needs convolutions"),
        (lambda: pse.client_model(0).grad_cam(X, [0, 10]), "y has 10 at row 1"),
        (lambda: pse.state(5), "round must be from 1 to 4"),
    ]:
        with pytest.raises(fl.FedliteError, match=message):
            draw()
