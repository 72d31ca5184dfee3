"""Clients train in blocks, so that one NumPy call works for many of them."""

import math
from collections.abc import Callable, Iterator
from itertools import groupby

import numpy as np

from fedlite.backend import Array, get, read_only, working_size
from fedlite.checks import FedliteError
from fedlite.engine.client import Client
from fedlite.engine.messages import Block, Message, as_vector
from fedlite.engine.simulation import Simulation
from fedlite.engine.training import count_steps
from fedlite.nn import Network

Memory = dict[int, dict[str, Array]]  # the state of each client that has taken part
Hook = Callable[[Client, Message], Message]


def in_blocks(sim: Simulation, ids: Array, network: Network, round: int) -> Iterator[Client]:
    """Cut clients into blocks. Those with about as much work share one, so little is padding."""
    ids = ids[np.argsort(sim.federation.sizes[ids], kind="stable")]
    sizes = sim.federation.sizes[ids]
    batch = np.minimum(sizes, sim.training.batch_size or sizes)
    # Clients are alike if their work, in examples, lies between the same two powers of 2.
    _, log_work = np.frexp(count_steps(sim.training, sizes) * np.maximum(batch, 32))
    for _, alike in groupby(range(len(ids)), key=log_work.__getitem__):
        members = list(alike)
        numbers_each = network.size + batch[members[-1]] * network.row_size
        count = math.ceil(len(members) * numbers_each / working_size(sim.w))
        if count > 2 and sim.options.device == "cpu":
            # Threads queue for the interpreter at every call, so blocks may outgrow the cache a
            # little. They come in fours, so that cores finish together.
            count = 4 * math.ceil(count / 16)
        step = sim.options.block_size
        cuts = range(step, len(members), step) if step else min(count, len(members))
        for block in np.array_split(members, cuts):
            yield Client(
                ids=ids[block],
                sizes=sizes[block],
                is_new=np.ones(len(block), bool),
                network=network,
                round=round,
                _horizon=sim.horizon,
                _training=sim.training,
                _seed=sim.options.seed,
                _rows=sim.train,
                _starts=sim.federation.starts[ids[block]],
            )


def deliver(
    sim: Simulation, sent: dict[int, Message], memory: Memory, round: int
) -> Iterator[tuple[Client, Message]]:
    """Yield blocks of clients that are sent the same submodel, each with its state and message."""
    groups: dict[tuple, list[int]] = {}
    for i, message in sent.items():
        groups.setdefault((message.submodel, tuple(message.arrays)), []).append(i)
    for (submodel, _), ids in groups.items():
        network = submodel.narrow(sim.network) if submodel else sim.network
        for client in in_blocks(sim, np.array(ids), network, round):
            client.is_new = np.array([i not in memory for i in client.ids])
            for name in sim.first_state:
                rows = [memory.get(i, sim.first_state)[name] for i in client.ids]
                setattr(client.state, name, np.stack(rows))
            yield client, _as_received(sim, [sent[i] for i in client.ids])


def _as_received(sim: Simulation, messages: list[Message]) -> Message:
    """One message for a block. Each vector is cut down to the submodel, if there is one."""
    submodel = messages[0].submodel
    received = Message(submodel)
    for name, first in messages[0].arrays.items():
        if all(message.arrays[name] is first for message in messages):
            x = as_vector(name, first, like=sim.w)
        else:
            x = np.stack([as_vector(name, m.arrays[name], like=sim.w) for m in messages])
        if submodel and submodel.widths != sim.network.widths and not np.isscalar(first):
            if x.shape[-1] != sim.network.size:
                raise FedliteError(f"{name} is sent with a submodel, so give it at full length")
            _, x = submodel.extract(sim.network, x)
        received.arrays[name] = read_only(x)
    return received


def answer(hook: Hook, client: Client, message: Message) -> Block:
    """Call a hook such as `local` for a block, and check what it returns and what it keeps."""
    reply = hook(client, message)
    if not isinstance(reply, Message):
        raise FedliteError(
            f"local, personal and reward must return a message, such as fl.Message(w=w), and not "
            f"{reply!r:.60}"
        )
    n = len(client.ids)
    size = client.network.size
    is_sound = np.ones_like(client._rows[1], bool, shape=n)
    made = {} if reply is message else reply.arrays
    for name, x in [*made.items(), *vars(client.state).items()]:
        shape = np.shape(x)
        # A flat array is one vector for all clients, unless it looks like a number for each.
        is_shared = len(shape) == 1 and (shape[0] != n or shape[0] == size)
        if not is_shared and shape[:-1] != (n,):
            raise FedliteError(
                f"{name} has the shape {shape}, but a block of K = {n} clients needs (K, P) "
                "for vectors, and (K, 1) for numbers: add [:, None]"
            )
        if x.dtype.kind == "f":
            squared_norms = (x[..., None, :] @ x[..., None]).ravel()
            is_sound &= squared_norms < (client.network.limit**2 if shape[-1] == size else np.inf)
    reply = Message(message.submodel, **reply.arrays)
    return Block(client.ids, message, reply, client.state, client.trace, is_sound)


def stop_if_diverged(sim: Simulation, round: int, answered: list[Block], w: Array) -> None:
    """Raise if a client or the global model `w` has blown up. A GPU is waited for only once."""
    if sim.may_be_ruined:
        return
    trusted = [] if any(part.expects_wild_replies for part in sim.parts) else answered
    is_bounded = w[None] @ w < sim.network.limit**2
    *are_sound, is_bounded = get(np.concatenate([*(b.is_sound for b in trusted), is_bounded]))
    ids = (i for block in trusted for i in block.ids)
    if diverged := [i for i, is_sound in zip(ids, are_sound) if not is_sound]:
        advice = "lower the learning rate or any penalty, or set clip"
        if suspects := [str(part) for part in sim.parts if part.has("send", "step")]:
            advice = f"{' or '.join(suspects)} may be the cause. If not, {advice}"
        raise FedliteError(
            f"training diverged in round {round} on the client with index {min(diverged)}: {advice}"
        )
    if not is_bounded:
        raise FedliteError(f"the global model diverged in round {round}, in aggregate")
