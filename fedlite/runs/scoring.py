"""Scoring the models that clients end with, on the test set or the server's validation set."""

import math
from typing import Any, Literal

import numpy as np

from fedlite.backend import Array, get, put_beside
from fedlite.engine import Message
from fedlite.engine.round import Round
from fedlite.metrics import judge
from fedlite.nn import Submodel, ladder
from fedlite.runs.closing import Closing

Where = Literal["test", "validation"]
Scores = dict[str, Any]
TRAINING_ROWS = 10_000  # the most that the training loss is measured on


def marks(outputs: Array, y: Array) -> Array:
    """For each example, 1 if its class is right and 0 if not, or in regression its squared error.

    It is NaN where an output is not finite, and so is every score that such a mark is part of.
    """
    found = (outputs[:, 0] - y) ** 2 if y.dtype.kind == "f" else outputs.argmax(axis=-1) == y
    return np.where(np.isfinite(outputs).all(axis=-1), found, np.nan)


def scores(closing: Closing, on: Where) -> Scores:
    """The global model on all examples, and each client's own on its share. NaN is undefined."""
    sim = closing.sim
    federation = sim.federation
    X, _ = getattr(sim, on)
    y = federation.numbers(getattr(federation, on).y)
    own_rows = getattr(federation, f"own_{on}")
    has_rows = np.array(list(map(len, own_rows))) > 0
    trained_on = np.split(federation.numbers(federation.train.y), federation.starts[1:])
    # Each client's mean mark, if it always gave its commonest class or its mean target
    guessed = np.full(len(own_rows), np.nan)
    personal = put_beside(guessed.copy(), X)  # and that of its model, left on the device until last

    with sim.working():
        outputs = np.full((len(y), sim.network.n_outputs), np.nan)
        if sim.algorithm.has_global_model:
            outputs = get(closing.global_model._outputs(X))
        shared = marks(outputs, y)
        loss = sim.network.criterion.forward(outputs, y).mean()
        for i, model in closing.personal_models():
            rows = own_rows[i]
            if not has_rows[i]:
                continue
            if closing.holds_the_global_model(i):
                personal[i] = shared[rows].mean()
            else:
                own_outputs = model._outputs(X[put_beside(rows, X)])
                personal[i] = marks(own_outputs, put_beside(y[rows], X)).mean()
            if federation.task == "regression":
                guessed[i] = np.mean((y[rows] - trained_on[i].mean()) ** 2)
            else:
                guessed[i] = np.mean(y[rows] == np.bincount(trained_on[i]).argmax())
    personal = get(personal)

    def mean(by_client: Array, group: Array, weights: Array = federation.sizes) -> float:
        counts = group & has_rows
        if not counts.any():
            return np.nan
        return float(np.average(by_client[counts], weights=weights[counts]))

    in_pool = np.isin(sim.everyone, sim.pool)
    means = {
        "personal": mean(personal, in_pool),
        "drawn": mean(personal, closing.last.seen),
        "never_drawn": mean(personal, in_pool & ~closing.last.seen),
        "held_out": mean(personal, ~in_pool),
    }
    ruined = []
    if sim.algorithm.has_global_model and np.isnan(shared).any():
        ruined.append("global")
    if np.isnan(personal[has_rows]).any():
        ruined.append("personal")
    found = {"outputs": outputs, "global_loss": loss, "ruined": ruined}
    if federation.task == "classification":
        return found | {
            "global_accuracy": float(shared.mean()),
            **{f"{name}_accuracy": x for name, x in means.items()},
            "personal_accuracy_unweighted": mean(personal, in_pool, np.ones(len(personal))),
            "personal_baseline": mean(guessed, in_pool),
            "client_accuracies": personal,
            "client_baselines": guessed,
        }
    unit = float(federation.target_scaler.spread)
    variance = float(y.var()) or np.nan
    return found | {
        "r2": 1 - float(shared.mean()) / variance,
        "rmse": unit * math.sqrt(shared.mean()),
        **{f"{name}_rmse": unit * x**0.5 for name, x in means.items()},
        "personal_r2": 1 - means["personal"] / variance,
        "personal_baseline": 1 - mean(guessed, in_pool) / variance,
        "client_rmse": unit * personal**0.5,
        "client_baselines": unit * guessed**0.5,
    }


