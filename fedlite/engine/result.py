"""A whole run, and what it reports."""

import math
from collections import deque
from dataclasses import dataclass, fields
from typing import TYPE_CHECKING, Any

import numpy as np

from fedlite import metrics
from fedlite.backend import Array
from fedlite.checks import Count, FedliteError, Natural, check, rules_of, unknown
from fedlite.data.federation import Federation
from fedlite.engine.algorithm import Algorithm
from fedlite.engine.client_model import ClientModel
from fedlite.engine.evaluation import best_held
from fedlite.engine.loop import begin, play_on
from fedlite.engine.report import report
from fedlite.engine.simulation import Options, Simulation
from fedlite.engine.state import State
from fedlite.nn.models import Model

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, eq=False, repr=False)
class Result:
    """The last round's scores on test rows. What is undefined or was not measured is None."""

    method: str
    global_accuracy: float | None
    personal_accuracy: float | None
    personal_accuracy_unweighted: float | None
    client_accuracies: Array
    client_sizes: Array
    contributions: Array | None
    rewards: Array | None
    best_held: Array | None  # on V, per client, the best model that it was ever sent
    alpha: float  # of the fairness band
    bytes_down: int
    bytes_up: int
    history: dict[str, list[Any]]  # round, global_accuracy, personal_accuracy
    _about: dict[str, Any]
    _first: State
    _last: State

    @property
    def fairness(self) -> float | None:
        if self.contributions is None or self.rewards is None:
            return None
        return _strict(metrics.fairness(self.contributions, self.rewards))

    @property
    def rate(self) -> float | None:
        if self.contributions is None or self.rewards is None:
            return None
        return metrics.rate(self.contributions, self.rewards, self.alpha)

    @property
    def worse_off(self) -> list[int] | None:
        """The clients whose reward is below what they reach alone."""
        if self.contributions is None or self.rewards is None:
            return None
        return np.flatnonzero(self.rewards < self.contributions).tolist()

    @property
    def max_accuracy(self) -> float | None:
        """The best reward."""
        return None if self.rewards is None else float(self.rewards.max())

    def summary(self) -> dict[str, Any]:
        """Everything that is reported, as strict JSON values."""
        names = [field.name for field in fields(self) if not field.name.startswith("_")]
        names += ["fairness", "rate", "max_accuracy", "worse_off"]
        return _strict(self._about | {name: getattr(self, name) for name in names})

    def state(self, round: int | None = None) -> State:
        """The state after any round, by default the last.

        Earlier rounds are not kept but played again, which gives the same bits. To look at many
        of them, loop over `rounds` instead.
        """
        check("round", round, Count | None)
        if round is None or round == self._last.round:
            return self._last
        if round > self._last.round:
            raise FedliteError(f"round must be from 1 to {self._last.round}, not {round}")
        return deque(play_on(self._first, until=round), maxlen=1)[0]

    def client_model(self, client: int) -> ClientModel:
        """The model that a client ends with."""
        return self._last.client_model(client)

    def plot(self) -> "Figure":
        """The learning curves, beside the rewards if they were measured or else each client."""
        from fedlite.plots.results import overview

        return overview(self)

    def __repr__(self) -> str:
        return report(self.summary())


def run(
    algorithm: Algorithm,
    model: Model,
    federation: Federation,
    *,
    eval_every: int | None = None,
    **options: Any,
) -> Result:
    """Train, and report the last round.

    rounds         by default 100, or 40 for PSE
    seed           decides the first weights, the batches and who is drawn (0)
    participation  the share of clients drawn in each round (1.0)
    fairness       measure contributions and rewards for a method that needs neither (False)
    contributions  one accuracy per client, in place of measured ones
    eval_every     rounds between points of the curves; 0 is the end only; by default, ten points
    dtype          "float32" or "float64"
    device         "cpu" or "gpu"
    block_size     clients trained at once; it changes the speed, and results only by rounding
    progress       show a bar; by default, in terminals and notebooks

    >>> import fedlite as fl
    >>> result = fl.run(fl.FedAvg(), fl.MLP(), fl.partition(fl.load("digits")), rounds=30)
    >>> result.global_accuracy > 0.9
    True
    """
    check("eval_every", eval_every, Natural | None)
    for name in options.keys() - rules_of(Options).keys():
        raise unknown("option of run", name, [*rules_of(Options), "eval_every"])
    sim = Simulation(algorithm, model, federation, Options(**options))
    every = math.ceil(sim.rounds / 10) if eval_every is None else eval_every or sim.rounds
    history: dict[str, list[Any]] = {"round": [], "global_accuracy": [], "personal_accuracy": []}
    first, seen = begin(sim), np.zeros(federation.n_clients, bool)
    for state in play_on(first):
        seen[state.drawn] = True
        if state.round % every == 0 or state.round == sim.rounds:
            scores = state.evaluate()
            history["round"].append(state.round)
            history["global_accuracy"].append(_strict(scores.global_accuracy))
            history["personal_accuracy"].append(_strict(scores.personal_accuracy))

    closing, c = state._closing, state._contributions
    held = best_held(state._best_held, closing.server, closing.messages) if c else None
    return Result(
        method=algorithm.label,
        global_accuracy=_strict(scores.global_accuracy),
        personal_accuracy=_strict(scores.personal_accuracy),
        personal_accuracy_unweighted=_strict(scores.personal_accuracy_unweighted),
        client_accuracies=scores.client_accuracies,
        client_sizes=federation.sizes.copy(),
        contributions=c.test if c else None,
        rewards=closing.rewards("test") if c else None,
        best_held=None if held is None or np.isnan(held).all() else held,
        alpha=algorithm.band_alpha,
        bytes_down=state.bytes_down,
        bytes_up=state.bytes_up,
        history=history,
        _about={
            "settings": {field.name: getattr(algorithm, field.name) for field in fields(algorithm)},
            "model": repr(model),
            "data": federation.name,
            "rounds": sim.rounds,
            "seed": sim.options.seed,
            "participation": sim.options.participation,
            "never_drawn": int((~seen).sum()),
        },
        _first=first,
        _last=state,
    )


def _strict(x: Any) -> Any:
    """Plain JSON values: lists for arrays, None for NaN, and a name for anything else."""
    if isinstance(x, np.ndarray | np.generic):
        x = x.tolist()
    if isinstance(x, dict):
        return {key: _strict(value) for key, value in x.items()}
    if isinstance(x, list | tuple):
        return [_strict(value) for value in x]
    if isinstance(x, float) and not math.isfinite(x):
        return None
    return x if isinstance(x, str | int | float | None) else getattr(x, "__name__", repr(x))
