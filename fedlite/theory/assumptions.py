"""One checker per assumption, for any `Problem`.

They search for a violation at probe points, near and far. A witness proves that an assumption
fails; finding none is evidence, not proof.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import pairwise, product
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from fedlite.backend import Array
from fedlite.checks import NonNegative, check, check_instance
from fedlite.randomness import generator
from fedlite.theory import masked
from fedlite.theory.problem import Problem, numbers

__all__ = ["fedrac1", "fedrac2", "fedrac3", "fedrac4", "fedrac5", "pse1", "pse2"]

Case = tuple[float, float, dict[str, Any]]  # what should be the smaller, the larger, and where


class Verdict(NamedTuple):
    holds: bool
    margin: float  # the room left in the worst case found; below 0 if it fails
    witness: dict[str, Any] | None  # that case, if it fails

    def __bool__(self) -> bool:
        return self.holds


def fedrac1(problem: Problem, *, printed: bool = False) -> Verdict:
    """Each F_i is L-smooth (11). The paper asks it of F alone, which is too little for Lemma 1.

    >>> from fedlite.theory import Quadratic
    >>> verdict = fedrac1(Quadratic.random(condition=10).claiming(L=5))
    >>> verdict.holds, round(verdict.margin, 3), list(verdict.witness)
    (False, -5.0, ['client', 'x', 'y'])
    """
    return _worst((bend, problem.L, where) for bend, where in _curvatures(problem, printed))


def fedrac2(problem: Problem, *, printed: bool = False) -> Verdict:
    """Each F_i is μ-strongly convex (12), with μ > 0. The paper asks it of F alone."""
    verdict = _worst((problem.mu, bend, where) for bend, where in _curvatures(problem, printed))
    return Verdict(False, 0.0, {"mu": 0.0}) if verdict and problem.mu == 0 else verdict


def fedrac3(problem: Problem, *, printed: bool = False) -> Verdict:
    """𝔼‖noise‖² ≤ σ_i² (19). The paper prints the norm without its square."""
    return _worst(
        (_moment(g - g.mean(axis=0), printed), problem.sigma[where["client"]] ** 2, where)
        for g, where in _gradients(problem, _probes(problem))
    )


def fedrac4(
    problem: Problem,
    points: ArrayLike | None = None,
    *,
    G: float | None = None,
    printed: bool = False,
) -> Verdict:
    """𝔼‖stochastic gradient‖² ≤ G² (20) at `points`. The paper prints the norm without its square.

    Without `points` it is asked everywhere, which no strongly convex problem can meet. The proof
    needs it only where training goes.
    """
    G = problem.G if G is None else G
    check("G", G, NonNegative)
    if points is None:
        far = (1 + G + G**2) / (problem.mu or 1e-6)
        points = [*_probes(problem), problem.optimum + 2 * far]
    points = numbers("points", points, (None, problem.dim))
    return _worst((_moment(g, printed), G**2, where) for g, where in _gradients(problem, points))


def fedrac5(problem: Problem, widths: Sequence[int], *, printed: bool = False) -> Verdict:
    """Least-used-first allocation trains all neurons equally often, to within N − 1.

    The paper goes on: so θ_i = p_i·θ, and θ = Σ θ_i/p_i. But a mask is not a scalar.
    """
    masked.check_widths(problem.n_clients, problem.dim, widths)
    M = masked.masks(problem.dim, [widths] * 100 * problem.dim)
    if not printed:
        spreads = np.ptp(M.sum(axis=1).cumsum(axis=0), axis=1)
        return _worst((s, problem.n_clients - 1, {"round": t}) for t, s in enumerate(spreads, 1))
    p = np.array(widths)[:, None] / problem.dim
    return _worst(
        (math.hypot(*error.ravel()), 0, {"claim": claim, "x": x})
        for x in _probes(problem)
        for claim, error in [
            ("theta_i = p_i theta", M[0] * x - p * x),
            ("theta = sum of theta_i / p_i", (M[0] * x / p).sum(axis=0) - x),
        ]
    )


def pse1(problem: Problem) -> Verdict:
    """Stochastic gradients are unbiased, with a variance of at most σ², the paper's δ²."""

    def biases() -> Iterator[Case]:
        for g, where in _gradients(problem, _probes(problem)):
            true = _derivative(partial(problem.loss, client=where["client"]), where["x"])
            rounding = 1e-5 * (1 + math.hypot(*true) + abs(problem.loss(where["x"])))
            bias = g.mean(axis=0) - true
            yield math.hypot(*bias), rounding, where | {"bias": bias}

    unbiased = _worst(biases())
    return fedrac3(problem) if unbiased else unbiased


