"""Layers, each with its derivative right under its forward pass.

Layers hold no state. `forward` returns the output and a cache, and `backward` turns the gradient
of the output, dy, into that of the input. Samples are columns, as in y = Wx + b: vectors have the
shape (features, B) and images (channels, height, width, B). With the batch axis last, every slice
of an image is made of long runs of memory. Any axes in front are clients, and they broadcast.
"""

from dataclasses import dataclass
from functools import cached_property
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
        _sum_columns(dy, out[1])


@dataclass(frozen=True)
class Conv(Dense):
    """A convolution is a dense layer applied to every k×k patch, with taps = k².

    Copying out every patch ("im2col") would copy the image k² times. We copy it k times, shifted
    sideways. The patches of one output line are then k neighbouring lines of that, with no copy.
    """

    padding: int = 0

    @cached_property
    def kernel(self) -> int:
        return round(self.taps**0.5)

    def forward(self, params: Params, x: Array) -> tuple[Array, Any]:
        (W, b), k, p = params, self.kernel, self.padding
        if p:
            x = np.pad(x, [(0, 0)] * (x.ndim - 3) + [(p, p), (p, p), (0, 0)])
        *clients, C, height, width, B = x.shape
        width -= k - 1
        lines = np.empty_like(x, shape=(*clients, height, C, k, width, B), order="C")
        for j in range(k):
            lines[..., j, :, :] = x[..., j : j + width, :].swapaxes(-4, -3)
        lines = lines.reshape(*clients, -1, width * B)
        W, outputs = self._swap(W, C, k), (*np.broadcast_shapes(clients, W.shape[:-2]), W.shape[-2])
        y = np.empty_like(lines, shape=(*outputs, height - k + 1, width * B))
        for i in range(height - k + 1):
            np.matmul(W, lines[self._patches(i, C)], out=y[..., i, :])
        if b is not None:
            y += b[..., None]
        return y.reshape(*y.shape[:-1], width, B), lines

    def backward(self, params: Params, cache: Any, dy: Array) -> Array:
        (*clients, _, height, width, B), k, p, C = dy.shape, self.kernel, self.padding, self.n_in
        W, dy = self._swap(params[0], C, k).swapaxes(-1, -2), dy.reshape(*dy.shape[:-2], -1)
        lines = np.zeros_like(cache, shape=(*clients, *cache.shape[-2:]))
        for i in range(height):
            lines[self._patches(i, C)] += W @ dy[..., i, :]
        lines = lines.reshape(*clients, -1, C, k, width, B)
        dx = np.zeros_like(lines, shape=(*clients, C, height + k - 1, width + k - 1, B))
        for j in range(k):
            dx[..., j : j + width, :] += lines[..., j, :, :].swapaxes(-4, -3)
        return dx[..., p:-p, p:-p, :] if p else dx

    def gradient(self, cache: Any, dy: Array, out: Params) -> None:
        dy = dy.reshape(*dy.shape[:-2], -1)
        dW: Any = sum(
            cache[self._patches(i, self.n_in)] @ dy[..., i, :].swapaxes(-1, -2)
            for i in range(dy.shape[-2])
        )
        out[0][...] = self._swap(dW.swapaxes(-1, -2), self.kernel, self.n_in)
        _sum_columns(dy.reshape(*dy.shape[:-2], -1), out[1])

    def _patches(self, i: int, channels: int) -> Any:
        """The part of `lines` that output line i reads, in the order (down, channel, across)."""
        line = channels * self.kernel
        return ..., slice(i * line, (i + self.kernel) * line), slice(None)

    def _swap(self, W: Array, a: int, b: int) -> Array:
        """Reorder each row from (a, b, across) to (b, a, across). Weights have channels first."""
        return W.reshape(*W.shape[:-1], a, b, self.kernel).swapaxes(-3, -2).reshape(W.shape)


def _sum_columns(dy: Array, out: Array) -> None:
    """As a product with ones, which is several times faster than NumPy's sum over short rows."""
    np.matmul(dy, np.ones_like(dy, shape=(dy.shape[-1], 1)), out=out)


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
