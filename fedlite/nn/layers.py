"""What a layer is, and the simplest ones, each with its derivative under its forward pass."""

from dataclasses import dataclass
from typing import Any, ClassVar, Literal

import numpy as np

from fedlite.backend import Array, fused, on_cpu
from fedlite.checks import Count, FedliteError
from fedlite.nn.piece import Piece
from fedlite.nn.shapes import Shape, Units, Weight, size

Params = tuple[Array, ...]  # a layer's weights, in the order in which `build` names them


class Layer(Piece):
    """A layer of a network: a frozen dataclass of settings, with no weights, sizes or state.

    Axis 0 of every array is the clients that train at once, or has length 1 if they share it.
    Axis 1 of x is the units, and its last axis the rows, as in y = Wx + b: a vector is
    (K, units, B) and an image (K, channels, height, width, B). With the rows last, every slice
    of an image is made of long runs of memory. A layer never writes into x or dy.

    >>> import fedlite as fl
    >>> class Gain(fl.nn.Layer):
    ...     def build(self, shape):
    ...         return shape, [fl.nn.per_unit(shape, start=1)]
    ...
    ...     def forward(self, params, x):
    ...         return params[0] * x, x
    ...
    ...     def backward(self, params, x, dy):
    ...         return params[0] * dy
    ...
    ...     def gradient(self, x, dy, out):
    ...         out[0][...] = (x * dy).sum(axis=tuple(range(2, x.ndim)), keepdims=True)
    >>> fl.testing.check_layer(Gain())
    """

    reads: ClassVar[Literal["vectors", "images", "both"]] = "both"

    def build(self, shape: Shape) -> tuple[Shape, list[Weight]]:
        """The output's shape and this layer's weights, for an input of this shape."""
        return shape, []

    def forward(self, params: Params, x: Array) -> tuple[Array, Any]:
        """The output y, and a cache of whatever the two methods below need."""
        raise NotImplementedError(f"{type(self).__name__} has no forward")

    def backward(self, params: Params, cache: Any, dy: Array) -> Array:
        """The gradient of x, given that of y."""
        raise NotImplementedError(f"{type(self).__name__} has no backward")

    def gradient(self, cache: Any, dy: Array, out: Params) -> None:
        """Write the gradient of each weight, summed over the rows, into its array in `out`."""
        raise NotImplementedError(f"{type(self).__name__} has weights, but no gradient")

    def keeping(self, kept: Array, n: int) -> "Layer":
        """This layer in a network that keeps these of its n input units. Most do not care."""
        return self


@dataclass(frozen=True)
class Dense(Layer):
    """y = Wx + b. Row k of W holds unit k's weights. The data gives the last layer's size."""

    units: Count | None = None

    reads = "vectors"

    def build(self, shape: Shape) -> tuple[Shape, list[Weight]]:
        if self.units is None:
            raise FedliteError("only the last layer may leave out its size: write Dense(64)")
        units = Units(self.units)
        return (units,), [Weight(units, shape[0]), Weight(units, 1, start=0)]

    def forward(self, params: Params, x: Array) -> tuple[Array, Any]:
        y = params[0] @ x
        for b in params[1:]:  # the bias, which ladder.py and importance.py may leave out
            y += b
        return y, x

    def backward(self, params: Params, cache: Any, dy: Array) -> Array:
        return params[0].swapaxes(1, 2) @ dy

    def gradient(self, cache: Any, dy: Array, out: Params) -> None:
        """dW = dy·xᵀ and db = Σ dy"""
        np.matmul(dy, cache.swapaxes(1, 2), out=out[0])
        if on_cpu(dy):  # where a product with ones is faster than a sum over short rows
            np.matmul(dy, np.ones_like(dy, shape=(dy.shape[-1], 1)), out=out[1])
        else:
            dy.sum(axis=-1, keepdims=True, out=out[1])


class ReLU(Layer):
    """y = max(x, 0)"""

    def forward(self, params: Params, x: Array) -> tuple[Array, Any]:
        y = x.clip(0, np.inf)  # NumPy's clip is faster than its maximum with a scalar
        return y, y

    def backward(self, params: Params, cache: Any, dy: Array) -> Array:
        return _where_positive(dy, cache)


@fused
def _where_positive(dy: Array, y: Array) -> Array:
    return (y > 0).astype(dy.dtype) * dy


class Tanh(Layer):
    """y = tanh x, so dy/dx = 1 − y²"""

    def forward(self, params: Params, x: Array) -> tuple[Array, Any]:
        y = np.tanh(x)
        return y, y

    def backward(self, params: Params, cache: Any, dy: Array) -> Array:
        return dy * (1 - cache * cache)


class Flatten(Layer):
    """Images become vectors, channel by channel. A channel still owns all its pixels."""

    reads = "images"

    def build(self, shape: Shape) -> tuple[Shape, list[Weight]]:
        return ((shape[0], size(shape[1:])),), []

    def forward(self, params: Params, x: Array) -> tuple[Array, Any]:
        return x.reshape(len(x), -1, x.shape[-1]), x.shape[1:]

    def backward(self, params: Params, cache: Any, dy: Array) -> Array:
        return dy.reshape(len(dy), *cache)
