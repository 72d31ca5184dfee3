"""The scenes, the network and the settings of FedRAC's experiments."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from fedlite.algorithms import CFFL, CGSV, IAFL, FedAVE, FedAvg, FedRAC, FedRACM, FedSAC
from fedlite.data.splits import ClassImbalance, DirichletMix, PowerLaw
from fedlite.experiments.protocol import Methods, Protocol, Runs, Tries
from fedlite.experiments.trial import Scene
from fedlite.nn import MLP

HEADINGS = {"pow": "POW", "cla": "CLA", "mix:3": "DIR(3)", "mix:7": "DIR(7)"}
OURS = "FedRAC-M (ours)"

# All methods train alike, so that all are judged against the same contributions.
SGD: dict[str, Any] = {"lr": 0.03, "batch_size": 32, "local_steps": 20, "schedule": "late-linear"}
# The authors' beta and lambda, for the variants of FedRAC that are not tuned over them.
AUTHORS: dict[str, Any] = {"beta": 10.0, "lam": 0.95}
FALLING: dict[str, Any] = {"gamma_schedule": "late-linear"}


def tries(training: dict[str, Any], factors: tuple[float, ...] | None = None) -> Tries:
    """Four for each method. The first is its authors' own, as far as that is known."""
    given: dict[str, Any] = training | {"worth": "given"}
    fedave = FedAVE(**given, loss_batches=16, loss_batch_size=16)
    return {
        "FedAvg": [
            *(FedAvg(**training, reward_steps=steps, reward_clip=1) for steps in (1, 5, 10)),
            FedAvg(**training),
        ],
        "CFFL": [
            CFFL(**given, bound=bound, theta=theta, tame=False, factors=factors)
            for bound, theta in ((0.01, 1), (0.01, 0.1), (0.003, 1), (0.001, 1))
        ],
        "CGSV": [
            CGSV(**given, gamma=0.15),
            CGSV(**given, **FALLING, gamma=2),
            *(CGSV(**given, **FALLING, gamma=gamma, weighting="size") for gamma in (1, 2)),
        ],
        "FedAVE": [fedave, *(replace(fedave, **FALLING, gamma=gamma) for gamma in (0.5, 1, 2))],
        "IAFL": [
            IAFL(**given, kappa=kappa, recovery=recovery)
            for kappa, recovery in ((0, 0), (0, 0.02), (0.25, 0), (0.5, 0))
        ],
        "FedSAC": [
            FedSAC(**training, beta=beta, every=every, validation_rows=1000)
            for beta, every in ((80, 10), (30, 10), (5, 10), (40, 20))
        ],
        "FedRAC": [
            FedRAC(**training, beta=beta, lam=lam, rungs=rungs)
            for beta, lam, rungs in ((10, 0.95, 50), (5, 1.1, 50), (10, 1.25, 200), (2, 1.25, 50))
        ],
        OURS: [
            FedRACM(**training, **AUTHORS, server_lr=lr, server_decay=decay)
            for lr, decay in ((2, 0.02), (1.25, 0.04), (2, 0.04), (3.5, 0.04))
        ],
    }


class Setup:
    def __init__(
        self, protocol: Protocol, scenes: Sequence[str] = tuple(HEADINGS), seeds: int = 3
    ) -> None:
        self.protocol = protocol.with_defaults("cifar10", rounds=80, seeds=seeds)
        self.scenes = [self._scene(name) for name in protocol.choose_scenes(HEADINGS, scenes)]

    def tries(self, scene: Scene) -> Tries:
        """Under CLA, CFFL's authors weigh a client by its share of the classes."""
        n = self.protocol.about.classes
        shares = tuple(round((1 + i * (n - 1) // 9) / n, 4) for i in range(10))
        return tries(SGD, factors=shares if isinstance(scene.split, ClassImbalance) else None)

    def tuned(self, scene: Scene, *names: str) -> Methods:
        """These methods, or all, each with the best of its tries in this scene."""
        own = self.tries(scene)
        return self.protocol.tune("fedrac", scene, {name: own[name] for name in names or own})

    def run_tuned(self, file: str, *names: str) -> dict[str, Runs]:
        """Their runs, by the scene's heading."""
        return {x.heading: self.protocol.run(file, x, self.tuned(x, *names)) for x in self.scenes}

    def _scene(self, name: str) -> Scene:
        splits = {
            "pow": PowerLaw(rows=20_000 if self.protocol.about.rows >= 30_000 else None),
            "cla": ClassImbalance(share_rows=True),
            "mix:3": DirichletMix(3),
            "mix:7": DirichletMix(7),
        }
        return Scene(
            heading=HEADINGS[name],
            split=splits[name],
            clients=10,
            model=MLP((16, 16) if self.protocol.quick else (200, 200)),
            rounds=self.protocol.rounds or 1,
            fairness=True,
            points=4,
        )
