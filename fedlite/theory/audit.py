"""The statements of FedRAC and PSE, each with its evidence: the rows of `fedlite theory`."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import product
from typing import NamedTuple

import numpy as np

from fedlite.algorithms import FedAvg
from fedlite.backend import Array
from fedlite.engine import Algorithm
from fedlite.nn import Submodel
from fedlite.randomness import generator
from fedlite.theory import assumptions, bounds, counterexamples as cases, exact, masked
from fedlite.theory.assumptions import Verdict
from fedlite.theory.comparison import Comparison
from fedlite.theory.problem import Problem
from fedlite.theory.toys import Quadratic, RidgeLogistic
from fedlite.theory.training import Rolling, StepSizes, train

HOLDS = "holds"
REPAIRED = "holds after repair"
FALSE = "has a counterexample"
WIDTHS = (1, 2, 3)  # of the three clients' submodels, in the runs with masks

Evidence = Comparison | Verdict


class Row(NamedTuple):
    """A statement and its evidence. An indented statement is a true form of the one above it."""

    statement: str
    stated: str  # the verdict that docs/theory.md gives
    printed: Sequence[Evidence]  # for the statement as the paper prints it
    repaired: Sequence[Evidence] = ()
    rate: float | None = None  # the log-log slope that it claims for each run in the evidence

    @property
    def verdict(self) -> str:
        """The verdict that the evidence gives."""
        if all(map(self._passes, self.printed)):
            return HOLDS
        if self.repaired and all(map(self._passes, self.repaired)):
            return REPAIRED
        return FALSE

    @property
    def comparisons(self) -> list[Comparison]:
        """The comparisons that the verdict rests on."""
        evidence = self.repaired if self.verdict == REPAIRED else self.printed
        return [item for item in evidence if isinstance(item, Comparison)]

    @property
    def first_run(self) -> Comparison | None:
        """The first of those comparisons that follows a run step by step, if any does."""
        return next((item for item in self.comparisons if item.t is not None), None)

    def _passes(self, item: Evidence) -> bool:
        if isinstance(item, Comparison) and self.rate is not None:
            return item.holds and abs(item.slope - self.rate) <= 0.1
        return item.holds


def audit() -> Iterator[Row]:
    """A row for each statement, tested on 12 quadratics and 4 logistic regressions."""
    quadratics = [
        Quadratic.random(3, condition=condition, sizes=[1, 2, 3], seed=seed)
        for seed, condition in enumerate([1, 2, 10, 100] * 3)
    ]
    problems = [*quadratics, *(RidgeLogistic.random(3, seed=seed) for seed in range(4))]
    yield from fedrac_theorem1(problems)
    yield from fedrac_assumptions(problems[::3])
    yield from fedrac_lemmas(problems, quadratics)
    yield from fedrac_theorem2(quadratics[:2])
    yield engine_follows_the_mean(quadratics[:4])
    yield from pse(problems[::3], quadratics)


def planted_faults() -> Iterator[tuple[str, Comparison]]:
    """The same checks on something that is wrong. Each must fail, or the check proves nothing."""
    uneven = Quadratic.random(3, sizes=[1, 2, 3])
    unweighted = FedAvg(weighting="uniform")
    yield "Clients weighted equally, not by size", _engine_error(uneven, unweighted)
    constant = StepSizes(0.25, power=0)
    yield "A constant step size in Theorem 2", _theorem2(_tight(2, start=[1, 0]), steps=constant)
    halved = Quadratic([[1]], [[0]], start=[1]).claiming(L=0.5)
    yield "L halved in PSE Theorem 1", _compare(_pse_theorem1(halved, xi=0))


def fedrac_theorem1(problems: Sequence[Problem]) -> Iterator[Row]:
    yield Row("FedRAC Theorem 1", FALSE, [cases.larger_is_worse.run()])
    rng = generator(0, "audit")
    found = []
    for problem, distance in product(problems, np.linspace(0, 1, 20)):
        theta = problem.optimum + distance * rng.normal(size=3)
        order = rng.permutation(3)
        case = problem, theta, Submodel([order[:1]]), Submodel([order[:2]])
        found.append((exact.loss_difference(*case), bounds.fedrac_theorem1(*case)))
    yield Row("  with a margin", HOLDS, [_compare(found)])


def fedrac_assumptions(problems: Sequence[Problem]) -> Iterator[Row]:
    smooth = [check(p) for p in problems for check in (assumptions.fedrac1, assumptions.fedrac2)]
    yield Row("FedRAC Assumptions 1, 2", REPAIRED, [cases.smooth_on_average.run()], smooth)

    bounded = [assumptions.fedrac3(p) for p in problems]
    for problem in problems:
        path = train(problem, bounds.fedrac_steps(problem, 3), rounds=30, local_steps=3)
        bounded.append(assumptions.fedrac4(problem, path))
    yield Row("FedRAC Assumptions 3, 4", REPAIRED, [cases.unsquared_noise.run()], bounded)

    yield Row("FedRAC Assumption 5", FALSE, [cases.mask_is_no_scalar.run()])
    schedules = generator(0, "audit").integers(1, 13, (50, 100, 5))  # 100 rounds of 5 widths each
    schedules[..., -1] = 12  # the top client holds everything
    spreads = [(masked.count_spreads(12, s).max(), masked.count_bound(12, s)) for s in schedules]
    yield Row("  counts differ by at most N - 1", HOLDS, [_compare(spreads)])


def fedrac_lemmas(problems: Sequence[Problem], quadratics: Sequence[Quadratic]) -> Iterator[Row]:
    rng = generator(0, "audit")
    lemma = []
    for problem, spread in product(problems, np.linspace(0, 1, 10)):
        points = 5 * rng.normal(size=3) + spread * rng.normal(size=(3, 3))
        case = problem, points, 1 / (4 * problem.L)
        lemma.append((exact.one_step(*case), bounds.fedrac_lemma1(*case)))
    yield Row("FedRAC Lemma 1", REPAIRED, [cases.fractions_as_weights.run()], [_compare(lemma)])

    drift: list[tuple[float, float]] = []
    variance = []
    for problem in quadratics:
        steps = bounds.fedrac_steps(problem, 5)
        run = exact.federated(problem, steps, rounds=40, local_steps=5)
        drift += zip(run.drift, bounds.fedrac_drift(steps, run.t, 5, run.G))
        # After the first step, the variance of θ̄ is η² times that of the averaged gradient.
        variance.append((run.variance[1] / steps(1) ** 2, bounds.fedrac_variance(problem)))
    yield Row("FedRAC drift (22)", FALSE, [cases.masked_restart.run()])
    yield Row("  without masks", HOLDS, [_compare(drift)])
    yield Row("FedRAC variance (24)", REPAIRED, [cases.shared_noise.run()], [_compare(variance)])


def fedrac_theorem2(quadratics: Sequence[Quadratic]) -> Iterator[Row]:
    for letter, case in zip("ABC", (cases.reweighting, cases.coupling, cases.divergence)):
        yield Row(f"FedRAC Theorem 2, {letter}: {case.name}", FALSE, [case.run()])
    runs = [_theorem2(_tight(2)), *(_theorem2(p, local_steps=2) for p in quadratics)]
    yield Row("  without masks", HOLDS, runs, rate=-1)
    yield theorem2_in_the_engine()

    runs = []
    for diagonal in False, True:  # the bound covers one shared Hessian, or diagonal ones
        problem = Quadratic.random(
            3, condition=2, noise=3, diagonal=diagonal, same_hessian=not diagonal
        )
        steps = masked.steps(problem, WIDTHS)
        run = exact.federated(problem, steps, 4000, widths=WIDTHS)
        actual = run.distance(masked.limit(problem, WIDTHS))
        runs.append(Comparison(actual, masked.bound(problem, WIDTHS, run.t), run.t, steps.offset))
    yield Row("  with masks, to their own limit", HOLDS, runs, rate=-1)


def theorem2_in_the_engine() -> Row:
    problem = _tight(150)  # in so many dimensions, two noisy runs are close to their expectation
    paths = [train(problem, bounds.fedrac_steps(problem), 2000, seed=seed) for seed in range(2)]
    sampled = cases.against_theorem2(problem, problem.gaps(paths).mean(axis=0))
    return Row("  without masks, in the engine", HOLDS, [sampled], rate=-1)


def engine_follows_the_mean(quadratics: Sequence[Quadratic]) -> Row:
    methods = FedAvg(), Rolling(widths=WIDTHS)
    errors = [_engine_error(*case) for case in product(quadratics, methods)]
    return Row("The engine follows the exact mean", HOLDS, errors)


def pse(problems: Sequence[Problem], quadratics: Sequence[Quadratic]) -> Iterator[Row]:
    yield Row("PSE Assumption 1", HOLDS, [assumptions.pse1(p) for p in problems])
    frozen = [assumptions.pse2(p, xi=2.5, shared=p.optimum, gate=[1, 0, 1]) for p in problems]
    yield Row("PSE Assumption 2", REPAIRED, [cases.switching_gate.run()], frozen)
    descent = _compare(pair for p in quadratics for pair in _pse_theorem1(p, xi=1))
    yield Row("PSE Theorem 1", REPAIRED, [cases.missing_expectation.run()], [descent])

    yield Row("PSE Theorem 2", FALSE, [cases.averaging.run(), cases.moving_anchor.run()])
    jumping = _compare(
        _pse_theorem2(problem, 30, xi, restart)
        for problem, xi, restart in product(quadratics, (0, 1), (False, True))
    )
    yield Row("  with the jumps between rounds", HOLDS, [jumping])
    lone = Quadratic.random(1, noise=0)
    lengths = np.unique(np.geomspace(1, 300, 20).astype(int))
    falling = _compare((_pse_theorem2(lone, rounds) for rounds in lengths), t=lengths)
    yield Row("  for a lone client, no noise", HOLDS, [falling], rate=-1)


def _tight(dim: int, start: list[float] | None = None) -> Quadratic:
    """Four identical clients with H = I and noise. From θ*, Theorem 2's bound/actual tends to 3."""
    return Quadratic(np.eye(dim), np.zeros((4, dim)), noise=1, start=start)


