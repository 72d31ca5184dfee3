"""FedAVE: adaptive data value evaluation."""

from dataclasses import dataclass
from typing import Annotated, ClassVar

import numpy as np

from fedlite.algorithms.fairness.gradient_rewards import (
    UnitUpdates,
    accuracy_of_each,
    relative,
    shares,
)
from fedlite.backend import Array, get, put_beside
from fedlite.checks import Count, FedliteError, Fraction, Positive, Range
from fedlite.engine import Client, Message, Replies, Server


@dataclass(frozen=True, kw_only=True)
class FedAVE(UnitUpdates):
    """Pay the clients whose models are accurate, and whose data is like the validation set V.

    Before training, the losses of w_i are listed batch by batch: A_i on the client's rows and B_i
    on V. The lists are equally long, and each is scaled to sum 1.

        D_i = Σ A_i·ln(A_i/B_i),  k_i = min D/D_i
        r_i ← α·r_i + (1 − α)·k_i²·(accuracy of w_i + Δ_i on V)    at least 0.001; to sum 1
        q_i = k_i·tanh(β·r_i)/max tanh(β·r)      with worth="given", c_i/Σc in place of r_i
        G = Σ (n_i/Σn)·Γ·Δ_i/‖Δ_i‖
        w_i ← w_i + top(G, q_i)                  the largest share q_i of each tensor

    A list of one batch says nothing, so all batches shrink until the smallest client has two.
    Lists end after `loss_batches`; the shorter they are, the more k depends on the shuffle.

    Wang, Peng, Fan, Wang, Wu, Yu, Yang, Zheng and Wang, "FedAVE: Adaptive Data Value Evaluation
    Framework for Collaborative Fairness in Federated Learning", Neurocomputing 2024.

    >>> import fedlite as fl
    >>> federation = fl.partition(fl.load("digits"), fl.PowerLaw(), n_clients=5)
    >>> float(fl.run(fl.FedAVE(), fl.MLP(), federation, rounds=5).state().trace.closeness.max())
    1.0
    """

    alpha: Fraction = 0.95
    beta: Positive = 5.0
    loss_batch_size: Count = 64
    loss_batches: Annotated[int, Range("of 2 or more", lambda x: x >= 2)] | None = None
    validation_rows: Count | None = None  # measure accuracy on the first rows of V only

    has_global_model: ClassVar[bool] = False

    def setup(self, server: Server) -> None:
        n_rows = len(server.validation[1])
        size = min(self.loss_batch_size, int(server.sizes.min()) // 2, n_rows // 2)
        if not size:
            raise FedliteError(
                "FedAVE compares losses, so each client and the validation set need 2 rows or more"
            )
        most = min(n_rows, int(server.sizes.max())) // size
        server.state.lists = {"batch_size": size, "batches": min(most, self.loss_batches or most)}

    def assign(self, server: Server) -> list[Message]:
        # As host arrays, since clients count with them, and would have to wait for a GPU.
        lists = {name: np.array([n], server.w.dtype) for name, n in server.state.lists.items()}
        return [Message(**gain.arrays | lists) for gain in super().assign(server)]

    def local(self, client: Client, message: Message) -> Message:
        update = super().local(client, message).update
        return Message(w=client.state.w, update=update, losses=self._losses(client, message))

    def aggregate(self, server: Server, replies: Replies) -> None:
        k = server.trace.closeness = self._closeness(server, replies)
        if self.worth == "given":
            r = shares(np.asarray(server.deserved))
        else:
            models = (reply.w + reply.update for reply in replies)
            a = server.trace.accuracies = accuracy_of_each(models, server, self.validation_rows)
            r = k**2 * a
            if server.round > 1:
                r = self.alpha * server.state.reputations + (1 - self.alpha) * r
            r = shares(np.maximum(r, 1e-3))
        server.state.reputations = server.trace.reputations = r
        server.state.quotas = server.trace.quotas = k * relative(np.tanh(self.beta * r))
        weighted = zip(shares(server.sizes).tolist(), replies)
        server.state.G = sum(p * self._scaled(reply.update, server) for p, reply in weighted)

    def _losses(self, client: Client, message: Message) -> Array:
        """List A: the loss on each whole batch of one shuffled epoch, and then zeros."""
        w = client.state.w
        size = int(message.batch_size[0])
        most = int(message.batches[0])
        counts = np.minimum(client.sizes // size, most)
        A = np.zeros_like(w, shape=(len(w), most))
        epoch = client.steps(1, batch_size=size, local_steps=int(counts.max()), replacement=False)
        for k, (batch, _) in enumerate(epoch):
            A[:, k] = client.network.loss(w, batch)
        return A * put_beside(np.arange(most) < counts[:, None], A)

    def _closeness(self, server: Server, replies: Replies) -> Array:
        """k, from each client's list A and the server's list B for that client's model."""
        size = server.state.lists["batch_size"]
        D = server.trace.divergences = np.zeros(len(server.sizes))
        for i, A in enumerate(get(replies.stack("losses"))):
            A = A[: server.sizes[i] // size]  # without the zeros at its end
            rows = server.rng("batches", i).permutation(len(server.validation[1]))
            B = server.losses(replies[i].w, rows[: len(A) * size]).reshape(-1, size).mean(axis=1)
            A = shares(np.maximum(A, 1e-12, dtype=float))
            B = shares(np.maximum(B, 1e-12, dtype=float))
            D[i] = np.fmax(A @ np.log(A / B), 1e-12)
        return D.min() / D
