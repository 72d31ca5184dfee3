"""FedRAC-M's server optimiser. It is ours, and does not depend on how clients are paid."""

from dataclasses import dataclass

import numpy as np

from fedlite.algorithms.fairness.fedrac import ROUGH_ROWS
from fedlite.backend import Array
from fedlite.checks import Fraction, NonNegative
from fedlite.engine import Algorithm, Client, Message, Replies, Server
from fedlite.nn.losses import one_hot, softmax


@dataclass(frozen=True, kw_only=True)
class ServerMomentum(Algorithm):
    """Clients train a fast-moving model x, and end with its running average w.

    An update Δ_i (0 outside a submodel) has its client's share p_i of the rows however few hold
    the weight, and momentum adds up what all clients say of a unit as it rolls past them:

        v ← server_momentum·v + Σ p_i·Δ_i
        x ← (1 − server_decay)·x + server_lr·v
        w ← averaging·w + (1 − averaging)·x

    By default `server_lr` is 2, or m/5 in a round of m < 10 replies: the mean of a few updates is
    longer and noisier than that of many, and 2 would overshoot.

    With `balance`, w's output biases then move towards expecting each class as often as V has it.
    """

    server_lr: NonNegative | None = None
    server_momentum: Fraction = 0.9
    server_decay: Fraction = 0.02
    averaging: Fraction = 0.9
    balance: bool = True

    uploads = {"update": "update"}

    def setup(self, server: Server) -> None:
        super().setup(server)
        vars(server.state).update(x=server.w.copy(), v=np.zeros_like(server.w))

    def local(self, client: Client, message: Message) -> Message:
        return Message(update=client.train(message.w) - message.w)

    def aggregate(self, server: Server, replies: Replies) -> None:
        state, step = server.state, replies.mean_update("update", server.sizes)
        state.v = self.server_momentum * state.v + step
        lr = min(2.0, len(server.drawn) / 5) if self.server_lr is None else self.server_lr
        state.x = (1 - self.server_decay) * state.x + lr * state.v
        server.w = self.averaging * server.w + (1 - self.averaging) * state.x
        if self.balance:
            X, y = (x[:ROUGH_ROWS] for x in server.validation)
            expected = softmax(server.network.logits(server.w, X)).sum(axis=0)
            seen = one_hot(y, len(expected)).sum(axis=0, dtype=expected.dtype)
            server.w[-len(seen) :] += np.log((1 + seen) / (1 + expected))

    def _offered(self, server: Server) -> Array:
        """The weights that clients are sent."""
        return server.w if server.closing else server.state.x
