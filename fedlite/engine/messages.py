"""What travels between the server and the clients, and how many bytes that takes."""

from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

from fedlite.backend import Array, get, host_copy, put_beside
from fedlite.checks import FedliteError
from fedlite.nn import Submodel


class Message:
    """Named vectors, as in `Message(w=server.w)`. Every byte of them is counted.

    If the server names a submodel, as in `Message(submodel, w=server.w)`, each vector is cut down
    to that submodel's weights before it leaves.
    """

    def __init__(self, submodel: Submodel | None = None, **arrays: Any) -> None:
        if not isinstance(submodel, Submodel | None):
            raise FedliteError("each array in a Message needs a name, as in Message(w=w)")
        self.submodel = submodel
        self.arrays = arrays

    def __getattr__(self, name: str) -> Array:
        arrays = vars(self).get("arrays", {})
        if name not in arrays:
            raise AttributeError(f"this message has no {name!r}; it holds {list(arrays)}")
        return arrays[name]

    @property
    def nbytes(self) -> int:
        """The size of one client's copy."""
        return sum(x.shape[-1] * x.itemsize for x in self.arrays.values())

    def _row(self, k: Any) -> "Message":
        """From a block's message, that of its client number k, or of several such."""
        rows = dict(self.arrays)  # a flat array is the same for all
        for name, x in self.arrays.items():
            if x.ndim == 2:
                rows[name] = x[k if np.isscalar(k) else put_beside(k, x)]
        return Message(self.submodel, **rows)

    def _on_host(self) -> "Message":
        return Message(self.submodel, **host_copy(self.arrays))

    def __repr__(self) -> str:
        shown = [str(self.submodel)] if self.submodel else []
        shown += [f"{name}: {np.shape(x)}" for name, x in self.arrays.items()]
        return f"Message({', '.join(shown)})"


class Exchange(NamedTuple):
    """What one block of clients was sent, what it sent back, and what it noted on the way."""

    ids: Array
    down: Message
    up: Message
    trace: SimpleNamespace

    def only(self, clients: Array) -> "Exchange":
        """With the messages of just these clients, and no trace."""
        kept = np.flatnonzero(np.isin(self.ids, clients))
        return Exchange(self.ids[kept], self.down._row(kept), self.up._row(kept), SimpleNamespace())


def as_vector(name: str, x: Any, like: Array) -> Array:
    """What a hook gave for one client, as a flat array."""
    if np.isscalar(x):
        return np.full_like(like, x, shape=1)
    if getattr(x, "ndim", None) != 1:
        raise FedliteError(f"{name} must be a number or a flat array, not {x!r:.60}")
    return x


def count_entries(x: Array, is_sparse: bool) -> Any:
    """How many entries of x each client sends. A sparse array travels without its zeros."""
    return get((x != 0).sum(axis=-1)) if is_sparse else x.shape[-1]


def array_bytes(x: Array, is_sparse: bool) -> Any:
    """The bytes that x takes, for each client."""
    return encoded_bytes(count_entries(x, is_sparse), x.shape[-1], 8 * x.itemsize)


def encoded_bytes(entries: Any, size: Any, bits: Any) -> Any:
    """The shortest way to send some of `size` entries: with indices, with a bitmap, or all.

    >>> print(encoded_bytes(entries=10, size=1024, bits=32))  # 10 · (32 + 10) bits
    53
    """
    index_bits = np.ceil(np.log2(np.maximum(size, 2)))
    places = np.minimum(entries * index_bits, size)
    return np.ceil(np.minimum(entries * bits + places, size * bits) / 8).astype(int)
