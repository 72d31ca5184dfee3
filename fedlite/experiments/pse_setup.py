"""The scenes, the network and the settings of PSE's experiments. The paper gives only scenes."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from fedlite import algorithms as methods
from fedlite.checks import FedliteError
from fedlite.data.splits import ClassesPerClient
from fedlite.experiments.protocol import Methods, Protocol, Tries
from fedlite.experiments.trial import Scene
from fedlite.nn import CNN, MLP

ROWS = 19_200  # training rows over all clients, at most
FEW = 96  # a client with fewer rows repeats them, so that it still takes enough steps


def tries(rounds: int, repeats: int = 1) -> Tries:
    """Three for each method, one of them its authors' own. Local tries step sizes."""
    sgd: dict[str, Any] = {"lr": 0.05, "momentum": 0.5, "epochs": 3 * repeats}
    personal: dict[str, Any] = {"personal_lr": 0.01, "personal_epochs": 2 * repeats}
    tuning: list[dict[str, Any]] = [
        {"scope": scope, "ft_epochs": epochs * repeats, "ft_lr": lr}
        for scope, epochs, lr in (("head", 10, 0.01), ("head", 10, 0.002), ("all", 3, 0.01))
    ]
    papers: dict[str, Any] = sgd | {"warm_start": False}  # every client has the initial weights
    pse = methods.PSE(**sgd, **personal)
    return {
        "Local": [replace(methods.Local(**sgd), lr=lr) for lr in (0.01, 0.025, 0.05)],
        "FedAvg+FT": [methods.FedAvgFT(**sgd, **ft) for ft in tuning],
        "FedProx+FT": [
            methods.FedProxFT(**sgd, **tuning[k], mu=mu)
            for k, mu in ((0, 0.1), (0, 0.01), (2, 0.01))
        ],
        # Without clipping, SCAFFOLD diverges at this step size when so few take part.
        "SCAFFOLD+FT": [methods.SCAFFOLDFT(**sgd, **ft, clip=2) for ft in tuning],
        "Fed-MTL": [methods.FedMTL(**papers, lam=lam) for lam in (None, 0.003, 0.03)],
        "LG-Fed": [
            methods.LGFed(**papers, warmup_rounds=k * rounds // 4, refit=refit)
            for k, refit in ((0, False), (1, False), (2, True))
        ],
        "L2GD": [methods.L2GD(**sgd, lam=lam) for lam in (0.5, 3, 15)],
        "APFL": [
            methods.APFL(**papers, alpha=alpha, adaptive=adaptive)
            for alpha, adaptive in ((0.75, False), (0.25, False), (0.5, True))
        ],
        "Ditto": [
            methods.Ditto(**papers),
            *(methods.Ditto(**papers, **personal, start=None, refit=True, lam=x) for x in (0.1, 1)),
        ],
        "FedRep": [
            methods.FedRep(**papers, head_epochs=epochs * repeats, refit=refit)
            for epochs, refit in ((10, False), (10, True), (3, True))
        ],
        "PSE": [pse, replace(pse, test_rule="global"), replace(pse, personal_lr=0.003)],
    }


class Setup:
    def __init__(self, protocol: Protocol, known: Sequence[str], scenes: Sequence[str]) -> None:
        self.protocol = protocol.with_defaults("fashion-mnist", rounds=60)
        names = protocol.choose_scenes(known, scenes)
        self.data = self.protocol.about
        self.images = len(self.data.shape) == 3
        if not all(name.startswith("label") for name in names):
            self.need_images("a modality shift")
        self.scenes = {name: self._scene(name) for name in names}

    def need_images(self, what: str) -> None:
        if not self.images:
            raise FedliteError(
                f"{what} needs images, but the rows of {self.data.name} have the shape "
                f"{tuple(self.data.shape)}: choose other data, or the recipe pse-table2"
            )

    def tries(self, scene: Scene) -> Tries:
        rows = self.data.rarest * self.data.classes / scene.clients  # classes are dealt evenly
        return tries(scene.rounds, repeats=1 if self.protocol.quick else math.ceil(FEW / rows))

    def tuned(self, scene: Scene, *names: str) -> Methods:
        """These methods, or all, each with the best of its tries in this scene."""
        own = self.tries(scene)
        return self.protocol.tune("pse", scene, {name: own[name] for name in names or own})

    def _scene(self, name: str) -> Scene:
        """SHIFT:CLIENTS:CLASSES, with fewer of either if the data is too small for them."""
        (shift, clients, classes), quick = name.split(":"), self.protocol.quick
        n = min(int(clients), 4 if quick else max(2, self.data.rows // 50))
        k = min(int(classes), self.data.classes)
        return Scene(
            heading=f"{self.data.name}, {shift} ({n}, {k})",
            split=ClassesPerClient(k),
            clients=n,
            model=MLP() if not self.images else CNN((4,), (16,)) if quick else CNN(),
            rounds=self.protocol.rounds or 1,
            participation=0.5 if quick else 0.1,
            rows_per_client=32 if quick else ROWS // n,
            shift=None if shift == "label" else shift,
        )
