"""The statements about the parts and Gossip, as rows of `fedlite theory`."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations, product

import numpy as np

from fedlite.algorithms.gossip import Gossip, Neighbours
from fedlite.engine import Part, Server, Updates
from fedlite.parts import Median
from fedlite.randomness import generator
from fedlite.theory import part_claims as claims
from fedlite.theory.audit import FALSE, HOLDS, Row
from fedlite.theory.comparison import Comparison
from fedlite.theory.toys import Quadratic

UPDATES = generator(0, "audit of parts").normal(size=(6, 16))  # a row for each of six clients
STAR = tuple((0, j) for j in range(1, 6))  # the edges of a graph of those clients
# The mixing matrix of this graph has the eigenvalues 1, 1/4 and −1/2, the last with this vector.
BIPARTITE = tuple(product(range(3), range(3, 6)))
SIDES = np.array([[1.0], [1], [1], [-1], [-1], [-1]])


def audit() -> Iterator[Row]:
    """A row for each statement."""
    for statements in _quantizing, _top_k, _median, _privacy, _gossip:
        yield from statements()


def planted_faults() -> Iterator[tuple[str, Comparison]]:
    """The same checks on something that is wrong. Each must fail."""
    v = UPDATES[0]
    swapped = np.vstack([-v, UPDATES[1:]])
    yield "Rounding to the nearest level", claims.quantizing_bias(v, bits=3, draws=np.array([0.5]))
    yield "The smallest entry as top-1", claims.top_k_remainder(v, k=1, part=SmallestEntry())
    yield "The mean for the median", claims.honest_range(UPDATES[:5], forged=100 + UPDATES[5:])
    yield "A client replaced, not removed", claims.sensitivity(UPDATES, swapped, clip=1)
    yield "A lost client's masks left in", claims.masked_sum(UPDATES, lost=(2,), recover=False)
    mean, _ = claims.gossip(OwnDegree(graph=STAR), UPDATES, factor=1)
    yield "Gossip weighted by own degree", mean
    _, shrinking = claims.gossip(Gossip(graph=BIPARTITE), SIDES, factor=1 / 4)
    yield "The second eigenvalue, not modulus", shrinking


class SmallestEntry(Part):
    """A wrong top-1, which sends the smallest entry in place of the largest."""

    def send(self, updates: Updates, server: Server) -> None:
        size = np.abs(updates.values)
        updates.values = np.where(size == size.min(axis=1, keepdims=True), updates.values, 0)


@dataclass(frozen=True, kw_only=True)
class OwnDegree(Gossip):
    """A wrong Gossip, in which a client takes the plain mean of itself and its neighbours.

    The mixing matrix's rows then sum to 1, but its columns do not, so the mean is not kept.
    """

    def _neighbours(self, n: int) -> Neighbours:
        linked = [others for others, _ in super()._neighbours(n)]
        return [(others, np.full(len(others), 1 / (1 + len(others)))) for others in linked]


def _quantizing() -> Iterator[Row]:
    halfway = np.array([1, *[0.5] * 15])  # with 2 bits the levels are 0 and ±1: the worst case
    one_large = np.array([1, *[0.05] * 400])  # comes close to QSGD's bound
    cases = list(product([*UPDATES, halfway, one_large], (1, 2, 4, 8)))  # a vector, and its bits
    yield Row("Quantising is unbiased", HOLDS, [claims.quantizing_bias(*case) for case in cases])
    yield Row("QSGD's variance bound", FALSE, [claims.qsgd_bound(np.eye(16)[0], bits=1)])
    qsgd = [claims.qsgd_bound(v, bits) for v, bits in cases if bits > 1]
    yield Row("  from 2 bits", HOLDS, qsgd)
    ours = [claims.largest_entry_bound(*case) for case in cases]
    yield Row("  by the largest entry, any bits", HOLDS, ours)


def _top_k() -> Iterator[Row]:
    cases = product([*UPDATES[:3], np.ones(16)], (1, 4, 15))
    remainders = [claims.top_k_remainder(v, k) for v, k in cases]
    yield Row("Top-k leaves at most 1 - k/d", HOLDS, remainders)
    lr = 0.01
    rounds = 200
    t = np.arange(1, rounds + 2)
    dense = np.sqrt(3) * (1 - 7 * lr / 6) ** (t - 1)  # ‖θ − θ*‖ if every entry is sent
    alone = claims.top_1_distances(feedback=False, lr=lr, rounds=rounds)
    yield Row("Top-k keeps up with dense descent", FALSE, [Comparison(alone, 2 * dense, t)])
    fed_back = claims.top_1_distances(feedback=True, lr=lr, rounds=rounds)
    yield Row("  on that problem, with feedback", HOLDS, [Comparison(fed_back, 2 * dense)])


def _median() -> Iterator[Row]:
    forged = 100 + UPDATES
    half = claims.honest_range(UPDATES[:3], forged[:3], Median())
    yield Row("The median is in the honest range", FALSE, [half])
    fewer = [
        claims.honest_range(UPDATES[:n_honest], forged[:n_forged], Median())
        for n_forged, n_honest in combinations(range(1, 7), 2)
    ]
    yield Row("  if fewer than half attack", HOLDS, fewer)


def _privacy() -> Iterator[Row]:
    removed = [
        claims.sensitivity(UPDATES, np.delete(UPDATES, i, axis=0), clip)
        for i, clip in product(range(3), (0.1, 4, 100))
    ]
    yield Row("A client moves the clipped sum by C", HOLDS, removed)
    problem = Quadratic.random(n_clients=4, dim=40, condition=2, heterogeneity=0.1, noise=0.5)
    clipped = claims.noise_floor(problem, lr=0.5, clip=0.2, noise=1, seed=0)
    yield Row("Noise raises the floor as derived", FALSE, [clipped])
    unclipped = claims.noise_floor(problem, lr=0.5, clip=20, noise=0.01, seed=0)
    yield Row("  while nobody is clipped", HOLDS, [unclipped])
    allowed = [lost for n_lost in range(4) for lost in combinations(range(6), n_lost)]
    sums = [claims.masked_sum(UPDATES, lost, neighbours=2) for lost in allowed]
    yield Row("A masked sum is the plain sum", HOLDS, sums)


def _gossip() -> Iterator[Row]:
    wave = np.cos(2 * np.pi * np.arange(6) / 6)[:, None]  # what a ring averages most slowly
    # Each graph, with the second-largest modulus among its mixing matrix's eigenvalues.
    moduli = [(Gossip(), 2 / 3), (Gossip(graph=STAR), 5 / 6), (Gossip(graph=BIPARTITE), 1 / 2)]
    found = [
        claims.gossip(method, points, factor=modulus)
        for (method, modulus), points in product(moduli, (UPDATES, wave, SIDES))
    ]
    yield Row("Gossip keeps the mean", HOLDS, [mean for mean, _ in found])
    yield Row("Gossip shrinks disagreement", HOLDS, [shrinking for _, shrinking in found])
