"""A check of each assumption of the two papers, for any `Problem`.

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

Where = dict[str, Any]  # a place that was probed, such as {"client": 0, "x": θ}
Case = tuple[float, float, Where]  # a measured value, the most that it may be, and where


class Verdict(NamedTuple):
    """Whether an assumption held at every probe. As a condition, it is `holds`."""

    holds: bool
    margin: float  # the room left in the worst case found; below 0 if it fails
    witness: Where | None  # that case, if it fails

    def __bool__(self) -> bool:
        return self.holds


def fedrac1(problem: Problem, *, printed: bool = False) -> Verdict:
    """Each F_i is L-smooth (11). The paper asks it of F alone, which is too little for Lemma 1.

    >>> from fedlite.theory import Quadratic
    >>> verdict = fedrac1(Quadratic.random(condition=10).claiming(L=5))
    >>> verdict.holds, round(verdict.margin, 3), list(verdict.witness)
    (False, -5.0, ['client', 'x', 'y'])
    """
    return _worst((value, problem.L, where) for value, where in _curvatures(problem, printed))


def fedrac2(problem: Problem, *, printed: bool = False) -> Verdict:
    """Each F_i is μ-strongly convex (12), with μ > 0. The paper asks it of F alone."""
    verdict = _worst((problem.mu, value, where) for value, where in _curvatures(problem, printed))
    if verdict and problem.mu == 0:
        return Verdict(False, 0.0, {"mu": 0.0})
    return verdict


def fedrac3(problem: Problem, *, printed: bool = False) -> Verdict:
    """Bounded variance: 𝔼‖noise‖² ≤ σ_i² (19). The paper prints the norm without its square."""
    cases = []
    for g, where in _gradients(problem, _probes(problem)):
        noise = g - g.mean(axis=0)
        cases.append((_moment(noise, printed), problem.sigma.item(where["client"]) ** 2, where))
    return _worst(cases)


def fedrac4(
    problem: Problem,
    points: ArrayLike | None = None,
    *,
    G: float | None = None,
    printed: bool = False,
) -> Verdict:
    """Bounded gradients: 𝔼‖stochastic gradient‖² ≤ G² (20), at `points`.

    Without `points` it is asked everywhere, which no strongly convex problem can meet. The proof
    needs it only where training goes. The paper prints the norm without its square.
    """
    G = problem.G if G is None else G
    check("G", G, NonNegative)
    if points is None:
        far = (1 + G + G**2) / (problem.mu or 1e-6)  # as ‖∇F(θ)‖ ≥ μ‖θ − θ*‖, G fails out there
        points = [*_probes(problem), problem.optimum + 2 * far]
    points = numbers("points", points, (None, problem.dim))
    return _worst((_moment(g, printed), G**2, where) for g, where in _gradients(problem, points))


def fedrac5(problem: Problem, widths: Sequence[int], *, printed: bool = False) -> Verdict:
    """Least-used-first allocation trains all neurons equally often, to within N − 1.

    The paper goes on: so θ_i = p_i·θ, and θ = Σ θ_i/p_i. But a mask is not a scalar.
    """
    masked.check_widths(problem, widths)
    if not printed:
        spreads = masked.count_spreads(problem.dim, [widths] * 100 * problem.dim)
        return _worst((s, problem.n_clients - 1, {"round": t}) for t, s in enumerate(spreads, 1))
    M = masked.masks(problem.dim, widths)[0]
    p = np.array(widths)[:, None] / problem.dim
    return _worst(
        (math.hypot(*error.ravel()), 0, {"claim": claim, "x": x})
        for x in _probes(problem)
        for claim, error in [
            ("theta_i = p_i theta", M * x - p * x),
            ("theta = sum of theta_i / p_i", (M * x / p).sum(axis=0) - x),
        ]
    )


def pse1(problem: Problem) -> Verdict:
    """Stochastic gradients are unbiased, with a variance of at most σ², the paper's δ²."""
    cases = []
    for g, where in _gradients(problem, _probes(problem)):
        true = _derivative(partial(problem.loss, client=where["client"]), where["x"])
        rounding = 1e-5 * (1 + math.hypot(*true) + abs(problem.loss(where["x"])))
        bias = g.mean(axis=0) - true
        cases.append((math.hypot(*bias), rounding, where | {"bias": bias}))
    unbiased = _worst(cases)
    return fedrac3(problem) if unbiased else unbiased


