"""IAFL: incentive-aware federated learning."""

import math
from dataclasses import dataclass
from functools import partial

import numpy as np

from fedlite.algorithms.fairness.gradient_rewards import GradientReward, relative
from fedlite.backend import Array, put_beside, read_only
from fedlite.checks import Fraction
from fedlite.engine import Client, Message, Replies, Server
from fedlite.engine.server import Later


@dataclass(frozen=True, kw_only=True)
class IAFL(GradientReward):
    """The more a client brings, the more of the others' updates it gets.

        q_i = (c_i/max c)^(1 − κ)
        S_i = client i, and ⌈q_i·(N − 1)⌉ others drawn afresh in each round
        w_i ← w_i + the mean of Δ_j over S_i

    c_i is the client's number of rows, or with worth="given" its accuracy alone. κ = 1 pays all
    alike. The global model moves as the top client's does, and before a round each client is sent
    it in place of its own with the probability `recovery`.

    Wu, Amiri, Raskar and Low, "Incentive-Aware Federated Learning with Training-Time Model
    Rewards", ICLR 2024.

    >>> import fedlite as fl
    >>> federation = fl.partition(fl.load("digits"), fl.PowerLaw(), n_clients=5)
    >>> fl.run(fl.IAFL(), fl.MLP(), federation, rounds=2).state().trace.sources.sum(axis=1)
    array([2, 3, 4, 5, 5])
    """

    kappa: Fraction = 0.0
    recovery: Fraction = 0.0

    def assign(self, server: Server) -> Message | list[Message]:
        if server.round == 1:
            return Message()
        drawn = server.rng("recovery").random(len(server.sizes)) < self.recovery
        recovered = server.trace.recovered = drawn & (not server.closing)
        return [
            Message(w=server.w) if recovers else Message(gain=server.state.gains[i])
            for i, recovers in enumerate(recovered)
        ]

    def local(self, client: Client, message: Message) -> Message:
        w = client.state.w = self._paid(client, message)
        return Message(update=client.train(w) - w)

    def aggregate(self, server: Server, replies: Replies) -> None:
        c = relative(np.asarray(server.contributions if self.worth == "given" else server.sizes))
        quotas, updates = c ** (1 - self.kappa), replies.stack("update")
        gains = np.empty_like(updates)
        for start in range(0, len(c), 100):  # so that no table of all pairs of clients is made
            sources = _sources(server, quotas, clients=range(len(c))[start : start + 100])
            means = (sources / sources.sum(axis=1, keepdims=True)).astype(server.w.dtype)
            gains[start : start + 100] = put_beside(means, server.w) @ updates
        server.w, server.state.gains = server.w + gains[int(c.argmax())], read_only(gains)
        everyones = Later(partial(_sources, server, quotas, range(len(c))))
        vars(server.trace).update(reputations=c / c.sum(), quotas=quotas, sources=everyones)

    def _paid(self, client: Client, message: Message) -> Array:
        if "w" in message.arrays:
            return np.broadcast_to(message.w, client.state.w.shape)
        return super()._paid(client, message)


def _sources(server: Server, quotas: Array, clients: range) -> Array:
    """A row for each of these clients, which is True for the clients in its S_i."""
    sources = np.zeros((len(clients), len(quotas)), bool)
    for row, i in zip(sources, clients):
        row[i] = True
        others = server.rng("sources", i, server.round).permutation(np.flatnonzero(~row))
        row[others[: math.ceil(quotas[i] * len(others) - 1e-9)]] = True
    return sources
