from functools import cache

import numpy as np
import pytest
from numpy.testing import assert_allclose

import fedlite as fl
from fedlite.cli import main
from fedlite.theory import (
    Quadratic,
    audit,
    bounds,
    counterexamples,
    exact,
    part_audit,
    report,
)
from fedlite.theory.counterexamples import Counterexample

QUADRATICS = [Quadratic.random(3, condition=k, sizes=[1, 2, 3]) for k in (1, 10)]
WORKED_OUT = {  # (actual, promised), or the first step at which the promise fails
    "larger_is_worse": (1, 0),
    "smooth_on_average": (150.0625, 98),
    "unsquared_noise": (16, 4),
    "mask_is_no_scalar": (2, 0),
    "fractions_as_weights": (25 / 16, 3 / 4),
    "masked_restart": (1 / 2, 0),
    "shared_noise": (1, 1 / 2),
    "reweighting": 77,
    "coupling": 2881,
    "divergence": 4630,
    "switching_gate": (20.125, 4.25),
    "missing_expectation": (1 / 2, -3),
    "averaging": 3,
    "moving_anchor": 2,
}

run_once = cache(Counterexample.run)  # some take thousands of rounds, and several tests need them


@pytest.mark.parametrize("case", counterexamples.ALL, ids=lambda case: case.name)
def test_counterexamples(case):
    found = run_once(case)
    seen = (*found.actual, *found.bound) if found.t is None else found.first_failure
    assert not found.holds and seen == pytest.approx(WORKED_OUT[case.name])


@pytest.mark.parametrize("case", [counterexamples.reweighting, counterexamples.coupling])
def test_the_engine_follows_the_masked_closed_form_for_the_whole_run(case):
    gaps = run_once(case).actual
    steps = bounds.fedrac_steps(case.problem)
    assert_allclose(gaps, exact.federated(case.problem, steps, len(gaps) - 1, widths=(1, 2)).gap)


def test_counterexamples_draw_themselves():
    bars = counterexamples.switching_gate.plot().axes[0].patches
    assert [bar.get_height() for bar in bars] == [20.125, 4.25]
    assert counterexamples.averaging.plot().axes[0].get_yscale() == "log"


def test_the_command(monkeypatch, tmp_path, capsys):
    monkeypatch.setattr(Counterexample, "run", run_once)
    assert main(["theory", "--out", str(tmp_path)]) == 0
    out = capsys.readouterr().out
    assert "Everything is as stated" in out
    assert {path.name for path in tmp_path.iterdir()} == {"rates.png", "failures.png"}


def red(rows):
    return [row.statement.strip() for row in rows if row.verdict != row.stated]


def test_a_wrong_weight_in_the_library_turns_a_check_red(monkeypatch, tmp_path, capsys):
    def aggregate(self, server, replies):
        server.w = replies.mean("w")

    monkeypatch.setattr(fl.FedAvg, "aggregate", aggregate)
    monkeypatch.setattr(report, "audit", lambda: [audit.engine_follows_the_mean(QUADRATICS)])
    monkeypatch.setattr(part_audit, "audit", list)
    assert main(["theory", "--out", str(tmp_path)]) == 1
    assert "NOT AS STATED: The engine follows the exact mean" in capsys.readouterr().out


def test_a_constant_step_in_the_engine_turns_a_check_red(monkeypatch):
    def constant(sgd, steps, round, budget):
        return np.full((steps.max(), len(steps)), 0.25)

    monkeypatch.setattr("fedlite.engine.client.step_sizes", constant)
    assert red([audit.theorem2_in_the_engine()]) == ["without masks, in the engine"]


def test_a_halved_l_turns_checks_red():
    halved = [problem.claiming(L=problem.L / 2, mu=problem.mu / 2) for problem in QUADRATICS]
    assert "FedRAC Assumptions 1, 2" in red(audit.fedrac_assumptions(halved))
    assert "PSE Theorem 1" in red(audit.pse(halved, halved))
