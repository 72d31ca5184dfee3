"""What travels between the server and the clients."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from fedlite.backend import Array, host_copy, put_beside
from fedlite.checks import FedliteError
from fedlite.nn.submodel import Submodel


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

    def _row(self, k: int) -> "Message":
        """The message of client number k of a block."""
        rows = {name: x if x.ndim == 1 else x[k] for name, x in self.arrays.items()}
        return Message(self.submodel, **rows)

    def _on_host(self) -> "Message":
        return Message(self.submodel, **{name: host_copy(x) for name, x in self.arrays.items()})

    def __repr__(self) -> str:
        parts = [f"{name}: {np.shape(x)}" for name, x in self.arrays.items()]
        return f"Message({', '.join([str(self.submodel)] * bool(self.submodel) + parts)})"


class Exchange(NamedTuple):
    """One block's traffic in one round."""

    ids: Array
    positions: Array | None  # where its submodel's weights lie in the global model
    down: Message
    up: Message


@dataclass(frozen=True, eq=False, repr=False)
class Replies:
    """What the drawn clients sent back. `replies[i]` is client i's message, and copies nothing."""

    _exchanges: list[Exchange]
    _round: int
    _n_clients: int
    _size: int  # of the global model

    def hold(self, name: str) -> bool:
        """Whether every reply holds an array of this name."""
        return all(name in exchange.up.arrays for exchange in self._exchanges)

    def mean(self, name: str, weights: ArrayLike | None = None, unheld: Any = 0) -> Array:
        """Σ weight_i·x_i / Σ weight_i, with weights by client number, or equal ones.

        With submodels, each entry is the mean over the clients that held it. An entry that
        nobody held is taken from `unheld`, which must then be as long as the global model.
        """
        x = getattr(self._exchanges[0].up, name)
        dtype = x.dtype if x.dtype.kind == "f" else np.dtype(float)
        partial = any(exchange.positions is not None for exchange in self._exchanges)
        if partial and np.ndim(unheld) != 1:
            if x.shape[-1] > 1:
                raise FedliteError("the mean of submodels needs unheld=, such as unheld=server.w")
            partial = False  # a number per client
        total = np.zeros_like(x, dtype, shape=len(unheld) if partial else x.shape[-1])
        held = np.zeros_like(total) if partial else None
        for (_, positions, _, up), share in zip(self._exchanges, self._shares(weights)):
            where = positions if partial and positions is not None else slice(None)
            total[where] += _weighted(getattr(up, name), share.astype(dtype))
            if held is not None:
                held[where] += float(share.sum())
        if held is None:
            return total
        return np.where(held > 0, total / np.where(held > 0, held, 1), unheld)

    def mean_update(self, name: str, weights: ArrayLike | None = None) -> Array:
        """As `mean`, for updates to the model: outside its submodel, a client's counts as 0."""
        x = getattr(self._exchanges[0].up, name)
        total = np.zeros_like(x, x.dtype if x.dtype.kind == "f" else float, shape=self._size)
        for (_, positions, _, up), share in zip(self._exchanges, self._shares(weights)):
            where = slice(None) if positions is None else positions
            total[where] += _weighted(getattr(up, name), share.astype(total.dtype))
        return total

    def stack(self, name: str) -> Array:
        """One row for each client, in the order of `server.drawn`."""
        return np.stack([getattr(reply, name) for reply in self])

    def __getitem__(self, client: int) -> Message:
        if client not in self._by_client:
            raise FedliteError(f"client {client} was not drawn in round {self._round}")
        return self._by_client[client]

    def __iter__(self) -> Iterator[Message]:
        return (self[i] for i in sorted(self._by_client))

    @cached_property
    def _by_client(self) -> dict[int, Message]:
        return {i: e.up._row(k) for e in self._exchanges for k, i in enumerate(e.ids.tolist())}

    def _shares(self, weights: ArrayLike | None) -> list[Array]:
        ids = np.concatenate([exchange.ids for exchange in self._exchanges])
        if weights is not None and np.shape(weights) != (self._n_clients,):
            raise FedliteError(
                f"the weights of a mean must be {self._n_clients} numbers, one for every client "
                f"whether drawn or not, but their shape is {np.shape(weights)}"
            )
        given = np.ones(len(ids)) if weights is None else np.asarray(weights, float)[ids]
        if not (given.min() >= 0 and 0 < given.sum() < np.inf):
            shown = dict(sorted(zip(ids.tolist(), given.tolist()))[:20])
            raise FedliteError(
                f"round {self._round}: the weights of a mean must be 0 or more with a sum above 0, "
                f"but by client they are {shown}"
            )
        ends = np.cumsum([len(exchange.ids) for exchange in self._exchanges])
        return np.split(given / given.sum(), ends[:-1])


def _weighted(block: Array, shares: Array) -> Array:
    """Σ share_k·x_k over a block, whose clients may share one vector."""
    return np.dot(put_beside(shares, block), np.broadcast_to(block, (len(shares), block.shape[-1])))
