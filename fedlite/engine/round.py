"""A round: send, train, collect."""

from collections.abc import Callable, Sequence
from copy import deepcopy
from dataclasses import dataclass, field, replace
from types import SimpleNamespace
from typing import Any

import numpy as np

from fedlite.backend import Array
from fedlite.checks import FedliteError, call_for_its_effect, check_instance
from fedlite.engine.blocks import Memory, deliver
from fedlite.engine.client import Client
from fedlite.engine.messages import Exchange, Message, Replies, count_bytes
from fedlite.engine.route import Route, ThroughParts
from fedlite.engine.server import Server
from fedlite.engine.simulation import Simulation
from fedlite.engine.watch import Watch, squared_norms
from fedlite.randomness import generator
from fedlite.threads import in_threads


@dataclass(frozen=True, eq=False, repr=False)
class Round:
    """All that a round leaves behind. Later rounds leave it as it is."""

    server: Server
    memory: Memory = field(default_factory=dict)
    sent: dict[int, Message] = field(default_factory=dict)  # by client, as `assign` gave them
    exchanges: list[Exchange] = field(default_factory=list)
    part_states: list[SimpleNamespace] = field(default_factory=list)
    bytes_down: int = 0
    bytes_up: int = 0


def round_zero(sim: Simulation, contributions: Array | None) -> Round:
    server, states = sim.first_server(contributions), [SimpleNamespace() for _ in sim.parts]
    with sim.working():
        sim.algorithm.setup(server)
    for part, state in zip(sim.parts, states):
        call_for_its_effect(
            part.setup, replace(server, state=state), example="server.state.x = ..."
        )
    return Round(server, part_states=states)


def play_round(sim: Simulation, last: Round) -> Round:
    rng = generator(sim.options.seed, "clients", last.server.round + 1)
    server = next_server(last.server, np.sort(rng.choice(sim.pool, sim.n_drawn, replace=False)))
    route = (ThroughParts if sim.parts else Route)(sim, server, _carried(last.part_states))
    drawn, memory = route.draw(), dict(last.memory)
    watch = Watch(server.round, lenient=sim.expects_wild_replies)

    with sim.working():
        sent = send(sim, server)
        exchanges = train(sim, sent, memory, watch)
        collect(sim, server, route, route.carry(sent or _offer(sim, last), exchanges), watch)

    server.drawn = drawn
    for i in route.lost:
        if i in last.memory:
            memory[i] = last.memory[i]
        else:
            memory.pop(i, None)
    return Round(
        server=server,
        memory=memory,
        sent=sent,
        exchanges=route.exchanges,
        part_states=route.states,
        bytes_down=count_bytes([(e.ids, e.down) for e in exchanges], sim.algorithm._sparse),
        bytes_up=route.bytes_up,
    )


def send(sim: Simulation, server: Server) -> dict[int, Message]:
    """Ask the method what each drawn client is sent."""
    messages = sim.algorithm.assign(server)
    if isinstance(messages, Message):
        messages = [messages] * len(server.drawn)
    if not isinstance(messages, Sequence) or len(messages) != len(server.drawn):
        raise FedliteError("assign must return a Message, or a list with one per drawn client")
    return dict(zip(server.drawn.tolist(), messages))


def train(
    sim: Simulation, sent: dict[int, Message], memory: Memory, watch: Watch
) -> list[Exchange]:
    """Let the clients answer their messages, and put their new state in `memory`."""

    def answer(delivery: tuple[Client, Message]) -> tuple[Client, Message, Message]:
        return *delivery, sim.algorithm.local(*delivery)

    exchanges = []
    for client, message, reply in in_threads(answer, deliver(sim, sent, memory, watch.round)):
        check_instance("what local returns", reply, Message, "fl.Message(w=w)")
        watch.add(client, reply.arrays)
        watch.add(client, vars(client.state))
        _remember(sim, client, memory)
        reply = Message(message.submodel, **reply.arrays)
        exchanges.append(Exchange(ids=client.ids, down=message, up=reply, trace=client.trace))
    return exchanges


def collect(
    sim: Simulation, server: Server, route: Route, replies: Replies | None, watch: Watch
) -> None:
    """Let the method update the server from the replies that have arrived, if any have."""
    if replies is not None:
        before, server.w = server.w, server.w.copy()  # the hook may write into it
        aggregate: Callable[..., object] = sim.algorithm.aggregate
        if aggregate(server, replies) is not None or np.shape(server.w) != sim.w.shape:
            raise FedliteError(
                f"aggregate must set server.w, of shape {sim.w.shape}, and return nothing"
            )
        server.w = route.step(before, server.w).astype(sim.w.dtype, copy=False)
    is_sound = watch.check([squared_norms(server.w) < sim.network.limit**2]).all()
    if not (is_sound or sim.may_be_ruined):
        raise FedliteError(f"the global model diverged in round {server.round}, in aggregate")


def next_server(last: Server, drawn: Array, closing: bool = False) -> Server:
    """A copy for the next round, so that this one stays as it was for whoever kept it."""
    return replace(
        last,
        w=last.w.copy(),
        round=last.round + 1,
        drawn=drawn,
        closing=closing,
        state=_carried([last.state])[0],
        trace=SimpleNamespace(),
        measured=[],
        _generators={},
    )


def _carried(states: list[SimpleNamespace]) -> list[SimpleNamespace]:
    """Copies. Arrays that are read-only need none, and are shared."""
    shared = {}
    waiting: list[Any] = [vars(state) for state in states]
    for x in waiting:
        if isinstance(x, dict | tuple):
            waiting += x.values() if isinstance(x, dict) else x
        elif isinstance(x, np.ndarray) and not x.flags.writeable:
            shared[id(x)] = x
    return deepcopy(states, shared)


def _offer(sim: Simulation, last: Round) -> dict[int, Message]:
    """What a client would have been sent, in a round that drew nobody."""
    return send(sim, next_server(last.server, drawn=sim.pool[:1]))


def _remember(sim: Simulation, client: Client, memory: Memory) -> None:
    """Split a block's state up again, client by client."""
    state = vars(client.state)
    if state.keys() != sim.first_state.keys():
        raise FedliteError(
            f"client.state holds {list(state)}, but client_state() gave {list(sim.first_state)}"
        )
    for k, i in enumerate(client.ids.tolist() if state else []):
        memory[i] = {name: (x if x.ndim == 1 else x[k]).copy() for name, x in state.items()}
