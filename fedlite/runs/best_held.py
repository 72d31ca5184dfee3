"""The best model that each client was ever sent. It could keep that, whatever it is paid."""

import numpy as np

from fedlite.backend import Array, get
from fedlite.engine import Message, Server, Simulation


def sends_updates(sent: dict[int, Message]) -> bool:
    """Whether clients are sent something, but must make their models of it themselves."""
    return any(message.arrays and "w" not in message.arrays for message in sent.values())


def accuracies_sent(sim: Simulation, server: Server, sent: dict[int, Message]) -> Array:
    """By client, the accuracy on V of the model that it is sent and could keep, or NaN."""
    by_weights: dict[int, list[int]] = {}
    for i, message in sent.items():
        if "w" in message.arrays:
            by_weights.setdefault(id(message.w), []).append(i)
    found = np.full(len(server.sizes), np.nan)
    for ids in by_weights.values():
        w, parts = sent[ids[0]].w, [sent[i].submodel for i in ids]
        if sim.expects_wild_replies and not get(w @ w < sim.network.limit**2):
            continue  # a model that has diverged is not worth keeping
        known: dict = {k: a for x, ladder in server.measured if x is w for k, a in ladder.items()}
        if unmeasured := [part for part in parts if part and part not in known]:
            known |= zip(unmeasured, server.accuracies(unmeasured, w=w))
        if None in parts:
            known[None] = server.accuracy(w)
        found[ids] = [known[part] for part in parts]
    return found
