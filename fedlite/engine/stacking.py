"""From the blocks' replies to one matrix of updates, and back."""

from typing import Any

import numpy as np

from fedlite.backend import Array, put_beside
from fedlite.checks import FedliteError
from fedlite.engine.messages import Exchange, Message
from fedlite.engine.simulation import Simulation
from fedlite.engine.training import count_steps
from fedlite.engine.updates import Updates


def stack_updates(
    sim: Simulation, sent: dict[int, Message], exchanges: list[Exchange]
) -> tuple[Updates, dict[str, slice]]:
    """The updates side by side at full length, and the columns of each array that they come of."""
    uploads, places = sim.algorithm.uploads, _places(sim, sent, exchanges)
    width = max((place.stop for place in places.values()), default=0)
    ids = np.sort(np.concatenate([np.arange(0), *(exchange.ids for exchange in exchanges)]))
    values = np.zeros_like(sim.w, shape=(len(ids), width))
    held = np.zeros_like(values, bool)
    sizes, extra_bytes, downloaded = np.zeros((3, len(ids)), int)
    for exchange in exchanges:
        rows = np.searchsorted(ids, exchange.ids)
        downloaded[rows] = exchange.down._bytes_each(len(rows), sim.algorithm._sparse)
        others = {name: x for name, x in exchange.up.arrays.items() if name not in places}
        extra_bytes[rows] = Message(**others)._bytes_each(len(rows), sim.algorithm._sparse)
        for name in places.keys() & exchange.up.arrays.keys():
            x, where = exchange.up.arrays[name], _where(sim, exchange, rows, places[name])
            values[where] = x - exchange.down.arrays[name] if uploads[name] == "model" else x
            held[where] = True
            sizes[rows] += x.shape[-1]
    n_rows = sim.federation.sizes[ids]
    updates = Updates(
        ids=ids,
        values=values,
        held=held,
        sizes=sizes,
        support=held,
        entries=sizes.copy(),
        bits=np.full(len(ids), 8 * values.itemsize),
        extra_bytes=extra_bytes,
        downloaded=downloaded,
        work=count_steps(sim.training, n_rows)
        * np.minimum(n_rows, sim.training.batch_size or n_rows),
    )
    return updates, places


def unstack_updates(
    sim: Simulation, updates: Updates, places: dict[str, slice], exchanges: list[Exchange]
) -> list[Exchange]:
    """The same exchanges, with replies that say what the updates now do."""
    changed = []
    for exchange in exchanges:
        arrays, rows = dict(exchange.up.arrays), np.searchsorted(updates.ids, exchange.ids)
        for name in places.keys() & arrays.keys():
            arrays[name] = updates.values[_where(sim, exchange, rows, places[name])]
            if sim.algorithm.uploads[name] == "model":
                arrays[name] = exchange.down.arrays[name] + arrays[name]
        changed.append(exchange._replace(up=Message(exchange.up.submodel, **arrays)))
    return changed


def _places(
    sim: Simulation, sent: dict[int, Message], exchanges: list[Exchange]
) -> dict[str, slice]:
    """A model is as long as it was before a submodel was cut from it, and an update as `w`."""
    method, places, start = sim.algorithm, {}, 0
    for exchange in exchanges:
        for name in exchange.up.arrays:
            kind = method.uploads.get(name)
            if kind is None or (kind == "model" and name not in exchange.down.arrays):
                raise FedliteError(
                    f"parts need to know what {method.label} uploads as {name!r}: give its class "
                    f"uploads = {{{name!r}: 'update'}}, or 'other', or 'model' if it was sent one"
                )
    for name, kind in method.uploads.items():
        if kind != "other":
            lengths = (m.arrays[name].shape[-1] for m in sent.values() if name in m.arrays)
            length = next(lengths, 0) if kind == "model" else sim.network.size
            places[name], start = slice(start, start + length), start + length
    return places


def _where(sim: Simulation, exchange: Exchange, rows: Array, place: slice) -> tuple[Any, Any]:
    """Where a block's array lies in the matrix."""
    if not exchange.down.submodel:
        return put_beside(rows, sim.w), place
    columns = place.start + exchange.down.submodel.positions(sim.network, beside=sim.w)
    return put_beside(rows[:, None], sim.w), columns
