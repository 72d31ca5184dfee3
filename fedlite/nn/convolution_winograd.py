"""Winograd's convolution, which takes fewer products if there are many channels.

To convolve is to multiply polynomials. So evaluate both at a few points, multiply the values, and
interpolate: y = Aᵀ·((G·w) ⊙ (B·x)). A tile of 8 outputs of a kernel of 3 then takes 10 products in
place of 24. We do that down the image. Across it, lines are shifted as in convolution_lines.py.
A, B and G are the paper's matrices, so B is not the batch size here.

Lavin and Gray, "Fast Algorithms for Convolutional Neural Networks", CVPR 2016.
"""

import math
from functools import cache

import numpy as np

from fedlite.backend import Array
from fedlite.nn.convolution_lines import add_shifted_back, shifted
from fedlite.nn.window import Window

TILE = 8  # at most. Larger tiles need more points, and lose more digits
POINTS = 0, 1, -1, 3 / 2, -3 / 2, 2 / 3, -2 / 3, 3, -1 / 3, -3, 1 / 3  # and ∞: for kernels up to 5


class Winograd:
    """Each step is a matrix product, so the derivatives take the same steps back, transposed."""

    @staticmethod
    def pays(W: Array, x: Array, window: Window) -> bool:
        """Whether it takes fewer products than `Lines`, with those of A and B.

        With few channels it gains nothing. They also often have patches of zeros, whose output it
        would round to either side of a ReLU's kink.
        """
        _, C, height, _, _ = x.shape
        n_out = W.shape[1]
        k = window.size
        if window.stride > 1 or k > 5 or C < 8:
            return False
        A, B, _ = _matrices(height, k, x.dtype)
        values, down = A.shape
        return A.size * n_out + B.size * C < (down * k - values) * k * C * n_out

    def __init__(self, W: Array, x: Array, window: Window) -> None:
        K, C, height, _, _ = x.shape
        k = window.size
        self.A, self.B, self.G = _matrices(height, k, x.dtype)
        points = len(self.G)
        kernels = W.reshape(len(W), -1, C, k, k).transpose(0, 3, 1, 4, 2)
        self.W_values = _down(self.G, kernels).reshape(len(W), 1, points, -1, k * C)
        values = _down(self.B, x.swapaxes(1, 2))
        lines = shifted(values, window)
        self.x_values = lines.reshape(K, -1, points, *lines.shape[2:])  # by tile and point
        self.window = window
        self.values_shape = values.shape[1:]
        self.dy: Array | None = None

    def forward(self) -> Array:
        values = self.W_values @ self.x_values
        K, tiles, points, n_out, _ = values.shape
        values = values.reshape(K, tiles * points, n_out, -1, self.values_shape[-1])
        return _down(self.A.T, values).swapaxes(1, 2)

    def backward(self, dy: Array) -> Array:
        d_values = np.zeros((len(dy), *self.values_shape), dy.dtype)
        add_shifted_back(self.W_values.mT @ self._values_of(dy), self.window, to=d_values)
        return self.window.crop(_down(self.B.T, d_values).swapaxes(1, 2))

    def gradient(self, dy: Array) -> Array:
        d_values = (self.x_values @ self._values_of(dy).mT).sum(axis=1)
        dW = _down(self.G.T, d_values)
        return dW.reshape(len(dy), self.window.size**2, -1, dy.shape[1]).swapaxes(1, 3)

    def _values_of(self, dy: Array) -> Array:
        """Both derivatives need them, so they are kept."""
        if dy is not self.dy:
            values = _down(self.A, dy.swapaxes(1, 2))
            self.dy_values = values.reshape(len(dy), *self.x_values.shape[1:3], dy.shape[1], -1)
            self.dy = dy
        return self.dy_values


def _down(matrix: Array, x: Array) -> Array:
    """The matrix, applied to each column of images that have their lines first."""
    K, height, *line = x.shape
    return (matrix @ x.reshape(K, height, -1)).reshape(K, -1, *line)


@cache
def _matrices(height: int, k: int, dtype: np.dtype) -> list[Array]:
    """A, B and G. The first two have a row for each tile and point."""
    outputs = height - k + 1
    tile = math.ceil(outputs / math.ceil(outputs / TILE))
    points = tile + k - 1

    def evaluate(terms: int) -> Array:
        """The matrix that gives a polynomial's values. That at ∞ is its last coefficient."""
        finite = np.vander(POINTS[: points - 1], terms, increasing=True)
        return np.vstack([finite, np.eye(terms)[-1]])

    starts = range(0, outputs, tile)
    interpolate = np.linalg.inv(evaluate(points).T)  # transposing afterwards would lose digits
    A = np.vstack([evaluate(tile) @ np.eye(tile, outputs, start) for start in starts])
    B = np.vstack([interpolate @ np.eye(points, height, start) for start in starts])
    return [matrix.astype(dtype) for matrix in (A, B, evaluate(k))]
