"""CGSV: the cosine gradient Shapley value."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from fedlite.algorithms.fairness.gradient_rewards import UnitUpdates, relative, shares, unit
from fedlite.backend import get
from fedlite.checks import Fraction, Positive
from fedlite.engine import Client, Message, Replies, Server


@dataclass(frozen=True, kw_only=True)
class CGSV(UnitUpdates):
    """The better a client's update agrees with everyone's, the more of that it gets back.

        u_i = Γ·Δ_i/‖Δ_i‖                     the client then discards its own progress
        G = Σ r_i·u_i                         by size in round 1
        r_i ← α·r_i + (1 − α)·cos(u_i, G)     at least 0.001, and scaled to sum 1
        q_i = tanh(β·r_i)/max tanh(β·r)       with worth="given", c_i/Σc in place of r_i
        w_i ← w_i + top(G, q_i)               the largest share q_i of each tensor

    Γ is the real length of a step: see `UnitUpdates`. A larger β pays more equally. Under label
    skew, a client with a high r steers G and so gains more r, until G follows only the clients that
    agree. weighting="size" prevents that.

    Xu, Lyu, Ma, Miao, Foo and Low, "Gradient-Driven Rewards to Guarantee Fairness in Collaborative
    Machine Learning", NeurIPS 2021.

    >>> import fedlite as fl
    >>> federation = fl.partition(fl.load("digits"), fl.PowerLaw(), n_clients=5)
    >>> quotas = fl.run(fl.CGSV(), fl.MLP(), federation, rounds=5).state().trace.quotas
    >>> bool(quotas[0] < quotas[4])
    True
    """

    alpha: Fraction = 0.95
    beta: Positive = 1.0
    weighting: Literal["reputation", "size"] = "reputation"

    def setup(self, server: Server) -> None:
        server.state.reputations = np.zeros(len(server.sizes))

    def local(self, client: Client, message: Message) -> Message:
        return Message(update=self._scaled(super().local(client, message).update, client))

    def aggregate(self, server: Server, replies: Replies) -> None:
        state = server.state
        by_size = server.round == 1 or self.weighting == "size"
        state.G = replies.mean("update", server.sizes if by_size else state.reputations)
        server.w = server.w + state.G

        direction = unit(state.G)
        cosines = get(np.stack([unit(reply.update) @ direction for reply in replies]))
        r = self.alpha * state.reputations + (1 - self.alpha) * cosines
        r = state.reputations = server.trace.reputations = shares(np.fmax(r, 1e-3))
        worth = shares(np.asarray(server.deserved)) if self.worth == "given" else r
        state.quotas = server.trace.quotas = relative(np.tanh(self.beta * worth))
        server.trace.cosines = cosines
