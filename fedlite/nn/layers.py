"""Layers, each with its derivative right under its forward pass.

Layers hold no state. `forward` returns the output and a cache, and `backward` turns the gradient
of the output, dy, into that of the input. Samples are columns, as in y = Wx + b: vectors have the
shape (features, B) and images (channels, height, width, B). With the batch axis last, every slice
of an image is made of long runs of memory. Any axes in front are clients, and they broadcast.
"""

from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np

from fedlite.backend import Array

Params = tuple[Any, ...]  # (W, b), or () for a layer without weights


@dataclass(frozen=True)
class Dense:
    """y = Wx + b. Row k of W holds unit k's weights: `taps` of them for each unit below.

    After a Flatten, a unit below is a channel and its taps are its pixels.
    """

    n_in: int
    n_out: int
    taps: int = 1

    def forward(self, params: Params, x: Array) -> tuple[Array, Any]:
        W, b = params
        y = W @ x
        if b is not None:
            y += b
        return y, x

    def backward(self, params: Params, cache: Any, dy: Array) -> Array:
        return params[0].swapaxes(-1, -2) @ dy

    def gradient(self, cache: Any, dy: Array, out: Params) -> None:
        """Write dW = dy·xᵀ and db = Σ dy into `out`."""
        np.matmul(dy, cache.swapaxes(-1, -2), out=out[0])
        dy.sum(axis=-1, keepdims=True, out=out[1])


@dataclass(frozen=True)
class Conv(Dense):
    """A convolution is a dense layer applied to every patch, with taps = kernel² ("im2col")."""

    padding: int = 0

    @property
    def kernel(self) -> int:
        return round(self.taps**0.5)

    def forward(self, params: Params, x: Array) -> tuple[Array, Any]:
        k, p = self.kernel, self.padding
        if p:
            x = np.pad(x, [(0, 0)] * (x.ndim - 3) + [(p, p), (p, p), (0, 0)])
        *clients, C, H, W, B = x.shape
        H, W = H - k + 1, W - k + 1
        patches = np.empty_like(x, shape=(*clients, C, k, k, H, W, B), order="C")
        for i, j in product(range(k), repeat=2):
            patches[..., i, j, :, :, :] = x[..., i : i + H, j : j + W, :]
        y, columns = super().forward(params, patches.reshape(*clients, C * k * k, H * W * B))
        return y.reshape(*y.shape[:-1], H, W, B), columns

    def backward(self, params: Params, cache: Any, dy: Array) -> Array:
        k, p = self.kernel, self.padding
        *clients, C, H, W, B = dy.shape
        patches = super().backward(params, cache, dy.reshape(*clients, C, -1))
        patches = patches.reshape(*clients, self.n_in, k, k, H, W, B)
        dx = np.zeros_like(patches, shape=(*clients, self.n_in, H + k - 1, W + k - 1, B))
        for i, j in product(range(k), repeat=2):
            dx[..., i : i + H, j : j + W, :] += patches[..., i, j, :, :, :]
        return dx[..., p:-p, p:-p, :] if p else dx

    def gradient(self, cache: Any, dy: Array, out: Params) -> None:
        super().gradient(cache, dy.reshape(*dy.shape[:-3], -1), out)


class MaxPool:
    """The largest of each 2×2 square, rows first and then columns. An odd last line is dropped.

    On a tie, one pixel alone gets the gradient. Plain backgrounds make ties common.
    """

    def forward(self, params: Params, x: Array) -> tuple[Array, Any]:
        top, bottom = x[..., :-1:2, :, :], x[..., 1::2, :, :]
        rows = np.maximum(top, bottom)
        return np.maximum(rows[..., :-1:2, :], rows[..., 1::2, :]), (x, rows)

    def backward(self, params: Params, cache: Any, dy: Array) -> Array:
        x, rows = cache
        for source, first, second in (
            (rows, np.s_[..., :-1:2, :], np.s_[..., 1::2, :]),
            (x, np.s_[..., :-1:2, :, :], np.s_[..., 1::2, :, :]),
        ):
            dx = np.zeros_like(source)
            np.multiply(dy, source[first] >= source[second], out=dx[first])
            np.subtract(dy, dx[first], out=dx[second])
            dy = dx
        return dy


class ReLU:
    """y = max(x, 0). It comes after pooling: the same function, on a quarter of the pixels."""

    def forward(self, params: Params, x: Array) -> tuple[Array, Any]:
        return x.clip(0, np.inf), x  # NumPy's clip is faster than its maximum with a scalar

    def backward(self, params: Params, cache: Any, dy: Array) -> Array:
        return dy * (cache > 0)


class Flatten:
    """Images become vectors, channel by channel."""

    def forward(self, params: Params, x: Array) -> tuple[Array, Any]:
        return x.reshape(*x.shape[:-4], -1, x.shape[-1]), x.shape[-4:]

    def backward(self, params: Params, cache: Any, dy: Array) -> Array:
        return dy.reshape(*dy.shape[:-2], *cache)


Layer = Dense | MaxPool | ReLU | Flatten
