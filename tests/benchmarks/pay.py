"""What does a client get that stitches, that rides free, or whose labels are noisy?

    python tests/benchmarks/pay.py

It prints the table in docs/methods.md: every method that pays, with its defaults, on digits.
"""

import argparse
import warnings
from dataclasses import dataclass

import numpy as np

import fedlite as fl
from fedlite.parts.attacks import Attack

METHODS = [
    fl.CFFL(),
    fl.CGSV(),
    fl.FedAVE(),
    fl.IAFL(),
    fl.FedSAC(),
    fl.HeteroFL(),
    fl.FedRolex(),
    fl.FederatedDropout(),
    fl.FedRAC(),
    fl.FedRACM(allocation="rolling"),
    fl.FedRACM(),
]


@dataclass(frozen=True)
class NoisyLabels(Attack):
    """Half of these clients' labels are drawn at random."""

    def labels(self, y, server):
        owners = np.arange(len(server.sizes)).repeat(server.sizes)
        rng = server.rng("noisy labels", round=0)
        is_noisy = np.isin(owners, self.attackers(server)) & (rng.random(len(y)) < 0.5)
        return np.where(is_noisy, rng.integers(server.network.n_outputs, size=len(y)), y)


def gains(method, federation, seed):
    """In points: the most by stitching, and the mean over training alone of each kind of client."""
    options = {"rounds": 30, "seed": seed, "fairness": True, "eval_every": 0, "progress": False}
    honest, free, noisy = (
        fl.run(method, fl.MLP(), federation, parts=parts, **options)
        for parts in ([], [fl.parts.FreeRide(0.2)], [NoisyLabels(0.2)])
    )
    chosen = free.state().trace.attackers  # the same two clients under both parts
    stitching = np.nan if honest.stitched is None else max(honest.stitched - honest.rewards)
    over_alone = [(x.rewards - x.contributions)[chosen].mean() for x in (honest, free, noisy)]
    return 100 * np.array([stitching, *over_alone])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, nargs="+", default=[303, 304, 305])
    seeds = parser.parse_args().seeds
    warnings.simplefilter("ignore")
    digits = fl.load("digits")
    federations = {seed: fl.partition(digits, fl.Dirichlet(0.5), seed=seed) for seed in seeds}
    print("| Method | Stitching | Honest | Free rider | Noisy labels |\n|---|---|---|---|---|")
    for method in METHODS:
        means = np.mean([gains(method, federations[seed], seed) for seed in seeds], axis=0)
        cells = ["" if np.isnan(x) else f"{x:+.1f}".replace("-", "−") for x in means]
        print(f"| {method.label} | {' | '.join(cells)} |", flush=True)
