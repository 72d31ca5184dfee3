"""Submodels, and how FedRAC hands them out."""

from collections.abc import Iterable, Sequence
from types import SimpleNamespace
from typing import Any

import numpy as np

from fedlite.checks import FedliteError, check_instance
from fedlite.engine.state import State
from fedlite.nn.submodel import Submodel
from fedlite.plots.canvas import BLUE, GRAY, ORANGE, Figure, canvas, whole_numbers


def submodel(part: Submodel, widths: Sequence[int]) -> Figure:
    """The units that one submodel keeps, out of hidden layers of these widths."""
    check_instance("part", part, Submodel, "fl.Submodel([[0, 2], [1]])")
    check_instance("widths", widths, Sequence, "(64, 64)")
    part.check_fits(widths)
    figure, axes = canvas(len(widths), 1, (8, 0.5 + 0.6 * len(widths)))
    for layer, (ax,) in enumerate(axes):
        _grid(ax, [np.isin(np.arange(widths[layer]), part[layer])], [f"layer {layer}"])
    ax.set(xlabel="unit (blue: kept)")
    return figure


def ladder(state: State, closing: bool = False) -> Figure:
    """Each rung's accuracy in one round, with the clients' targets and the rungs they got.

    With `closing`, it is the allocation after that round, which decides the rewards.
    """
    trace = _trace(state, closing)
    figure, ((ax,),) = canvas(size=(7, 4.5))
    rung, target, got = trace.rungs + 1, 100 * trace.targets, 100 * trace.accuracies[trace.rungs]
    ax.plot(
        1 + np.arange(len(trace.ladder)), 100 * trace.accuracies, ".-", color=GRAY, label="ladder"
    )
    ax.vlines(rung, got, target, color=ORANGE, linewidth=1)
    ax.scatter(rung, target, marker="_", s=150, color=ORANGE, label="a client's target", zorder=3)
    ax.scatter(rung, got, color=BLUE, label="the rung it gets (with client numbers)", zorder=4)
    for k in np.unique(rung):
        ids = np.flatnonzero(rung == k)
        text = "\n".join(map(str, ids)) if len(ids) <= 10 else f"({len(ids)})"
        style = {"textcoords": "offset points", "ha": "center", "va": "top", "fontsize": 8}
        ax.annotate(text, (k, min(got[ids[0]], target[ids].min())), (0, -7), color=BLUE, **style)
    ax.set(xlabel="rung", ylabel="accuracy on V (%)", title=f"The ladder {_when(state, closing)}")
    ax.legend(frameon=False, loc="lower right")
    whole_numbers(ax.xaxis)
    return figure


def submodels(state: State, closing: bool = False) -> Figure:
    """One round, layer by layer: the ranking, who holds which unit, and the counts afterwards."""
    trace = _trace(state, closing)
    ids = sorted(trace.submodels, key=lambda i: trace.contributions[i], reverse=True)
    size = (1 + 4.5 * len(trace.counts), 6)
    figure, axes = canvas(3, len(trace.counts), size, sharex="col", height_ratios=(1, 3, 1))
    for layer, (top, middle, bottom) in enumerate(axes.T):
        count = trace.counts[layer]
        units = np.arange(len(count))
        top.plot(units, 1 + np.argsort(trace.ranking[layer]), ".", color=ORANGE)
        top.set(title=f"layer {layer}", ylabel="rank\n(1: least used)")
        _grid(middle, [np.isin(units, trace.submodels[i][layer]) for i in ids], ids)
        middle.set(ylabel="client, by contribution")
        bottom.plot(units, count, ".", color=BLUE)
        bottom.set(
            xlabel="unit", ylabel="times held\nso far", ylim=(count.min() - 1, count.max() + 1)
        )
        whole_numbers(top.yaxis, bottom.yaxis)
    figure.suptitle(f"Who holds which unit {_when(state, closing)}")
    return figure


def rolling(states: Iterable[State], client: int) -> Figure:
    """The units that one client holds, round after round. Pass what `rounds` yields."""
    check_instance("states", states, Iterable, "fl.rounds(...) returns")
    held = {}
    for state in states:
        trace = _trace(state)
        state._sim.federation.check_client(client)
        held[state.round] = trace.submodels.get(client)
    if not held:
        raise FedliteError("states is empty: pass what fl.rounds(...) yields, before using it up")
    figure, (axes,) = canvas(1, len(trace.counts), (1 + 4.5 * len(trace.counts), 4.5), sharey=True)
    for layer, ax in enumerate(axes):
        units = np.arange(len(trace.counts[layer]))
        _grid(
            ax, [np.isin(units, part[layer] if part else []) for part in held.values()], list(held)
        )
        ax.set(title=f"layer {layer}", xlabel="unit")
    axes[0].set(ylabel="round")
    figure.suptitle(f"The units that client {client} holds")
    return figure


def _when(state: State, closing: bool) -> str:
    return f"{'at the close, after' if closing else 'in'} round {state.round}"


def _trace(state: State, closing: bool = False) -> SimpleNamespace:
    check_instance("state", state, State, "result.state(10) returns")
    trace = state.closing_trace if closing else state.trace
    if not hasattr(trace, "ladder"):
        raise FedliteError(f"{state} has no ladder to draw: that takes a run of FedRAC")
    return trace


def _grid(ax: Any, rows: list[Any], labels: Sequence[Any]) -> None:
    from matplotlib.colors import ListedColormap

    colors = ListedColormap(["#eeeeee", BLUE])
    ax.imshow(rows, cmap=colors, vmin=0, vmax=1, aspect="auto", interpolation="nearest")
    if len(rows) <= 40:
        ax.hlines(np.arange(1, len(rows)) - 0.5, -0.5, len(rows[0]) - 0.5, color="white")
    if len(rows[0]) <= 64:
        ax.vlines(np.arange(1, len(rows[0])) - 0.5, -0.5, len(rows) - 0.5, color="white", lw=0.5)
    step = -(-len(rows) // 15)
    ax.set_yticks(range(0, len(rows), step), labels[::step])
    whole_numbers(ax.xaxis)
