"""A toy problem dressed as a network, so that the engine can train it."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from fedlite.backend import Array
from fedlite.checks import FedliteError
from fedlite.nn import Batch, Layer, Loss, Network, Units, Weight
from fedlite.nn.shapes import Shape


@dataclass(frozen=True)
class Point(Layer):
    """A layer that is nothing but its weights θ. Each coordinate is a "neuron"."""

    dim: int

    def build(self, shape: Shape) -> tuple[Shape, list[Weight]]:
        return shape, [Weight(Units(self.dim))]


class Coordinates(Network):
    """A network whose weights are θ, and whose gradient the problem supplies.

    In a submodel, the coordinates that it lacks count as 0.
    """

    limit = 1e150  # on a weight's size: some counterexamples diverge, and must not be stopped

    def __init__(self, samples: Callable[[Array, int], Array], start: Array) -> None:
        super().__init__([Point(len(start))], (1,), Loss())
        self.samples = samples
        self.start = start

    def init(self, rng: np.random.Generator) -> Array:
        return self.start

    def grad(self, w: Array, batch: Batch, out: Array | None = None) -> Array:
        kept = self.kept_of(self.groups[0])
        thetas = np.zeros((len(batch.y), len(self.start)))  # a row for each client
        thetas[:, kept] = w
        gradients = []
        for theta, labels, rows, weight in zip(thetas, batch.y, batch.rows, batch.weight):
            # A row's label is its client, and its number picks one of that client's gradients.
            samples = self.samples(theta, labels[0])
            gradients.append(weight @ samples[rows % len(samples)])
        return np.array(gradients, w.dtype)[:, kept]

    def loss(self, w: Array, batch: Batch) -> Array:
        """Undefined, since a problem supplies only gradients. No step is then capped by it."""
        return np.full(len(batch.y), np.nan)

    def columns(self, X: Array) -> Array:
        raise FedliteError(
            "a toy problem has no features or accuracy: use fl.rounds or theory.train, "
            "with theory.Rolling for FedRAC and theory.GatedSGD for PSE"
        )
