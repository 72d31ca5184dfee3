"""The guarantees of the parts and Gossip. Each runs the library's code beside a closed form."""

import math
from dataclasses import dataclass, replace

import numpy as np

from fedlite.algorithms import FedAvg
from fedlite.algorithms.gossip import Gossip
from fedlite.backend import Array
from fedlite.engine import Part, Server, Updates
from fedlite.parts import DP, SecureSum, TopK
from fedlite.parts.compression import rounded
from fedlite.parts.secure_sum import UNIT
from fedlite.runs.state import State
from fedlite.theory.comparison import Comparison
from fedlite.theory.toys import Quadratic
from fedlite.theory.training import StepSizes, play, train

DRAWS = (np.arange(1000) + 0.5) / 1000  # evenly spaced, in place of random draws from [0, 1)


@dataclass(frozen=True)
class Lose(Part):
    """A part that makes these clients drop out of every round."""

    clients: tuple[int, ...] = ()

    stage = "drop"

    def lose(self, updates: Updates, server: Server) -> Array:
        return np.isin(updates.ids, self.clients)


def one_round(updates: Array, *parts: Part) -> State:
    """A round of FedAvg from 0 in which client i's update is `updates[i]`.

    >>> from fedlite.parts import Median
    >>> one_round(np.array([[1.0], [2], [60]]), Median()).w
    array([2.])
    """
    return next(play(FedAvg(lr=1.0), _centered_on(updates), rounds=1, parts=parts))


def quantizing_bias(v: Array, bits: int, draws: Array = DRAWS) -> Comparison:
    """The quantiser Q is unbiased: 𝔼Q(v) = v.

    The expectation is a mean over n evenly spaced draws, so it may be off by 1/(2n) of a level.
    """
    level = np.abs(v).max() / _levels(bits)
    bias = _quantized(v, bits, draws).mean(axis=0) - v
    return Comparison(np.abs(bias), level / (2 * len(DRAWS)))


def quantizing_variance(v: Array, bits: int) -> float:
    """The quantiser's variance, 𝔼‖Q(v) − v‖²."""
    return float(((_quantized(v, bits, DRAWS) - v) ** 2).sum(axis=1).mean())


def qsgd_bound(v: Array, bits: int) -> Comparison:
    """The variance is at most min(d/s², √d/s)·‖v‖², for s levels above 0."""
    d = len(v)
    s = _levels(bits)
    return Comparison(quantizing_variance(v, bits), min(d / s**2, math.sqrt(d) / s) * (v @ v))


def largest_entry_bound(v: Array, bits: int) -> Comparison:
    """The variance is at most (d − 1)·(m/2s)², where m is the largest entry."""
    half_a_level = np.abs(v).max() / (2 * _levels(bits))
    return Comparison(quantizing_variance(v, bits), (len(v) - 1) * half_a_level**2)


def top_k_remainder(v: Array, k: int, part: Part | None = None) -> Comparison:
    """Top-k is a contraction: ‖v − top_k(v)‖² ≤ (1 − k/d)·‖v‖². `part` stands in for top-k."""
    left = v - one_round(v[None], part or TopK(share=k / len(v))).w
    return Comparison(left @ left, (1 - k / len(v)) * (v @ v))


def top_1_distances(feedback: bool, lr: float, rounds: int) -> Array:
    """The distance ‖θ − θ*‖ in each round, on a problem where top-1 diverges without feedback.

    F_i = (a_iᵀθ)² + ‖θ‖²/4, where a_i is (−3, 2, 2) in its three orders.
    At θ = (1, 1, 1) a gradient is (−11, 9, 9)/2, whose largest entry points away from θ* = 0.
    """
    H = [2 * np.outer(a, a) + np.eye(3) / 2 for a in 2 - 5 * np.eye(3)]
    problem = Quadratic(H, centers=np.zeros((3, 3)), start=np.ones(3))
    part = TopK(share=1 / 3, feedback=feedback)
    return np.linalg.norm(train(problem, StepSizes(lr, power=0), rounds, parts=[part]), axis=1)


