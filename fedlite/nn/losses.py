"""Losses, on a network's outputs of shape (..., rows, outputs)."""

from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from fedlite.backend import Array, fused, put_beside
from fedlite.checks import FedliteError, NonNegative, check, check_instance, unknown
from fedlite.nn.piece import Piece


class Batch(NamedTuple):
    """Some rows for each client of a block."""

    X: Array  # (K, B, ...)
    y: Array  # (K, B) class numbers, or scaled targets
    weight: Array  # (K, B) each row's share of the loss: 1/B, or 0 for padding
    rows: Array  # (K, B) each row's position among its client's rows


class Loss(Piece):
    """A loss function with its gradient. Its settings, if any, are fields of a frozen dataclass.

    `y` is (..., rows): class numbers, or the scaled targets of a regression.
    """

    def forward(self, outputs: Array, y: Array) -> Array:
        """Each row's loss, shaped like y."""
        raise NotImplementedError(f"{type(self).__name__} has no forward")

    def backward(self, outputs: Array, y: Array) -> Array:
        """The gradient of each row's loss, shaped like the outputs."""
        raise NotImplementedError(f"{type(self).__name__} has no backward")

    def fitted(self, classes: Array, labels: Array | None) -> "Loss":
        """The loss that a run uses. `labels` are its training labels, or None if it is private."""
        return self


@dataclass(frozen=True)
class CrossEntropy(Loss):
    """−c·log softmax(z)[y], whose gradient is c·(softmax(z) − one_hot(y)).

    c is the weight of the class y, by default 1. As in scikit-learn, `class_weight` is a dict from
    labels to weights, or "balanced": the mean size of a class over the size of the class y, among
    the training examples of all clients.

    >>> loss = CrossEntropy(class_weight="balanced")
    >>> loss.fitted(np.array(["ill", "well"]), np.array(["ill"] + ["well"] * 4)).class_weight
    (2.5, 0.625)
    """

    class_weight: Any = field(default=None, kw_only=True, hash=False)

    def fitted(self, classes: Array, labels: Array | None) -> Loss:
        """A copy whose `class_weight` is a tuple, with a weight for each of the classes."""
        given = self.class_weight
        if given is None:
            return self
        weights = np.ones(len(classes))
        if str(given) != "balanced":
            check_instance("class_weight", given, dict, "'balanced' or {'ill': 4}")
            known = classes.tolist()
            for label, weight in given.items():
                if label not in known:
                    raise unknown("class", label, map(repr, known))
                check("a class's weight", weight, NonNegative)
                weights[known.index(label)] = weight
        elif labels is None:
            raise FedliteError(
                "'balanced' counts the clients' labels without noise, which epsilon would not "
                "cover: in Python, give class_weight as a dict of weights that you chose beforehand"
            )
        else:
            present, counts = np.unique(labels, return_counts=True)
            weights[np.searchsorted(classes, present)] = counts.mean() / counts
        return replace(self, class_weight=tuple(weights))

    def forward(self, outputs: Array, y: Array) -> Array:
        z = outputs - outputs.max(axis=-1, keepdims=True)
        loss = np.log(np.exp(z).sum(axis=-1)) - (z * one_hot(y, z.shape[-1])).sum(axis=-1)
        return loss * self._weights(y, z) if self.class_weight else loss

    def backward(self, outputs: Array, y: Array) -> Array:
        z = outputs.swapaxes(-1, -2)  # as the logits lie in memory
        e = np.exp(z - z.max(axis=-2, keepdims=True))
        classes = np.arange(z.shape[-2], like=y)[:, None]
        error = _error(e, e.sum(axis=-2, keepdims=True), y[..., None, :], classes).swapaxes(-1, -2)
        return error * self._weights(y, error)[..., None] if self.class_weight else error

    def _weights(self, y: Array, like: Array) -> Array:
        """The weight of each row's class."""
        if not isinstance(self.class_weight, tuple):
            raise FedliteError("outside a run, first call loss.fitted(classes, labels)")
        return put_beside(np.array(self.class_weight, like.dtype), like)[y]


@fused
def _error(e: Array, total: Array, y: Array, classes: Array) -> Array:
    """softmax − one_hot"""
    return e / total - (y == classes)


class SquaredError(Loss):
    """½‖z − y‖², whose gradient is z − y. For classes, y stands for one_hot(y)."""

    def forward(self, outputs: Array, y: Array) -> Array:
        return (self.backward(outputs, y) ** 2).sum(axis=-1) / 2

    def backward(self, outputs: Array, y: Array) -> Array:
        return outputs - (y[..., None] if y.dtype.kind == "f" else one_hot(y, outputs.shape[-1]))


def one_hot(y: Array, n_classes: int) -> Array:
    """(..., rows, classes), True at each row's class. Its rows are last in memory, as in logits."""
    return (y[..., None, :] == np.arange(n_classes, like=y)[:, None]).swapaxes(-1, -2)


def softmax(logits: Array) -> Array:
    """Probabilities along the last axis. Taking the largest logit away prevents overflow."""
    p = np.exp(logits - logits.max(axis=-1, keepdims=True))
    p /= p.sum(axis=-1, keepdims=True)
    return p
