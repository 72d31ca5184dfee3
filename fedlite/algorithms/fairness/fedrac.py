"""FedRAC: rolling submodel allocation."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, ClassVar, Literal

import numpy as np

from fedlite.algorithms.fairness import fedrac_rules as rules
from fedlite.backend import Array
from fedlite.checks import FedliteError, Fraction, NonNegative, Steps
from fedlite.engine import Algorithm, Message, Replies, Server
from fedlite.nn import Submodel

ROUGH_ROWS = 1000  # of V


@dataclass(frozen=True, kw_only=True)
class FedRAC(Algorithm):
    """Pay each client with a submodel whose accuracy matches its contribution c_i.

    In each round the server ranks the units, least used first, so that all of them get trained.
    It measures the accuracy a_k on V of a ladder of nested prefixes of that ranking, up to the
    whole model's A. Each client gets a rung by its target accuracy r_i, and each weight then
    becomes the plain mean over its holders.

        r_i = c_i + A·(1 − λ_t)·exp(β·(c_i − max c))        λ_t = λ·(1 − 1/ln(0.3·t + 3))

    The authors tune β and λ for each data set. By default we take β = 1, fit λ in each round
    (`lam="fitted"`), and hand out the rung nearest to r_i inside the client's α band. A small V
    misjudges rungs, so rewards go by smoothed accuracies, and keep off the band's edges. Give
    `beta` or `lam` a number for the authors' own rule: the largest rung with a_k ≤ r_i.

    `rungs` is the ladder's length. `reputation` chooses among the rules for r_i, which stand
    in fedrac_rules.py. λ is `warmup_lam` for the first share `warmup` of the rounds.
    The ablation "without allocation" is `allocation="random"`.

    Wang, Fu, Du, Yuan, Liu, Liao, Wang and Wang, "FedRAC: Rolling Submodel Allocation for
    Collaborative Fairness in Federated Learning", CVPR 2026. The formulas follow what the authors'
    code does; docs/methods.md lists where we differ.

    >>> import fedlite as fl
    >>> federation = fl.partition(fl.load("digits"), fl.PowerLaw(), n_clients=5)
    >>> result = fl.run(fl.FedRAC(), fl.MLP(), federation, rounds=20)
    >>> submodels = result.state(15).trace.submodels
    >>> submodels[0] < submodels[4]
    True
    """

    reputation: Literal["paper", "calibrated", "fixed"] = "paper"
    allocation: Literal["rolling", "random"] = "rolling"
    beta: NonNegative | None = None
    lam: NonNegative | Literal["fitted"] | None = None
    warmup: Fraction = 0.1
    warmup_lam: NonNegative = 0.2
    alpha: Fraction = 0.5
    rungs: Steps = 50

    needs_contributions: ClassVar[bool] = True
    sends_submodels = True
    _variants = ("reputation", "allocation")

    @property
    def band_alpha(self) -> float:
        return self.alpha

    def _defaults(self, task: str) -> dict[str, Any]:
        neither_is_given = self.beta is None and self.lam is None
        if self.lam == "fitted" or (self.reputation == "paper" and neither_is_given):
            return super()._defaults(task) | {"beta": 1.0, "lam": "fitted"}
        return super()._defaults(task) | {"beta": 10.0, "lam": 0.95}  # the authors' for ResNet

    @property
    def _aims_at_band(self) -> bool:
        """Whether the targets are ours, which are made to lie inside the α band."""
        is_fitted = self.reputation == "paper" and self.lam == "fitted"
        return is_fitted or self.reputation == "calibrated"

    def setup(self, server: Server) -> None:
        if not server.network.widths:
            raise FedliteError("FedRAC shares out hidden units, so it needs an MLP or a CNN")
        server.state.counts = [np.zeros(width, int) for width in server.network.widths]

    def assign(self, server: Server) -> list[Message]:
        counts = server.state.counts
        ranking = [np.argsort(count, kind="stable") for count in counts]
        submodels = self._allocate(server, ranking)
        for submodel in submodels.values():
            for count, units in zip(counts, submodel):
                count[units] += 1
        vars(server.trace).update(ranking=ranking, submodels=submodels, counts=counts)
        return [Message(submodel, w=self._offered(server)) for submodel in submodels.values()]

    def aggregate(self, server: Server, replies: Replies) -> None:
        server.w = replies.mean("w", unheld=server.w)

    def _allocate(self, server: Server, ranking: list[Array]) -> dict[int, Submodel]:
        """Each drawn client's rung of the ladder. In round 1 it is the whole model."""
        length, rows = self._precision(server)
        ladder = server.trace.ladder = nested_submodels(ranking, length)
        a = server.accuracies(ladder, rows, w=self._offered(server))
        c = np.asarray(server.contributions)
        targets, chosen = self._choose(server, c, a)
        if server.round == 1:
            chosen[:] = length - 1
        vars(server.trace).update(accuracies=a, contributions=c, targets=targets, rungs=chosen)
        submodels = {i: ladder[chosen[i]] for i in server.drawn.tolist()}
        return at_random(server, ranking, submodels) if self.allocation == "random" else submodels

    def _offered(self, server: Server) -> Array:
        """The weights that submodels are cut from."""
        return server.w

    def _precision(self, server: Server) -> tuple[int, int | None]:
        """How many rungs the ladder has, and how many rows of V measure them (None: all).

        To land inside a narrow band, the final ladder has a rung for each unit.
        """
        if not self._aims_at_band:
            return self.rungs, None
        return (max(server.network.widths), None) if server.closing else (self.rungs, ROUGH_ROWS)

    def _choose(self, server: Server, c: Array, a: Array) -> tuple[Array, Array]:
        """Each client's target, and the number of its rung."""
        targets = self._targets(server, c, A=a[-1])
        if not self._aims_at_band:
            return targets, rules.largest_under(c, a, targets)
        if self.reputation == "paper" and server.closing:
            a = server.smoothed_accuracies(server.trace.ladder)
            n_rows = len(server.validation[1])
            aims = rules.with_margins(targets, c, a[-1], self.alpha, n_rows)
            return targets, rules.nearest_in_band(c, a, aims, alpha=self.alpha)
        return targets, rules.nearest_in_band(c, a, targets, alpha=self.alpha)

    def _targets(self, server: Server, c: Array, A: float) -> Array:
        if self.reputation == "calibrated":
            return rules.calibrated_targets(c, A, alpha=self.alpha)
        assert self.beta is not None and self.lam is not None  # a run fills them in
        if self.reputation == "fixed":
            return rules.fixed_targets(c, A, beta=self.beta)
        if server.round <= self.warmup * server.rounds:
            lam = self.warmup_lam
        elif self.lam == "fitted":
            lam = rules.fitted_lam(c, A, last=server.rounds + 1)  # rewards come after round T
        else:
            lam = self.lam
        return rules.paper_targets(c, A, t=server.round, beta=self.beta, lam=lam)


def at_random(
    server: Server, ranking: list[Array], submodels: dict[int, Submodel]
) -> dict[int, Submodel]:
    """The ablation "without allocation": each client gets as many units, but any."""
    shuffled = {i: map(server.rng("units", i).permutation, ranking) for i in submodels}
    return {i: prefix(shuffled[i], submodel.widths) for i, submodel in submodels.items()}


def nested_submodels(ranking: list[Array], K: int) -> list[Submodel]:
    """The ladder: rung k of K keeps the first ⌈k·width/K⌉ units of each layer's ranking."""
    return [
        prefix(ranking, [math.ceil(k * len(units) / K) for units in ranking])
        for k in range(1, K + 1)
    ]


def prefix(ranking: Iterable[Array], widths: Iterable[int]) -> Submodel:
    """The first units of each layer's ranking."""
    return Submodel(units[:width] for units, width in zip(ranking, widths))
