"""PSE's attention across two models, and its derivative. Its form is ours; see `PSE`.

For each sample, the personal feature u and the global feature v are two tokens that attend to
both, with the score κ·cosine. A softmax over two scores is a sigmoid:

    c = u·v / (‖u‖‖v‖)        w = sigmoid(κ·(c − 1)), from 0 to ½
    a = (1 − w)·u + w·v       b = (1 − w)·v + w·u
"""

import numpy as np

from fedlite.backend import Array

FLOOR = 1e-6  # on each norm, for features that are all zero


class Attention:
    """The forward pass, on features of shape (..., B, F). With κ = None, nothing is mixed."""

    def __init__(self, u: Array, v: Array, kappa: float | None) -> None:
        self.u, self.v, self.kappa = u, v, kappa or 0
        self.norm_u, self.norm_v = (np.maximum(np.sqrt(_dot(x, x)), FLOOR) for x in (u, v))
        self.c = _dot(u, v) / (self.norm_u * self.norm_v)
        odds = np.exp(self.kappa * (self.c - 1)) * (kappa is not None)
        self.w = odds / (1 + odds)
        self.a, self.b = u + self.w * (v - u), v + self.w * (u - v)

    def backward(self, da: Array, db: Array) -> Array:
        """The gradient of u. None flows into v."""
        u, v, w = self.u, self.v, self.w
        dc = self.kappa * w * (1 - w) * _dot(da - db, v - u) * (self.norm_u > FLOOR)
        dc_du = v / (self.norm_u * self.norm_v) - self.c * u / self.norm_u**2
        return (1 - w) * da + w * db + dc * dc_du


def _dot(x: Array, y: Array) -> Array:
    return (x * y).sum(axis=-1, keepdims=True)
