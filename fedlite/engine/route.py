"""The way from the clients to the method's `aggregate`: direct, or through the run's parts."""

from collections.abc import Iterator
from copy import deepcopy
from dataclasses import dataclass, replace
from types import SimpleNamespace
from typing import Any, NoReturn

import numpy as np
from numpy.typing import ArrayLike

from fedlite.backend import Array, get
from fedlite.checks import FedliteError, call_for_its_effect, check_instance
from fedlite.engine.messages import Exchange, Message, Replies, count_bytes
from fedlite.engine.part import Part
from fedlite.engine.server import Server
from fedlite.engine.simulation import Simulation
from fedlite.engine.stacking import stack_updates, unstack_updates
from fedlite.engine.updates import Updates


class Route:
    """Without parts, every reply arrives as it is, in the round in which it was asked for."""

    def __init__(self, sim: Simulation, server: Server, states: list[SimpleNamespace]) -> None:
        self.sim, self.server, self.states = sim, server, states
        self.exchanges: list[Exchange] = []  # as they left the clients
        self.lost: list[int] = []
        self.bytes_up = 0

    def draw(self) -> Array:
        return self.server.drawn

    def carry(self, sent: dict[int, Message], exchanges: list[Exchange]) -> Replies | None:
        """What the method aggregates in this round, if anything."""
        self.exchanges = exchanges
        self.bytes_up = count_bytes([(e.ids, e.up) for e in exchanges], self.sim.algorithm._sparse)
        return Replies(exchanges, self.server)

    def step(self, before: Array, after: Array) -> Array:
        return after


class ThroughParts(Route):
    def having(self, *hooks: str) -> Iterator[tuple[Part, Server]]:
        """The parts with any of these hooks, in order, each with its own view of the server."""
        for part, state in zip(self.sim.parts, self.states):
            if part.has(*hooks):
                yield part, replace(self.server, state=state)

    def draw(self) -> Array:
        for part, server in self.having("note"):
            part.note(server)
        for part, server in self.having("draw"):
            self.server.drawn = np.sort(part.draw(server))
        return self.server.drawn

    def carry(self, sent: dict[int, Message], exchanges: list[Exchange]) -> Replies | None:
        updates, places = stack_updates(self.sim, sent, exchanges)
        if self.sim.is_private:
            for part, server in self.having("send", "lose"):
                _check_clients_act_alone(part, updates, server)
        for part, server in self.having("send"):
            call_for_its_effect(part.send, updates, server, example="updates.values = ...")
        if any(part.has("send") for part in self.sim.parts):
            exchanges = unstack_updates(self.sim, updates, places, exchanges)
        self.exchanges = exchanges
        for part, server in self.having("lose"):
            gone = np.asarray(part.lose(updates, server), bool)
            self.lost += updates.ids[gone].tolist()
            updates = updates.take(np.flatnonzero(~gone))
        self.bytes_up = int(updates.nbytes.sum())
        for part, server in self.having("receive"):
            updates = part.receive(updates, server)
            check_instance(f"what {part}.receive returns", updates, Updates, "updates.take(rows)")

        self.server.drawn = updates.ids  # for the method, those who took part are those who answer
        if not (len(updates.ids) or any(self.having("release"))):
            return None
        if any(part.replaces_the_mean for part in self.sim.parts):
            return Combined([], self.server, self, updates, places, sent)
        arrived = [e.take(np.flatnonzero(np.isin(e.ids, updates.ids))) for e in exchanges]
        return Replies([exchange for exchange in arrived if len(exchange.ids)], self.server)

    def step(self, before: Array, after: Array) -> Array:
        for part, server in self.having("step"):
            after = before + part.step(after - before, server)
        return after


def _check_clients_act_alone(part: Part, updates: Updates, server: Server) -> None:
    """Refuse a user's part through which one client's update changes what another contributes."""
    if type(part).__module__.startswith("fedlite.parts"):
        return

    def arriving(changed: Array) -> Array:
        copy = deepcopy(updates)
        copy.values = copy.values * copy.column(np.where(changed, -9, 1))
        scratch = replace(server, state=deepcopy(server.state), _generators={})
        part.send(copy, scratch)
        lost = np.asarray(part.lose(copy, scratch), bool)
        return get(np.where(copy.column(lost), 0, copy.values))

    is_even = np.arange(len(updates.ids)) % 2 == 0
    usual = arriving(np.zeros_like(is_even))
    for changed in is_even, ~is_even:
        if not np.array_equal(arriving(changed)[~changed], usual[~changed], equal_nan=True):
            raise FedliteError(
                f"{part} does not fit privacy: epsilon needs each client to move the sum by its "
                "own clipped update alone, but under this part it changes those of others"
            )


@dataclass(frozen=True, eq=False, repr=False)
class Combined(Replies):
    """Replies of which the method sees only the mean, as the parts work it out."""

    _route: ThroughParts
    _updates: Updates
    _places: dict[str, slice]  # of each array, among the updates' columns
    _sent: dict[int, Message]

    def has(self, name: str) -> bool:
        return name in self._places

    hold = has

    def mean(self, name: str, weights: ArrayLike | None = None, unheld: Any = 0) -> Array:
        mean, held = self._mean(name, weights)
        if self._route.sim.algorithm.uploads[name] == "model":
            bases = [message.arrays[name] for message in self._sent.values()]
            if any(base is not bases[0] for base in bases):
                self._refuse(f"send every client the same array {name!r}")
            return bases[0] + mean
        return np.where(held > 0, mean, unheld) if np.ndim(unheld) else mean

    def mean_update(self, name: str, weights: ArrayLike | None = None) -> Array:
        if self._route.sim.algorithm.uploads.get(name) == "model":
            self._refuse(f"take replies.mean({name!r}), or declare it an 'update' in `uploads`")
        mean, held = self._mean(name, weights)
        return mean * held

    @property
    def _by_client(self) -> NoReturn:
        self._refuse("aggregate by replies.mean or mean_update, and not read single replies")

    def _mean(self, name: str, weights: ArrayLike | None) -> tuple[Array, Array]:
        """The parts' mean over the holders, and each weight's share of holders."""
        if name not in self._places:
            self._refuse(f"declare {name!r} in `uploads`")
        updates, held = self._updates, np.ones_like(self._updates.values, shape=1)
        if updates.weights is None:
            updates = replace(updates, weights=self._shares(weights, updates.ids))
            held = updates.total(updates.held)[self._places[name]]
        mean = np.zeros_like(updates.values, shape=updates.values.shape[1])
        if len(updates.ids):
            rule, server = next(self._route.having("combine"), (Part(), self._server))
            mean = rule.combine(updates, server)
        for part, server in self._route.having("release"):
            mean = part.release(mean, updates, server)
        return mean[self._places[name]], held

    def _refuse(self, cure: str) -> NoReturn:
        part = next(part for part in self._route.sim.parts if part.replaces_the_mean)
        raise FedliteError(f"under {part}, {self._route.sim.algorithm.label} must {cure}")
