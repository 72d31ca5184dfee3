from dataclasses import dataclass

import numpy as np
import pytest
from helpers import drawn_networks, finite_differences, random_batch, random_weights, rngs, whole
from hypothesis import given, settings
from numpy.testing import assert_allclose
from scipy.stats import zscore

import fedlite as fl
from fedlite import nn
from fedlite.algorithms import METHODS
from fedlite.nn import convolution
from fedlite.nn.convolution import Lines, Patches, Winograd

LAYERS = [
    nn.Dense(5),
    nn.ReLU(),
    nn.Tanh(),
    nn.Flatten(),
    nn.Conv(3),
    nn.Conv(3, kernel=3, stride=2, padding=1),
    nn.Conv(3, kernel=1, stride=2, bias=False),
    nn.Conv(2, kernel=2, stride=3, padding=3),
    nn.MaxPool(),
    nn.AvgPool(),
    nn.AvgPool(4),
    nn.AvgPool(None),
    nn.GroupNorm(2),
    nn.LayerNorm(),
    nn.Residual([nn.Dense(3), nn.Tanh(), nn.Dense(8)]),
    nn.Residual([nn.Conv(6, 3, 2, 1), nn.GroupNorm()], shortcut=[nn.Conv(6, 1, 2)]),
]


@pytest.mark.parametrize("layer", LAYERS, ids=repr)
def test_every_layer_passes_the_public_check(layer):
    assert fl.testing.check_layer(layer) is None


@settings(max_examples=12)
@given(drawn_networks(), rngs)
def test_any_network_matches_finite_differences(network, rng):
    w, batch = random_weights(network, rng), random_batch(network, rng, rows=2)
    directions = np.zeros((len(network.tensors), network.size))  # a random one in each array
    for direction, tensor in zip(directions, network.tensors):
        direction[tensor.part] = rng.normal(size=tensor.shape).ravel()
    origin = np.zeros(len(directions))
    expected = finite_differences(lambda t: network.loss(w + t @ directions, batch), origin, 1e-7)
    assert_allclose(directions @ network.grad(w, batch), expected, rtol=1e-4, atol=1e-6)


def output(layer, X):
    """What the layer makes of X, with its first weights, as rows."""
    network = fl.Sequential([layer, nn.Flatten(), nn.Dense()]).build(X.shape[1:], 2)
    return network.features(network.init(np.random.default_rng(0)), X)


def test_normalisation_and_pooling_match_their_formulas():
    X = 3 + 100 * np.random.default_rng(0).normal(size=(5, 4, 3, 5))
    assert_allclose(output(nn.LayerNorm(), X), zscore(X.reshape(5, -1), axis=1), atol=1e-8)
    grouped = zscore(X.reshape(5, 2, -1), axis=2).reshape(5, -1)
    assert_allclose(output(nn.GroupNorm(2), X), grouped, atol=1e-8)
    assert_allclose(output(nn.AvgPool(None), X), X.mean(axis=(2, 3)))
    squares = X[:, :, :2, :4].reshape(5, 4, 2, 2, 2).mean(axis=(2, 4))
    assert_allclose(output(nn.AvgPool(), X), squares.reshape(5, -1))


def test_in_a_submodel_the_dropped_units_count_as_zeros():
    narrow = nn.LayerNorm().keeping(np.array([0, 2]), 4)
    y, _ = narrow.forward((np.ones((1, 2, 1)), np.zeros((1, 2, 1))), np.array([[[300.0], [100]]]))
    assert_allclose(y.ravel(), zscore([300, 0, 100, 0])[[0, 2]])


@pytest.mark.parametrize("y", [np.array([0, 2, 1]), np.array([0.5, -1, 2])], ids=["classes", "y"])
def test_squared_error(y):
    n = 3 if y.dtype.kind == "i" else 1
    network, rng = fl.Linear(loss=nn.SquaredError()).build((2,), n), np.random.default_rng(0)
    w, batch = rng.normal(size=network.size), whole(rng.normal(size=(3, 2)), y)
    errors = network.logits(w, batch.X) - (np.eye(3)[y] if n == 3 else y[:, None])
    assert_allclose(network.loss(w, batch), (errors**2).sum() / 6)
    assert_allclose(network.grad(w, batch), finite_differences(lambda w: network.loss(w, batch), w))


@pytest.fixture(scope="module")
def small(digits):
    """Five clients of 3 to 45 examples, with few validation and test examples."""
    return fl.partition(digits[:170], fl.PowerLaw(), 5)


