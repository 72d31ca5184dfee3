"""Whole rounds in fedlite, against a lean PyTorch loop that does the same work.

    python tests/benchmarks/rounds.py [--gpu] [mlp small vmap cnn pse cnn100]

Batch 32, float32, synthetic rows. Both sides start from the same weights and take turns round by
round. The script stops unless they reach the same accuracy.
"""

import statistics
import sys
import time
from functools import partial

import numpy as np
import torch
import torch.nn.functional as F
from threadpoolctl import threadpool_limits

import fedlite as fl

GPU = "--gpu" in sys.argv
DEVICE, BATCH, LR, ROUNDS = "cuda" if GPU else "cpu", 32, 0.05, 10
JOBS = {  # model, row shape, clients, steps
    "mlp": (fl.MLP((200, 200)), (784,), 10, 20),
    "small": (fl.MLP((64, 64)), (64,), 100, 5),
    "vmap": (fl.MLP((64, 64)), (64,), 100, 5),
    "cnn": (fl.CNN(), (3, 28, 28), 20, 10),
    "pse": (fl.CNN(), (3, 28, 28), 20, 10),
    "cnn100": (fl.CNN(), (3, 28, 28), 100, 10),
}


def federation(shape, n_clients, steps):
    rng, n = np.random.default_rng(0), n_clients * steps * BATCH * 10 // 9 + 9
    y, centers = rng.integers(10, size=n + 2000), rng.standard_normal((10, *shape), "f4")
    X = rng.standard_normal((len(y), *shape), "f4") + (0.2 if shape == (784,) else 0.5) * centers[y]
    data = fl.Dataset(X[:n], y[:n], X[n:], y[n:])
    return fl.partition(data, n_clients=n_clients, rows_per_client=steps * BATCH, scale=False)


def tensor(x):
    x = torch.tensor(x, device=DEVICE)
    return x.contiguous(memory_format=torch.channels_last) if x.ndim == 4 else x


def features(params, x, keep=None):
    for W, b in zip(params[:-2:2], params[1:-2:2]):
        if W.ndim == 4:
            x = F.max_pool2d(F.conv2d(x, W, b), 2).relu_()
            if keep is not None:
                keep.append(x)
        else:
            x = F.linear(x.flatten(1), W, b).relu_()
    return x


def logits(params, x):
    return F.linear(features(params, x), *params[-2:])


def sgd(params, n, steps, loss, pull=None):
    own = [p.detach().clone().requires_grad_() for p in params]
    for rows in torch.randperm(n, device=DEVICE).view(steps, BATCH):
        grads = torch.autograd.grad(loss(own, rows), own)
        with torch.no_grad():
            for g, p, (strength, anchor) in zip(grads, own, pull or []):
                g.addcmul_(strength, p - anchor)
            torch._foreach_add_(own, grads, alpha=-LR)
    return [p.detach() for p in own]


def fedavg(params, clients, steps):
    total = [torch.zeros_like(p) for p in params]
    for X, y in clients:
        own = sgd(
            params, len(y), steps, lambda p, r, X=X, y=y: F.cross_entropy(logits(p, X[r]), y[r])
        )
        torch._foreach_add_(total, own, alpha=1 / len(clients))
    return total


def batched(params, clients, steps):
    X, y = clients
    grad = torch.func.vmap(torch.func.grad(lambda p, X, y: F.cross_entropy(logits(p, X), y)))
    own, who = [p.expand(len(y), *p.shape).clone() for p in params], torch.arange(len(y))[:, None]
    for rows in torch.rand(y.shape).argsort().chunk(steps, dim=1):
        torch._foreach_add_(own, grad(own, X[who, rows], y[who, rows]), alpha=-LR)
    return [p.mean(0) for p in own]


def survey(params, X, y):
    """One model's features, and α for each convolution."""
    parts, params = [], [params[0].detach().requires_grad_(), *params[1:]]
    for x, label in zip(X.split(64), y.split(64)):
        u = features(params, x, keep := [])
        true = F.linear(u, *params[-2:]).gather(1, label[:, None]).sum()
        parts.append([u.detach(), *(g.sum((0, 2, 3)) for g in torch.autograd.grad(true, keep))])
    u, *alphas = zip(*parts)
    return torch.cat(u), [sum(alpha) for alpha in alphas]


