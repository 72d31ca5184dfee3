"""FedRAC with server momentum and an averaged model. It is ours, not the paper's."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from fedlite.algorithms.fairness.fedrac import FedRAC
from fedlite.backend import Array
from fedlite.checks import Fraction
from fedlite.engine import Client, Message, Replies, Server


@dataclass(frozen=True, kw_only=True)
class FedRACM(FedRAC):
    """FedRAC-M, our training scheme for FedRAC under label skew.

    In FedRAC the top client trains much of the network alone, and bends it to its own classes.
    Here an update Δ_i (0 outside the submodel) counts 1/N however few clients hold the weight, and
    momentum adds up what all clients say of a unit as it rolls past them:

        v ← server_momentum·v + Σ Δ_i / N       x ← x + v       w ← averaging·w + (1 − averaging)·x

    Clients train submodels of x, and are paid with submodels of the average w. Targets follow w,
    which is the more accurate, so a submodel of x can be wider before it reaches its target.
    While training, a client gets the largest rung that is not above its target.

    >>> import fedlite as fl
    >>> federation = fl.partition(fl.load("digits"), fl.DirichletMix(3), n_clients=5)
    >>> fl.run(fl.FedRACM(), fl.MLP(), federation, rounds=40, eval_every=0).max_accuracy > 0.9
    True
    """

    reputation: Literal["paper", "calibrated", "fixed"] = "calibrated"
    server_momentum: Fraction = 0.9
    averaging: Fraction = 0.9

    @property
    def label(self) -> str:
        return super().label.replace("FedRACM", "FedRAC-M")

    def setup(self, server: Server) -> None:
        super().setup(server)
        vars(server.state).update(x=server.w, v=np.zeros_like(server.w))

    def assign(self, server: Server) -> list[Message]:
        if not server.closing:  # for the length of a round, server.w is x
            server.state.average, server.w = server.w, server.state.x
        return super().assign(server)

    def local(self, client: Client, message: Message) -> Message:
        return Message(update=client.train(message.w) - message.w)

    def aggregate(self, server: Server, replies: Replies) -> None:
        state = server.state
        state.v = self.server_momentum * state.v + replies.sum("update") / len(server.drawn)
        state.x = state.x + state.v
        server.w = self.averaging * vars(state).pop("average") + (1 - self.averaging) * state.x

    def _choose(self, server: Server, c: Array, a: Array) -> tuple[Array, Array]:
        if server.closing:
            return super()._choose(server, c, a)
        A = max(a[-1], server.accuracy(server.state.average, self._rows(server)))
        targets = self._targets(c, A, server.round, server.rounds)
        return targets, self._rungs(c, a, targets, nearest=False)
