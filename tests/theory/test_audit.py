import matplotlib.pyplot as plt
import numpy as np
import pytest

import fedlite as fl
from fedlite.cli import main
from fedlite.theory import Problem, audit, counterexamples, report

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


@pytest.mark.parametrize("case", counterexamples.ALL, ids=lambda case: case.name)
def test_counterexamples(case):
    found = case.run()
    seen = (*found.actual, *found.bound) if found.t is None else found.first_failure
    assert not found.holds and seen == pytest.approx(WORKED_OUT[case.name])


def test_counterexamples_draw_themselves():
    bars = counterexamples.switching_gate.plot().axes[0].patches
    assert [bar.get_height() for bar in bars] == [20.125, 4.25]
    assert counterexamples.averaging.plot().axes[0].get_yscale() == "log"
    plt.close("all")


def test_the_command(tmp_path, capsys):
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
    monkeypatch.setattr(report, "audit", lambda: [audit._engine_row(audit._quadratics())])
    assert main(["theory", "--out", str(tmp_path)]) == 1
    assert "NOT AS STATED: The engine follows the exact mean" in capsys.readouterr().out


def test_a_constant_step_in_the_engine_turns_a_check_red(monkeypatch):
    def constant(sgd, steps, round, budget):
        return np.full((steps.max(), len(steps)), 0.25)

    monkeypatch.setattr("fedlite.engine.client.step_sizes", constant)
    assert red([audit._sampled_row()]) == ["without masks, in the engine"]


def test_a_halved_l_turns_checks_red(monkeypatch):
    claim = Problem._claim
    monkeypatch.setattr(Problem, "_claim", lambda p, L, mu, sigma: claim(p, L / 2, mu / 2, sigma))
    problems = audit._quadratics()[:3]
    assert "FedRAC Assumptions 1, 2" in red(audit._fedrac_assumptions(problems))
    assert "PSE Theorem 1" in red(audit._pse(problems, problems))
