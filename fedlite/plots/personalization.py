"""PSE's gates and attention, and where any model looks."""

from collections.abc import Mapping
from types import SimpleNamespace

import numpy as np
from numpy.typing import ArrayLike

from fedlite.checks import FedliteError, check_instance
from fedlite.data.dataset import as_features
from fedlite.engine.client_model import ClientModel
from fedlite.engine.state import State
from fedlite.nn.saliency import map_extent
from fedlite.plots.canvas import BLUE, GRAY, RED, Figure, canvas, whole_numbers


def gates(state: State, client: int) -> Figure:
    """For each gated layer: every channel's Δ, the threshold, and the channels kept close."""
    trace = _trace(state, client)
    if not trace.gate:
        raise FedliteError("a linear model has no hidden units to gate")
    figure, (axes,) = canvas(1, len(trace.gate), (2 + 4 * len(trace.gate), 3.8))
    for layer, (ax, delta, gate) in enumerate(zip(axes, trace.delta, trace.gate)):
        for chosen, color, label in (gate, BLUE, "kept near the global"), (~gate, GRAY, "free"):
            ax.vlines(np.flatnonzero(chosen), trace.threshold[layer], delta[chosen], color=color)
            ax.plot(np.flatnonzero(chosen), delta[chosen], "o", color=color, label=label)
        ax.axhline(trace.threshold[layer], color=RED, linestyle="--", label="threshold: the mean Δ")
        ax.set(title=f"layer {layer}", xlabel="channel or neuron", ylabel="Δ = global − personal α")
        whole_numbers(ax.xaxis)
    legend = ax.get_legend_handles_labels()
    figure.legend(*legend, loc="outside lower center", ncols=3, frameon=False)
    figure.suptitle(f"The gates of client {client} in round {state.round}")
    return figure


def attention(state: State, client: int) -> Figure:
    """How much each feature attends to the other model's: on average, and row by row."""
    w = _trace(state, client).attention
    figure, ((left, right),) = canvas(1, 2, (9, 3.6), width_ratios=(2, 3))
    matrix = np.where(np.eye(2), 1 - w.mean(), w.mean())
    left.imshow(matrix, cmap="Blues", vmin=0, vmax=1.5)
    for (row, column), value in np.ndenumerate(matrix):
        left.text(column, row, f"{value:.3f}", ha="center", va="center")
    left.set_xticks([0, 1], ["personal u", "global v"])
    left.set_yticks([0, 1], ["mixed a", "mixed b"])
    left.spines[:].set_visible(False)
    right.hist(w, bins=50, range=(0, 0.501), color=BLUE)
    right.set(xlabel="weight w on the other model (½: the features agree)", ylabel="training rows")
    whole_numbers(right.yaxis)
    figure.suptitle(f"The attention of client {client} in round {state.round}")
    return figure


def grad_cam(
    models: Mapping[str, ClientModel], X: ArrayLike, y: ArrayLike | None = None, layer: int = -1
) -> Figure:
    """A row of images, and under it each named model's Grad-CAM maps with its predictions."""
    check_instance("models", models, Mapping, "{'PSE': result.client_model(0)}")
    for model in models.values():
        check_instance("each model", model, ClientModel, "result.client_model(0)")
    X = as_features("X", X)
    if len(X) > 20:
        raise FedliteError(f"X has {len(X)} images, but a figure has room for 20: pass X[:8]")
    maps = [model.grad_cam(X, y, layer) for model in models.values()]
    images = (X.astype(float) - X.min()) / (float(X.max()) - float(X.min()) or 1)
    images = images.transpose(0, 2, 3, 1) if X.shape[1] == 3 else images.mean(axis=1)
    figure, axes = canvas(1 + len(models), len(X), (0.5 + 1.2 * len(X), 1.35 * (1 + len(models))))
    for ax, image in zip(axes[0], images):
        ax.imshow(image, cmap="gray", vmin=0, vmax=1)
    for row, (name, model), heats in zip(axes[1:], models.items(), maps):
        row[0].set_ylabel(name)
        names = dict(zip(model.classes, model.class_names))
        extent = map_extent(model.network, layer, heats.shape[1:])
        for ax, image, heat, guess in zip(row, images, heats, model.predict(X)):
            ax.imshow(image.mean(axis=2) if image.ndim == 3 else image, cmap="gray", vmin=0, vmax=1)
            style = {"cmap": "inferno", "alpha": 0.7, "interpolation": "bilinear", "vmin": 0}
            ax.imshow(heat / (heat.max() or 1), extent=extent, vmax=1, **style)
            ax.set(xlim=(-0.5, X.shape[3] - 0.5), ylim=(X.shape[2] - 0.5, -0.5))
            ax.set_title(str(names.get(guess, guess)), fontsize=8, pad=2)
    for ax in axes.flat:
        ax.set(xticks=[], yticks=[])
        ax.spines[:].set_visible(False)
    return figure


def _trace(state: State, client: int) -> SimpleNamespace:
    check_instance("state", state, State, "result.state(30) returns")
    trace = state.client_trace(client)
    if not hasattr(trace, "gate"):
        raise FedliteError(
            f"{state} has no gates or attention: they exist in PSE's personal rounds, "
            "which by default are the second half"
        )
    return trace