@pytest.mark.parametrize("name", METHODS)
def test_every_method_trains_a_resnet(small, name, tmp_path):
    method = METHODS[name](**{"rungs": 3} if name.startswith("fedrac") else {})
    result = fl.run(method, fl.ResNet(2, (1, 1)), small, rounds=2, eval_every=0, out=tmp_path)
    again, X = fl.open_run(tmp_path).client_model(0), small.test.X[:9]
    assert_allclose(again.predict_proba(X), result.client_model(0).predict_proba(X))
    assert again.grad_cam(X).shape == (9, 4, 4)


def test_a_step_of_resnet_18_lowers_the_loss():
    network, rng = fl.ResNet(width=16).build((3, 32, 32), 10), np.random.default_rng(0)
    w = network.init(rng).astype("f4")
    batch = whole(rng.standard_normal((2, 3, 32, 32), "f4"), np.array([3, 7]))
    batch = batch._replace(weight=batch.weight.astype("f4"))
    assert network.loss(w - 1e-3 * network.grad(w, batch), batch) < network.loss(w, batch)


def test_the_ladder_of_a_residual_network_ends_at_its_accuracy(digits):
    block = nn.Residual([nn.Dense(16), nn.ReLU(), nn.Dense(32)])
    model = fl.Sequential([nn.Dense(32), block, nn.ReLU(), nn.Dense()])
    result = fl.run(fl.FedRAC(rungs=5), model, fl.partition(digits), rounds=15, eval_every=0)
    assert result.state().closing_trace.accuracies[-1] == result.validation["global_accuracy"] > 0.8


def test_pse_gates_tanh_layers_and_a_resnets_groups(small):
    tanh = fl.Sequential([nn.Dense(9), nn.Tanh(), nn.Dense(7), nn.Tanh(), nn.Dense()])
    for model, widths in (tanh, [9, 7]), (fl.ResNet(4, (1, 1)), [4, 4, 8, 8]):
        state = fl.run(fl.PSE(start=1, epochs=1), model, small, rounds=2, eval_every=0).state()
        gates = state.client_trace(4).gate
        assert list(map(len, gates)) == widths and all(0 < g.sum() < len(g) for g in gates)
        assert len(fl.plots.gates(state, 4, layers=range(len(widths))).axes) == 2 * len(widths)


def test_a_subclass_of_a_plain_layer_takes_no_short_cut():
    class Squared(nn.Dense):
        def forward(self, params, x):
            return super().forward(params, x)[0] ** 2, None

    network = fl.Sequential([nn.Dense(4), Squared(4), nn.Dense()]).build((3,), 3)
    rng, parts = np.random.default_rng(0), [fl.Submodel([range(n)] * 2) for n in (1, 2, 4)]
    w, X = random_weights(network, rng), rng.normal(size=(99, 3))
    predicted = network.outputs(w, X).argmax(axis=-1)
    assert nn.ladder.accuracies(network, w, parts, X, predicted)[-1] == 1


@pytest.mark.parametrize(
    "layers, message",
    [
        ([nn.Dense(4)], r"must end with fl.nn.Dense\(\), which gives the 3 outputs"),
        ([], "not with nothing"),
        ([nn.Dense(), nn.Dense()], "only the last layer may leave out its size"),
        ([nn.ReLU, nn.Dense()], "such as fl.nn.ReLU.*not the class ReLU"),
        ([nn.Conv(2), nn.Dense()], r"put fl.nn.Flatten\(\) before it"),
        ([nn.Dense(2), nn.MaxPool(), nn.Dense()], "needs images"),
        ([nn.Dense(3), nn.GroupNorm(2), nn.Dense()], "cannot cut 3 units"),
        ([nn.Dense(4), nn.GroupNorm(4), nn.Dense()], "three or more numbers"),
        ([nn.Dense(2), nn.LayerNorm(), nn.Dense()], "three or more numbers"),
        ([nn.Conv(2, 4), nn.GroupNorm(2), nn.Flatten(), nn.Dense()], "three or more numbers"),
        ([nn.Residual([nn.Dense(3)]), nn.Dense()], r"shape \(3,\) and its shortcut \(16,\)"),
    ],
)
def test_a_network_that_cannot_work_is_refused(layers, message):
    with pytest.raises(fl.FedliteError, match=message):
        fl.Sequential(layers).build((1, 4, 4), 3)


def test_a_layer_with_an_init_is_refused():
    with pytest.raises(fl.FedliteError, match="make them fields"):
        type("Mine", (nn.Layer,), {"__init__": lambda self, n: None})


