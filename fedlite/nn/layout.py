"""Where each weight lies in the flat vector, and which units it belongs to."""

import math
from collections.abc import Sequence
from copy import copy
from typing import NamedTuple, Self

import numpy as np

from fedlite.backend import Array, arange_beside, put_beside
from fedlite.nn.layers import Params
from fedlite.nn.shapes import Axis, Units, Weight, factors, size
from fedlite.nn.wiring import Node

HOST = np.empty(0)  # an array on the CPU, so `beside=HOST` asks for a result there


class Tensor(NamedTuple):
    weight: Weight
    part: slice  # of the vector
    shape: tuple[int, ...]


class Layout:
    """The vector holds each layer's weights in turn. All here follows from their axes alone."""

    def __init__(self, nodes: list[Node]) -> None:
        self.nodes = nodes
        axes = [node.output[0] for node in nodes] + [w.axes for n in nodes for w in n.weights]
        self.groups = list(dict.fromkeys(x for x in factors(tuple(axes)) if isinstance(x, Units)))
        self._keep([range(group.n) for group in self.groups])

    def _keep(self, kept: Sequence[Sequence[int] | Array]) -> None:
        self.kept = dict(zip(self.groups, kept))  # by their numbers in the whole network
        self.widths = tuple(map(len, kept))  # of the groups: the hidden layers, in a chain
        self.tensors: list[list[Tensor]] = []  # by node
        self.parts: dict[int, slice] = {}  # for each node with weights, its part of the vector
        self.size = 0
        for i, node in enumerate(self.nodes):
            start, tensors = self.size, []
            for weight in node.weights:
                shape = tuple(map(self.length, weight.axes))
                part = slice(self.size, self.size + math.prod(shape))
                tensors.append(Tensor(weight, part, shape))
                self.size = part.stop
            self.tensors.append(tensors)
            if tensors:
                self.parts[i] = slice(start, self.size)

    def length(self, axis: Axis) -> int:
        """An axis's length, now that only some units may be kept."""
        return math.prod(len(self.kept[x]) if isinstance(x, Units) else x for x in factors(axis))

    def unpack(self, w: Array) -> list[Params]:
        """Each layer's weights, such as (W, b), as views of `w`."""
        block = w.shape[:-1]
        return [
            tuple([w[..., part].reshape(block + shape) for _, part, shape in tensors])
            for tensors in self.tensors
        ]

    def init(self, rng: np.random.Generator) -> Array:
        """The first weights."""
        w = np.zeros(self.size)
        for weight, part, shape in self._all():
            if weight.start is None:
                w[part] = rng.uniform(-1, 1, shape).ravel() * math.sqrt(3 / math.prod(shape[1:]))
            else:
                w[part] = weight.start
        return w

    @property
    def penalised(self) -> Array:
        """Where weight decay applies: not on biases and gains."""
        mask = np.zeros(self.size, bool)
        for weight, part, _ in self._all():
            mask[part] = weight.start is None
        return mask

    def unit_mask(self, values: Sequence[Array], like: Array) -> Array:
        """Spread a value per unit of the first groups over the weights that compute that unit."""
        mask, by_group = np.zeros_like(like, order="C"), dict(zip(self.groups, values))
        for weight, part, _ in self._all():
            if (owner := factors(weight.axes)[0]) in by_group:
                value = by_group[owner]
                mask[..., part].reshape(*like.shape[:-1], value.shape[-1], -1)[...] = value[
                    ..., None
                ]
        return mask

    def restrict(self, units: Sequence[Array]) -> Self:
        """The narrower network made of these units of each group."""
        narrow = copy(self)
        narrow._keep([np.take(own, chosen) for own, chosen in zip(self.kept.values(), units)])
        return narrow

    def positions(self, units: Sequence[Array], beside: Array = HOST) -> Array:
        """Where the weights of `restrict(units)` lie in this network's vector.

        A weight is kept if every unit on its axes is: both ends of a link, or the one of a bias.
        They are worked out on the device that holds `beside`, so that only the units travel.
        """
        chosen = {group: put_beside(own, beside) for group, own in zip(self.groups, units)}
        zero = arange_beside(1, beside)
        found = []
        for weight, part, _ in self._all():
            at = zero
            for x in factors(weight.axes):
                if x != 1:  # an axis of length 1 moves no position, and would cost a GPU launches
                    own = chosen[x] if isinstance(x, Units) else arange_beside(x, beside)
                    at = (at[:, None] * self.length(x) + own).ravel()
            found.append(part.start + at)
        return np.concatenate(found)

    def without(self, w: Array, group: Units, unit: int) -> Array:
        """A copy of `w` in which every weight that touches this unit is 0."""
        masked = w.copy()
        for weight, part, _ in self._all():
            axes = factors(weight.axes)
            if group in axes:
                by_axis = masked[part].reshape([self.length(x) for x in axes])
                for k, axis in enumerate(axes):
                    if axis is group:
                        by_axis.swapaxes(0, k)[unit] = 0
        return masked

    def first_node_with(self, group: Units) -> int:
        """The number of the first node that has weights for this group's units."""
        for i, node in enumerate(self.nodes):
            if any(group in factors(weight.axes) for weight in node.weights):
                return i
        return 0

    def kept_of(self, axis: Axis) -> Array:
        """Which places of an axis of the whole network are kept."""
        at = np.zeros(1, np.intp)
        for x in factors(axis):
            own = np.asarray(self.kept[x]) if isinstance(x, Units) else np.arange(x)
            at = (at[:, None] * size(x) + own).ravel()
        return at

    def _all(self) -> list[Tensor]:
        return [tensor for tensors in self.tensors for tensor in tensors]
