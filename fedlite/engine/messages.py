"""What travels between the server and the clients."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import cached_property
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from fedlite.backend import Array, get, host_copy, put_beside
from fedlite.checks import FedliteError
from fedlite.engine.server import Server
from fedlite.engine.updates import encoded_bytes
from fedlite.nn import Submodel


class NotAnUpdate(FedliteError):
    """`mean_update` was asked for the mean of whole models."""


class Message:
    """Named vectors, as in `Message(w=server.w)`. Every byte of them is counted.

    If the server names a submodel, as in `Message(submodel, w=server.w)`, each vector is cut down
    to that submodel's weights before it leaves.
    """

    def __init__(self, submodel: Submodel | None = None, **arrays: Any) -> None:
        if not isinstance(submodel, Submodel | None):
            raise FedliteError("each array in a Message needs a name, as in Message(w=w)")
        self.submodel, self.arrays = submodel, arrays

    def __getattr__(self, name: str) -> Array:
        arrays = vars(self).get("arrays", {})
        if name not in arrays:
            raise AttributeError(f"this message has no {name!r}; it holds {list(arrays)}")
        return arrays[name]

    @property
    def nbytes(self) -> int:
        """The size of one client's copy."""
        return sum(x.shape[-1] * x.itemsize for x in self.arrays.values())

    def _bytes_each(self, n: int, sparse: Collection[str] = ()) -> Array:
        """For each of a block's n clients, with the `sparse` arrays sent without their zeros."""
        found = np.full(n, self.nbytes)
        for name in self.arrays.keys() & sparse:
            x = self.arrays[name]
            entries = np.broadcast_to(get((x != 0).sum(axis=-1)), n)
            found += [encoded_bytes(k, x.shape[-1], 8 * x.itemsize) for k in entries.tolist()]
            found -= x.shape[-1] * x.itemsize
        return found

    def _row(self, k: int) -> "Message":
        """The message of client number k of a block."""
        rows = {name: x if x.ndim == 1 else x[k] for name, x in self.arrays.items()}
        return Message(self.submodel, **rows)

    def _on_host(self) -> "Message":
        return Message(self.submodel, **{name: host_copy(x) for name, x in self.arrays.items()})

    def __repr__(self) -> str:
        parts = [f"{name}: {np.shape(x)}" for name, x in self.arrays.items()]
        return f"Message({', '.join([str(self.submodel)] * bool(self.submodel) + parts)})"


def as_vector(name: str, x: Any, like: Array) -> Array:
    """What a hook gave for one client, as a flat array."""
    if np.isscalar(x):
        return np.full_like(like, x, shape=1)
    if getattr(x, "ndim", None) != 1:
        raise FedliteError(f"{name} must be a number or a flat array, not {x!r:.60}")
    return x


class Exchange(NamedTuple):
    """What one block of clients was sent, what it sent back, and what it noted on the way."""

    ids: Array
    down: Message
    up: Message
    trace: SimpleNamespace

    def take(self, rows: Array) -> "Exchange":
        """With the replies of only these clients of the block, by their positions."""
        up = self.up.arrays.items()
        arrays = {name: x if x.ndim == 1 else x[put_beside(rows, x)] for name, x in up}
        return self._replace(ids=self.ids[rows], up=Message(self.up.submodel, **arrays))


def count_bytes(blocks: list[tuple[Array, Message]], sparse: Collection[str]) -> int:
    return sum(int(message._bytes_each(len(ids), sparse).sum()) for ids, message in blocks)


