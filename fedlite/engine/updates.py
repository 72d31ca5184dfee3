"""The table of a round's replies, as parts see it: a matrix with an update in each row."""

from collections.abc import Iterator, Sequence
from copy import copy
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from fedlite.backend import Array, put_beside, read_only
from fedlite.engine.messages import Exchange, Message, encoded_bytes
from fedlite.engine.server import Server

COUNTS = "ids sizes entries bits extra_bytes downloaded work".split()  # (n,) each, on the host
MATRICES = "values held support".split()  # (n, P) each, on the device


@dataclass(eq=False, repr=False, kw_only=True)
class Updates:
    """A row for each client that replied. `Replies` adds the ways in which a method reads it.

    Row i of `values` is the update Δ_i, at the full length of the model. If the client sent a
    model, Δ_i is that less the model that it was sent.

    Copying all rows into one matrix takes time. So they stay in the blocks in which they were
    trained, until a part asks for `values`. From then on, `values` is what counts.
    """

    ids: Array  # the clients, in ascending order
    sizes: Array  # how many entries of a row the client holds
    entries: Array  # how many of those travel
    bits: Array  # for each entry that travels
    extra_bytes: Array  # whatever else the client uploads
    downloaded: Array  # the bytes that it was sent
    work: Array  # the examples of all its steps
    weights: Array | None = None  # each row's weight in the mean; None leaves that to the method

    _server: Server
    _blocks: list[Exchange]
    _columns: dict[str, slice]  # where each uploaded array lies in `values`
    _models: list[str]  # the arrays among those that are models

    @cached_property
    def values(self) -> Array:
        """A row Δ_i for each client, which is 0 outside its submodel."""
        values = self._zeros(self._server.w.dtype)
        for block, name, place in self._places():
            x = block.up.arrays[name]
            values[place] = x - block.down.arrays[name] if name in self._models else x
        return values

    @cached_property
    def held(self) -> Array:
        """Whether each entry of `values` is in the client's submodel."""
        held = self._zeros(bool)
        for _, _, place in self._places():
            held[place] = True
        return held

    @cached_property
    def support(self) -> Array:
        """Whether each entry of `values` travels."""
        return self.values != 0 if self.are_sparse else self.held

    @property
    def are_sparse(self) -> bool:
        """Whether any client has left out entries that it holds."""
        return bool((self.entries < self.sizes).any())

    @property
    def nbytes(self) -> Array:
        """What each client uploads."""
        return self.extra_bytes + encoded_bytes(self.entries, self.sizes, self.bits)

    def column(self, by_client: Any) -> Array:
        """A host number or truth value for each row, as (n, 1) beside `values`."""
        x = np.asarray(by_client)[:, None]
        w = self._server.w
        return put_beside(x if x.dtype == bool else x.astype(w.dtype), w)

    def total(self, x: Array) -> Array:
        """Σ weight_i·x_i, for a row x_i each."""
        return (self.column(self.weights) * x).sum(axis=0)

    def over_holders(self, total: Array) -> Array:
        """A weighted sum, as a mean over the clients that hold each weight."""
        return divided(total, self.total(self.held))

    def weighted_mean(self) -> Array:
        """The mean of `values`, each entry over the clients that hold it."""
        return self.over_holders(self.total(self.values))

    def changed(self, **changes: Any) -> Self:
        """The same table with other `values`, `weights` and so on. This one stays as it is."""
        other = copy(self)
        vars(other).update(changes)
        return other

    def take(self, rows: Array) -> Self:
        """These rows, by their positions."""
        chosen = {}
        for name, x in vars(self).items():
            if name in [*COUNTS, *MATRICES, "weights"] and x is not None:
                chosen[name] = x[put_beside(rows, x)]
        blocks = [block.only(chosen["ids"]) for block in self._blocks]
        return self.changed(**chosen, _blocks=[block for block in blocks if len(block.ids)])

    def row(self, k: int) -> dict[str, Any]:
        """One row, in a form that a part's state can keep for a later round."""
        counts = {name: getattr(self, name)[k].item() for name in COUNTS}
        return counts | {name: read_only(getattr(self, name)[k].copy()) for name in MATRICES}

    def with_rows(self, rows: Sequence[dict[str, Any]]) -> Self:
        """A table of such kept rows, in place of this round's."""
        stacked = {name: np.stack([row[name] for row in rows]) for name in rows[0]}
        return self.changed(**stacked, _blocks=[])

    def message(self, client: int) -> Message:
        """One client's reply, as the parts have left it."""
        if not self._blocks:  # the rows were kept from earlier rounds
            return Message(update=self.values[self._rows([client])[0]])
        block, k = self.find(client)
        reply = block.up._row(k)
        for name in filter(self._is_in_values, list(reply.arrays)):
            x = self.values[self._rows([client])[0], self._entries(block, name)]
            reply.arrays[name] = x + block.down._row(k).arrays[name] if name in self._models else x
        return reply

    def find(self, client: int) -> tuple[Exchange, int]:
        """A client's block, and its number in that."""
        block = next(block for block in self._blocks if client in block.ids)
        return block, block.ids.tolist().index(client)

    def _places(self) -> Iterator[tuple[Exchange, str, Any]]:
        """For each array of each block, the index of its place in `values`."""
        for block in self._blocks:
            rows = put_beside(self._rows(block.ids), self._server.w)
            for name in self._columns.keys() & block.up.arrays.keys():
                down_the_rows = rows[:, None] if block.down.submodel else rows
                yield block, name, (down_the_rows, self._entries(block, name))

    def _entries(self, block: Exchange, name: str) -> Any:
        """The columns of `values` that hold a block's array."""
        columns = self._columns[name]
        return columns.start + self._positions(block) if block.down.submodel else columns

    def _positions(self, block: Exchange) -> Any:
        """Where a block's submodel lies in the global model."""
        if not block.down.submodel:
            return slice(None)
        return block.down.submodel.positions(self._server.network, beside=self._server.w)

    def _rows(self, clients: ArrayLike) -> Array:
        order = np.argsort(self.ids)  # a part may have put the rows in another order
        return order[np.searchsorted(self.ids, clients, sorter=order)]

    def _zeros(self, dtype: Any) -> Array:
        width = sum(columns.stop - columns.start for columns in self._columns.values())
        return np.zeros_like(self._server.w, dtype, shape=(len(self.ids), width))

    def _is_in_values(self, name: str) -> bool:
        return name in self._columns and "values" in vars(self)


def divided(total: Array, weight: Array) -> Array:
    """total/weight, where a total of no weight stays 0."""
    return total / np.where(weight > 0, weight, 1)
