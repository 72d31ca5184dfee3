"""Catching weights that have blown up, without making a GPU wait for each block."""

from collections.abc import Sequence

import numpy as np

from fedlite.backend import Array, get
from fedlite.checks import FedliteError
from fedlite.engine.client import Client
from fedlite.engine.part import Part


class Watch:
    """Keeps its findings on the device until `check`, which fetches them all at once."""

    def __init__(self, round: int, lenient: bool = False, parts: Sequence[Part] = ()) -> None:
        self.round = round
        self.lenient = lenient  # a lenient one checks shapes alone
        self.suspects = [str(part) for part in parts if part.has("send", "step")]
        self.findings: list[tuple[Array, Array]] = []  # clients, and whether each is sound

    def add(self, client: Client, arrays: dict[str, Array]) -> None:
        n, size = len(client.ids), client.network.size
        for name, x in arrays.items():
            shape = np.shape(x)
            shared = len(shape) == 1 and (shape[0] != n or shape[0] == size)
            if not shared and (len(shape) != 2 or shape[0] != n):
                raise FedliteError(
                    f"{name} has the shape {shape}, but a block of K = {n} clients needs (K, P) "
                    "for vectors, and (K, 1) for numbers: add [:, None]"
                )
            if x.dtype.kind == "f" and not self.lenient:
                limit = client.network.limit**2 if shape[-1] == size else np.inf
                self.findings.append((client.ids, np.broadcast_to(squared_norms(x) < limit, (n,))))

    def check(self, others: Sequence[Array] = ()) -> Array:
        """Raise if a client diverged. `others` (flat) share the transfer and are returned."""
        if not (self.findings or others):
            return np.zeros(0)
        ids, sound = zip(*self.findings) if self.findings else ((), ())
        found, n = get(np.concatenate([*sound, *others])), sum(map(len, ids))
        if not found[:n].all():
            advice = "lower the learning rate or any penalty, or set clip"
            if self.suspects:
                advice = f"{' or '.join(self.suspects)} may be the cause. If not, {advice}"
            raise FedliteError(
                f"training diverged in round {self.round} on the client with index "
                f"{np.concatenate(ids)[found[:n] == 0].min()}: {advice}"
            )
        return found[n:]


def squared_norms(x: Array) -> Array:
    return (x[..., None, :] @ x[..., None]).ravel()
