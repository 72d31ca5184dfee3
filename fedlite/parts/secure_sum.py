"""Secure aggregation: the server learns the sum of the updates, and no single one."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from fedlite.backend import Array, get, put_beside
from fedlite.checks import Count, Fraction
from fedlite.engine import Message, Part, Replies, Server, Setting
from fedlite.engine.round import each_part

UNIT = 2.0**-24  # of the fixed-point numbers, which leaves 32 bits the range ±128


@dataclass(frozen=True)
class SecureSum(Part):
    """Each client weighs its update, rounds it to whole numbers x_i, and hides those.

        y_i = x_i + Σ_{j after i} m_ij − Σ_{j before i} m_ji   mod 2³²,      so Σ y_i = Σ x_i

    Entries are first clipped to ±127, so that their mean fits into the 32 bits.
    The sampled clients stand in a ring, and each shares a seed for the mask m with `neighbours`
    others on either side. Survivors let the server remove a lost client's masks; if fewer than
    the share `threshold` survive, the round is void. Under `DP` none is, since one client could
    then decide whether the whole sum counts, and the noise hides even a lone survivor. No key is
    exchanged and no secret is shared: this shows the idea, and protects nobody.

    Bonawitz et al., "Practical Secure Aggregation for Privacy-Preserving Machine Learning",
    CCS 2017. Bell et al., "Secure Single-Server Aggregation with (Poly)Logarithmic Overhead",
    CCS 2020.

    >>> import fedlite as fl
    >>> federation, part = fl.partition(fl.load("digits")), fl.parts.SecureSum()
    >>> a, b = (next(fl.rounds(fl.FedAvg(), fl.MLP(), federation, parts=p)) for p in ([], [part]))
    >>> bool(abs(a.w - b.w).max() < 1e-6), b.trace.masked.dtype
    (True, dtype('uint32'))
    """

    neighbours: Count = 4
    threshold: Fraction = 0.5

    stage = "combine"
    sums: ClassVar[bool] = True

    def objection(self, setting: Setting) -> str | None:
        for part in setting.parts:
            if part.stage == "clock" and part.has("receive"):
                return f"masks cancel only within one round, and {part} mixes rounds"
            # Privacy's clipping is done by the clients, though it is repeated on arrival.
            if part is not self and part.has("receive", "combine") and part.stage != "clip":
                return f"{part} needs single updates, and cannot see through a secure sum"
        return "the sum of one client hides nothing" if setting.n_drawn < 2 else None

    def send(self, updates: Replies, server: Server) -> None:
        """A mask fills every entry, so whatever compression saved is lost."""
        length = updates.values.shape[1]
        if server.network.frozen:  # those weights are sent by nobody, and so need no mask
            length = get(updates.held.any(axis=0).sum())
        updates.entries = updates.sizes = np.full(len(updates.ids), length)
        updates.bits[:] = 32

    def lose(self, updates: Replies, server: Server) -> Array:
        """If too few clients survive to reveal the others' masks, all replies are lost."""
        ring = server.state.ring = server.rng("ring").permutation(server.drawn).tolist()
        too_few = len(updates.ids) < self.threshold * len(ring)
        is_private = any(part.is_private for part, _ in each_part(server, "release"))
        void = server.trace.void = too_few and not is_private
        return np.full(len(updates.ids), void)

    def combine(self, updates: Replies, server: Server) -> Array:
        weights = np.asarray(updates.weights, float)
        shares = put_beside(weights[:, None] / weights.sum(), updates.values)
        x = np.rint(shares * np.nan_to_num(updates.values).clip(-127, 127) / UNIT).astype(np.int32)
        masks = self._masks(server, length=x.shape[1])
        y = x.view(np.uint32) + put_beside(np.stack([masks.pop(i) for i in updates.ids]), x)
        server.trace.masked = y
        total = y.sum(axis=0, dtype=np.uint32)
        for mask in masks.values():  # those of lost clients, which the survivors reveal
            total += put_beside(mask, x)
        found = weights.sum() * UNIT * total.view(np.int32)
        return updates.over_holders(found.astype(updates.values.dtype))

    def as_seen(self, reply: Message, row: int, server: Server) -> Message:
        return Message(masked=server.trace.masked[row])

    def _masks(self, server: Server, length: int) -> dict[int, Array]:
        """What each sampled client adds to its x_i. Together they cancel."""
        ring = server.state.ring
        masks = {i: np.zeros(length, np.uint32) for i in ring}
        for place, i in enumerate(ring):
            for distance in range(1, min(self.neighbours, len(ring) // 2) + 1):
                j = ring[(place + distance) % len(ring)]
                m = server.rng(f"mask {j}", i).integers(2**32, size=length, dtype=np.uint32)
                masks[i] += m
                masks[j] -= m
        return masks
