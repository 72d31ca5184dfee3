"""All that a run reports, as JSON values."""

from collections.abc import Sequence
from dataclasses import fields
from typing import Any

import numpy as np

from fedlite.backend import Array
from fedlite.checks import settings_of
from fedlite.engine import Algorithm, Part
from fedlite.metrics import auc, balanced_accuracy
from fedlite.nn.losses import softmax
from fedlite.runs.best_held import accuracies_sent, sends_updates
from fedlite.runs.fairness import REWARD_CURVES, best_round, merit, reward_scores
from fedlite.runs.record import Record
from fedlite.runs.saving.identity import as_json
from fedlite.runs.scoring import scores, training_loss

History = dict[str, list[Any]]
CURVES = "global_accuracy personal_accuracy train_loss global_loss".split()
ERRORS = "r2 rmse personal_r2 personal_rmse".split()  # further curves, for a quantity
UNMEASURED: dict[str, Any] = dict.fromkeys(  # what a summary holds where it has nothing to say
    CURVES
    + ERRORS
    + "personal_accuracy_unweighted client_accuracies client_rmse".split()
    + "balanced_accuracy auc majority_share held_out epsilon delta seconds".split()
    + "drawn_accuracy never_drawn_accuracy held_out_accuracy".split()
    + "drawn_rmse never_drawn_rmse held_out_rmse preprocessing_rounds".split()
    + "contributions rewards best_held fairness rate max_accuracy worse_off reward_spread".split()
    + "fairness_is_noise best_round ruined personal_baseline client_baselines".split()
)


def label(algorithm: Algorithm, parts: Sequence[Part]) -> str:
    """Such as "FedAvg + TopK(share=0.1) + Median", which leaves out default settings."""
    names = [algorithm.label]
    for part in parts:
        changed = [
            f"{f.name}={x}" for f in fields(part) if (x := getattr(part, f.name)) != f.default
        ]
        names.append(type(part).__name__ + (f"({', '.join(changed)})" if changed else ""))
    return " + ".join(names)


def add_point(history: History, record: Record) -> None:
    """Score a round."""
    paid, paid_on_v = reward_scores(record)
    _extend(history, record, scores(record.closing, "test")[0] | paid, paid_on_v)


def _extend(history: History, record: Record, test: dict[str, Any], paid_on_v: dict) -> None:
    """A curve that a saved history lacks is None until now."""
    more = record.reports() | ({"validation_merit": merit(paid_on_v)} if paid_on_v else {})
    point = as_json(
        test | more | {"round": record.round, "train_loss": training_loss(record.closing)}
    )
    before = [None] * len(history["round"])
    names = ["round", *CURVES, *(name for name in ERRORS + REWARD_CURVES if name in test), *more]
    history.update({name: [*history.get(name, before), point.get(name)] for name in names})


def summarise(record: Record, history: History) -> dict[str, Any]:
    sim, closing = record.sim, record.closing
    drawn, never_drawn = sim.pool[record.seen[sim.pool]], sim.pool[~record.seen[sim.pool]]
    held_out = np.setdiff1d(sim.everyone, sim.pool)
    groups = {"drawn": drawn, "never_drawn": never_drawn, "held_out": held_out}
    test, validation = scores(closing, "test", "validation", **groups)
    if sim.federation.task == "classification":
        test |= _by_class(test["outputs"], sim.federation.numbers(sim.federation.test.y))
    del test["outputs"]
    paid, paid_on_v = reward_scores(record)
    test |= paid
    _extend(history, record, test, paid_on_v)
    on_v = {name: validation[name] for name in CURVES + ERRORS if name in validation} | paid_on_v
    if paid:
        with sim.working():
            held = np.fmax(record.best_held, accuracies_sent(sim, closing.server, closing.sent))
        held = np.fmax(held, on_v["rewards"]) if sends_updates(closing.sent) else held
        test["best_held"] = None if np.isnan(held).all() else held
        is_ruined = np.isnan(test["rewards"])
        test["worse_off"] = np.flatnonzero(is_ruined | (test["rewards"] < test["contributions"]))
        test["best_round"] = best_round(history)
        if is_ruined.any():
            test["ruined"].append("reward")
    about = {
        "method": label(sim.algorithm, sim.parts),
        "settings": settings_of(sim.algorithm),
        "parts": [repr(part) for part in sim.parts],
        "model": repr(sim.model),
        "data": sim.federation.name,
        "split": sim.federation.split or None,
        "account": sim.federation.account or None,
        "task": sim.federation.task,
        "attacked": any(part.stage == "attack" for part in sim.parts),
        "rounds": sim.rounds,
        "seed": sim.options.seed,
        "participation": sim.participation,
        "client_sizes": sim.federation.sizes,
        "client_test_sizes": [len(rows) for rows in sim.federation.own_test],
        "client_names": sim.federation.client_names or None,
    }
    totals = {
        "train_loss": history["train_loss"][-1],
        "alpha": sim.algorithm.band_alpha,
        **record.reports(),
        "never_drawn": len(never_drawn),
        "held_out": held_out if len(held_out) else None,
        "history": history,
        "validation": on_v,
    }
    return as_json(about | UNMEASURED | test | totals)


def completed(summary: dict[str, Any]) -> dict[str, Any]:
    """A saved summary, with None for what its release did not know."""
    later = UNMEASURED | dict.fromkeys(["split", "account", "attacked", "client_test_sizes"])
    later |= {"task": "classification", "parts": []}
    found = summary | {name: x for name, x in later.items() if name not in summary}
    # A summary has the majority's share and no balanced accuracy only if outputs were not finite.
    was_scored = None not in (found["global_accuracy"], found["majority_share"])
    return _as_ruined(found) if was_scored and found["balanced_accuracy"] is None else found


def _as_ruined(summary: dict[str, Any]) -> dict[str, Any]:
    """Version 0.1 gave accuracies to a model that was not finite, but no loss."""
    lost = [name for name in summary if "accuracy" in name] + REWARD_CURVES
    history = dict(summary["history"])
    for name in history.keys() & lost:
        points = zip(history[name], history["global_loss"])
        history[name] = [None if loss is None else x for x, loss in points]
    nobody = [None] * len(summary["client_sizes"])
    return summary | {
        **dict.fromkeys(lost),
        "client_accuracies": nobody,
        "rewards": summary["rewards"] and nobody,
        "history": history,
        "validation": summary["validation"] | dict.fromkeys(summary["validation"].keys() & lost),
        "ruined": ["global", "personal"],
    }


def _by_class(logits: Array, y: Array) -> dict[str, float]:
    """What plain accuracy hides."""
    found = {"majority_share": np.bincount(y).max() / len(y)}
    if len(logits) and np.isfinite(logits).all():
        found["balanced_accuracy"] = balanced_accuracy(y, logits.argmax(axis=1))
        found["auc"] = auc(y, softmax(logits))
    return found
