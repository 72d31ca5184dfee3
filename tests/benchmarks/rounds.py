"""Whole rounds in fedlite, against lean PyTorch loops that do the same work.

    python tests/benchmarks/rounds.py [--best | --gpu] [names from JOBS]

Batch 32, float32, synthetic rows. All sides start from the same weights and take turns round by
round. The script stops unless they begin with the same logits, and reach the same accuracy.
"""

import multiprocessing
import statistics
import sys
import time
from functools import partial

import instructions  # noqa: F401
import numpy as np
import peers
import torch
from threadpoolctl import threadpool_info, threadpool_limits

import fedlite as fl
from fedlite.backend import gpu_name

GPU = "--gpu" in sys.argv
SGD = {"lr": peers.LR, "batch_size": peers.BATCH, "momentum": 0}
LARGE, SMALL, IMAGE = fl.MLP((200, 200)), fl.MLP((64, 64)), (3, 28, 28)
PSE = partial(fl.PSE, start=1, personal_lr=peers.LR)
FEDRAC = partial(fl.FedRAC, beta=10, lam=0.95, rungs=50, warmup=0)  # the authors' rule
JOBS = {  # method, peer, model, row shape, clients, steps, rounds timed
    "mlp": (fl.FedAvg, peers.FedAvg, LARGE, (784,), 10, 20, 20),
    "small": (fl.FedAvg, peers.FedAvg, SMALL, (64,), 100, 5, 20),
    "vmap": (fl.FedAvg, peers.Batched, SMALL, (64,), 100, 5, 20),
    "fedrac": (FEDRAC, peers.FedRAC, LARGE, (784,), 10, 5, 10),
    "cnn": (fl.FedAvg, peers.FedAvg, fl.CNN(), IMAGE, 20, 10, 10),
    "pse": (PSE, peers.PSE, fl.CNN(), IMAGE, 20, 10, 6),
    "resnet": (fl.FedAvg, peers.ResNet, fl.ResNet(16), (3, 32, 32), 4, 2, 6),
    "cnn100": (fl.FedAvg, peers.FedAvg, fl.CNN(), IMAGE, 100, 10, 10),
    "vmap100": (fl.FedAvg, peers.Batched, fl.CNN(), IMAGE, 100, 10, 10),
}
FOR_A_GPU = "cnn100", "vmap100"  # a CPU runs these only if it is asked to


def deal(name, shape, n_clients, steps):
    """Noise round a centre for each class. For FedRAC, so many rows that V has 6,000."""
    rng = np.random.default_rng(0)
    n = 60_000 if name == "fedrac" else n_clients * steps * peers.BATCH * 10 // 9 + 9
    y, centers = rng.integers(10, size=n + 1000), rng.standard_normal((10, *shape), "f4")
    X = rng.standard_normal((len(y), *shape), "f4") + (0.2 if shape == (784,) else 0.5) * centers[y]
    data = fl.Dataset(X[:n], y[:n], X[n:], y[n:])
    if name == "fedrac":
        return fl.partition(data, fl.PowerLaw(rows=20_000), n_clients, scale=False)
    return fl.partition(data, n_clients=n_clients, rows_per_client=steps * peers.BATCH, scale=False)


def products(network):
    """Each dense layer's and convolution's operations for one row, forwards."""
    return [
        2 * network.length(node.weights[0].axes) * network.length(node.output[1:])
        for node in network.nodes
        if isinstance(node.layer, fl.nn.Dense | fl.nn.Conv)
    ]


def operations(name, state, n_clients, steps):
    """In a round's matrix products. The data needs no gradient, and the ladder shares its sums."""

    def training(network):
        return steps * peers.BATCH * (3 * sum(products(network)) - products(network)[0])

    network = state.network
    if name == "fedrac":
        paid = [part.narrow(network) for part in state.trace.submodels.values()]
        last_layers = [products(rung.narrow(network))[-1] for rung in state.trace.ladder]
        return sum(map(training, paid)) + 6000 * (sum(products(network)[:-1]) + sum(last_layers))
    survey = steps * peers.BATCH * (2 * sum(products(network)) - products(network)[0])
    return n_clients * (2 * (training(network) + survey) if name == "pse" else training(network))


