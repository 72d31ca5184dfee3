"""`fedlite gpu`: a Markdown table of whether a GPU gives the CPU's results, and how much faster."""

import time
from collections.abc import Iterator
from functools import partial

import numpy as np

import fedlite as fl
from fedlite.algorithms import METHODS
from fedlite.backend import Array, get, gpu_name
from fedlite.parts import PARTS
from fedlite.runs.state import State
from fedlite.threads import cores

TOLERANCE = 1e-8  # between the two devices' weights, in float64
TINY = {"MLP": fl.MLP((8, 6)), "CNN": fl.CNN((2, 3), (5,)), "ResNet": fl.ResNet(2, (1, 1))}
FULL = {"MLP": fl.MLP((200, 200)), "CNN": fl.CNN(), "ResNet": fl.ResNet(16)}


def gpu(quick: bool = False) -> int:
    """Check every method and part on a GPU against the CPU, and time both."""
    print(f"{gpu_name()}, against {cores()} CPU core(s) with NumPy {np.__version__}\n")
    print(
        "| Method | Model | Largest difference | CPU round (ms) | GPU round (ms) | Times faster |"
    )
    print("|---|---|---|---|---|---|")
    digits = fl.partition(fl.load("digits"), fl.PowerLaw(rows=200), n_clients=5)
    images = digits if quick else _images()
    jobs: list[tuple[fl.Algorithm, str, list[fl.Part]]] = [
        (kind(), model, [])
        for name, kind in METHODS.items()
        for model in (TINY if name in ("fedavg", "pse") else ["MLP", "CNN"])
    ]
    jobs += [(fl.FedAvg(), "MLP", [kind()]) for kind in PARTS.values()]
    status = 0
    for method, model, parts in jobs:
        play = partial(fl.rounds, method, rounds=3, parts=parts)
        checked = partial(play, TINY[model], digits, dtype="float64")
        given = np.linspace(0.2, 0.5, images.n_clients) if method.needs_contributions else None
        timed = partial(play, (TINY if quick else FULL)[model], images, contributions=given)
        try:
            difference = abs(
                _weights(checked(device="cpu")) - _weights(checked(device="gpu"))
            ).max()
            cpu = _milliseconds(timed(device="cpu"))
            gpu = _milliseconds(timed(device="gpu"))
            cells = f"{difference:.0e} | {cpu:,.0f} | {gpu:,.0f} | {cpu / gpu:.1f}"
        except Exception as error:
            difference = np.inf
            cells = f"{type(error).__name__}: {' '.join(str(error).split())[:200]} | | |"
        if not difference <= TOLERANCE:  # NaN fails too
            cells += " FAILED"
            status = 1
        label = " with ".join([method.label, *(type(part).__name__ for part in parts)])
        print(f"| {label} | {model} | {cells} |", flush=True)
    return status


def _images() -> fl.Federation:
    """Twenty clients with 160 made-up examples each, of CIFAR's shape."""
    rng = np.random.default_rng(0)
    y = rng.integers(10, size=4600)
    centers = rng.normal(size=(10, 3, 32, 32)) / 5
    X = rng.normal(centers[y]).astype("float32")
    return fl.partition(fl.Dataset(X, y), n_clients=20, rows_per_client=160)


def _weights(states: Iterator[State]) -> Array:
    """The global weights and those of each of the five clients, after the last round."""
    *_, last = states
    return np.concatenate([last.w, *(last.client_model(i).w for i in range(5))])


def _milliseconds(states: Iterator[State]) -> float:
    """The time of the third round. The first two compile."""
    ends = []
    for state in states:
        get(state._last.server.w[:1])  # which waits until a GPU has done the round
        ends.append(time.perf_counter())
    return 1e3 * (ends[2] - ends[1])