def honest_range(honest: Array, forged: Array, *parts: Part) -> Comparison:
    """In each coordinate, the aggregate lies between the least and the largest honest update."""
    low = honest.min(axis=0)
    high = honest.max(axis=0)
    combined = one_round(np.concatenate([honest, forged]), *parts).w
    return Comparison(np.abs(combined - (low + high) / 2), (high - low) / 2)


def sensitivity(updates: Array, others: Array, clip: float) -> Comparison:
    """The clipped sums of two sets of updates are at most `clip` apart."""
    a, b = (len(rows) * one_round(rows, DP(clip, noise=0)).w for rows in (updates, others))
    return Comparison(np.linalg.norm(a - b), clip)


def noise_floor(problem: Quadratic, lr: float, clip: float, noise: float, seed: int) -> Comparison:
    """DP raises 𝔼F − F* by (Z·C/N)²·Σ_k 1/(2η(2 − ηλ_k)), for the eigenvalues λ of F's Hessian.

    The rise is measured over the last 300 rounds only, so the claim is that it and the prediction
    are within a factor of 1.1 of each other.
    """
    floors = []
    for parts in [], [DP(clip, noise)]:
        path = train(problem, StepSizes(lr, power=0), rounds=330, seed=seed, parts=parts)
        floors.append(problem.gaps(path[-300:]).mean())
    rise = floors[1] - floors[0]
    eigenvalues = np.linalg.eigvalsh(problem.H.mean(axis=0))
    variance = (noise * clip / problem.n_clients) ** 2
    predicted = variance * np.sum(1 / (2 * lr * (2 - lr * eigenvalues)))
    return Comparison([rise, predicted], [1.1 * predicted, 1.1 * rise])


def masked_sum(
    updates: Array, lost: tuple[int, ...], neighbours: int = 4, recover: bool = True
) -> Comparison:
    """The server finds the survivors' plain sum in fixed point, to the last unit.

    Without `recover` it only adds up their uploads, and so leaves the lost clients' masks in.
    """
    after = one_round(updates, Lose(lost), SecureSum(neighbours))
    survivors = np.delete(updates, lost, axis=0)
    plain = np.rint(survivors / len(survivors) / UNIT).sum(axis=0)
    if recover:
        found = np.rint(after.w / UNIT)
    else:
        found = after.trace.masked.sum(axis=0, dtype=np.uint32).view(np.int32)
    return Comparison(np.abs(found - plain), 0)


def gossip(method: Gossip, points: Array, factor: float) -> tuple[Comparison, Comparison]:
    """Mixing keeps the mean, and leaves at most `factor` of the disagreement in each round.

    The clients step to their points in round 1, and after that they only mix.
    """
    mixing_only = replace(method, lr=1.0, schedule=lambda done, _: np.where(done < 1, 1.0, 0.0))
    states = list(play(mixing_only, _centered_on(points), rounds=6))
    drift = [np.abs(after.w - points.mean(axis=0)).max() for after in states]
    spread = np.array([after.trace.disagreement for after in states])
    return Comparison(drift, 0), Comparison(spread[1:], factor * spread[:-1])


def _centered_on(points: Array) -> Quadratic:
    """The problem F_i = ½‖θ − points[i]‖², on which a step of size 1 takes client i there."""
    return Quadratic(np.eye(points.shape[1]), centers=points)


def _levels(bits: int) -> float:
    """s, the number of levels above 0. One bit has only ± the largest entry, as if s were ½."""
    return 2 ** (bits - 1) - 1 if bits > 1 else 0.5


def _quantized(v: Array, bits: int, draws: Array) -> Array:
    """The quantised vector Q(v), with a row for each draw."""
    return rounded(np.tile(v, (len(draws), 1)), bits, uniform=draws[:, None])
