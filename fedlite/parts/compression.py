"""Compression of the updates that clients upload."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np

from fedlite.backend import Array, on_cpu, put_beside, read_only
from fedlite.checks import Portion, Range
from fedlite.engine import Part, Replies, Server


@dataclass(frozen=True)
class TopK(Part):
    """Send the `share` of the entries that are largest. With `feedback`, keep the rest for later.

        u_i = top_k(Δ_i + e_i)        e_i ← Δ_i + e_i − u_i

    Stich, Cordonnier and Jaggi, "Sparsified SGD with Memory", NeurIPS 2018.

    >>> import fedlite as fl
    >>> federation = fl.partition(fl.load("digits"))
    >>> result = fl.run(fl.FedAvg(), fl.Linear(), federation, parts=[fl.parts.TopK(0.02)])
    >>> result.global_accuracy > 0.9, result.bytes_up / result.bytes_down < 0.03
    (True, True)
    """

    share: Portion = 0.01
    feedback: bool = True

    stage = "sparsify"

    def setup(self, server: Server) -> None:
        server.state.errors = {}

    def send(self, updates: Replies, server: Server) -> None:
        updates.entries = np.ceil(self.share * updates.sizes - 1e-9).astype(int)
        updates.support = np.zeros_like(updates.held)
        for row in np.flatnonzero(updates.entries):
            i = int(updates.ids[row])
            owed = updates.values[row] + server.state.errors.get(i, 0)
            k = updates.entries[row]
            # In float32, so that no tie is decided by the rounding of float64.
            keys = np.where(updates.held[row], -np.abs(owed), 1).astype("float32")
            # CuPy's argpartition waits for the device.
            order = np.argpartition(keys, k - 1) if on_cpu(keys) else np.argsort(keys)
            updates.support[row, order[:k]] = True
            updates.values[row] = np.where(updates.support[row], owed, 0)
            if self.feedback:
                server.state.errors[i] = read_only(owed - updates.values[row])


@dataclass(frozen=True)
class Quantize(Part):
    """QSGD: round each entry at random to a neighbouring level, so that it is right on average.

    The levels are m·j/s for j = −s, …, s, where m is the update's largest entry and
    s = 2^(bits − 1) − 1. One bit gives ±m. A client sends the levels, and m. The paper's
    theory takes the Euclidean norm for m, but the entries of a long update are far below its norm,
    so most levels would go unused.

    Alistarh, Grubic, Li, Tomioka and Vojnovic, "QSGD: Communication-Efficient SGD via Gradient
    Quantization and Encoding", NeurIPS 2017.

    >>> rounded(np.array([[3.0, 1.2, -3, 0]]), bits=3, uniform=np.array([[0.5, 0.9, 0.5, 0.5]]))
    array([[ 3.,  2., -3.,  0.]])
    """

    bits: Annotated[int, Range("from 1 to 32", lambda x: 1 <= x <= 32)] = 8

    stage = "quantize"

    def send(self, updates: Replies, server: Server) -> None:
        if not updates.values.size:  # as when the method shares no layer of this model
            return
        uniform = np.empty(updates.values.shape, updates.values.dtype)
        for row, i in zip(uniform, updates.ids):
            row[:] = server.rng("rounding", i).random(len(row))
        levels = rounded(updates.values, self.bits, put_beside(uniform, updates.values))
        updates.values = levels * updates.support
        updates.bits[:] = self.bits
        updates.extra_bytes += updates.values.itemsize


def rounded(rows: Array, bits: int, uniform: Array) -> Array:
    """The rows, rounded to their levels. `uniform` has a draw from [0, 1) for each entry."""
    s = max(2 ** (bits - 1) - 1, 0.5)
    m = np.abs(rows).max(axis=1, keepdims=True)
    level = np.floor((rows / np.where(m > 0, m, 1) + 1) * s + uniform)  # from 0 to 2s
    return (np.minimum(level, 2 * s) - s) * (m / s)
