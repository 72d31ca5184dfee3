"""Layers that run forwards and backwards, on weights that are one flat vector."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from fedlite.backend import Array, get, on_cpu, working_size
from fedlite.nn.layers import Dense, Layer, Params
from fedlite.nn.layout import Layout
from fedlite.nn.losses import Batch, Loss
from fedlite.nn.shapes import factors, size
from fedlite.nn.wiring import first_read, wire
from fedlite.threads import in_threads


class Step(NamedTuple):
    """What one layer did in a forward pass."""

    params: Params
    cache: Any
    output: Array


class Network(Layout):
    """It holds no weights itself.

    Every method takes one model, `w` of shape (P,) with `X` of shape (B, ...), or a block of K
    clients, (K, P) with (K, B, ...).
    """

    limit = 1e5  # weights with a larger norm have diverged, even while they are finite

    def __init__(self, stack: Sequence[Layer], input_shape: tuple[int, ...], loss: Loss) -> None:
        self.stack, self.input_shape, self.criterion = tuple(stack), input_shape, loss
        self.on_images = first_read(stack) == "images" and len(input_shape) == 3
        super().__init__(wire(stack, input_shape if self.on_images else (size(input_shape),)))
        self.n_outputs = size(self.nodes[-1].output)
        images = {factors(node.output)[0] for node in self.nodes if len(node.output) == 3}
        self.n_conv = len(images.intersection(self.groups))  # the first groups are channels
        # The values that are read again later, besides by the very next node.
        self.forks = {s for i, node in enumerate(self.nodes) for s in node.sources if s != i}

    def _keep(self, kept: Sequence[Sequence[int] | Array]) -> None:
        super()._keep(kept)
        self.head = self.parts[max(self.parts)]  # the last layer's part of the vector
        shapes = [self.nodes[0].input, *(node.output for node in self.nodes)]
        # Roughly how many numbers a forward pass keeps for one row. Images are copied as well.
        self.row_size = sum(self.length(shape) * (1 + len(shape) // 3) for shape in shapes)
        self._layers: list[Layer] = []

    @property
    def layers(self) -> list[Layer]:
        """Each node's layer, told which of its inputs are kept."""
        if not self._layers:
            inputs = [(node.layer, node.input[0]) for node in self.nodes]
            self._layers = [layer.keeping(self.kept_of(x), size(x)) for layer, x in inputs]
        return self._layers

    def columns(self, X: Array) -> Array:
        """Turn rows of data into what layers work on: (K, ..., B)."""
        X = X if X.ndim == len(self.input_shape) + 2 else X[None]
        if self.on_images:
            return X.transpose(0, 2, 3, 4, 1).copy(order="C")
        return X.reshape(*X.shape[:2], -1).swapaxes(1, 2)

    def steps(
        self, w: Array, X: Array, stop: int | None = None, done: Sequence[Step] = ()
    ) -> Iterator[Step]:
        """Run the layers, or those before number `stop`. The first ones may be `done` already."""
        weights = self.unpack(w if w.ndim == 2 else w[None])
        values = dict(enumerate([self.columns(X), *(step.output for step in done)]))
        for i in range(len(done), len(self.nodes[:stop])):
            node = self.nodes[i]
            x = values[node.sources[0]]
            for source in node.sources[1:]:
                x = x + values[source]
            values[i + 1], cache = self.layers[i].forward(weights[i], x)
            if i not in self.forks:
                del values[i]
            yield Step(weights[i], cache, values[i + 1])

    def forward(self, w: Array, X: Array, stop: int | None = None) -> tuple[Array, list[Step]]:
        """The output, of shape (K, B, outputs), and the tape that `backward` needs."""
        tape = list(self.steps(w, X, stop))
        return (tape[-1].output if tape else self.columns(X)).swapaxes(1, 2), tape

    def backward(self, tape: list[Step], d_output: Array) -> Iterator[tuple[int, Array]]:
        """Yield each layer's number and the gradient of its output, from the last layer down.

        Stopping early saves the work below, such as the gradient of the data, which nobody needs.
        """
        arriving = {len(tape): d_output.swapaxes(1, 2)}
        for i in reversed(range(len(tape))):
            dy = arriving.pop(i + 1)
            yield i, dy
            dx = self.layers[i].backward(tape[i].params, tape[i].cache, dy)
            for source in self.nodes[i].sources:
                arriving[source] = arriving[source] + dx if source in arriving else dx

    def backprop(self, tape: list[Step], d_output: Array, out: Array) -> Array:
        """Write the gradient of the weights of the layers on the tape into `out`."""
        gradients = self.unpack(out if out.ndim == 2 else out[None])
        for i, dy in self.backward(tape, d_output):
            if gradients[i]:
                self.layers[i].gradient(tape[i].cache, dy, gradients[i])
                if not self.parts[i].start:
                    break
        return out

    def logits(self, w: Array, X: Array, stop: int | None = None) -> Array:
        """The outputs, (..., B, outputs). No tape is kept."""
        output = None
        for step in self.steps(w, X, stop):
            output = step.output
        rows = (self.columns(X) if output is None else output).swapaxes(1, 2)
        return rows if self._is_block(w, X) else rows[0]

    def features(self, w: Array, X: Array) -> Array:
        """What the last layer reads."""
        return self.logits(w, X, stop=-1)

    def top(self) -> "Network":
        """The last layer as a network of its own. Its rows are features, its weights `w[head]`."""
        n_features = self.length(self.nodes[-1].input)
        return Network([Dense(self.n_outputs)], (n_features,), self.criterion)

    def loss(self, w: Array, batch: Batch) -> Array:
        return (batch.weight * self.criterion.forward(self.logits(w, batch.X), batch.y)).sum(
            axis=-1
        )

    def d_loss(self, outputs: Array, batch: Batch) -> Array:
        """The gradient of `loss` with respect to the outputs."""
        return self.criterion.backward(outputs, batch.y) * batch.weight[..., None]

    def grad(self, w: Array, batch: Batch, out: Array | None = None) -> Array:
        """The gradient of `loss`, in `out` if given."""
        outputs, tape = self.forward(w, batch.X)
        is_block = self._is_block(w, batch.X)
        if out is None:
            shape = (len(outputs), self.size) if is_block else (self.size,)
            out = np.zeros_like(w, shape=shape, order="C")
        d_output = self.d_loss(outputs, batch) if is_block else self.d_loss(outputs[0], batch)[None]
        return self.backprop(tape, d_output, out)

    def chunks(self, n: int, like: Array, clients: int = 1) -> list[slice]:
        """Cut n rows a client into as many at a time as suit the device that holds `like`."""
        # A GPU's convolution copies out every patch, which leaves room for half as many rows.
        room = working_size(like) * (4 if on_cpu(like) else 2)
        rows_that_fit = room // (clients * self.row_size)
        step = 16 * max(1, rows_that_fit // 16)
        return [slice(start, start + step) for start in range(0, n, step)]

    def outputs(self, w: Array, X: Array) -> Array:
        """One model's `logits` for any number of rows."""
        parts = in_threads(lambda rows: self.logits(w, X[rows]), self.chunks(len(X), X))
        return np.concatenate(list(parts))

    def predict(self, w: Array, X: Array) -> Array:
        """One model's class for each row."""
        return self.outputs(w, X).argmax(axis=-1)

    def accuracy(self, w: Array, X: Array, y: Array) -> float:
        return float(get(self.predict(w, X) == y).mean())

    def _is_block(self, w: Array, X: Array) -> bool:
        return w.ndim == 2 or X.ndim == len(self.input_shape) + 2
