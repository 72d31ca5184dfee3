"""Byzantine clients. Under an attack, a ruined model is the result, and not an error."""

from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

from fedlite.backend import Array, put_beside
from fedlite.checks import Fraction, NonNegative
from fedlite.engine import Part, Replies, Server, Setting


@dataclass(frozen=True)
class Attack(Part):
    """The `share` of the clients attack, the same ones in every round, chosen by the seed."""

    share: Fraction = 0.2

    stage = "attack"

    def objection(self, setting: Setting) -> str | None:
        if self.share and not round(self.share * setting.n_clients):
            return f"that share of {setting.n_clients} clients is nobody"
        return None

    def attackers(self, server: Server) -> Array:
        shuffled = server.rng("attackers", round=0).permutation(server.pool)
        return np.sort(shuffled[: round(self.share * len(shuffled))])

    def note(self, server: Server) -> None:
        server.trace.attackers = self.attackers(server)


@dataclass(frozen=True)
class SignFlip(Attack):
    """Attackers send −`scale`·Δ_i.

    Blanchard, El Mhamdi, Guerraoui and Stainer, "Machine Learning with Adversaries: Byzantine
    Tolerant Gradient Descent", NeurIPS 2017, show that one client can so steer any mean.

    >>> import fedlite as fl
    >>> federation, part = fl.partition(fl.load("digits")), fl.parts.SignFlip(0.2, scale=10)
    >>> next(fl.rounds(fl.FedAvg(), fl.MLP(), federation, parts=[part])).trace.attackers.size
    2
    """

    scale: NonNegative = 1.0

    def send(self, updates: Replies, server: Server) -> None:
        is_attacker = np.isin(updates.ids, self.attackers(server))
        updates.values = updates.values * updates.column(np.where(is_attacker, -self.scale, 1))


@dataclass(frozen=True)
class FreeRide(Attack):
    """Free riders upload noise that looks like an update: Δ_i with a random sign on every entry.

    It has the length of an honest update, in every layer, and no direction. Their contributions
    are still what they could reach alone, so a method that pays by those pays them in full.

    >>> import fedlite as fl
    >>> federation, part = fl.partition(fl.load("digits")), fl.parts.FreeRide(1)
    >>> *_, state = fl.rounds(fl.FedAvg(), fl.Linear(), federation, rounds=9, parts=[part])
    >>> state.evaluate().global_accuracy < 0.3
    True
    """

    def send(self, updates: Replies, server: Server) -> None:
        for k in np.flatnonzero(np.isin(updates.ids, self.attackers(server))):
            rng = server.rng("free ride", updates.ids[k])
            signs = rng.choice(np.array([-1, 1], "int8"), updates.values.shape[1])
            updates.values[k] *= put_beside(signs, updates.values)


@dataclass(frozen=True)
class LabelFlip(Attack):
    """Attackers train honestly, but on the labels y → classes − 1 − y.

    Yin, Chen, Ramchandran and Bartlett, "Byzantine-Robust Distributed Learning: Towards Optimal
    Statistical Rates", ICML 2018.

    >>> import fedlite as fl
    >>> federation, part = fl.partition(fl.load("digits")), fl.parts.LabelFlip(0.2)
    >>> result = fl.run(fl.Local(), fl.Linear(), federation, rounds=9, parts=[part])
    >>> int((result.client_accuracies < 0.1).sum())
    2
    """

    def objection(self, setting: Setting) -> str | None:
        if setting.task == "regression":
            return "a regression has no classes to flip"
        return super().objection(setting)

    def labels(self, y: Array, server: Server) -> Array:
        owners = np.arange(len(server.sizes)).repeat(server.sizes)
        is_flipped = np.isin(owners, self.attackers(server))
        return np.where(is_flipped, server.network.n_outputs - 1 - y, y)


@dataclass(frozen=True)
class Little(Attack):
    """Attackers collude, and all send μ − z·σ: the honest updates' mean and spread, by entry.

    That is close enough to pass for honest. By default z = Φ⁻¹((n − s)/n), where of n clients the
    m attackers need s = ⌊n/2 + 1⌋ − m honest ones beyond them to make a majority.

    Baruch, Baruch and Goldberg, "A Little Is Enough: Circumventing Defenses for Distributed
    Learning", arXiv 1902.06156. Its NeurIPS version has Φ⁻¹((n − m − s)/(n − m)), which is 0, and
    so no attack, for a fifth of 5 or of 10 clients.

    >>> round(Little().deviations(n=50, m=24), 2)
    1.75
    """

    z: NonNegative | None = None

    def send(self, updates: Replies, server: Server) -> None:
        is_attacker = np.isin(updates.ids, self.attackers(server))
        if is_attacker.any() and not is_attacker.all():
            honest = updates.changed(weights=(~is_attacker).astype(float))
            mean = honest.weighted_mean()
            squares = updates.held * (updates.values - mean) ** 2
            variance = honest.changed(values=squares).weighted_mean()
            lie = mean - self.deviations(len(is_attacker), is_attacker.sum()) * np.sqrt(variance)
            updates.values = np.where(
                updates.column(is_attacker), lie * updates.held, updates.values
            )

    def deviations(self, n: int, m: int) -> float:
        """z, for m attackers among n clients."""
        supporters = max(n // 2 + 1 - m, 1)
        return NormalDist().inv_cdf((n - supporters) / n) if self.z is None else self.z
