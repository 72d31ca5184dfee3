"""The convolution. `Patches` is its plain form, and the other two forms are faster on a CPU."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from fedlite.backend import Array, on_cpu, windows
from fedlite.checks import Count, Natural
from fedlite.nn.convolution_lines import Lines
from fedlite.nn.convolution_winograd import Winograd
from fedlite.nn.layers import Layer, Params
from fedlite.nn.shapes import Shape, Units, Weight, size
from fedlite.nn.window import Window


@dataclass(frozen=True)
class Conv(Layer):
    """A convolution: a dense layer applied to every `stride`-th patch of k×k pixels."""

    channels: Count
    kernel: Count = 3
    stride: Count = 1
    padding: Natural = 0
    bias: bool = True

    reads = "images"

    @property
    def window(self) -> Window:
        return Window(self.kernel, self.stride, self.padding)

    def build(self, shape: Shape) -> tuple[Shape, list[Weight]]:
        channels = Units(self.channels)
        W = Weight(channels, (shape[0], self.kernel**2))
        b = Weight(channels, 1, start=0)
        sides = [self.window.outputs(size(n)) for n in shape[1:]]
        return (channels, *sides), [W, b] if self.bias else [W]

    def forward(self, params: Params, x: Array) -> tuple[Array, Any]:
        product = _product(params[0], self.window.pad(x), self.window)
        y = product.forward()
        for b in params[1:]:
            y += b[..., None, None]
        return y, product

    def backward(self, params: Params, product: Any, dy: Array) -> Array:
        return product.backward(dy)

    def gradient(self, product: Any, dy: Array, out: Params) -> None:
        out[0][...] = product.gradient(dy).reshape(out[0].shape)
        for db in out[1:]:
            dy.sum(axis=2).sum(axis=(2, 3), out=db[..., 0])


def _product(W: Array, x: Array, window: Window) -> "Patches | Lines | Winograd":
    """The convolution of padded images, without its bias, in the form that is fastest for them."""
    if not on_cpu(x):
        return Patches(W, x, window)
    if Winograd.pays(W, x, window):
        return Winograd(W, x, window)
    return Lines(W, x, window)


class Patches:
    """y = W·patches, with a column for each pixel of y and each example ("im2col").

    That suits a GPU, which wants few and large calls.
    """

    def __init__(self, W: Array, x: Array, window: Window) -> None:
        k, s, _ = window
        squares = windows(windows(x, axis=3, size=k, step=s), axis=2, size=k, step=s)
        K, C, down, _, across, _, B = squares.shape
        self.patches = squares.transpose(0, 1, 3, 5, 2, 4, 6).reshape(K, C * k * k, -1)
        self.W = W
        self.window = window
        self.x_shape = x.shape
        self.pixels = down, across, B

    def forward(self) -> Array:
        y = self.W @ self.patches
        return y.reshape(*y.shape[:2], *self.pixels)

    def backward(self, dy: Array) -> Array:
        """dx is a convolution too: of dy, with each kernel rotated by 180°."""
        K, n_out, down, across, B = dy.shape
        _, C, height, width, _ = self.x_shape
        k, s, _ = self.window

        # Put each pixel of dy at the last pixel of the patch that it was computed from.
        spread = np.zeros_like(dy, shape=(K, n_out, height + k - 1, width + k - 1, B), order="C")
        spread[:, :, k - 1 :: s, k - 1 :: s][:, :, :down, :across] = dy

        turned = self.W.reshape(-1, n_out, C, k * k)[..., ::-1].swapaxes(1, 2)
        turned = turned.reshape(len(turned), C, -1)
        return Patches(turned, self.window.crop(spread), Window(k, stride=1, padding=0)).forward()

    def gradient(self, dy: Array) -> Array:
        """dW = dy·patchesᵀ. CuPy copies a transposed operand, so transpose dy, the smaller."""
        dy_transposed = dy.reshape(*dy.shape[:2], -1).swapaxes(1, 2)
        return (self.patches @ dy_transposed).swapaxes(1, 2)
