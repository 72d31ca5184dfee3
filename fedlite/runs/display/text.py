"""Plain-text tables. They use ASCII alone, so that any console can print them."""

import math
from collections.abc import Iterable, Sequence
from typing import Any

from fedlite.runs.fairness import rests_on_noise


def table(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> str:
    """The first column is aligned left and the others right."""
    lines = [list(header), *([str(cell) for cell in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines)]
    lines.insert(1, ["-" * width for width in widths])
    return "\n".join(
        "  ".join([first.ljust(widths[0]), *map(str.rjust, rest, widths[1:])])
        for first, *rest in lines
    )


def number(x: float | None, spec: str = ".1%") -> str:
    """A formatted number, or a dash for what is undefined or was not measured."""
    return "-" if x is None or math.isnan(x) else format(x, spec)


def fairness_text(scores: dict[str, Any]) -> str:
    """A run's fairness, which is no number if it would rest on noise."""
    return "noise" if rests_on_noise(scores) else number(scores["fairness"], ".1f")


def settings_text(settings: dict[str, Any]) -> str:
    """Such as " [lr=0.1, epochs=2]", to go behind a name."""
    return f" [{', '.join(f'{key}={x}' for key, x in settings.items())}]" if settings else ""
