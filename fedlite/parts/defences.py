"""Robust rules in place of the mean. Each client counts once, and a reply with a NaN not at all."""

import math
from dataclasses import dataclass
from typing import Annotated

import numpy as np

from fedlite.backend import Array, arange_beside, get, read_only
from fedlite.checks import Natural, Range
from fedlite.engine import Part, Replies, Server, Setting
from fedlite.parts.compression import TopK


class Defence(Part):
    """A rule of aggregation that withstands Byzantine clients."""

    stage = "combine"
    expects_wild_replies = True

    def objection(self, setting: Setting) -> str | None:
        # A round has a reply from each sampled client or, under a buffer, that part's `replies`.
        n = min(getattr(part, "replies", setting.n_drawn) for part in setting.parts)
        least = self.least_replies()
        return f"it needs {least} replies in a round, and has {n}" if n < least else None

    def least_replies(self) -> int:
        return 3


class ByEntry(Defence):
    """A trimmed mean of each entry by itself. The median is the one that trims the most.

    Sparse updates send an entry in different rounds, so its median would nearly always be 0. The
    server therefore keeps r_i, what it has had from client i and not yet applied:

        Δ = rule(Δ_i + r_i)        r_i ← Δ_i + r_i − Δ
    """

    def trimmed_share(self) -> float:
        return 0.5

    def setup(self, server: Server) -> None:
        server.state.unapplied = {}

    def receive(self, updates: Replies, server: Server) -> Replies:
        if not updates.are_sparse:
            return updates
        rows = zip(updates.ids.tolist(), updates.values)
        totals = [update + server.state.unapplied.get(i, 0) for i, update in rows]
        return updates.changed(values=np.stack(totals))

    def combine(self, updates: Replies, server: Server) -> Array:
        combined = trimmed_mean(updates.values, updates.held, self.trimmed_share())
        if updates.are_sparse:
            left = updates.values - combined * updates.held
            for i, row in zip(updates.ids.tolist(), np.where(np.isfinite(left), left, 0)):
                server.state.unapplied[i] = read_only(row.copy())
        return combined


@dataclass(frozen=True)
class TrimmedMean(ByEntry):
    """By entry, drop the `share` of its holders' values at each end, and average the rest.

    Yin, Chen, Ramchandran and Bartlett, "Byzantine-Robust Distributed Learning: Towards Optimal
    Statistical Rates", ICML 2018.

    >>> values = np.array([[1.0], [2], [4], [9], [1000]])
    >>> trimmed_mean(values, held=np.ones((5, 1), bool), share=0.2)
    array([5.])
    """

    share: Annotated[float, Range("from 0 to below 0.5", lambda x: 0 <= x < 0.5)] = 0.2

    def least_replies(self) -> int:
        return math.ceil(1 / self.share - 1e-9) if self.share else 1

    def trimmed_share(self) -> float:
        return self.share


@dataclass(frozen=True)
class Median(ByEntry):
    """By entry, the middle one of its holders' values, or the mean of the middle two.

    Yin, Chen, Ramchandran and Bartlett, as for `TrimmedMean`.

    >>> values = np.array([[1.0], [2], [4], [1000], [np.nan]])
    >>> trimmed_mean(values, held=np.ones((5, 1), bool), share=0.5)
    array([3.])
    """


@dataclass(frozen=True)
class Krum(Defence):
    """The update with the least sum of squared distances to its n − f − 2 nearest others.

    f is the number of `attackers` to withstand, and n must be above 2f + 2. If replies are lost,
    it counts at least the nearest one.

    Blanchard, El Mhamdi, Guerraoui and Stainer, "Machine Learning with Adversaries: Byzantine
    Tolerant Gradient Descent", NeurIPS 2017.

    >>> krum_scores(np.array([[0.0], [1], [3], [4], [50]]), attackers=1)
    array([  10.,    5.,    5.,   10., 4325.])
    """

    attackers: Natural = 1

    def objection(self, setting: Setting) -> str | None:
        if setting.method.sends_submodels:
            return "the updates of different submodels have no distance"
        for part in setting.parts:
            if isinstance(part, TopK) and part.share < 0.1:
                return (
                    f"under {part}, updates have too few entries in common for their distances to "
                    "tell who agrees. Send a share of 0.1 or more, or use Median"
                )
        return super().objection(setting)

    def least_replies(self) -> int:
        return 2 * self.attackers + 3

    def combine(self, updates: Replies, server: Server) -> Array:
        scores = server.trace.krum_scores = krum_scores(updates.values, self.attackers)
        best = int(scores.argmin())
        server.trace.krum = int(updates.ids[best])
        return updates.values[best] if scores[best] < np.inf else np.zeros_like(updates.values[0])


def trimmed_mean(values: Array, held: Array, share: float) -> Array:
    """Each column's mean, without this share of its held values at each end.

    A share of 0.5 leaves the middle one or two, which gives the median.
    """
    is_valid = held & np.isfinite(values).all(axis=1, keepdims=True)
    n = is_valid.sum(axis=0)
    rank = arange_beside(len(values), values)[:, None]
    cut = np.minimum(np.floor(share * n + 1e-9), (n - 1) // 2).clip(0, None)
    ordered = np.sort(np.where(is_valid, values, np.inf), axis=0)
    total = np.where((cut <= rank) & (rank < n - cut), ordered, 0).sum(axis=0)
    return total / np.maximum(n - 2 * cut, 1).astype(values.dtype)


def krum_scores(values: Array, attackers: int) -> Array:
    """Each row's sum of squared distances to its nearest others.

    A row that is not finite scores infinity, and is nobody's neighbour.
    """
    rows = values.astype(float)
    products = get(rows @ rows.T)
    squares = products.diagonal()
    is_finite = np.isfinite(squares)
    distances = squares[:, None] + squares - 2 * products  # ‖a − b‖² = ‖a‖² + ‖b‖² − 2a·b
    n_nearest = max(len(values) - attackers - 2, 1)
    nearest = np.sort(distances[:, is_finite])[:, : 1 + n_nearest]  # the first is the row itself
    return np.where(is_finite, nearest.sum(axis=1), np.inf)
