"""Hypothesis strategies, for property tests of the theorems.

>>> from hypothesis import given
>>> from fedlite.theory import bounds, exact
>>> @given(quadratics(dim=3), points(3), nested_submodels(3))
... def test_theorem1(problem, theta, pair):
...     actual = exact.loss_difference(problem, theta, *pair)
...     assert actual <= bounds.fedrac_theorem1(problem, theta, *pair) + 1e-9
>>> test_theorem1()
"""

from fedlite.backend import Array
from fedlite.nn import Submodel
from fedlite.theory.problem import Problem
from fedlite.theory.toys import Quadratic, RidgeLogistic
from fedlite.theory.training import StepSizes

try:
    from hypothesis import strategies as st
    from hypothesis.extra.numpy import arrays
except ImportError as error:
    raise ImportError(
        "fedlite.theory.strategies needs hypothesis: pip install hypothesis"
    ) from error


def quadratics(
    n_clients: int | None = None, dim: int | None = None, **fixed: object
) -> st.SearchStrategy[Quadratic]:
    """Quadratics from `Quadratic.random`. Any of its arguments can be fixed, as in `noise=0`."""

    @st.composite
    def drawn(draw: st.DrawFn) -> Quadratic:
        N = n_clients or draw(st.integers(1, 4))
        d = dim or draw(st.integers(2, 4))
        options = {
            "condition": st.floats(1, 100) if d > 1 else st.just(1),
            "heterogeneity": st.floats(0, 3),
            "noise": st.floats(0, 3),
            "diagonal": st.booleans(),
            "same_hessian": st.booleans(),
            "sizes": st.lists(st.integers(1, 4), min_size=N, max_size=N),
            "seed": st.integers(0, 2**16),
        } | {name: st.just(value) for name, value in fixed.items()}
        return draw(st.builds(Quadratic.random, st.just(N), st.just(d), **options))

    return drawn()


def ridge_logistics(
    n_clients: int | None = None, dim: int | None = None
) -> st.SearchStrategy[RidgeLogistic]:
    """Logistic regressions from `RidgeLogistic.random`."""
    return st.builds(
        RidgeLogistic.random,
        st.just(n_clients) if n_clients else st.integers(1, 4),
        st.just(dim) if dim else st.integers(2, 4),
        rows=st.integers(1, 20),
        ridge=st.floats(0.01, 2),
        heterogeneity=st.floats(0, 3),
        seed=st.integers(0, 2**16),
    )


def problems(n_clients: int | None = None, dim: int | None = None) -> st.SearchStrategy[Problem]:
    """Either kind of problem."""
    return quadratics(n_clients, dim) | ridge_logistics(n_clients, dim)


def points(*shape: int) -> st.SearchStrategy[Array]:
    """Arrays with entries from −5 to 5: `points(dim)`, or `points(n_clients, dim)`."""
    return arrays(float, shape, elements=st.floats(-5, 5), fill=st.nothing())


def nested_submodels(dim: int, count: int = 2) -> st.SearchStrategy[list[Submodel]]:
    """Submodels of `dim` coordinates, each containing the one before."""
    return st.builds(
        lambda order, sizes: [Submodel([order[:n]]) for n in sorted(sizes)],
        st.permutations(range(dim)),
        st.lists(st.integers(1, dim), min_size=count, max_size=count),
    )


def widths(n_clients: int, dim: int) -> st.SearchStrategy[tuple[int, ...]]:
    """A width for each client. The last one holds everything."""
    return st.tuples(*[st.integers(1, dim)] * (n_clients - 1), st.just(dim))


def width_schedules(n_clients: int, dim: int) -> st.SearchStrategy[list[tuple[int, ...]]]:
    """Widths that change freely from round to round."""
    return st.lists(widths(n_clients, dim), min_size=1, max_size=50)


def step_sizes(problem: Problem, local_steps: int = 1) -> st.SearchStrategy[StepSizes]:
    """Schedules that meet FedRAC's premises: η ≤ 1/(4L), never rising, and η_t ≤ 2η_{t+E}."""
    return st.builds(
        lambda first, offset, power: StepSizes(first * (1 + offset) ** power, offset, power),
        st.floats(0.01 / problem.L, 0.25 / problem.L),
        st.floats(local_steps - 1, local_steps + 50),
        st.floats(0, 1),
    )
