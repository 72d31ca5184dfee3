"""Clients train in blocks, so that one NumPy call works for many of them."""

import math
from collections.abc import Iterator
from itertools import groupby

import numpy as np

from fedlite.backend import Array, read_only, working_size
from fedlite.checks import FedliteError
from fedlite.engine.client import Client
from fedlite.engine.messages import Message, as_vector
from fedlite.engine.simulation import Simulation
from fedlite.engine.training import count_steps
from fedlite.nn import Network, Submodel

Memory = dict[int, dict[str, Array]]  # the state of each client that has taken part


def deliver(
    sim: Simulation, sent: dict[int, Message], memory: Memory, round: int
) -> Iterator[tuple[Client, Message]]:
    """Yield blocks of clients that are sent the same submodel, each with its state and message."""
    groups: dict[tuple[Submodel | None, tuple[str, ...]], list[int]] = {}
    for i, message in sent.items():
        groups.setdefault((message.submodel, tuple(message.arrays)), []).append(i)
    for (submodel, _), ids in groups.items():
        network = submodel.narrow(sim.network) if submodel else sim.network
        for client in blocks(sim, np.array(ids), network, round):
            client.is_new = np.array([i not in memory for i in client.ids])
            for name in sim.first_state:
                rows = [memory.get(i, sim.first_state)[name] for i in client.ids]
                setattr(client.state, name, np.stack(rows))
            yield client, _as_received(sim, [sent[i] for i in client.ids])


def blocks(sim: Simulation, ids: Array, network: Network, round: int) -> Iterator[Client]:
    """Clients with about the same amount of work share a block, so that little is padding."""
    ids = ids[np.argsort(sim.federation.sizes[ids], kind="stable")]
    sizes = sim.federation.sizes[ids]
    batch = np.minimum(sizes, sim.training.batch_size or sizes)
    log_work = np.frexp(count_steps(sim.training, sizes) * np.maximum(batch, 32))[1]
    for _, alike in groupby(range(len(ids)), key=log_work.__getitem__):
        members = list(alike)
        for block in _cut(sim, members, each=network.size + batch[members[-1]] * network.row_size):
            yield Client(
                ids=ids[block],
                sizes=sizes[block],
                is_new=np.ones(len(block), bool),
                network=network,
                round=round,
                _horizon=sim.horizon,
                _training=sim.training,
                _seed=sim.options.seed,
                _X=sim.train[0],
                _y=sim.train[1],
                _starts=sim.federation.starts[ids[block]],
            )


def _cut(sim: Simulation, members: list[int], each: int) -> list[Array]:
    """Blocks of clients who need `each` numbers to work on."""
    if step := sim.options.block_size:
        return np.split(np.array(members), range(step, len(members), step))
    count = math.ceil(len(members) * each / working_size(sim.w))
    if count > 2 and sim.options.device == "cpu":
        # Threads queue for the interpreter at every call, so let blocks outgrow the cache a little.
        count = 4 * math.ceil(count / 16)  # in fours, so that cores finish together
    return np.array_split(members, min(count, len(members)))


def _as_received(sim: Simulation, messages: list[Message]) -> Message:
    """One message for a block. Each vector is cut down to the submodel, if there is one."""
    submodel, arrays = messages[0].submodel, {}
    for name, first in messages[0].arrays.items():
        if all(message.arrays[name] is first for message in messages):
            x = as_vector(name, first, like=sim.w)
        else:
            x = np.stack([as_vector(name, m.arrays[name], like=sim.w) for m in messages])
        if submodel and submodel.widths != sim.network.widths and not np.isscalar(first):
            if x.shape[-1] != sim.network.size:
                raise FedliteError(f"{name} is sent with a submodel, so give it at full length")
            _, x = submodel.extract(sim.network, x)
        arrays[name] = read_only(x)
    return Message(submodel, **arrays)
