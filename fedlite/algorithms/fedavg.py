"""Federated averaging."""

from dataclasses import dataclass
from typing import Literal

from fedlite.backend import Array
from fedlite.checks import Natural
from fedlite.engine import Algorithm, Client, Message, Replies, Server


@dataclass(frozen=True, kw_only=True)
class FedAvg(Algorithm):
    """Every drawn client trains the global model, and the server averages the results.

        w ← Σ n_i·SGD_i(w) / Σ n_i

    All clients end with the same model, so rewards could not correlate with anything. As in the
    fairness papers, a client's reward is therefore a copy of w after `reward_passes` more rounds
    of its own training. With `carry` it keeps that copy and starts the next round from it, as
    FedRAC's authors do.

    McMahan, Moore, Ramage, Hampson and Agüera y Arcas, "Communication-Efficient Learning of Deep
    Networks from Decentralized Data", AISTATS 2017.

    >>> import fedlite as fl
    >>> federation = fl.partition(fl.load("digits"), fl.Dirichlet(0.5))
    >>> fl.run(fl.FedAvg(), fl.MLP(), federation, rounds=30).global_accuracy > 0.85
    True
    """

    weighting: Literal["size", "uniform"] = "size"
    reward_passes: Natural = 3
    carry: bool = False

    def local(self, client: Client, message: Message) -> Message:
        w = self._train_on(client, message.w) if self.carry and client.round > 1 else message.w
        return Message(w=client.train(w))

    def aggregate(self, server: Server, replies: Replies) -> None:
        weights = server.sizes if self.weighting == "size" else None
        server.w = replies.mean("w", weights, unheld=server.w)

    def reward(self, client: Client, message: Message) -> Message:
        return Message(w=self._train_on(client, self.personal(client, message).w))

    def _train_on(self, client: Client, w: Array) -> Array:
        for extra in range(self.reward_passes):
            w = client.train(w, stream=1 + extra)
        return w
