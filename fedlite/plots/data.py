"""How the training data is partitioned among the clients."""

from itertools import pairwise
from typing import Any

import numpy as np

from fedlite.checks import check_instance
from fedlite.data.federation import Federation
from fedlite.runs.display.canvas import Figure, canvas, literal, name_clients, whole_numbers


def split(federation: Federation) -> Figure:
    """Each client's training rows, stacked by class, or by quantile bin of a continuous target."""
    check_instance("federation", federation, Federation, "fl.partition(fl.load('digits'))")
    figure, ((ax,),) = canvas(size=(8, 4))
    names = _legend(federation)
    colors = _colors(federation.task, len(names))
    counts = federation.class_counts.T
    edges = np.arange(federation.n_clients + 1) - 0.5
    # One outline for each class is far quicker to draw than a bar for each client and class.
    for c, top in enumerate(counts.cumsum(axis=0)):
        ax.stairs(top, edges, baseline=top - counts[c], fill=True, color=colors(c))
    if federation.n_clients <= 50:
        ax.vlines(edges, 0, federation.sizes.max(), color="white", linewidth=2)
    label = "client"
    if federation.modalities:
        label += f" (even: {federation.modalities[0]}, odd: {federation.modalities[:2][-1]})"
    ax.set(xlabel=label, ylabel="training rows", xlim=edges[[0, -1]])
    ax.set_title(literal(federation.name))
    whole_numbers(ax.xaxis, ax.yaxis)
    if federation.client_names:
        name_clients(ax, federation.client_names, most=20)
    if len(names) <= 15:
        title = "label" if federation.task == "regression" else "class"
        figure.legend(
            ax.patches, names, title=title, loc="outside right center", frameon=False, reverse=True
        )
    return figure


def _colors(task: str, n_classes: int) -> Any:
    """A colour map: ordered for the bins of a continuous target, and distinct for classes."""
    from matplotlib import colormaps

    if task == "regression":
        return colormaps["viridis"].resampled(n_classes)
    return colormaps["tab10"] if n_classes <= 10 else colormaps["turbo"].resampled(n_classes)


def _legend(federation: Federation) -> list[str]:
    """The classes' names, or the range of each bin."""
    if federation.task == "classification":
        return [literal(name) for name in federation.class_names or federation.classes]
    edges = [f"{edge:.6g}" for edge in federation.bin_edges]
    if not edges:
        return ["all"]
    between = [f"{lower} to {upper}" for lower, upper in pairwise(edges)]
    return [f"up to {edges[0]}", *between, f"over {edges[-1]}"]
