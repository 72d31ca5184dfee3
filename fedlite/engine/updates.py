"""The clients' updates as one matrix, which is what parts work on."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np

from fedlite.backend import Array, put_beside, read_only


@dataclass(eq=False, repr=False, kw_only=True)
class Updates:
    """A row Δ_i for each client. Matrices are on the device, and the rest on the host."""

    ids: Array  # (n,) the clients, in ascending order
    values: Array  # (n, P) 0 outside a client's submodel
    held: Array  # (n, P) whether a weight is in the client's submodel
    sizes: Array  # (n,) how many weights it holds
    support: Array  # (n, P) whether an entry travels
    entries: Array  # (n,) how many do
    bits: Array  # (n,) for each of them
    extra_bytes: Array  # (n,) whatever else it uploads
    downloaded: Array  # (n,) the bytes that it was sent
    work: Array  # (n,) the rows of all its steps
    weights: Array | None = None  # (n,) each row's weight in the mean; None leaves it to the method

    @property
    def nbytes(self) -> Array:
        """What each client uploads."""
        encoded = map(encoded_bytes, self.entries, self.sizes, self.bits)
        return self.extra_bytes + np.fromiter(encoded, int)

    @property
    def are_sparse(self) -> bool:
        """Whether any client has left out entries that it holds."""
        return bool((self.entries < self.sizes).any())

    def column(self, by_client: Any) -> Array:
        """A host number or truth value for each row, as (n, 1) beside `values`."""
        x = np.asarray(by_client)[:, None]
        return put_beside(x if x.dtype == bool else x.astype(self.values.dtype), self.values)

    def take(self, rows: Array) -> "Updates":
        """These rows, by their positions."""
        at, chosen = put_beside(rows, self.values), {}
        for field in fields(self):
            if (x := getattr(self, field.name)) is not None:
                chosen[field.name] = x[at if x.ndim == 2 else rows]
        return replace(self, **chosen)

    def row(self, k: int) -> dict[str, Any]:
        """One client's, in a form that a part's state can keep."""
        own = {name: x[k] for name, x in vars(self).items() if x is not None}
        return {name: read_only(x.copy()) if x.ndim else x.item() for name, x in own.items()}

    @staticmethod
    def of_rows(rows: Sequence[dict[str, Any]]) -> "Updates":
        columns = {name: [row[name] for row in rows] for name in rows[0]}
        return Updates(**{name: np.stack(x) for name, x in columns.items()})

    def total(self, x: Array) -> Array:
        """Σ weight_i·x_i, for a row x_i each."""
        return (self.column(self.weights) * x).sum(axis=0)

    def over_holders(self, total: Array) -> Array:
        """A weighted sum, as a mean over the clients that hold each weight."""
        holders = self.total(self.held)
        return total / np.where(holders > 0, holders, 1)


def encoded_bytes(entries: int, size: int, bits: int) -> int:
    """The shortest way to send some of `size` entries: with indices, with a bitmap, or all."""
    places = min(entries * math.ceil(math.log2(max(size, 2))), size)
    return math.ceil(min(entries * bits + places, size * bits) / 8)
