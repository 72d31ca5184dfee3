"""The scores of a run's rewards, and the round at which they were best on V."""

import math
from typing import Any

import numpy as np

from fedlite import metrics
from fedlite.backend import Array
from fedlite.runs.record import Record
from fedlite.runs.scoring import rewards

Scores = dict[str, Any]
REWARD_CURVES = "fairness rate max_accuracy reward_spread".split()


def reward_scores(record: Record) -> tuple[Scores, Scores]:
    """On the test rows, and on V. Both are empty if the run has no contributions."""
    if not record.contributions:
        return {}, {}
    c, alpha = record.contributions, record.sim.algorithm.band_alpha
    federation = record.sim.federation
    a, a_on_v = rewards(record.closing, "test", "validation")
    return (
        judge(c.test, a, alpha, len(federation.test.y)),
        judge(c.validation, a_on_v, alpha, len(federation.validation.y)),
    )


def judge(c: Array, a: Array, alpha: float, n_rows: int) -> Scores:
    """The rewards a against the contributions c, both measured on `n_rows` rows."""
    given = {"contributions": c, "rewards": a}
    if np.isnan(a).any():  # a ruined model has no accuracy to compare
        return given | dict.fromkeys(REWARD_CURVES)
    # Two points always lie on a line, so their correlation is ±100 whatever they are.
    noise = len(a) < 3 or is_noise(np.ptp(a), n_rows) or is_noise(np.ptp(c), n_rows)
    return given | {
        "fairness": None if noise else metrics.fairness(c, a),
        "fairness_is_noise": noise,
        "rate": metrics.rate(c, a, alpha),
        "max_accuracy": a.max(),
        "reward_spread": np.ptp(a),
    }


def is_noise(spread: float, n_rows: float = math.inf) -> bool:
    """Whether accuracies lie within one point or five rows, so that their order is chance.

    A lead of five rows is never significant: a sign test gives it p = 0.0625 at best.
    """
    return bool(spread < max(0.01, 6 / n_rows) - 1e-9)


def rests_on_noise(scores: Scores) -> bool:
    """Whether a run's fairness rests on noise. Scores from an earlier release may lack the flag."""
    spread = scores.get("reward_spread")
    if spread is None and scores.get("rate") is not None:
        spread = np.ptp(scores["rewards"])
    return bool(scores.get("fairness_is_noise")) or (spread is not None and is_noise(spread))


def merit(scores: Scores) -> float:
    """One number to choose by: a point of accuracy counts as 0.1 of rate, or as 10 of fairness."""
    if scores.get("rate") is None:  # ruined, or without rewards
        return -math.inf
    fairness = 0 if rests_on_noise(scores) else np.nan_to_num(scores["fairness"] or 0)
    return float(100 * scores["max_accuracy"] + 10 * scores["rate"] + fairness / 10)


def best_round(history: dict[str, list[Any]]) -> Scores | None:
    """Of the rounds that were scored, the last with the highest merit on V, and its test scores."""
    merits = [(x, k) for k, x in enumerate(history["validation_merit"]) if x is not None]
    if not merits:
        return None
    _, k = max(merits)
    return {name: history[name][k] for name in ("round", *REWARD_CURVES)}