def training_loss(closing: Closing) -> float:
    """The global model's mean loss on the examples that train it, or an even sample of many."""
    sim = closing.sim
    if not sim.algorithm.has_global_model:
        return np.nan
    X, y = sim.train
    sample = slice(None, None, math.ceil(len(y) / TRAINING_ROWS))
    in_pool = np.isin(sim.everyone, sim.pool).repeat(sim.federation.sizes)
    with sim.working():
        outputs = sim.network.outputs(closing.server.w, X[sample])
        return float(get(sim.network.criterion.forward(outputs, y[sample]))[in_pool[sample]].mean())


def reward_scores(closing: Closing, on: Where, a: Array | None = None) -> Scores:
    """The rewards, with their fairness, rate and spread, if the run has contributions.

    `a` has accuracies to judge in place of those of the clients' rewards.
    """
    if not closing.last.contributions:
        return {}
    sim = closing.sim
    c = getattr(closing.last.contributions, on)
    _, y = getattr(sim, on)
    if a is None:
        a = rewards(closing, on)
    return judge(c, a, sim.algorithm.band_alpha, len(y), sim.options.valuation)


def rewards(closing: Closing, on: Where) -> Array:
    """The accuracy of each client's reward on the shared examples. That of a ruined one is NaN."""
    sim = closing.sim
    if closing.rewards_are_personal and closing.models_are_messages and not sim.may_be_ruined:
        return _accuracies_sent(closing, closing.sent, on)
    X, y = getattr(sim, on)
    found = np.zeros_like(X, float, shape=sim.everyone.shape)
    with sim.working():
        for i, model in closing.reward_models():
            found[i] = marks(model._outputs(X), y).mean()
    return get(found)


def best_held(last: Round, closing: Closing | None = None) -> Array:
    """The best validation accuracy of any model that a client has held, and so could have kept.

    It counts the messages of the round `last`, or those that close the run and the model that
    can be stitched from all of them.
    """
    event = closing or last
    found = _accuracies_sent(event, event.sent, "validation")
    # Clients that are sent updates make their models themselves, which is slow to score.
    sends_updates = any(m.arrays and "w" not in m.arrays for m in event.sent.values())
    if sends_updates and (closing or last.server.round % 10 == 0):
        found = np.fmax(found, rewards(closing or Closing(last), "validation"))
    if closing:
        found = np.fmax(found, stitched_accuracies(closing, "validation"))
    return np.fmax(last.best_held, found)


def stitch(last: Round, sent: dict[int, Message]) -> dict[int, Array] | None:
    """What clients that keep every message have after these: the latest value of each weight.

    A weight that a client has never been sent is 0.
    """
    if last.stitched is None:
        return None
    network = last.sim.network
    stitched = dict(last.stitched)
    for i, message in sent.items():
        if "w" not in message.arrays:
            continue
        w = message.w
        if message.submodel and message.submodel.widths != network.widths:
            w = stitched[i].copy() if i in stitched else np.zeros_like(w)
            where = message.submodel.positions(network, w)
            w[where] = message.w.take(where)
        stitched[i] = w
    return stitched


def stitched_accuracies(closing: Closing, on: Where) -> Array:
    """The accuracy of each client's stitched model at the close, or NaN if it has none."""
    stitched = stitch(closing.last, closing.sent) or {}
    models = {i: Message(w=w) for i, w in stitched.items()}
    return _accuracies_sent(closing, models, on)


def _accuracies_sent(event: Round | Closing, sent: dict[int, Message], on: Where) -> Array:
    """By client, the accuracy of the model in its message, or NaN.

    The submodels of one model are scored together, which is quick if they are nested.
    """
    sim = event.sim
    sharing: dict[int, list[int]] = {}  # the clients that are sent each model, by its id
    for i, message in sent.items():
        if "w" in message.arrays:
            sharing.setdefault(id(message.w), []).append(i)
    whole = Submodel(map(range, sim.network.widths))
    found = np.full(len(sim.everyone), np.nan)
    with sim.working():
        for ids in sharing.values():
            w = sent[ids[0]].w
            if sim.may_be_ruined and not get(w @ w < sim.network.limit**2):
                continue  # a model that has diverged is not worth keeping
            known: dict[Submodel, float] = {}
            for measured_w, accuracies in event.server.measured:  # already, by the method
                if measured_w is w and on == "validation":
                    known |= accuracies
            submodels = [sent[i].submodel or whole for i in ids]
            if new := [submodel for submodel in submodels if submodel not in known]:
                known |= zip(new, ladder.accuracies(sim.network, w, new, *getattr(sim, on)))
            found[ids] = [known[submodel] for submodel in submodels]
    return found