def _theorem2(
    problem: Quadratic, local_steps: int = 1, steps: StepSizes | None = None
) -> Comparison:
    """FedAvg's expected gap beside FedRAC's Theorem 2, by default with the theorem's step sizes."""
    steps = steps or bounds.fedrac_steps(problem, local_steps)
    run = exact.federated(problem, steps, 4000, local_steps)
    return cases.against_theorem2(problem, run.gap[::local_steps], local_steps, run.G)


def _engine_error(problem: Quadratic, method: Algorithm) -> Comparison:
    """The claim that a real run without noise is at no distance from `exact.federated`."""
    steps = bounds.fedrac_steps(problem, 3)
    path = train(problem, steps, 20, 3, method=method, noise=False)
    run = exact.federated(problem, steps, 20, 3, widths=getattr(method, "widths", None))
    return Comparison(np.abs(path - run.mean[::3]).max(), 0)


def _pse_theorem1(problem: Quadratic, xi: float) -> Iterator[tuple[float, float]]:
    """Client 0's 𝔼f at the end of each round, and PSE's bound on it."""
    L = problem.L + xi
    lr = 0.25 / L
    run = exact.personal(problem, client=0, rounds=5, local_steps=3, lr=lr, xi=xi)
    for f, norms in zip(run.objective, run.norms):
        yield f[-1], bounds.pse_theorem1(f[0], norms, L=L, lr=lr, sigma=problem.sigma[0])


def _pse_theorem2(
    problem: Quadratic, rounds: int, xi: float = 0, restart: bool = False
) -> tuple[float, float]:
    """Client 0's mean of 𝔼‖∇f‖² over a run, and PSE's bound on it."""
    L = problem.L + xi
    lr = 0.5 / L
    run = exact.personal(problem, 0, rounds, 3, lr=lr, xi=xi, restart=restart)
    gap = run.objective[0, 0] - problem.client_minima[0]
    bound = bounds.pse_theorem2(gap, rounds, 3, L=L, lr=lr, sigma=problem.sigma[0], jumps=run.jumps)
    return run.norms.mean(), bound


def _compare(pairs: Iterable[tuple[float, float]], t: Array | None = None) -> Comparison:
    """Pairs of (actual, bound) as one comparison."""
    actual, bound = zip(*pairs)
    return Comparison(actual, bound, t)
