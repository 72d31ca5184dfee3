"""The convolution, a line of pixels at a time, for a CPU.

Copying out every k×k patch would copy the image k² times, and outgrow the cache. We copy it k
times, shifted sideways. The patches of one line of the output are then k neighbouring lines of
that, a view, and one call multiplies the weights with all such views.

Here an image has its lines first: (K, height, channels, width, B).
"""

import numpy as np

from fedlite.backend import Array, windows
from fedlite.nn.window import Window


class Lines:
    """x comes padded, and `backward` gives the gradient without the padding."""

    def __init__(self, W: Array, x: Array, window: Window) -> None:
        k, s, _ = window
        image = x.swapaxes(1, 2)
        self.patches = _runs(shifted(image, window), size=k, step=s)
        self.W = W.reshape(len(W), -1, x.shape[1], k, k)
        self.window = window
        self.image_shape = image.shape[1:]

    def forward(self) -> Array:
        W = self.W.transpose(0, 1, 3, 4, 2)  # the channel last, as in the patches
        y = W.reshape(len(W), 1, W.shape[1], -1) @ self.patches
        return y.reshape(*y.shape[:3], -1, self.image_shape[-1]).swapaxes(1, 2)

    def backward(self, dy: Array) -> Array:
        """W, upside down, takes neighbouring lines of dy back to a shifted line.

        With a stride of s, each line of the image has met only every s-th line of the kernel.
        """
        K, n_out, down, across, B = dy.shape
        k, s, _ = self.window
        d_image = np.zeros((K, *self.image_shape), dy.dtype)
        for first in range(min(s, k)):
            W = self.W[:, :, :, first::s][:, :, :, ::-1].transpose(0, 4, 2, 3, 1)
            n = W.shape[3]
            padded = np.zeros((K, down + 2 * (n - 1), n_out, across, B), dy.dtype)
            padded[:, n - 1 : n - 1 + down] = dy.swapaxes(1, 2)
            runs = _runs(padded.reshape(K, -1, n_out, across * B), size=n)
            d_lines = W.reshape(len(W), 1, -1, n * n_out) @ runs
            add_shifted_back(d_lines, self.window, to=d_image[:, first::s][:, : down + n - 1])
        return self.window.crop(d_image.swapaxes(1, 2))

    def gradient(self, dy: Array) -> Array:
        """dW = Σ patches·dyᵀ over the lines."""
        K, n_out, down, _, _ = dy.shape
        dy = dy.swapaxes(1, 2).reshape(K, down, n_out, -1)
        dW = (self.patches @ dy.mT).sum(axis=1)
        return dW.reshape(K, self.window.size**2, -1, n_out).swapaxes(1, 3)


def shifted(image: Array, window: Window) -> Array:
    """Each line as a matrix: a row for each shift and channel, a column for each pixel of y."""
    K, height, C, _, _ = image.shape
    copies = windows(image, axis=3, size=window.size, step=window.stride)
    return copies.transpose(0, 1, 4, 2, 3, 5).copy().reshape(K, height, window.size * C, -1)


def add_shifted_back(d_lines: Array, window: Window, to: Array) -> None:
    """The derivative of `shifted`: each pixel gets the gradients of all its copies."""
    K, height, C, _, B = to.shape
    d_lines = d_lines.reshape(K, height, window.size, C, -1, B)
    for shift in range(window.size):
        pixels = to[:, :, :, shift :: window.stride][:, :, :, : d_lines.shape[4]]
        pixels += d_lines[:, :, shift]


def _runs(lines: Array, size: int, step: int = 1) -> Array:
    """Every `step`-th run of `size` lines as one matrix."""
    runs = windows(lines, axis=1, size=size, step=step)
    return runs.reshape(*runs.shape[:2], -1, lines.shape[-1])
