"""The accuracy of many submodels. In a plain chain, nested ones cost little more than one."""

from collections.abc import Iterator, Sequence
from itertools import pairwise

import numpy as np

from fedlite.backend import Array, get
from fedlite.nn.convolution import Conv
from fedlite.nn.layers import Dense, Flatten, Params, ReLU, Tanh
from fedlite.nn.losses import one_hot
from fedlite.nn.network import Network
from fedlite.nn.pooling import AvgPool, MaxPool
from fedlite.nn.submodel import Submodel
from fedlite.threads import in_threads


def is_plain_chain(network: Network) -> bool:
    """Whether each layer is a sum with a term for each unit below, or treats each unit by itself.

    The short cuts here and in importance.py hold only then. A subclass may do anything, so the
    types must be exact.
    """
    plain = Dense, Conv, ReLU, Tanh, MaxPool, AvgPool, Flatten
    return bool(network.widths) and all(type(node.layer) in plain for node in network.nodes)


def accuracies(
    network: Network, w: Array, submodels: Sequence[Submodel], X: Array, y: Array, blur: float = 0
) -> Array:
    """Each submodel's accuracy on (X, y). For `blur`, see `marks`."""
    ladder = sorted(dict.fromkeys(submodels), key=lambda submodel: sum(submodel.widths))
    if is_plain_chain(network) and all(small <= large for small, large in pairwise(ladder)):
        correct = _nested(network, w, ladder, X, y, blur)
    else:
        extracted = (submodel.extract(network, w) for submodel in ladder)
        outputs = (narrow.outputs(kept, X) for narrow, kept in extracted)
        correct = np.stack([marks(logits.T, y, blur).sum() for logits in outputs])
    found = dict(zip(ladder, get(correct) / len(y)))
    return np.array([found[submodel] for submodel in submodels])


def marks(logits: Array, y: Array, blur: float) -> Array:
    """For logits of shape (classes, rows), whether each row is classified correctly.

    With a `blur`, a row counts sigmoid(margin/blur), where the margin is how far the true class's
    logit leads the best other one. A close call then counts about half, whichever way it went.

    >>> marks(np.array([[9.0, 1, 0], [0, 1, 9]]), y=np.array([0, 0, 0]), blur=0.5).round(3)
    array([1. , 0.5, 0. ])
    """
    if not blur:
        return logits.argmax(axis=0) == y
    is_true = one_hot(y, len(logits)).T
    margin = (logits * is_true).sum(axis=0) - np.where(is_true, -np.inf, logits).max(axis=0)
    return (1 + np.tanh(margin / blur / 2)) / 2


def _nested(
    network: Network, w: Array, ladder: list[Submodel], X: Array, y: Array, blur: float
) -> Array:
    # Put the units in the order in which they join the ladder: each rung is then a prefix.
    joined = [np.concatenate(group) for group in zip(*ladder)]
    order = [units[np.sort(np.unique(units, return_index=True)[1])] for units in joined]
    top = network.restrict(order)
    w = w.take(network.positions(order, beside=w))
    params = top.unpack(w[None])
    rungs = [_prefix(top, params, rung.widths) for rung in ladder]

    def count(rows: slice) -> Array:
        by_rung = [marks(logits[0], y[rows], blur) for logits in _climb(top, rungs, X[rows])]
        return np.stack(by_rung).sum(axis=1)

    return np.stack(list(in_threads(count, network.chunks(len(y), X)))).sum(axis=0)


def _prefix(top: Network, params: list[Params], widths: tuple[int, ...]) -> list[Params]:
    """Views of the weights of each group's first units."""
    rung = list(params)
    for k, i in enumerate(top.parts):
        W, *bias = params[i]
        rows = slice(widths[k] if k < len(widths) else None)
        columns = slice(W.shape[2] // top.widths[k - 1] * widths[k - 1] if k else None)
        rung[i] = W[:, rows, columns], *(b[:, rows] for b in bias)
    return rung


def _climb(top: Network, rungs: list[list[Params]], X: Array) -> Iterator[Array]:
    """Yield each rung's logits.

    No rung changes what a unit of the first layer computes, so that layer runs once. The second
    layer is a sum over those units, and each rung adds only its new ones. The rest runs per rung.
    """
    (first, second, *_), whole, x = top.parts, rungs[-1], top.columns(X)
    for layer, params in zip(top.layers[:second], whole):
        x, _ = layer.forward(params, x)
    W, *bias = whole[second]
    taps, per_unit = W.shape[2] // top.widths[0], x.shape[1] // top.widths[0]

    def terms(units: slice, start: int, stop: int, *bias: Array) -> Array:
        params = W[:, units, start * taps : stop * taps], *(b[:, units] for b in bias)
        return top.layers[second].forward(params, x[:, start * per_unit : stop * per_unit])[0]

    done, summed = 0, 0  # units of the first layer, and of the second
    one_unit = terms(slice(1), 0, top.widths[0])
    total = np.empty_like(one_unit, shape=(1, W.shape[1], *one_unit.shape[2:]))
    for rung in rungs:
        width, height = rung[first][0].shape[1], rung[second][0].shape[1]
        if summed and width > done:
            total[:, :summed] += terms(slice(summed), done, width)
        if height > summed:
            total[:, summed:height] = terms(slice(summed, height), 0, width, *bias)
        z, done, summed = total[:, :height], width, height
        for layer, params in zip(top.layers[second + 1 :], rung[second + 1 :]):
            z, _ = layer.forward(params, z)
        yield z