@dataclass(frozen=True, eq=False, repr=False)
class Replies:
    """What the drawn clients sent back. `replies[i]` is client i's message, and copies nothing."""

    _exchanges: list[Exchange]
    _server: Server

    def has(self, name: str) -> bool:
        """Whether every reply has an array of this name."""
        return all(name in exchange.up.arrays for exchange in self._exchanges)

    hold = has

    def mean(self, name: str, weights: ArrayLike | None = None, unheld: Any = 0) -> Array:
        """Σ weight_i·x_i / Σ weight_i, with weights by client number, or equal ones.

        With submodels, each entry is the mean over the clients that held it. An entry that
        nobody held is taken from `unheld`, which must then be as long as the global model.
        """
        is_of_weights = np.ndim(unheld) == 1
        is_of_numbers = all(getattr(e.up, name).shape[-1] == 1 for e in self._exchanges)
        if self._are_parts and not (is_of_weights or is_of_numbers):
            raise FedliteError("the mean of submodels needs unheld=, such as unheld=server.w")
        total, held = self._sums(name, weights, are_parts=self._are_parts and is_of_weights)
        if held is None:
            return total
        return np.where(held > 0, total / np.where(held > 0, held, 1), unheld)

    def mean_update(self, name: str, weights: ArrayLike | None = None) -> Array:
        """As `mean`, for arrays that are updates: outside its submodel, a client's counts as 0.

        It subtracts nothing. If clients send models, their update is `mean(...) - server.w`.
        """
        total, _ = self._sums(name, weights, self._are_parts)
        w = self._server.w
        if self._server.round == 1 and get(np.linalg.norm(total - w) < np.linalg.norm(w) / 2):
            raise NotAnUpdate(
                f"mean_update({name!r}) subtracts nothing, and clients sent models, not updates: "
                f"their update is replies.mean({name!r}, weights, unheld=server.w) - server.w. "
                "If these are updates after all, take replies.mean"
            )
        return total

    def stack(self, name: str) -> Array:
        """One row for each client, in the order of `server.drawn`."""
        return np.stack([getattr(reply, name) for reply in self])

    def __getitem__(self, client: int) -> Message:
        if client not in self._by_client:
            raise FedliteError(
                f"the client with index {client} was not sampled in round {self._server.round}"
            )
        return self._by_client[client]

    def __iter__(self) -> Iterator[Message]:
        return (self[i] for i in sorted(self._by_client))

    @cached_property
    def _by_client(self) -> dict[int, Message]:
        return {i: e.up._row(k) for e in self._exchanges for k, i in enumerate(e.ids.tolist())}

    @property
    def _are_parts(self) -> bool:
        submodels = [e.down.submodel for e in self._exchanges if e.down.submodel]
        return any(part.widths != self._server.network.widths for part in submodels)

    def _sums(
        self, name: str, weights: ArrayLike | None, are_parts: bool
    ) -> tuple[Array, Array | None]:
        """Σ share_i·x_i, and for parts of the model also Σ share_i·mask_i, both at full length."""
        network, x = self._server.network, getattr(self._exchanges[0].up, name)
        dtype = x.dtype if x.dtype.kind == "f" else np.dtype(float)
        total = np.zeros_like(x, dtype, shape=(network.size if are_parts else x.shape[-1],))
        held = np.zeros_like(total) if are_parts else None
        ids = [exchange.ids for exchange in self._exchanges]
        by_block = np.split(self._shares(weights, np.concatenate(ids)), np.cumsum([*map(len, ids)]))
        for exchange, shares in zip(self._exchanges, by_block):
            x, submodel = getattr(exchange.up, name), exchange.down.submodel
            rows = np.broadcast_to(x, (len(shares), x.shape[-1]))  # a block may share one vector
            where: Any = slice(None)
            if held is not None:
                where = submodel.positions(network, beside=x) if submodel else where
                held[where] += float(shares.sum())
            total[where] += np.dot(put_beside(shares.astype(dtype), x), rows)
        return total, held

    def _shares(self, weights: ArrayLike | None, ids: Array) -> Array:
        n_clients = len(self._server.sizes)
        if weights is not None and np.shape(weights) != (n_clients,):
            raise FedliteError(
                f"the weights of a mean must be {n_clients} numbers, one for every client "
                f"whether drawn or not, but their shape is {np.shape(weights)}"
            )
        given = np.ones(len(ids)) if weights is None else np.asarray(weights, float)[ids]
        if not (given.min() >= 0 and 0 < given.sum() < np.inf):
            shown = dict(sorted(zip(ids.tolist(), given.tolist()))[:20])
            raise FedliteError(
                f"round {self._server.round}: the weights of a mean must be 0 or more with a sum "
                f"above 0, but by client they are {shown}"
            )
        return given / given.sum()
