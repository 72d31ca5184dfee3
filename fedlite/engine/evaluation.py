"""Scoring a run as if it ended now."""

from collections.abc import Callable, Iterator
from typing import Literal, NamedTuple

import numpy as np

from fedlite.backend import Array, get, put_beside
from fedlite.checks import check, check_instance
from fedlite.engine.client import Client
from fedlite.engine.client_model import ClientModel, classify
from fedlite.engine.messages import Message
from fedlite.engine.server import Server
from fedlite.engine.simulation import Memory, Simulation
from fedlite.nn.network import Network

Hook = Callable[[Client, Message], Message]
Where = Literal["test", "validation"]


class Scores(NamedTuple):
    """Accuracies from 0 to 1. NaN is undefined: no global model, or no rows to score on."""

    global_accuracy: float  # the global model on the shared rows
    personal_accuracy: float  # the mean of client_accuracies, weighted by training rows
    personal_accuracy_unweighted: float
    client_accuracies: Array  # each client's own model on its own rows


class _Card:
    """The scores on the test rows or on V, filled in client by client."""

    def __init__(self, sim: Simulation, server: Server, on: Where) -> None:
        check("on", on, Where)
        f = sim.federation
        self.sim, self.X, self.y = sim, getattr(sim, on)[0], f.numbers(getattr(f, on).y)
        self.own, self.found, self.shared = (
            getattr(f, f"own_{on}"),
            np.full(f.n_clients, np.nan),
            None,
        )
        if sim.algorithm.has_global_model:
            self.shared = get(sim.network.predict(server.w, self.X)) == self.y

    def mark(self, i: int, network: Network, held: Message, is_global: bool) -> None:
        rows = self.own[i]
        if len(rows) and is_global and self.shared is not None:
            self.found[i] = self.shared[rows].mean()
        elif len(rows):
            predicted = classify(
                self.sim.algorithm, network, held, self.X[put_beside(rows, self.X)]
            )
            self.found[i] = (predicted == self.y[rows]).mean()

    def total(self) -> Scores:
        scored = ~np.isnan(self.found)
        weighted, plain = (
            float(np.average(self.found[scored], weights=weights)) if scored.any() else np.nan
            for weights in (self.sim.federation.sizes[scored], None)
        )
        shared = np.nan if self.shared is None else float(self.shared.mean())
        return Scores(shared, weighted, plain, self.found)


class Closing:
    """One more `assign`, to every client, and the models that come of it. The run is untouched."""

    def __init__(self, sim: Simulation, server: Server, memory: Memory) -> None:
        self.sim, self.memory, self.server = sim, memory, server._next(sim.everyone, closing=True)
        self.messages = sim.assign(self.server)

    def scores(self, *places: Where) -> list[Scores]:
        """The scores on each of these sets of rows. Each client's model is made once for all."""
        sim, cards = self.sim, [_Card(self.sim, self.server, on) for on in places]
        for holding in self._holdings(sim.algorithm.personal):
            for card in cards:
                card.mark(*holding)
        return [card.total() for card in cards]

    def rewards(self, on: Where) -> Array:
        """The accuracy of each client's reward on the shared rows."""
        sim = self.sim
        X, y = getattr(sim, on)[0], sim.federation.numbers(getattr(sim.federation, on).y)
        found = np.zeros(len(sim.everyone))
        for i, network, held, _ in self._holdings(sim.algorithm.reward):
            found[i] = (classify(sim.algorithm, network, held, X) == y).mean()
        return found

    def client_model(self, i: int) -> ClientModel:
        sim = self.sim
        sim.federation.check_client(i)
        _, network, held, _ = next(
            h for h in self._holdings(sim.algorithm.personal, i) if h[0] == i
        )
        f = sim.federation
        return ClientModel(
            network,
            f.classes,
            f.class_names,
            held._on_host(),
            sim.algorithm,
            f.scaler,
            f.encoding,
        )

    def _holdings(
        self, hook: Hook, only: int | None = None
    ) -> Iterator[tuple[int, Network, Message, bool]]:
        """Each client's number, network and weights, and whether those are the global model.

        With `only`, just that client's block. Alone, its weights might differ by rounding from
        the ones that were scored.
        """
        sim, messages = self.sim, self.messages
        for client, message, _ in sim.deliver(messages, self.memory, self.server.round, True, only):
            with np.errstate(all="ignore"):  # an overflow is reported as divergence
                held = hook(client, message)
                check_instance(f"what {hook.__name__} returns", held, Message, "fl.Message(w=w)")
                self.sim.check_weights(client, held.arrays)
            held = held if held is message else Message(message.submodel, **held.arrays)
            for k, i in enumerate(client.ids):
                whole = message.submodel is None and messages[i].arrays.get("w") is self.server.w
                yield i, client.model, held._row(k), whole and held is message


def best_held(before: Array, server: Server, messages: dict[int, Message]) -> Array:
    """Raise each client's record to the accuracy on V of the model that it is sent now."""
    sent = {i: message for i, message in messages.items() if "w" in message.arrays}
    parts = {m.submodel: None for m in sent.values() if m.submodel and m.w is server.w}
    if unmeasured := [part for part in parts if part not in server._measured]:
        server.accuracies(unmeasured)
    after, found = before.copy(), {}
    for i, m in sent.items():
        key = m.submodel, id(m.w)
        if key not in found:
            if m.submodel is None:
                found[key] = server.accuracy(m.w)
            elif m.w is server.w:
                found[key] = server._measured[m.submodel]
            else:
                found[key] = server.accuracy(m.w * put_beside(m.submodel.mask(server.model), m.w))
        after[i] = np.fmax(after[i], found[key])
    return after
