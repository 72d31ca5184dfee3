"""Where masked rolling training really goes, when client i always holds `widths[i]` coordinates.

With 0/1 masks M_i, D = Σ M_i and one local step, a round on a quadratic is

    θ⁺ = θ − η_t·(A_t·θ − c_t + noise),    A_t = D⁻¹ Σ M_i H_i M_i,    c_t = D⁻¹ Σ M_i H_i a_i

The masks become periodic, so with η_t ∝ 1/t the limit solves Āθ = c̄, averaged over a period.
"""

import math
from collections.abc import Sequence
from itertools import count

import numpy as np
from numpy.typing import ArrayLike

from fedlite.backend import Array
from fedlite.checks import Count, Natural, check, check_instance
from fedlite.theory.bounds import require, step_numbers
from fedlite.theory.toys import Quadratic
from fedlite.theory.training import StepSizes

__all__ = ["bound", "count_bound", "ends_at_optimum", "limit", "masks", "steps"]


def masks(dim: int, schedule: ArrayLike) -> Array:
    """Least-used-first masks (rounds, clients, dim), for a row of widths in each round."""
    counts, found = np.zeros(dim, int), []
    for widths in _schedule(dim, schedule):
        found.append(_next_masks(counts, widths))
        counts += found[-1].sum(axis=0)
    return np.array(found)


def count_bound(dim: int, schedule: ArrayLike) -> int:
    """Two units' counts never differ by more than the most clients that hold a proper part.

    That is at most N − 1 if someone holds everything.
    """
    widths = _schedule(dim, schedule)
    return int(((widths > 0) & (widths < dim)).sum(axis=1).max())


def limit(problem: Quadratic, widths: Sequence[int]) -> Array:
    """θ_∞ = Ā⁻¹c̄, for any number of local steps.

    >>> limit(Quadratic(np.eye(2), centers=[[0, 0], [4, 4]]), widths=(1, 2)).tolist()
    [3.0, 3.0]
    """
    A, c, _, period = _rounds(problem, widths)
    A, c = A[period].mean(axis=0), c[period].mean(axis=0)
    least = np.linalg.eigvals(A).real.min()
    require(least > 0, "the mean update is stable", f"it has an eigenvalue of {least:.3g}")
    return np.linalg.solve(A, c)


def ends_at_optimum(problem: Quadratic, widths: Sequence[int]) -> bool:
    """Whether θ_∞ = θ*, as it is for full masks, or diagonal Hessians with a common minimiser."""
    return np.allclose(limit(problem, widths), problem.optimum, rtol=1e-9, atol=1e-9)


def steps(problem: Quadratic, widths: Sequence[int]) -> StepSizes:
    """The schedule of `bound`: η_t = 2/(μ(t + γ)), with γ = 4Λ²/μ² − 1 and Λ = max‖A_t‖."""
    largest = np.linalg.norm(_rounds(problem, widths)[0], 2, axis=(1, 2)).max()
    require(problem.mu > 0, "mu > 0", "mu is 0")
    return StepSizes(2 / problem.mu, 4 * (largest / problem.mu) ** 2 - 1)


def bound(problem: Quadratic, widths: Sequence[int], t: ArrayLike) -> Array:
    """𝔼‖θ_t − θ_∞‖² ≤ 2V/(μ²(t + γ)) + Z²/(t + γ)², for one local step a round and `steps`.

    V is the most variance of a round's noise, U the largest ‖Σ_{j<t} (A_j·θ_∞ − c_j)‖, and
    Z = max(8(Λ + μ/2)·U/μ², (γ + 1)·‖θ_1 − θ_∞‖) + 2U/μ.
    """
    A, c, V, _ = _rounds(problem, widths)
    H, mu, gamma = problem.H, problem.mu, steps(problem, widths).offset
    simple = np.allclose(H, H[0]) or np.allclose(H, H * np.eye(problem.dim))
    require(simple, "the Hessians are all diagonal or all equal", "they are neither")
    end, largest = limit(problem, widths), mu * math.sqrt(gamma + 1) / 2
    U = np.linalg.norm((A @ end - c).cumsum(axis=0), axis=1).max()
    first = (gamma + 1) * math.dist(problem.start, end)
    Z = max(8 * (largest + mu / 2) * U / mu**2, first) + 2 * U / mu
    y = step_numbers(t) + gamma
    return 2 * V / (mu**2 * y) + (Z / y) ** 2


def check_widths(n_clients: int, dim: int, widths: Sequence[int]) -> None:
    check("widths", tuple(np.atleast_1d(widths).tolist()), tuple[Count, ...])
    require(np.size(widths) == n_clients, "each client has one width", f"widths are {widths}")
    require(max(widths) == dim, f"the top client holds all {dim}", f"widths are {widths}")


def _rounds(problem: Quadratic, widths: Sequence[int]) -> tuple[Array, Array, float, slice]:
    """A_t and c_t up to the end of the first period, V, and which rounds that period is."""
    check_instance("problem", problem, Quadratic, "theory.Quadratic.random()")
    check_widths(problem.n_clients, problem.dim, widths)
    counts, found = np.zeros(problem.dim, int), []
    seen: dict[bytes, int] = {}
    for t in count():  # the counts differ by less than N, so they must repeat
        if (first := seen.setdefault((counts - counts.min()).tobytes(), t)) < t:
            break
        found.append(_next_masks(counts, np.array(widths)))
        counts += found[-1].sum(axis=0)
    M = np.array(found)
    share = M / M.sum(axis=1, keepdims=True)
    A = np.einsum("tij,ijk,tik->tjk", share, problem.H, M)
    c = np.einsum("tij,ijk,ik->tj", share, problem.H, problem.centers)
    return A, c, ((share**2).mean(axis=2) @ problem.sigma**2).max(), slice(first, None)


def _next_masks(counts: Array, widths: Array) -> Array:
    rank = np.argsort(np.argsort(counts, kind="stable"))
    return rank < widths[:, None]


def _schedule(dim: int, schedule: ArrayLike) -> Array:
    check("dim", dim, Count)
    widths = np.atleast_2d(schedule)
    check("the widths", tuple(np.unique(widths).tolist()), tuple[Natural, ...])
    require(widths.max() <= dim, f"no width is above {dim}", f"one is {widths.max()}")
    return widths