def attend(own, x, v):
    u = features(own, x)
    w = torch.sigmoid(8 * (F.cosine_similarity(u, v, eps=1e-6) - 1))[:, None]
    return F.linear(torch.cat([u.lerp(v, w), v.lerp(u, w)]), *own[-2:])


def pse(personal, params, clients, steps):
    for i, (X, y) in enumerate(clients):
        own = personal.get(i, params)
        (v, alpha), (_, own_alpha) = survey(params, X, y), survey(own, X, y)
        gates = [2.5 * (a - b >= (a - b).mean()) for a, b in zip(alpha, own_alpha)]
        pull = zip([g for gate in gates for g in (gate[:, None, None, None], gate)], params)

        def loss(p, r, X=X, y=y, v=v):
            return 2 * F.cross_entropy(attend(p, X[r], v[r]), y[r].repeat(2))

        personal[i] = sgd(own, len(y), steps, loss, list(pull))
    return fedavg(params, clients, steps)


def timed(call):
    start = time.perf_counter()
    value = call()
    if GPU:
        torch.cuda.synchronize()
    return value, time.perf_counter() - start


def compare(name, data):
    model, shape, n_clients, steps = JOBS[name]
    settings = {"lr": LR, "batch_size": BATCH, "local_steps": steps, "momentum": 0}
    method = fl.PSE(start=1, personal_lr=LR, **settings) if name == "pse" else fl.FedAvg(**settings)
    play = partial(fl.rounds, method, model, data, rounds=ROUNDS + 1, progress=False)
    ours, network = play(device="gpu" if GPU else "cpu"), model.build(shape, 10)
    params = []
    for k, (W, b) in enumerate(filter(None, network.unpack(next(ours).w))):
        params += [
            tensor(W.reshape(len(W), -1, 5, 5) if k < network.n_conv else W),
            tensor(b[:, 0]),
        ]
    clients = [[tensor(x) for x in data.client(i).train[:2]] for i in range(n_clients)]
    if name == "vmap":
        clients = [torch.stack(x) for x in zip(*clients)]
    theirs, times = {"vmap": batched, "pse": partial(pse, {})}.get(name, fedavg), []
    for _ in range(ROUNDS):
        state, a = timed(partial(next, ours))
        params, b = timed(partial(theirs, params, clients, steps))
        times.append((a, b))

    right = logits(params, tensor(data.test.X)).argmax(1).cpu().numpy() == data.test.y
    accuracy = network.accuracy(state.w, data.test.X, data.test.y)
    np.testing.assert_allclose(accuracy, right.mean(), atol=0.03)
    a, b = map(statistics.median, zip(*times))
    line = f"{name:6} fedlite {1e3 * a:7.1f} ms  PyTorch {1e3 * b:7.1f} ms  ratio {b / a:5.2f}"
    line += f"  accuracy {accuracy:.3f} and {right.mean():.3f}"
    if GPU:
        next(on_cpu := play())
        line += f"  {timed(partial(next, on_cpu))[1] / a:.1f} times NumPy"
    elif name == "mlp":
        square = np.ones((1500, 1500), "f4")
        peak = 2 * 1500**3 / min(timed(lambda: square @ square)[1] for _ in range(5))
        flops = 2 * n_clients * steps * BATCH * (2 * 784 * 200 + 3 * 200 * 210)
        line += f"  {flops / a / peak:.0%} of {peak / 1e9:.0f} GFLOP/s"
    print(line, flush=True)


if __name__ == "__main__":
    names = [name for name in sys.argv[1:] if name in JOBS] or list(JOBS)[: None if GPU else -1]
    for threads in 1, 2:
        print(f"{threads} thread(s), median of {ROUNDS} rounds")
        torch.manual_seed(0)
        torch.set_num_threads(threads)
        with threadpool_limits(threads):
            for name in names:
                compare(name, federation(*JOBS[name][1:]))
