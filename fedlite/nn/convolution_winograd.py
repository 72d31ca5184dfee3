"""Winograd's convolution, which a CPU uses for small images with many channels.

To convolve is to multiply polynomials. So evaluate both at a few points, multiply the values, and
interpolate. Along one axis that is y = Aᵀ·((G·w) ⊙ (B·x)), and a tile of four outputs of a kernel
of 3 takes 6 products in place of 12. Along both axes it takes a quarter. A, B and G treat each
channel by itself, so they cost little beside the sum over channels.

Lavin and Gray, "Fast Algorithms for Convolutional Neural Networks", CVPR 2016.
"""

from functools import cache

import numpy as np

from fedlite.backend import Array
from fedlite.nn.shapes import Window

TILE = 4  # larger tiles need more points, and lose more digits
POINTS = 0, 1, -1, 2, -1 / 2, 1 / 2, -2  # and ∞. They are enough for a kernel of 5


class Winograd:
    """Each step is a matrix product, so the derivatives take the same steps back, transposed."""

    @staticmethod
    def pays(W: Array, x: Array, window: Window) -> bool:
        """Whether it is faster than `Lines`. A and B grow with the image, and G needs a batch."""
        _, C, height, width, B = x.shape
        k, s, _ = window
        channels = min(C, W.shape[1])
        return s == 1 and 2 <= k <= 5 and B >= 8 and k * k * channels >= 16 * max(height, width, 8)

    def __init__(self, W: Array, x: Array, window: Window) -> None:
        _, C, height, width, _ = x.shape
        A_down, B_down, G = _matrices(height, window, x.dtype)
        A_across, B_across, _ = _matrices(width, window, x.dtype)
        self.A = A_down, A_across
        self.B = B_down, B_across
        self.G = G
        points = TILE + window.size - 1
        kernels = W.reshape(len(W), -1, window.size**2)
        self.W_values = (G @ kernels.mT).reshape(len(W), 1, points, points, -1, C)
        self.x_values = _evaluate(x, *self.B)
        self.dy: Array | None = None

    def forward(self) -> Array:
        return _interpolate(self.W_values, self.x_values, *self.A)

    def backward(self, dy: Array) -> Array:
        return _interpolate(self.W_values.mT, self._values_of(dy), *self.B)

    def gradient(self, dy: Array) -> Array:
        d_values = (self._values_of(dy) @ self.x_values.mT).sum(axis=1)
        return d_values.reshape(len(dy), len(self.G), -1).mT @ self.G

    def _values_of(self, dy: Array) -> Array:
        """Both derivatives need them, so they are kept."""
        if dy is not self.dy:
            self.dy = dy
            self.dy_values = _evaluate(dy, *self.A)
        return self.dy_values


def _evaluate(x: Array, down: Array, across: Array) -> Array:
    """Images as values: a matrix for each line of tiles and each point, with a row per channel."""
    K, C, height, width, _ = x.shape
    wide = across.swapaxes(0, 1).reshape(-1, width) @ x.swapaxes(1, 2)
    values = down.reshape(-1, height) @ wide.reshape(K, height, -1)
    tiles, points, _ = down.shape
    return values.reshape(K, tiles, points, C, points, -1).swapaxes(3, 4)


def _interpolate(W_values: Array, values: Array, down: Array, across: Array) -> Array:
    """Multiply the values at each point, and turn the products into images."""
    K = max(len(W_values), len(values))
    C = W_values.shape[-2]
    tiles, points, height = down.shape
    products = np.empty((K, tiles, points, C, points, values.shape[-1]), values.dtype)
    np.matmul(W_values, values, out=products.swapaxes(3, 4))
    wide = down.reshape(-1, height).T @ products.reshape(K, tiles * points, -1)
    across = across.T.reshape(across.shape[-1], -1)
    return (across @ wide.reshape(K, height, C, across.shape[1], -1)).swapaxes(1, 2)


@cache
def _matrices(n: int, window: Window, dtype: np.dtype) -> list[Array]:
    """A and B for an axis of n pixels, each as (tiles, points, pixels), and G for both axes."""
    points = TILE + window.size - 1

    def values_of(terms: int) -> Array:
        """The matrix that evaluates a polynomial. Its value at ∞ is its last coefficient."""
        finite = np.vander(POINTS[: points - 1], terms, increasing=True)
        return np.vstack([finite, np.eye(terms)[-1]])

    # Each tile picks out its pixels. The padding, being zeros, needs no picking.
    starts = range(0, window.outputs(n), TILE)
    written = [np.eye(TILE, window.outputs(n), start) for start in starts]
    read = [np.eye(points, n, start - window.padding) for start in starts]
    A = values_of(TILE) @ written
    B = np.linalg.inv(values_of(points)).T @ read
    G = values_of(window.size)
    return [matrix.astype(dtype) for matrix in (A, B, np.kron(G, G))]
