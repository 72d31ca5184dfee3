"""The models that users choose from. Each takes its input and output sizes from the data."""

import math
from dataclasses import dataclass
from itertools import pairwise

from fedlite.checks import Count, FedliteError, Natural, Settings
from fedlite.nn.layers import Conv, Dense, Flatten, Layer, MaxPool, ReLU
from fedlite.nn.network import Network


class Model:
    """A choice of architecture."""

    def build(self, input_shape: tuple[int, ...], n_classes: int) -> Network:
        """The network for rows of this shape."""
        raise NotImplementedError


@dataclass(frozen=True)
class Linear(Model, Settings):
    """Multinomial logistic regression: one dense layer."""

    def build(self, input_shape: tuple[int, ...], n_classes: int) -> Network:
        return MLP(hidden=()).build(input_shape, n_classes)


@dataclass(frozen=True)
class MLP(Model, Settings):
    """Dense layers of the widths in `hidden`, each with a ReLU, then one for the classes.

    >>> MLP(hidden=(200, 200)).build((784,), n_classes=10).size
    199210
    """

    hidden: tuple[Count, ...] = (64, 64)

    def build(self, input_shape: tuple[int, ...], n_classes: int) -> Network:
        return Network(_dense((math.prod(input_shape), *self.hidden, n_classes)), input_shape)


@dataclass(frozen=True)
class CNN(Model, Settings):
    """Convolution, 2×2 max pooling and ReLU for each of `channels`, then an MLP.

    By default kernels are 5×5 without padding, or 3×3 with it on images under 16 pixels.

    >>> CNN().build((3, 28, 28), n_classes=10).widths
    (8, 16, 64)
    """

    channels: tuple[Count, ...] = (8, 16)
    hidden: tuple[Count, ...] = (64,)
    kernel: Count | None = None
    padding: Natural | None = None

    def build(self, input_shape: tuple[int, ...], n_classes: int) -> Network:
        if not self.channels:
            raise FedliteError("channels must name at least one layer; without any, use an MLP")
        if len(input_shape) != 3:
            raise FedliteError(
                f"a CNN needs images, but each row has the shape {input_shape}: "
                "reshape X to (rows, channels, height, width), or use an MLP"
            )
        depth, height, width = input_shape
        small = min(height, width) < 16
        kernel = self.kernel or (3 if small else 5)
        padding = (kernel // 2 if small else 0) if self.padding is None else self.padding
        layers: list[Layer] = []
        for n_in, n_out in pairwise((depth, *self.channels)):
            layers += [Conv(n_in, n_out, kernel**2, padding), MaxPool(), ReLU()]
            height, width = ((side + 2 * padding - kernel + 1) // 2 for side in (height, width))
            if min(height, width) < 1:
                raise FedliteError(
                    f"images of shape {input_shape} are too small for channels={self.channels} "
                    f"with kernel={kernel}: use fewer layers, a smaller kernel or more padding"
                )
        sizes = (self.channels[-1], *self.hidden, n_classes)
        return Network([*layers, Flatten(), *_dense(sizes, taps=height * width)], input_shape)


def _dense(sizes: tuple[int, ...], taps: int = 1) -> list[Layer]:
    layers: list[Layer] = [Dense(sizes[0], sizes[1], taps)]
    for n_in, n_out in pairwise(sizes[1:]):
        layers += [ReLU(), Dense(n_in, n_out)]
    return layers
