"""FedRAC with server momentum and an averaged model. It is ours, not the paper's."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from fedlite.algorithms.fairness import growing
from fedlite.algorithms.fairness.fedrac import ROUGH_ROWS, FedRAC
from fedlite.algorithms.fairness.fedrac_rules import largest_under
from fedlite.backend import Array
from fedlite.checks import Fraction, NonNegative
from fedlite.engine import Algorithm, Client, Message, Replies, Server
from fedlite.nn.losses import one_hot, softmax
from fedlite.nn.optimizers import SGD


@dataclass(frozen=True, kw_only=True)
class ServerMomentum(Algorithm):
    """Clients train a fast-moving model x, and end with its running average w.

    An update Δ_i (0 outside a submodel) has its client's share p_i of the rows however few hold
    the weight, and momentum adds up what all clients say of a unit:

        v ← server_momentum·v + Σ p_i·Δ_i
        x ← (1 − server_decay)·x + server_lr·v
        w ← averaging·w + (1 − averaging)·x

    By default `server_lr` is 2, or m/5 in a round of m < 10 replies: the mean of a few updates is
    longer and noisier than that of many, and 2 would overshoot.

    A run has one server optimiser. So a part such as `FedAdam` takes the place of the first two
    lines and their three settings, and moves x by its step for Σ p_i·Δ_i.

    With `balance`, w's output biases then move towards predicting each class as often as the
    validation set has it.
    """

    server_lr: NonNegative | None = None
    server_momentum: Fraction = 0.9
    server_decay: Fraction = 0.02
    averaging: Fraction = 0.9
    balance: bool = True

    uploads = {"update": "update"}
    calls_optimizer = True

    def setup(self, server: Server) -> None:
        super().setup(server)
        server.state.x = server.w.copy()

    def local(self, client: Client, message: Message) -> Message:
        return Message(update=client.train(message.w) - message.w)

    def aggregate(self, server: Server, replies: Replies) -> None:
        state = server.state
        update = self._mean_update(server, replies)
        if replies.optimizer:
            state.x = state.x + replies.optimizer(update)
        else:
            v = SGD(self.server_momentum).direction(update, vars(state))
            lr = min(2.0, len(server.drawn) / 5) if self.server_lr is None else self.server_lr
            state.x = (1 - self.server_decay) * state.x + lr * v
        server.w = self.averaging * server.w + (1 - self.averaging) * state.x
        if self.balance:
            X, y = server.validation
            expected = softmax(server.network.logits(server.w, X[:ROUGH_ROWS])).sum(axis=0)
            seen = one_hot(y[:ROUGH_ROWS], len(expected)).sum(axis=0, dtype=expected.dtype)
            server.w[-len(seen) :] += np.log((1 + seen) / (1 + expected))

    def _mean_update(self, server: Server, replies: Replies) -> Array:
        """Σ p_i·Δ_i"""
        return replies.mean_update("update", server.sizes)

    def _offered(self, server: Server) -> Array:
        """The weights that clients are sent."""
        return server.w if server.closing else server.state.x


@dataclass(frozen=True, kw_only=True)
class FedRACM(ServerMomentum, FedRAC):
    """FedRAC-M, our scheme: pay that cannot be stitched, trained with `ServerMomentum`.

    Under FedRAC's rolling, a client that keeps the latest value of each weight ends with nearly the
    whole model. Here each client has its own fixed order of the units, and holds the first of them.
    Let a_i be their accuracy on the validation set, in the trained model x or in its average w,
    whichever is higher. A is the whole model's, and r_i is FedRAC's calibrated target.

        a_i ≤ A·c_i/max c    it is sent its units of x, and next time `growth` of those it lacks too
        a_i ≤ r_i            it is sent its units of x
        otherwise            it waits: it is sent the last submodel that passed, and trains that

    A is lowered by one standard error in the first line, and raised by one in the second.
    A waiting client asks for the same step again and again, so its update counts less each time.
    At the end, its submodel of w is widened until it is nearest to r_i. If that is above r_i
    already, the last one that passed is widened instead.

    The guarantee: every message to a client holds every weight of all its earlier ones. So the
    latest value of each weight is just its latest message, and in the end its reward. That is so
    for any contributions, participation and parts. It does not cover a client that fine-tunes, or
    clients that pool their units.

    A client whose updates are only noise is a free rider, and its target is c_i, what it has alone.
    The server can see that only if no part, such as a secure sum, hides the single updates.

    A submodel that one client always trains would learn how common its classes are. So a client
    adds `logit_adjustment`·log(1 + its count of a class) to that class's logit while it trains.

    With `allocation="rolling"` the units roll as in FedRAC, and a client trains the largest rung
    of x that is not above its target. That is a little more accurate, and gives the model away.

    >>> import fedlite as fl
    >>> federation = fl.partition(fl.load("digits"), fl.DirichletMix(3), n_clients=5)
    >>> result = fl.run(fl.FedRACM(), fl.MLP(), federation, rounds=30, eval_every=0)
    >>> result.max_accuracy > 0.9, result.stitched.tolist() == result.rewards.tolist()
    (True, True)
    """

    reputation: Literal["paper", "calibrated", "fixed"] = "calibrated"
    allocation: Literal["growing", "rolling", "random"] = "growing"  # type: ignore[assignment]
    growth: Fraction = 0.15
    logit_adjustment: NonNegative = 0.5

    _spelling = ("FedRACM", "FedRAC-M")

    def setup(self, server: Server) -> None:
        super().setup(server)
        if self.allocation == "growing":
            growing.setup(server)

    def assign(self, server: Server) -> list[Message]:
        if self.allocation != "growing":
            return super().assign(server)
        if server.closing:
            messages = growing.pay(server, super()._targets, self.alpha, self.rungs)
        else:
            messages = growing.offer(server, super()._targets, self.growth)
        server.trace.submodels = {i: m.submodel for i, m in zip(server.drawn.tolist(), messages)}
        server.trace.free_riders = np.flatnonzero(server.state.evidence < 0)
        return messages

    def local(self, client: Client, message: Message) -> Message:
        if self.allocation == "growing":
            log_counts = np.log(1 + client.class_counts())
            shift = self.logit_adjustment * (log_counts - log_counts.mean(axis=1, keepdims=True))
            w = client.descent(message.w).w  # a copy for each client
            w[:, -client.network.n_outputs :] += shift  # the output biases
            message = Message(w=w)
        return super().local(client, message)

    def aggregate(self, server: Server, replies: Replies) -> None:
        if self.allocation == "growing" and not replies._rule:  # which hides single updates
            growing.add_evidence(server, replies)
        super().aggregate(server, replies)

    def _mean_update(self, server: Server, replies: Replies) -> Array:
        if self.allocation == "growing":
            return growing.faded_mean(server, replies)
        return super()._mean_update(server, replies)

    def _targets(self, server: Server, c: Array, A: float) -> Array:
        if not server.closing:
            A = max(A, server.accuracy(server.w, self._rows(server)))
        return super()._targets(server, c, A)

    def _choose(self, server: Server, c: Array, a: Array, targets: Array) -> Array:
        if server.closing:
            return super()._choose(server, c, a, targets)
        return largest_under(server.trace.deserved, a, targets)
