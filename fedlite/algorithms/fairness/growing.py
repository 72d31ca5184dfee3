"""FedRAC-M's allocation: submodels that only grow, so that there is nothing to stitch.

A client's width is the share of each hidden layer that it holds. As in fedrac_rules.py, c holds the
contributions, d what clients deserve, and A the whole model's accuracy on the validation set V.
"""

import math
from collections.abc import Callable

import numpy as np

from fedlite.algorithms.fairness.fedrac import ROUGH_ROWS
from fedlite.algorithms.submodels.base import prefix
from fedlite.backend import Array, get, read_only
from fedlite.engine import Message, Replies, Server
from fedlite.metrics import upper_bounds
from fedlite.nn import Batch, Submodel

FIRST_WIDTH = 0.02
FADING = 0.9  # the factor on a client's weight in the mean, for each round that it has waited
NOISE = 3  # the mean z² below which a client's updates count as noise, whose own mean is 1
GRADIENT_ROWS = 256  # of V

Rule = Callable[[Server, Array, float], Array]  # the targets, given c and A


def setup(server: Server) -> None:
    state = server.state
    d = np.asarray(server.deserved)
    state.widths = np.where(d == d.max(), 1, FIRST_WIDTH)  # what each client is offered next
    # By client, its last offer that passed: the width, and the weights that it is cut from
    state.kept = {i: (width, read_only(server.w)) for i, width in enumerate(state.widths)}
    state.waited = np.zeros(len(d))  # how many times in a row it has been sent that again
    state.evidence = np.zeros(len(d))  # that a client trains. Below 0, it is a free rider


def own_units(server: Server, client: int, width: float) -> Submodel:
    """The first units of a client's own order, which is random and the same in every round."""
    rng = server.rng("units", client, round=0)
    sizes = server.network.widths
    return prefix(map(rng.permutation, sizes), [math.ceil(width * size) for size in sizes])


def whole(server: Server) -> Submodel:
    return Submodel(map(range, server.network.widths))


def offer(server: Server, rule: Rule, growth: float) -> list[Message]:
    """The messages of a round: the submodel of x that is due, unless it is worth too much."""
    state = server.state
    ids = server.drawn.tolist()
    offered = [own_units(server, i, state.widths[i]) for i in ids]
    offered.append(whole(server))
    # A client could average its messages as the server does, so w is checked as well as x.
    models = [read_only(state.x), read_only(server.w)]
    scores = np.array([server.accuracies(offered, ROUGH_ROWS, w) for w in models])
    A = scores[:, -1].max()
    # Growth cannot be undone and waiting costs accuracy, so neither should happen by luck.
    error = standard_error(A, len(server.validation[1][:ROUGH_ROWS]))
    limits = targets(server, rule, A + error)
    room_to_grow = (A - error) * server.deserved / (server.trace.deserved.max() or 1)

    messages = []
    for i, submodel, a in zip(ids, offered, scores.T):
        if a.max() <= limits[i]:
            state.kept[i] = (state.widths[i], models[a.argmax()])
            state.waited[i] = 0
            messages.append(Message(submodel, w=models[0]))
            if a.max() <= room_to_grow[i]:
                state.widths[i] += growth * (1 - state.widths[i])
        else:  # it waits, and goes on training what it has
            state.widths[i], w = state.kept[i]
            state.waited[i] += 1
            messages.append(Message(own_units(server, i, state.widths[i]), w=w))
    return messages


def faded_mean(server: Server, replies: Replies) -> Array:
    """Σ p_i·f_i·Δ_i / Σ p_i·f_i, where p_i is a client's size, and f_i falls while it waits."""
    f = FADING**server.state.waited
    if not replies._rule or not len(replies.ids):
        return replies.mean_update("update", server.sizes * f)
    # A rule such as the median heeds no weights, so it is given f_i·Δ_i.
    ids = replies.ids
    faded = replies.changed(values=replies.column(f[ids]) * replies.values)
    mean_f = np.average(f[ids], weights=server.sizes[ids])
    return faded.mean_update("update", server.sizes) / float(mean_f)


def pay(server: Server, rule: Rule, alpha: float, rungs: int) -> list[Message]:
    """The last messages: each client's submodel, widened until it is nearest to its target."""
    (A,) = server.accuracies([whole(server)])
    r = targets(server, rule, A)
    d = server.trace.deserved
    is_free_rider = server.state.evidence < 0
    c = np.where(is_free_rider, 0, np.asarray(server.contributions))
    upper = np.where(is_free_rider, r, upper_bounds(c, np.full(len(c), A), alpha, d))
    # A strong client's target is so near the top of its band that new rows would often put it out.
    safe = np.maximum(upper - standard_error(A, len(server.validation[1])), (c + upper) / 2)
    r = np.where(d == d.max(), r, np.minimum(r, safe))

    messages = []
    for i in server.drawn.tolist():
        width, earlier = server.state.kept[i]
        ladder = [own_units(server, i, x) for x in np.linspace(1, width, rungs)]
        is_too_good = server.accuracies(ladder[-1:])[0] > r[i]
        w = earlier if is_too_good else server.w
        a = server.accuracies(ladder, w=w)
        is_outside = (a <= c[i]) | (a > upper[i])
        messages.append(Message(ladder[(np.abs(a - r[i]) + is_outside).argmin()], w=w))
    return messages


def targets(server: Server, rule: Rule, A: float) -> Array:
    """The rule's targets. But the top client's is A, and a free rider's is what it has alone."""
    is_free_rider = server.state.evidence < 0
    c = np.asarray(server.contributions)
    d = server.trace.deserved = np.where(is_free_rider, 0, np.asarray(server.deserved))
    r = np.where(d == d.max(), A, rule(server, c, A))
    return np.where(is_free_rider, c, r)


def standard_error(accuracy: float, n_rows: int) -> float:
    return np.sqrt(accuracy * (1 - accuracy) / n_rows)


def add_evidence(server: Server, replies: Replies) -> None:
    """A sign test of each update Δ against the gradient g of the loss on V.

        z = Σ_j sign(Δ_j·g_j) / √n        over the n entries where neither is 0

    Noise has z² = 1 on average, whatever its size, and training gives far more. Whether z is
    above or below 0 is of no use: under label skew, an honest update often raises the loss on V.
    """
    state = server.state
    X, y = (x[:GRADIENT_ROWS] for x in server.validation)
    batch = Batch(X, y, weight=np.ones_like(y, X.dtype), rows=np.arange(len(y)))
    g = server.network.grad(state.x, batch)
    for i in replies.ids.tolist():
        width, _ = state.kept[i]
        if width > FIRST_WIDTH:  # the first submodel is too small to tell
            _, own = server.trace.submodels[i].extract(server.network, g)
            signs = np.sign(replies[i].update * own)
            state.evidence[i] += get(signs.sum() ** 2 / np.maximum(signs @ signs, 1)) - NOISE
