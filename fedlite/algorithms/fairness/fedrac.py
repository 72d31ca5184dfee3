"""FedRAC: rolling submodel allocation."""

import math
from dataclasses import dataclass
from typing import ClassVar, Literal

import numpy as np

from fedlite.backend import Array
from fedlite.checks import Count, FedliteError, Fraction, NonNegative
from fedlite.engine import Algorithm, Message, Replies, Server
from fedlite.metrics import upper_bounds
from fedlite.nn.submodel import Submodel

ROUGH_ROWS = 1000  # of V


@dataclass(frozen=True, kw_only=True)
class FedRAC(Algorithm):
    """Pay each client with a submodel whose accuracy matches its contribution c_i.

    In each round the server ranks the units, least used first, so that all of them get trained.
    It measures the accuracy a_k on V of `rungs` nested prefixes of that ranking, up to the whole
    model's A, and picks each client's rung by a target accuracy r_i, its `reputation`:

        paper       r_i = c_i + A·(1 − λ_t)·q_i     the largest rung with a_k ≤ r_i
                    q_i = exp(β·(c_i − max c)),  λ_t = λ·(1 − 1/ln(0.3·t + 3))
        fixed       r_i = A·q_i                     the ablation "without reputation"
        calibrated  r_i = max(c_i, A·((1 − α/2)·c_i/max c + α/2))     the nearest rung

    λ is `warmup_lam` for the share `warmup` of the rounds, and then `lam`. The calibrated rule is
    ours, not the paper's: it needs no β or λ, and leaves the α band only if no rung is inside it.
    The ablation "without allocation" is `allocation="random"`. Each weight becomes the plain mean
    over its holders.

    Wang, Fu, Du, Yuan, Liu, Liao, Wang and Wang, "FedRAC: Rolling Submodel Allocation for
    Collaborative Fairness in Federated Learning", CVPR 2026. The formulas follow what the authors'
    code does; docs/methods.md lists where we differ.

    >>> import fedlite as fl
    >>> federation = fl.partition(fl.load("digits"), fl.PowerLaw(), n_clients=5)
    >>> result = fl.run(fl.FedRAC(reputation="calibrated"), fl.MLP(), federation, rounds=20)
    >>> submodels = result.state(15).trace.submodels
    >>> submodels[0] < submodels[4]
    True
    """

    reputation: Literal["paper", "calibrated", "fixed"] = "paper"
    allocation: Literal["rolling", "random"] = "rolling"
    beta: NonNegative = 10.0
    lam: NonNegative = 0.95
    warmup: Fraction = 0.1
    warmup_lam: NonNegative = 0.2
    alpha: Fraction = 0.5
    rungs: Count = 50

    needs_contributions: ClassVar[bool] = True

    @property
    def label(self) -> str:
        return self._label_with("reputation", "allocation")

    @property
    def band_alpha(self) -> float:
        return self.alpha

    def setup(self, server: Server) -> None:
        if not server.model.widths:
            raise FedliteError("FedRAC shares out hidden units, so it needs an MLP or a CNN")
        server.state.counts = [np.zeros(width, int) for width in server.model.widths]

    def assign(self, server: Server) -> list[Message]:
        counts = server.state.counts
        ranking = [np.argsort(count, kind="stable") for count in counts]
        submodels = self._allocate(server, ranking)
        if self.allocation == "random":
            for i, submodel in submodels.items():
                rng = server.rng("units", i)
                submodels[i] = prefix(
                    [rng.permutation(units) for units in ranking], submodel.widths
                )
        for submodel in submodels.values():
            for count, units in zip(counts, submodel):
                count[units] += 1
        vars(server.trace).update(ranking=ranking, submodels=submodels, counts=counts)
        return [Message(submodel, w=server.w) for submodel in submodels.values()]

    def aggregate(self, server: Server, replies: Replies) -> None:
        server.w = replies.mean("w", unheld=server.w)

    def _allocate(self, server: Server, ranking: list[Array]) -> dict[int, Submodel]:
        """Each drawn client's rung of the ladder. In round 1 it is the whole model."""
        c = np.asarray(server.contributions)
        ladder, a = self._ladder(server, ranking)
        targets, rungs = self._choose(server, c, a)
        if server.round == 1:
            rungs[:] = len(a) - 1
        vars(server.trace).update(
            ladder=ladder, accuracies=a, contributions=c, targets=targets, rungs=rungs
        )
        return {i: ladder[rungs[i]] for i in server.drawn.tolist()}

    def _ladder(self, server: Server, ranking: list[Array]) -> tuple[list[Submodel], Array]:
        """Rung k of K keeps the first ⌈k·width/K⌉ units of each layer."""
        widths, K = server.model.widths, self.rungs
        if self.reputation == "calibrated" and server.closing:
            K = max(widths)
        ladder = [prefix(ranking, [math.ceil(k * n / K) for n in widths]) for k in range(1, K + 1)]
        return ladder, server.accuracies(ladder, self._rows(server))

    def _rows(self, server: Server) -> int | None:
        """The calibrated rule measures roughly while training, and on all of V for the pay."""
        return ROUGH_ROWS if self.reputation == "calibrated" and not server.closing else None

    def _choose(self, server: Server, c: Array, a: Array) -> tuple[Array, Array]:
        targets = self._targets(c, a[-1], server.round, server.rounds)
        return targets, self._rungs(c, a, targets, nearest=self.reputation == "calibrated")

    def _targets(self, c: Array, A: float, t: int, rounds: int) -> Array:
        if self.reputation == "calibrated":
            a = self.alpha / 2
            return np.maximum(c, A * ((1 - a) * c / (c.max() or 1) + a))
        q = np.exp(self.beta * (c - c.max()))
        if self.reputation == "fixed":
            return A * q
        lam = self.warmup_lam if t <= self.warmup * rounds else self.lam
        lam_t = lam * (1 - 1 / math.log(0.3 * t + 3))
        return c + A * (1 - lam_t) * q

    def _rungs(self, c: Array, accuracies: Array, targets: Array, nearest: bool) -> Array:
        """Each client's rung, from 0. It never falls as c rises, and the top client gets all."""
        rungs, rung = np.zeros(len(c), int), 0
        upper = upper_bounds(c, np.full_like(c, accuracies[-1]), self.alpha)
        for i in np.argsort(c, kind="stable"):
            a = accuracies[rung:]
            if nearest:
                outside = (a <= c[i]) | (a > upper[i])
                rung += int((np.abs(a - targets[i]) + outside).argmin())
            else:
                rung += int(np.flatnonzero(a <= targets[i]).max(initial=0))
            rungs[i] = rung
        return np.where(c == c.max(), len(accuracies) - 1, rungs)


def prefix(ranking: list[Array], widths: list[int] | tuple[int, ...]) -> Submodel:
    """The first units of each layer's ranking."""
    return Submodel(units[:width] for units, width in zip(ranking, widths))
