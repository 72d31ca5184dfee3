"""The convolution that a CPU uses for large images with few channels.

Copying out every k×k patch would copy the image k² times, and outgrow the cache. We copy it k
times, shifted sideways, into `lines`. The patches of one line of the output are then k
neighbouring lines of that, a view, and one call multiplies the weights with all such views.
"""

import numpy as np

from fedlite.backend import Array, windows
from fedlite.nn.shapes import Window


class Lines:
    def __init__(self, W: Array, x: Array, window: Window) -> None:
        K, C, height, width, B = x.shape
        k, s, p = window
        image = x.swapaxes(1, 2)
        if p:
            image = np.zeros((K, height + 2 * p, C, width + 2 * p, B), x.dtype)
            image[:, p:-p, :, p:-p] = x.swapaxes(1, 2)
        shifted = windows(image, axis=3, size=k, step=s).transpose(0, 1, 4, 2, 3, 5)
        lines = shifted.copy().reshape(K, height + 2 * p, k * C, -1)
        self.patches = _runs_of_lines(lines, size=k, step=s)
        self.W = W.reshape(len(W), -1, C, k, k)
        self.window = window
        self.x_shape = x.shape

    def forward(self) -> Array:
        W = self.W.transpose(0, 1, 3, 4, 2)  # the channel last, as in the patches
        y = W.reshape(len(W), 1, W.shape[1], -1) @ self.patches
        return y.reshape(*y.shape[:3], -1, self.x_shape[-1]).swapaxes(1, 2)

    def backward(self, dy: Array) -> Array:
        """W, upside down, takes neighbouring lines of dy to one of `lines`. Then undo the shifts.

        With a stride of s, each line of the image has met only every s-th line of the kernel.
        """
        K, n_out, down, across, B = dy.shape
        _, C, height, width, _ = self.x_shape
        k, s, p = self.window
        dx = np.zeros((K, height + 2 * p, C, width + 2 * p, B), dy.dtype)
        for first in range(min(s, k)):
            W = self.W[:, :, :, first::s][:, :, :, ::-1].transpose(0, 4, 2, 3, 1)
            n = W.shape[3]
            padded = np.zeros((K, down + 2 * (n - 1), n_out, across, B), dy.dtype)
            padded[:, n - 1 : n - 1 + down] = dy.swapaxes(1, 2)
            runs = _runs_of_lines(padded.reshape(K, -1, n_out, across * B), size=n)
            lines = (W.reshape(len(W), 1, k * C, -1) @ runs).reshape(K, -1, k, C, across, B)
            for j in range(k):
                pixels = dx[:, first::s, :, j::s][:, : down + n - 1, :, :across]
                pixels += lines[:, :, j]
        return dx[:, p : p + height, :, p : p + width].swapaxes(1, 2)

    def gradient(self, dy: Array) -> Array:
        """dW = Σ patches·dyᵀ over the lines."""
        K, n_out, down, _, _ = dy.shape
        dy = dy.swapaxes(1, 2).reshape(K, down, n_out, -1)
        dW = (self.patches @ dy.mT).sum(axis=1)
        return dW.reshape(K, self.window.size**2, -1, n_out).swapaxes(1, 3)


def _runs_of_lines(lines: Array, size: int, step: int = 1) -> Array:
    """Every `step`-th run of `size` lines as one matrix, whose columns are pixels and examples."""
    runs = windows(lines, axis=1, size=size, step=step)
    return runs.reshape(*runs.shape[:2], -1, lines.shape[-1])