def test_a_loss_of_ones_own_is_trained_on_reported_and_saved(ragged, tmp_path):
    @dataclass(frozen=True)
    class Scaled(nn.CrossEntropy):
        by: float = 1.0

        def forward(self, outputs, y):
            return self.by * super().forward(outputs, y)

        def backward(self, outputs, y):
            return self.by * super().backward(outputs, y)

    options = {"rounds": 3, "dtype": "float64"}
    own = fl.run(fl.FedAvg(lr=0.05), fl.Linear(loss=Scaled(2)), ragged, out=tmp_path, **options)
    plain = fl.run(fl.FedAvg(lr=0.1), fl.Linear(), ragged, **options)
    assert_allclose(own.global_loss, 2 * plain.global_loss)
    assert fl.open_run(tmp_path).global_model().network.criterion == Scaled(2)
    with pytest.raises(fl.FedliteError, match="by was 2 and is now 3"):
        fl.run(fl.FedAvg(lr=0.05), fl.Linear(loss=Scaled(3)), ragged, out=tmp_path, **options)


def plain_convolution(W, x, dy, window):
    """y, dW and dx, a pixel of the kernel at a time."""
    k, s, p = window
    padded = np.pad(x, [(0, 0), (0, 0), (p, p), (p, p), (0, 0)])
    W = W.reshape(*W.shape[:2], -1, k, k)
    y = np.zeros(dy.shape)
    dW = np.zeros((len(dy), *W.shape[1:]))
    dx = np.zeros((len(dy), *padded.shape[1:]))
    for i, j in np.ndindex(k, k):
        pixels = np.s_[:, :, i : i + s * dy.shape[2] : s, j : j + s * dy.shape[3] : s]
        y += np.einsum("...oc,...chwb->...ohwb", W[..., i, j], padded[pixels])
        dW[..., i, j] = np.einsum("...ohwb,...chwb->...oc", dy, padded[pixels])
        dx[pixels] += np.einsum("...oc,...ohwb->...chwb", W[..., i, j], dy)
    return y, dW, dx[:, :, p : p + x.shape[2], p : p + x.shape[3]]


@pytest.mark.parametrize("models, clients", [(2, 2), (1, 2), (2, 1)])
@pytest.mark.parametrize(
    "form, window",
    [(form, x) for form in (Patches, Lines) for x in [(3, 1, 1), (3, 2, 0), (3, 3, 4), (1, 2, 0)]]
    + [(Winograd, x) for x in [(2, 1, 0), (3, 1, 1), (3, 1, 4), (4, 1, 1), (5, 1, 1), (5, 1, 2)]],
)
def test_each_form_of_the_convolution_is_the_plain_sum(form, window, models, clients, monkeypatch):
    monkeypatch.setattr(convolution, "_product", form)
    rng, layer = np.random.default_rng(0), fl.nn.Conv(4, *window, bias=False)
    W = rng.normal(size=(models, 4, 3 * layer.kernel**2))
    x = rng.normal(size=(clients, 3, 10, 5, 2))
    y, product = layer.forward((W,), x)
    dW = np.empty((2, *W.shape[1:]))
    for dy in rng.normal(size=(2, *y.shape)):  # one cache serves any number of gradients
        layer.gradient(product, dy, (dW,))
        found = y, dW, layer.backward((W,), product, dy)
        for ours, plain in zip(found, plain_convolution(W, x, dy, window)):
            assert_allclose(ours.reshape(plain.shape), plain, atol=1e-11)


def test_a_first_layer_gives_exact_zeros_for_a_blank_background():
    x = np.zeros((1, 3, 28, 28, 32), "float32")
    x[:, :, 5:] = 0.7
    y, _ = fl.nn.Conv(8, 5).forward((np.full((1, 8, 75), 0.3, "float32"),), x)
    assert not y[:, :, 0].any() and y[:, :, 1].all()


@pytest.mark.parametrize("kernel, channels", [(3, 32), (5, 8)])
def test_winograd_keeps_four_digits_of_float32(kernel, channels):
    rng, layer = np.random.default_rng(0), fl.nn.Conv(16, kernel, padding=kernel // 2, bias=False)
    W = rng.standard_normal((1, 16, channels * kernel**2), "float32")
    x = rng.standard_normal((1, channels, 8, 8, 8), "float32")
    y, product = layer.forward((W,), x)
    assert isinstance(product, Winograd) and y.dtype == "float32"
    dW = np.empty_like(W)
    layer.gradient(product, y, (dW,))
    found = y, dW, layer.backward((W,), product, y)
    for ours, plain in zip(found, plain_convolution(W.astype(float), x, y, layer.window)):
        assert_allclose(ours.reshape(plain.shape), plain, rtol=0, atol=1e-4 * plain.std())
