"""A run's curves and rewards, drawn from its summary."""

from typing import Any

import numpy as np

from fedlite.checks import FedliteError
from fedlite.data.clients import client_labels
from fedlite.metrics import upper_bounds, within_bounds
from fedlite.runs.display.canvas import (
    BLUE,
    GREEN,
    ORANGE,
    RED,
    Figure,
    canvas,
    literal,
    name_clients,
    whole_numbers,
)
from fedlite.runs.display.text import fairness_text

AXES = {
    "round": "round",
    "bytes": "bytes, down and up",
    "bytes_up": "bytes sent up",
    "seconds": "simulated seconds",
    "epsilon": "ε",
}
NEEDS = "seconds take the part Deadline or Buffer, and epsilon takes DP"


def overview(s: dict[str, Any]) -> Figure:
    figure, ((left, right),) = canvas(1, 2, (10, 4.2))
    draw_curve(left, s, "personal", label="clients' own models")
    if s["global_accuracy"] is not None or s["r2"] is not None or "global" in (s["ruined"] or []):
        draw_curve(left, s, "global", label="global model")
    left.set(title=literal(run_name(s)), ylabel=score_name(s))
    left.legend(frameon=False)
    if s["rate"] is not None:
        draw_rewards(right, s)
        figure.legend(
            *right.get_legend_handles_labels(), loc="outside lower right", ncols=4, frameon=False
        )
    else:
        _draw_clients(right, s)
    return figure


def _draw_clients(ax: Any, s: dict[str, Any]) -> None:
    """Each client's score, against that of guessing."""
    if s["task"] == "classification":
        own, factor = s["client_accuracies"], 100
        name, guess = "personal accuracy (%)", "own majority class"
        ax.set_ylim(0, 102)
    else:
        own, factor = s["client_rmse"], 1
        name, guess = "personal RMSE", "own mean"
    x = np.arange(len(own))
    ax.bar(x, factor * np.array(own, float), color=BLUE)
    if s["client_baselines"]:
        baselines = factor * np.array(s["client_baselines"], float)
        ax.hlines(baselines, x - 0.4, x + 0.4, color=ORANGE, label=f"always its {guess}")
        ax.figure.legend(*ax.get_legend_handles_labels(), loc="outside lower right", frameon=False)
    ax.set(title="After the last round", xlabel="client", ylabel=name)
    name_clients(ax, client_labels(s["client_names"], len(own)))


def run_name(s: dict[str, Any]) -> str:
    """The method, with a word on why its curve ends early if it does."""
    return f"{s['method']} (ruined)" if s["ruined"] else s["method"]


def score_name(s: dict[str, Any]) -> str:
    return "test accuracy (%)" if s["task"] == "classification" else "test R²"


def draw_curve(ax: Any, s: dict[str, Any], whose: str, x: str = "round", **style: Any) -> None:
    if s["task"] == "classification":
        scores = 100 * np.array(s["history"][f"{whose}_accuracy"], float)
    else:
        scores = np.array(s["history"]["r2" if whose == "global" else "personal_r2"], float)
    if x != "round" and np.isnan(_along(s, x)).all():
        raise FedliteError(f"this {s['method']} result has no {x} by round: {NEEDS}")
    ax.plot(_along(s, x), scores, marker=".", **style)
    ax.set(xlabel=AXES[x])
    if x == "round":
        if s["ruined"]:  # the curve ends early, or is empty
            top = 100 if s["task"] == "classification" else 1
            ax.update_datalim([(0, 0), (s["rounds"], top)])
            ax.autoscale_view()
        whole_numbers(ax.xaxis)
    elif x.startswith("bytes"):
        ax.set_xscale("log")


def _along(s: dict[str, Any], x: str) -> Any:
    keys = ["bytes_down", "bytes_up"] if x == "bytes" else [x]
    return sum(np.array(s["history"].get(key, np.nan), float) for key in keys)


def draw_rewards(ax: Any, s: dict[str, Any]) -> None:
    if s["rewards"] is None:
        raise FedliteError(f"this {s['method']} result has no rewards: run it with fairness=True")
    if s["rate"] is None:
        ax.set_title(f"{literal(run_name(s))}\nno rewards to score")
        return
    c, a, alpha = np.array(s["contributions"]), np.array(s["rewards"]), s["alpha"]
    x = np.linspace(max(c.min() - 0.02, 0), c.max(), 200)
    top = upper_bounds(x, np.full_like(x, a.max()), alpha)
    band = f"fair band (α = {alpha})"
    ax.fill_between(100 * x, 100 * x, 100 * top, top > x, color=GREEN, alpha=0.2, lw=0, label=band)
    ax.plot(100 * x, 100 * x, color="gray", linestyle="--", linewidth=1, label="training alone")
    inside = within_bounds(c, a, alpha)
    ax.scatter(100 * c[inside], 100 * a[inside], color=BLUE, label="inside")
    ax.scatter(100 * c[~inside], 100 * a[~inside], color=RED, marker="x", label="outside")
    ax.set(xlabel="contribution (%)", ylabel="reward (%)")
    ax.set_title(f"{literal(s['method'])}\nfairness {fairness_text(s)}, rate {s['rate']:.2f}")