def timed(call):
    time.sleep(0.02)  # until the other side's threads have stopped spinning
    start = time.perf_counter()
    call()
    if GPU:
        torch.cuda.synchronize()
    return time.perf_counter() - start


def product_rate(square, threads):
    with threadpool_limits(threads, user_api="blas"):
        return 2 * len(square) ** 3 / min(timed(lambda: square @ square) for _ in range(8))


def compare(name, threads, rate):
    method, peer, model, shape, n_clients, steps, rounds = JOBS[name]
    data = deal(name, shape, n_clients, steps)
    options = {"contributions": np.linspace(0.3, 0.6, n_clients)} if name == "fedrac" else {}
    options |= {"rounds": rounds + 1, "threads": threads, "progress": False}
    play = partial(fl.rounds, method(local_steps=steps, **SGD), model, data, **options)
    ours = play(device="gpu" if GPU else "cpu")
    states = [next(ours)]
    others = [peer(states[0], data, "cuda" if GPU else "cpu")]
    few, first = data.test.X[:8], states[0]
    logits = others[0].logits(others[0].params(), others[0].rows(data.test)[0][:8]).cpu()
    np.testing.assert_allclose(first.network.logits(first.w, few), logits, atol=1e-2)
    if threads > 1:
        others.append(peer(states[0], data, "cpu").fork(threads))

    def our_round():
        states[0] = next(ours)

    times = []
    for t in range(rounds):
        times.append([timed(side) for side in (our_round, *(other.round for other in others))])
        if name == "fedrac" and t == 0:  # the same weights, so the same ladder
            for other in others:
                np.testing.assert_allclose(states[0].trace.accuracies, other.ladder, atol=1e-3)
    for child in multiprocessing.active_children():
        child.terminate()

    (state,) = states
    accuracy = state.network.accuracy(state.w, data.test.X, data.test.y)
    for other in others:
        np.testing.assert_allclose(accuracy, other.accuracy(data.test), atol=0.05)
    own, *theirs = map(statistics.median, zip(*times))
    line = f"{name:6} {1e3 * own:7.1f} ms  times faster than PyTorch {theirs[0] / own:5.2f}"
    line += "".join(f"  than its processes {each / own:5.2f}" for each in theirs[1:])
    if GPU:
        on_cpu = play()
        _, *times = (timed(partial(next, on_cpu)) for _ in range(4))
        line += f"  than NumPy {statistics.median(times) / own:.1f}"
    else:
        line += f"  {operations(name, state, n_clients, steps) / own / rate:4.0%} of the rate"
    print(f"{line}  accuracy {accuracy:.2f}", flush=True)


def on_the_gpu(names):
    print(f"{gpu_name()}, PyTorch {torch.__version__}")
    torch.backends.cudnn.allow_tf32 = False  # whole float32, as in CuPy
    torch.backends.cudnn.benchmark = True
    for name in names:
        compare(name, threads=1, rate=None)


def on_the_cpu(names):
    kernels = {i["architecture"] for i in threadpool_info() if "architecture" in i}
    print(f"NumPy {np.__version__}, with the BLAS kernel {', '.join(kernels)}")
    print(f"PyTorch {torch.__version__}, with {torch.backends.cpu.get_cpu_capability()}")
    square = np.ones((1500, 1500), "f4")
    for threads in 1, 2:
        torch.set_num_threads(threads)
        rate = product_rate(square, threads)
        theirs = product_rate(torch.tensor(square), threads)
        print(f"{threads} thread(s); GFLOP/s: NumPy {rate / 1e9:.0f}, PyTorch {theirs / 1e9:.0f}")
        for name in names:
            compare(name, threads, rate)


if __name__ == "__main__":
    torch.manual_seed(0)
    asked = [name for name in sys.argv[1:] if name in JOBS]
    if GPU:
        on_the_gpu(asked or JOBS)
    else:
        on_the_cpu(asked or [name for name in JOBS if name not in FOR_A_GPU])
