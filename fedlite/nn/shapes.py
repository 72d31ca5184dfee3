"""Shapes whose axes know which group of units they belong to.

An axis is a plain number if no submodel may cut it, a `Units` if one may, or a tuple of axes that
are flattened into one. Whatever shares a `Units` is cut alike: submodels need no other rule.
"""

import math
from dataclasses import dataclass
from typing import TypeAlias


@dataclass(frozen=True, eq=False)
class Units:
    """A new group of n neurons or channels, of which a submodel keeps some."""

    n: int


Axis: TypeAlias = "int | Units | tuple[Axis, ...]"
Shape: TypeAlias = tuple[Axis, ...]  # of one row: (units,), or (channels, height, width)


class Weight:
    """One array of a layer's weights, by its axes.

    It starts at `start`, or else uniform in ±√(3/n), which keeps a signal's variance; n is the
    size of all axes but the first. Weight decay applies only to those that start at random.
    """

    def __init__(self, *axes: Axis, start: float | None = None) -> None:
        self.axes = axes
        self.start = start


def per_unit(shape: Shape, start: float) -> Weight:
    """A number for each unit of this shape, with the axes that broadcast over pixels and rows."""
    return Weight(shape[0], *[1] * len(shape), start=start)


def factors(axis: Axis) -> list[int | Units]:
    """The simple axes that an axis or a shape is made of, outermost first."""
    return [x for part in axis for x in factors(part)] if isinstance(axis, tuple) else [axis]


def size(axis: Axis) -> int:
    """The length of an axis in the whole network."""
    return math.prod(x.n if isinstance(x, Units) else x for x in factors(axis))
