"""Learning curves and rewards."""

import math
from typing import Any

from fedlite.checks import FedliteError, check_instance, unknown
from fedlite.runs.display.canvas import Figure, canvas, literal, whole_numbers
from fedlite.runs.display.panels import AXES, draw_curve, draw_rewards, run_name, score_name
from fedlite.runs.display.text import settings_text
from fedlite.runs.result import Result


def curves(*results: Result, x: str = "round") -> Figure:
    """Test accuracy, or R², by round: of the clients' own models, and of the global model.

    `x` may also be "bytes", "bytes_up", "seconds" or "epsilon".
    """
    if x not in AXES:
        raise unknown("axis", x, AXES)
    _check(results)
    if len({result.task for result in results}) > 1:
        raise FedliteError("accuracy and R² cannot share an axis: draw the two tasks apart")
    figure, ((left, right),) = canvas(1, 2, (10, 4), sharex=True, sharey=True)
    for i, (result, label) in enumerate(zip(results, _labels(results))):
        draw_curve(left, result.summary(), "personal", x, color=f"C{i}", label=label)
        # Methods can have the same global model, so each line is thinner than the one under it.
        width = 5.5 - 4 * (i + 1) / len(results)
        draw_curve(right, result.summary(), "global", x, color=f"C{i}", linewidth=width)
    left.set(title="Each client's model on its own rows", ylabel=score_name(results[0].summary()))
    right.set(title="The global model on the shared rows")
    left.legend(frameon=False)
    return figure


def losses(*results: Result) -> Figure:
    """The global model's loss by round: on test rows, and dashed on training rows."""
    _check(results)
    figure, ((ax,),) = canvas()
    for i, (result, label) in enumerate(zip(results, _labels(results))):
        if result.global_loss is None and not result.ruined:
            raise FedliteError(f"this {result.method} result has no loss of a global model to draw")
        history = result.history
        ax.plot(history["round"], history["global_loss"], ".-", color=f"C{i}", label=label)
        ax.plot(history["round"], history["train_loss"], "--", color=f"C{i}")
    ax.set(title="On test rows (solid) and training rows (dashed)", xlabel="round", ylabel="loss")
    ax.legend(frameon=False)
    whole_numbers(ax.xaxis)
    return figure


def rewards(*results: Result) -> Figure:
    """Reward against contribution, with the band in which a reward counts as fair."""
    _check(results)
    rows = math.ceil(len(results) / 3)
    columns = math.ceil(len(results) / rows)
    size = (max(0.6 + 3.4 * columns, 6), 0.6 + 3.4 * rows)
    figure, axes = canvas(rows, columns, size, sharex=True, sharey=True)
    for ax, result in zip(axes.flat, results):
        draw_rewards(ax, result.summary())
        ax.label_outer()
    for ax in axes.flat[len(results) :]:
        ax.remove()
    # All panels share one legend. A panel with nothing to draw has none to give.
    legends = [ax.get_legend_handles_labels() for ax in figure.axes]
    handles, labels = max(legends, key=lambda legend: legend[1])
    if labels and len({result.alpha for result in results}) > 1:
        labels[0] = "fair band (each method's own α)"
    figure.legend(handles, labels, loc="outside lower center", ncols=4, frameon=False)
    return figure


def _labels(results: tuple[Result, ...]) -> list[str]:
    """Each run's method, with the settings that tell it from other runs of the same method."""
    runs = [(result, _settings(result)) for result in results]
    labels = []
    for result, own in runs:
        namesakes = [settings for other, settings in runs if other.method == result.method]
        differing = {
            key: value
            for key, value in own.items()
            if any(settings.get(key) != value for settings in namesakes)
        }
        labels.append(literal(run_name(result.summary()) + settings_text(differing)))
    return labels


def _settings(result: Result) -> dict[str, Any]:
    """The method's hyperparameters, and the other choices in which two runs may differ."""
    summary = result.summary()
    choices = {key: summary[key] for key in ("split", "model", "participation", "seed")}
    return summary["settings"] | choices


def _check(results: tuple[Result, ...]) -> None:
    """Refuse anything but one or more results."""
    for result in results or (None,):
        check_instance("each result", result, Result, "fl.run(...) returns")