def pse2(
    problem: Problem, xi: float, shared: ArrayLike, gate: ArrayLike | Callable[[Array], Array]
) -> Verdict:
    """The gradient of F_i(v) + (ξ/2)·Σ_k gate_k·(v_k − shared_k)² is (L + ξ)-Lipschitz.

    `gate` is an array, frozen as it is within one of our rounds, or a function of v.
    """
    check("xi", xi, NonNegative)
    shared = numbers("shared", shared, (problem.dim,))

    def gate_at(v: Array) -> Array:
        return numbers("gate", gate(v) if callable(gate) else gate, (problem.dim,))

    def cases() -> Iterator[Case]:
        pairs = [(where["client"], where["x"], where["y"]) for _, where in _curvatures(problem)]
        for x, y in pairwise(_probes(problem)):
            if (gate_at(x) != gate_at(y)).any():  # close in on where the gate switches
                while math.dist(x, y) > 1e-6 * (1 + math.hypot(*x)):
                    middle = (x + y) / 2
                    x, y = (middle, y) if (gate_at(middle) == gate_at(x)).all() else (x, middle)
                pairs.append((0, x, y))
        for i, x, y in pairs:
            at_x, at_y = (problem.gradient(v, i) + xi * gate_at(v) * (v - shared) for v in (x, y))
            where = {"client": i, "x": x, "y": y}
            yield math.dist(at_x, at_y) / math.dist(x, y), problem.L + xi, where

    return _worst(cases())


def _worst(cases: Iterable[Case]) -> Verdict:
    def slack(case: Case) -> float:
        room = case[1] - case[0] + 1e-6 * abs(case[1]) + 1e-9  # allow for rounding
        return -math.inf if math.isnan(room) else room

    smaller, larger, where = worst = min(cases, key=slack)
    if slack(worst) >= 0:
        return Verdict(True, max(float(larger - smaller), 0.0), None)
    return Verdict(False, float(larger - smaller), where)


def _probes(problem: Problem) -> Array:
    check_instance("problem", problem, Problem, "theory.Quadratic.random()")
    offsets = generator(0, "probes").normal(size=(24, problem.dim))
    return np.array([problem.start, *problem.start + np.geomspace(0.1, 30, 24)[:, None] * offsets])


def _gradients(problem: Problem, points: Array) -> Iterator[tuple[Array, dict[str, Any]]]:
    for i, x in product(range(problem.n_clients), points):
        yield problem.samples(x, i), {"client": i, "x": x}


def _moment(rows: Array, printed: bool) -> float:
    return float((np.linalg.norm(rows, axis=1) ** (1 if printed else 2)).mean())


def _curvatures(
    problem: Problem, mean_only: bool = False
) -> Iterator[tuple[float, dict[str, Any]]]:
    """2·(f(y) − f(x) − ∇f(x)ᵀ(y − x))/‖y − x‖², along the flattest and steepest directions."""
    points = _probes(problem)
    clients: Sequence[int | None] = [None] if mean_only else range(problem.n_clients)
    for i, x in product(clients, points):
        hessian = _derivative(partial(problem.gradient, client=i), x)
        extremes = np.linalg.eigh(hessian + hessian.T)[1].T[[0, -1]]
        value, slope = problem.loss(x, i), problem.gradient(x, i)
        for direction, length in product(extremes, (-3, -0.1, 0.1, 3)):
            y = x + length * direction
            bend = 2 * (problem.loss(y, i) - value - slope @ (y - x)) / length**2
            yield bend, {"client": i, "x": x, "y": y}


def _derivative(f: Callable[[Array], Any], x: Array, h: float = 1e-5) -> Array:
    return np.array([(f(x + step) - f(x - step)) / (2 * h) for step in h * np.eye(len(x))])
