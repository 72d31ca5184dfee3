"""How much the loss depends on each hidden unit."""

from collections import deque
from collections.abc import Iterator

import numpy as np

from fedlite.backend import Array, get, working_size
from fedlite.nn.ladder import is_plain_chain
from fedlite.nn.network import Network
from fedlite.threads import in_threads


def importances(network: Network, w: Array, X: Array, y: Array) -> list[Array]:
    """For each group, by unit: the mean loss with that unit masked out, less the mean loss."""
    losses = network.criterion.forward
    before = losses(network.outputs(w, X), y)
    silenced = _subtracted if is_plain_chain(network) else _masked

    def rises(rows: slice) -> Array:
        by_row = (losses(z, y[rows]) - before[rows] for z in silenced(network, w, X[rows]))
        return np.concatenate([rise.sum(axis=-1) for rise in by_row])

    total = np.stack(list(in_threads(rises, network.chunks(len(y), X)))).sum(axis=0)
    return np.split(get(total).astype(float) / len(y), np.cumsum(network.widths)[:-1])


def _masked(network: Network, w: Array, X: Array) -> Iterator[Array]:
    """Yield the logits without each unit in turn, (1, rows, classes).

    The layers below a unit do not notice that it is gone, so they run only once.
    """
    _, tape = network.forward(w, X)
    for group, width in zip(network.groups, network.widths):
        below = tape[: network.first_node_with(group)]
        for unit in range(width):
            (last,) = deque(network.steps(network.without(w, group, unit), X, done=below), maxlen=1)
            yield last.output.swapaxes(1, 2)


def _subtracted(network: Network, w: Array, X: Array) -> Iterator[Array]:
    """Yield the logits without each unit in turn, (units, rows, classes), a few units at a time.

    The layer that reads a unit is a sum with one term for it. So take that term away, and run
    only the layers above. Units lie along the axis that layers keep for clients.
    """
    _, tape = network.forward(w, X)
    for i, width in zip(list(network.parts)[1:], network.widths):
        (W,), (x,), output = tape[i].params[0], tape[i - 1].output, tape[i].output
        W, x = W.reshape(len(W), width, -1).swapaxes(0, 1), x.reshape(width, -1, *x.shape[1:])
        step = max(1, working_size(x) // (4 * output.size))
        for start in range(0, width, step):
            Wu, xu = W[start : start + step], x[start : start + step]
            outer = xu.ndim == 3 and xu.shape[1] == 1  # for which `*` is far faster than `@`
            z = Wu * xu if outer else network.layers[i].forward((Wu,), xu)[0]
            np.subtract(output, z, out=z)
            for layer, above in zip(network.layers[i + 1 :], tape[i + 1 :]):
                z, _ = layer.forward(above.params, z)
            yield z.swapaxes(1, 2)
