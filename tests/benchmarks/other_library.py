"""The same FedAvg job in fedlite and in fluke: time and peak memory, from process start to result.

    python3 -m venv peer
    peer/bin/pip install torch==2.13.0 --index-url https://download.pytorch.org/whl/cpu
    peer/bin/pip install --no-deps fluke-fl==0.8.1
    peer/bin/pip install torchmetrics scikit-learn seaborn rich psutil diskcache omegaconf cerberus
    python tests/benchmarks/other_library.py peer/bin/python

Fashion-MNIST, 10 IID clients of 1,000 rows, MLP 784-200-200-10, plain SGD at batch 32, one epoch a
round, one evaluation at the end, one thread. The sides share rows, split, scaling and the rule for
the first weights, but not random draws. Each runs one round untimed first, to warm the file cache.
The script fails if the accuracies are over two points apart. It needs a Unix.

fluke gets a CPU build of PyTorch, and none of the packages behind its downloads and remote loggers,
which this job does not use. pip warns that they are missing.
"""

# Libraries are imported inside the functions: each side has its own environment, and the parent
# must stay small, because on Linux a child's peak RSS starts from its parent's.

import argparse
import json
import os
import resource
import subprocess
import sys
import tempfile
import time

N, ROWS, BATCH, WIDTH, LR = 10, 1000, 32, 200, 0.05
ONE_THREAD = {f"{name}_NUM_THREADS": "1" for name in ("OMP", "OPENBLAS", "MKL")}
ONE_THREAD["VECLIB_MAXIMUM_THREADS"] = "1"


def prepare(path, rounds):
    import numpy as np

    import fedlite as fl

    data, n = fl.load("fashion-mnist"), N * ROWS * 10 // 9  # fedlite sets a tenth aside
    arrays = {"X": data.X[:n], "y": data.y[:n], "X_test": data.X_test, "y_test": data.y_test}
    federation = fl.partition(fl.Dataset(**arrays), fl.IID(), N, seed=0)
    assert federation.sizes.tolist() == [ROWS] * N
    clients = federation.train.origin.reshape(N, ROWS)
    np.savez(path, **arrays, clients=clients, **federation.scaler._asdict())
    return {}


def in_fedlite(path, rounds):
    import numpy as np

    import fedlite as fl

    imported, file = time.time(), np.load(path)
    data = fl.Dataset(file["X"], file["y"], file["X_test"], file["y_test"])
    federation = fl.partition(data, fl.IID(), N, seed=0)
    assert np.array_equal(federation.train.origin, file["clients"].ravel())
    method, model = fl.FedAvg(lr=LR, batch_size=BATCH, epochs=1), fl.MLP(hidden=(WIDTH, WIDTH))
    result = fl.run(method, model, federation, rounds=rounds, eval_every=0, progress=False)
    name = f"fedlite {fl.__version__} (NumPy {np.__version__})"
    return {"name": name, "imported": imported, "accuracy": result.global_accuracy}


def in_fluke(path, rounds):
    import fluke
    import numpy as np
    import torch
    import torch._dynamo  # or the first optimiser would import it, and that would count as training
    from fluke.algorithms.fedavg import FedAVG
    from fluke.data import DataSplitter, DummyDataContainer, FastDataLoader
    from fluke.evaluation import ClassificationEval
    from torch import nn
    from torchmetrics import Accuracy

    imported, file = time.time(), np.load(path)
    center, spread = file["center"].item(), file["spread"].item()

    def loader(X, y, **options):
        X = torch.from_numpy(X).flatten(1).float().sub_(center).div_(spread)
        return FastDataLoader(X, torch.from_numpy(y), num_labels=10, **options)

    env = fluke.FlukeENV()
    env.set_seed(0)
    env.set_eval_cfg(pre_fit=False, post_fit=False, locals=False, server=False)
    X, y = file["X"], file["y"]
    clients = [loader(X[r], y[r], batch_size=BATCH, shuffle=True) for r in file["clients"]]
    del X, y
    test = loader(file["X_test"], file["y_test"], batch_size=1000)
    model = nn.Sequential(
        nn.Linear(784, WIDTH), nn.ReLU(), nn.Linear(WIDTH, WIDTH), nn.ReLU(), nn.Linear(WIDTH, 10)
    )
    for layer in model[::2]:  # fedlite's rule, so that the accuracies can be compared
        nn.init.kaiming_uniform_(layer.weight, nonlinearity="linear")
        nn.init.zeros_(layer.bias)
    client = {
        "batch_size": BATCH,
        "local_epochs": 1,
        "loss": "CrossEntropyLoss",
        "optimizer": {"name": "SGD", "lr": LR},
        "scheduler": None,
    }
    splitter = DataSplitter(DummyDataContainer(clients, [None] * N, test, 10))
    method = FedAVG(N, splitter, {"model": model, "client": client, "server": {"weighted": True}})
    method.run(n_rounds=rounds, eligible_perc=1.0)
    assert method.rounds == rounds and torch.get_num_threads() == 1
    evaluator = ClassificationEval(1, 10, accuracy=Accuracy("multiclass", num_classes=10))
    accuracy = method.server.evaluate(evaluator, test, rounds)["accuracy"]
    name = f"fluke {fluke.__version__} (PyTorch {torch.__version__})"
    return {"name": name, "imported": imported, "accuracy": accuracy}


def child(job, path, rounds):
    found = globals()[job](path, rounds)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    peak /= 2**20 if sys.platform == "darwin" else 2**10
    print("\n" + json.dumps(found | {"done": time.time(), "peak": peak}))


def spawn(python, job, path, rounds):
    command = [python, __file__, python, f"--rounds={rounds}", "--child", job.__name__, path]
    start = time.time()
    output = subprocess.check_output(command, env=os.environ | ONE_THREAD)
    return argparse.Namespace(start=start, **json.loads(output.splitlines()[-1]))


def compare(python, rounds):
    sides = (sys.executable, in_fedlite), (python, in_fluke)
    with tempfile.TemporaryDirectory() as folder:
        path = os.path.join(folder, "rows.npz")
        spawn(sys.executable, prepare, path, 0)
        for side in sides:
            spawn(*side, path, 1)
        a, b = (spawn(*side, path, rounds) for side in sides)
    for r in a, b:
        print(
            f"{r.name}: {r.done - r.start:.2f} s ({r.done - r.imported:.2f} s after imports), "
            f"peak RSS {r.peak:.0f} MiB, accuracy {r.accuracy:.4f}"
        )
    print(
        f"fluke / fedlite, {rounds} round(s): time {(b.done - b.start) / (a.done - a.start):.1f} "
        f"({(b.done - b.imported) / (a.done - a.imported):.1f} after imports), "
        f"peak RSS {b.peak / a.peak:.1f}"
    )
    if abs(a.accuracy - b.accuracy) > 0.02:
        sys.exit("the accuracies differ by more than two points")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("python", help="the Python of the environment that has fluke")
    parser.add_argument("--rounds", type=int, default=20)
    parser.add_argument("--child", nargs=2, help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.child:
        child(*args.child, args.rounds)
    else:
        compare(args.python, args.rounds)
