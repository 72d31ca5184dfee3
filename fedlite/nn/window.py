"""The squares of pixels that a convolution reads, and the zeros round its images."""

from typing import NamedTuple

import numpy as np

from fedlite.backend import Array


class Window(NamedTuple):
    size: int
    stride: int
    padding: int

    def outputs(self, n: int) -> int:
        """How many squares fit along an axis of n pixels."""
        return (n + 2 * self.padding - self.size) // self.stride + 1

    def pad(self, x: Array) -> Array:
        if not self.padding:
            return x
        K, C, height, width, B = x.shape
        margins = 2 * self.padding
        padded = np.zeros_like(x, shape=(K, C, height + margins, width + margins, B))
        self.crop(padded)[...] = x
        return padded

    def crop(self, padded: Array) -> Array:
        inside = slice(self.padding, -self.padding or None)
        return padded[:, :, inside, inside]
