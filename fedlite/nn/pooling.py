"""Layers that shrink each channel by itself. Lines that fill no whole square are dropped."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from fedlite.backend import Array, fused
from fedlite.checks import Count
from fedlite.nn.layers import Layer, Params
from fedlite.nn.shapes import Shape, Weight, size


class MaxPool(Layer):
    """The largest of each 2×2 square, rows first and then columns.

    On a tie, one pixel alone gets the gradient. Plain backgrounds make ties common.
    """

    reads = "images"
    window = (2, 2, 0)  # its size, stride and padding

    def build(self, shape: Shape) -> tuple[Shape, list[Weight]]:
        return (shape[0], size(shape[1]) // 2, size(shape[2]) // 2), []

    def forward(self, params: Params, x: Array) -> tuple[Array, Any]:
        rows = np.maximum(*_lines(x))
        return np.maximum(*_columns(rows)), (x, rows)

    def backward(self, params: Params, cache: Any, dy: Array) -> Array:
        x, rows = cache
        # A last line or column that fills no square gets no gradient, and must be zeros.
        blank = np.zeros_like if x.shape[2] % 2 or x.shape[3] % 2 else np.empty_like
        dx = blank(x, shape=(len(dy), *x.shape[1:]))
        d_rows = np.empty_like(rows, shape=(len(dy), *rows.shape[1:]))
        _route(dy, *_columns(rows), *_columns(d_rows))
        _route(d_rows, *_lines(x), *_lines(dx))
        return dx


def _lines(x: Array) -> tuple[Array, Array]:
    """The upper and the lower line of each whole square."""
    whole = x[:, :, :, : x.shape[3] // 2 * 2]
    return whole[:, :, :-1:2], whole[:, :, 1::2]


def _columns(x: Array) -> tuple[Array, Array]:
    return x[:, :, :, ::2], x[:, :, :, 1::2]


@fused
def _route(gradient: Array, a: Array, b: Array, d_a: Array, d_b: Array) -> None:
    """Write the gradient of max(a, b) to `d_a` or `d_b`, whichever won, and 0 to the other."""
    won = (a >= b).astype(gradient.dtype) * gradient
    d_a[...] = won
    d_b[...] = gradient - won


@dataclass(frozen=True)
class AvgPool(Layer):
    """The mean of each square of `side`×`side` pixels. With None, of the whole channel."""

    side: Count | None = 2

    reads = "images"

    @property
    def window(self) -> tuple[int, int, int]:
        return self.side or 1, self.side or 1, 0

    def build(self, shape: Shape) -> tuple[Shape, list[Weight]]:
        return (shape[0], *(size(n) // (self.side or size(n)) for n in shape[1:])), []

    def forward(self, params: Params, x: Array) -> tuple[Array, Any]:
        K, C, height, width, B = x.shape
        down = self.side or height
        across = self.side or width
        whole = x[:, :, : height - height % down, : width - width % across]
        squares = whole.reshape(K, C, height // down, down, width // across, across, B)
        return squares.sum(axis=3).sum(axis=4) / (down * across), (x.shape, down, across)

    def backward(self, params: Params, cache: Any, dy: Array) -> Array:
        x_shape, down, across = cache
        shared = (dy / (down * across)).repeat(across, axis=3).repeat(down, axis=2)
        dx = np.zeros_like(dy, shape=(len(dy), *x_shape[1:]))
        dx[:, :, : shared.shape[2], : shared.shape[3]] = shared
        return dx
