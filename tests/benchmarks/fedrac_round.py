"""One FedRAC round in fedlite, against the same round with 50 masked passes in PyTorch.

    python tests/benchmarks/fedrac_round.py

MLP 784-200-200-10, 10 clients of 5 steps at batch 32, 50 rungs on 6,000 rows, float32. The rows
are synthetic, with Fashion-MNIST's shape. Both sides start from the same weights and take turns
round by round, and the script stops if they disagree.
"""

import math
import statistics
import time

import numpy as np
import torch
import torch.nn.functional as F
from threadpoolctl import threadpool_info, threadpool_limits

import fedlite as fl

N, STEPS, BATCH, RUNGS, WIDTH, LR, ROUNDS = 10, 5, 32, 50, 200, 0.1, 12
CONTRIBUTIONS = np.linspace(0.3, 0.6, N)
METHOD = fl.FedRAC(lr=LR, batch_size=BATCH, local_steps=STEPS, rungs=RUNGS, warmup=0)


def federation():
    rng = np.random.default_rng(0)
    y = rng.integers(10, size=61_000)
    X = rng.standard_normal((len(y), 784), "f4") + 0.12 * rng.standard_normal((10, 784), "f4")[y]
    data = fl.Dataset(X[:60_000], y[:60_000], X[60_000:], y[60_000:])
    return fl.partition(data, fl.PowerLaw(rows=20_000), N, scale=False)


def forward(params, masks, x):
    W1, b1, W2, b2, W3, b3 = params
    x = F.linear(x, W1, b1).relu_() * masks[0]
    x = F.linear(x, W2, b2).relu_() * masks[1]
    return F.linear(x, W3, b3)


def torch_rounds(data, params, counts):
    """From round 2 on, yield each round's ladder."""
    X, y = torch.from_numpy(data.validation.X), torch.from_numpy(data.validation.y)
    clients = [[torch.from_numpy(a) for a in data.client(i).train[:2]] for i in range(N)]
    c = torch.from_numpy(CONTRIBUTIONS)
    for t in range(2, ROUNDS + 1):
        rank = counts.argsort(stable=True).argsort()
        ladder = [(rank < math.ceil(k * WIDTH / RUNGS)).float() for k in range(1, RUNGS + 1)]
        with torch.inference_mode():
            a = torch.stack([(forward(params, m, X).argmax(1) == y).float().mean() for m in ladder])
        lam = METHOD.lam * (1 - 1 / math.log(0.3 * t + 3))
        targets = c + a[-1] * (1 - lam) * torch.exp(METHOD.beta * (c - c.max()))
        rungs = ((a <= targets[:, None]) * torch.arange(RUNGS)).amax(1).cummax(0).values
        rungs[-1] = RUNGS - 1

        change, holders = ([torch.zeros_like(p) for p in params] for _ in range(2))
        for (X_i, y_i), k in zip(clients, rungs):
            m, own = ladder[k], [p.clone().requires_grad_() for p in params]
            for rows in torch.randperm(len(y_i))[: STEPS * BATCH].view(STEPS, BATCH):
                loss = F.cross_entropy(forward(own, m, X_i[rows]), y_i[rows])
                grads = torch.autograd.grad(loss, own)
                with torch.no_grad():
                    torch._foreach_add_(own, grads, alpha=-LR)
            held = m[0][:, None], m[0], torch.outer(m[1], m[0]), m[1], m[1], 1
            for j, p in enumerate(params):
                change[j] += own[j].detach() - p
                holders[j] += held[j]
            counts += m.long()
        params = [p + d / n.clamp(min=1) for p, d, n in zip(params, change, holders)]
        yield a.numpy()


def timed(rounds):
    start = time.perf_counter()
    return next(rounds), time.perf_counter() - start


def compare(data, threads):
    model = fl.MLP(hidden=(WIDTH, WIDTH))
    ours = fl.rounds(
        METHOD, model, data, rounds=ROUNDS, contributions=CONTRIBUTIONS, progress=False
    )
    first = next(ours)  # everyone holds the whole model in round 1, so it is not timed
    layers = filter(None, model.build((784,), 10).unpack(first.w))
    params = [torch.tensor(p) for W, b in layers for p in (W, b[:, 0])]
    theirs = torch_rounds(data, params, torch.tensor(np.stack(first.trace.counts)))
    times = []
    for t in range(2, ROUNDS + 1):
        (state, a), (ladder, b) = timed(ours), timed(theirs)
        times.append((a, b))
        if t == 2:  # the same weights, so the same ladder; afterwards the batches differ
            np.testing.assert_allclose(state.trace.accuracies, ladder, atol=1e-3)
    accuracy = state.trace.accuracies[-1]
    np.testing.assert_allclose(accuracy, ladder[-1], atol=0.03)
    a, b = map(statistics.median, zip(*times))
    print(
        f"{threads} thread(s): fedlite {1e3 * a:.0f} ms, PyTorch {1e3 * b:.0f} ms, "
        f"ratio {b / a:.1f} (median of {len(times)} rounds; "
        f"accuracy {accuracy:.3f} and {ladder[-1]:.3f})"
    )


if __name__ == "__main__":
    kernels = {i["architecture"] for i in threadpool_info() if "architecture" in i}
    print(f"NumPy {np.__version__} (BLAS kernel {kernels}), PyTorch {torch.__version__}")
    data = federation()
    for threads in 1, 2:
        torch.manual_seed(0)
        torch.set_num_threads(threads)
        with threadpool_limits(threads):
            compare(data, threads)