def pse2(
    problem: Problem, xi: float, shared: ArrayLike, gate: ArrayLike | Callable[[Array], Array]
) -> Verdict:
    """The personal objective F_i(v) + (ξ/2)·Σ_k gate_k·(v_k − shared_k)² is (L + ξ)-smooth.

    `gate` is a function of v, or an array: `fl.PSE` freezes its gate for a round.
    """
    check("xi", xi, NonNegative)
    shared = numbers("shared", shared, (problem.dim,))

    def gate_at(v: Array) -> Array:
        return numbers("gate", gate(v) if callable(gate) else gate, (problem.dim,))

    def case(client: int, x: Array, y: Array) -> Case:
        gradients = [problem.gradient(v, client) + xi * gate_at(v) * (v - shared) for v in (x, y)]
        where = {"client": client, "x": x, "y": y}
        return math.dist(*gradients) / math.dist(x, y), problem.L + xi, where

    cases = [case(**where) for _, where in _curvatures(problem)]
    for x, y in pairwise(_probes(problem)):
        if np.array_equal(gate_at(x), gate_at(y)):
            continue
        # The gradient jumps where the gate switches, so close in on that place by bisection.
        while math.dist(x, y) > 1e-6 * (1 + math.hypot(*x)):
            middle = (x + y) / 2
            if np.array_equal(gate_at(middle), gate_at(x)):
                x = middle
            else:
                y = middle
        cases.append(case(0, x, y))
    return _worst(cases)


def _worst(cases: Iterable[Case]) -> Verdict:
    """The verdict of the case that has the least room."""
    worst = min(cases, key=_room)
    value, most, where = worst
    margin = float(most - value)
    if _room(worst) >= 0:
        return Verdict(True, max(margin, 0.0), None)
    return Verdict(False, margin, where)


def _room(case: Case) -> float:
    """How far a value is under its limit, with an allowance for rounding. NaN counts as worst."""
    value, most, _ = case
    room = most - value + 1e-6 * abs(most) + 1e-9
    return -math.inf if math.isnan(room) else room


def _probes(problem: Problem) -> Array:
    """The points to test at: the start, and 24 random ones ever further from it."""
    check_instance("problem", problem, Problem, "theory.Quadratic.random()")
    directions = generator(0, "probes").normal(size=(24, problem.dim))
    offsets = np.geomspace(0.1, 30, 24)[:, None] * directions
    return np.vstack([problem.start, problem.start + offsets])


def _gradients(problem: Problem, points: Array) -> Iterator[tuple[Array, Where]]:
    """Each client's stochastic gradients, at each point."""
    for i, x in product(range(problem.n_clients), points):
        yield problem.samples(x, i), {"client": i, "x": x}


def _moment(rows: Array, printed: bool) -> float:
    """The rows' mean squared norm, or their mean norm, as FedRAC prints it."""
    return float((np.linalg.norm(rows, axis=1) ** (1 if printed else 2)).mean())


def _curvatures(problem: Problem, mean_only: bool = False) -> Iterator[tuple[float, Where]]:
    """The curvature of each F_i, or of F alone, from each probe x to points y around it.

    It is 2·(f(y) − f(x) − ∇f(x)ᵀ(y − x))/‖y − x‖², and should lie between μ and L. The points y
    lie along the flattest and the steepest direction of the Hessian at x.
    """
    points = _probes(problem)
    clients: Sequence[int | None] = [None] if mean_only else range(problem.n_clients)
    for i, x in product(clients, points):
        hessian = _derivative(partial(problem.gradient, client=i), x)
        _, eigenvectors = np.linalg.eigh(hessian + hessian.T)
        loss = problem.loss(x, i)
        gradient = problem.gradient(x, i)
        for direction, length in product(eigenvectors.T[[0, -1]], (-3, -0.1, 0.1, 3)):
            y = x + length * direction
            curvature = 2 * (problem.loss(y, i) - loss - gradient @ (y - x)) / length**2
            yield curvature, {"client": i, "x": x, "y": y}


def _derivative(f: Callable[[Array], Any], x: Array, h: float = 1e-5) -> Array:
    """The derivative of f at x by central differences, with a row for each coordinate."""
    return np.array([(f(x + step) - f(x - step)) / (2 * h) for step in h * np.eye(len(x))])
