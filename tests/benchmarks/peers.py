"""Lean PyTorch loops that do the work of fedlite's rounds: tensors in memory, and channels last.

A peer's `round` shares its clients out through `each`, which adds up what its shares return.
"""

import math
import multiprocessing

import numpy as np
import torch
import torch.nn.functional as F

BATCH, LR = 32, 0.05


def channels_last(x):
    return x.contiguous(memory_format=torch.channels_last) if x.ndim == 4 else x


def flat(tensors):
    return torch.cat([x.reshape(-1) for x in tensors])


class FedAvg:
    def __init__(self, state, federation, device):
        self.device, self.steps = device, state.algorithm.local_steps
        self.w = torch.tensor(state.w, device=device).share_memory_()
        self.shapes = [
            (len(x), -1, layer.kernel, layer.kernel) if hasattr(layer, "kernel") and not k else
            x.shape if x.shape[1] > 1 else -1
            for layer, weights in zip(state.network.layers, state.network.unpack(state.w))
            for k, x in enumerate(weights)
        ]  # fmt: skip
        self.sizes = [x.size for weights in state.network.unpack(state.w) for x in weights]
        self.clients = [self.rows(federation.client(i).train) for i in range(federation.n_clients)]
        self.pipes = []

    def rows(self, rows):
        return [channels_last(torch.tensor(x, device=self.device)) for x in rows[:2]]

    def params(self):
        return [channels_last(x.view(s)) for x, s in zip(self.w.split(self.sizes), self.shapes)]

    def round(self):
        self.w.copy_(self.each("train") / len(self.clients))

    def train(self, share):
        params = self.params()
        total = [torch.zeros_like(p) for p in params]
        for X, y in self.clients[share]:
            own = self.sgd(
                params, len(y), lambda p, r, X=X, y=y: F.cross_entropy(self.logits(p, X[r]), y[r])
            )
            torch._foreach_add_(total, own)
        return flat(total)

    def sgd(self, params, n, loss, pull=()):
        own = [p.detach().clone().requires_grad_() for p in params]
        for rows in torch.randperm(n, device=self.device)[: self.steps * BATCH].view(-1, BATCH):
            grads = torch.autograd.grad(loss(own, rows), own)
            with torch.no_grad():
                for g, p, (strength, anchor) in zip(grads, own, pull):
                    g.addcmul_(strength, p - anchor)
                torch._foreach_add_(own, grads, alpha=-LR)
        return [p.detach() for p in own]

    def features(self, params, x, keep=None):
        for W, b in zip(params[:-2:2], params[1:-2:2]):
            if W.ndim == 4:
                x = F.max_pool2d(F.conv2d(x, W, b), 2).relu_()
                if keep is not None:
                    keep.append(x)
            else:
                x = F.linear(x.flatten(1), W, b).relu_()
        return x

    def logits(self, params, x):
        return F.linear(self.features(params, x), *params[-2:])

    def accuracy(self, rows):
        X, y = self.rows(rows)
        return (self.logits(self.params(), X).argmax(1) == y).float().mean().item()

    def fork(self, n):
        """From now on, n processes of one thread each do the work. Weights are in shared memory."""
        self.results = torch.zeros(n, 2 * len(self.w)).share_memory_()
        for k in range(n):
            ours, theirs = multiprocessing.Pipe()
            work = {"target": self._serve, "args": (theirs, slice(k, None, n)), "daemon": True}
            multiprocessing.get_context("fork").Process(**work).start()
            self.pipes.append(ours)
        return self

    def each(self, name, *args):
        if not self.pipes:
            return getattr(self, name)(slice(None), *args)
        for pipe in self.pipes:
            pipe.send((name, args))
        length = max(pipe.recv() for pipe in self.pipes)
        return sum(self.results[1:, :length], self.results[0, :length])

    def _serve(self, pipe, share):
        torch.set_num_threads(1)
        while True:
            name, args = pipe.recv()
            result = getattr(self, name)(share, *args)
            self.results[share.start, : len(result)] = result
            pipe.send(len(result))


class Batched(FedAvg):
    """All clients at once, by vmap."""

    def __init__(self, *args):
        super().__init__(*args)
        self.X, self.y = (torch.stack(x) for x in zip(*self.clients))

    def train(self, share):
        X, y = self.X[share], self.y[share]
        loss = torch.func.grad(lambda p, X, y: F.cross_entropy(self.logits(p, X), y))
        grad, who = torch.func.vmap(loss), torch.arange(len(y), device=self.device)[:, None]
        own = [p.expand(len(y), *p.shape).clone() for p in self.params()]
        for rows in torch.rand(y.shape, device=self.device).argsort().chunk(self.steps, dim=1):
            torch._foreach_add_(own, grad(own, X[who, rows], y[who, rows]), alpha=-LR)
        return flat(p.sum(0) for p in own)


class ResNet(FedAvg):
    def features(self, params, x):
        weights = iter(params)

        def normed(x, stride=1):
            W = next(weights)
            x = F.conv2d(x, W, stride=stride, padding=W.shape[-1] // 2)
            return F.group_norm(x, 2, next(weights), next(weights))

        x = normed(x).relu_()
        for stride in 1, 1, 2, 1, 2, 1, 2, 1:
            inner = normed(normed(x, stride).relu_())
            x = (inner + (normed(x, 2) if stride == 2 else x)).relu_()
        return x.mean((2, 3))


class PSE(FedAvg):
    def __init__(self, *args):
        super().__init__(*args)
        self.personal = {}

    def train(self, share):
        params = self.params()
        for i, (X, y) in list(enumerate(self.clients))[share]:
            own = self.personal.get(i, params)
            (v, alpha), (_, own_alpha) = self.survey(params, X, y), self.survey(own, X, y)
            gaps = [(a - b) / (a.abs() + b.abs()).clamp(1e-12) for a, b in zip(alpha, own_alpha)]
            gates = [2.5 * (delta >= delta.mean()) for delta in gaps]
            pull = zip([g for gate in gates for g in (gate[:, None, None, None], gate)], params)

            def loss(p, r, X=X, y=y, v=v):
                return 2 * F.cross_entropy(self.attend(p, X[r], v[r]), y[r].repeat(2))

            self.personal[i] = self.sgd(own, len(y), loss, list(pull))
        return super().train(share)

    def survey(self, params, X, y):
        """One model's features, and α for each convolution."""
        parts, params = [], [params[0].detach().requires_grad_(), *params[1:]]
        for x, label in zip(X.split(64), y.split(64)):
            u = self.features(params, x, keep := [])
            logits = F.linear(u, *params[-2:])
            margin = logits.gather(1, label[:, None]).sum() - logits.mean(1).sum()
            pairs = zip([A.detach() for A in keep], torch.autograd.grad(margin, keep))
            terms = [
                torch.stack([(A * G).sum((0, 2, 3)), (A * A).sum((0, 2, 3))]) for A, G in pairs
            ]
            parts.append([u.detach(), *terms])
        u, *layers = zip(*parts)
        return torch.cat(u), [product / square.clamp(1e-12) for product, square in map(sum, layers)]

    def attend(self, own, x, v):
        u = self.features(own, x)
        w = torch.sigmoid(8 * (F.cosine_similarity(u, v, eps=1e-6) - 1))[:, None]
        return F.linear(torch.cat([u.lerp(v, w), v.lerp(u, w)]), *own[-2:])


class FedRAC(FedAvg):
    """As its authors do it: submodels are masks, and each rung is a pass over V. From round 2."""

    def __init__(self, state, federation, device):
        super().__init__(state, federation, device)
        self.method, self.t, self.V = state.algorithm, 1, self.rows(federation.validation)
        self.c = torch.tensor(state.contributions)
        self.counts = np.stack(state.trace.counts)

    def round(self):
        self.t += 1
        (n, c), width = (self.method.rungs, self.c), self.counts.shape[1]
        rank = self.counts.argsort(stable=True).argsort()
        ladder = np.stack([rank < math.ceil(k * width / n) for k in range(1, n + 1)])
        a = self.ladder = self.each("climb", ladder).cpu().clone()
        lam = self.method.lam * (1 - 1 / math.log(0.3 * self.t + 3))
        targets = c + a[-1] * (1 - lam) * torch.exp(self.method.beta * (c - c.max()))
        rungs = ((a <= targets[:, None]) * torch.arange(n)).amax(1).cummax(0).values
        rungs[-1] = n - 1
        self.counts = self.counts + ladder[rungs].sum(0)
        change, holders = self.each("train", ladder[rungs]).chunk(2)
        self.w += change / holders.clamp(min=1)

    def masked(self, params, masks, x):
        W1, b1, W2, b2, W3, b3 = params
        x = F.linear(x, W1, b1).relu_() * masks[0]
        x = F.linear(x, W2, b2).relu_() * masks[1]
        return F.linear(x, W3, b3)

    def climb(self, share, ladder):
        (X, y), params, found = self.V, self.params(), self.w.new_zeros(len(ladder))
        with torch.no_grad():
            for k, m in list(enumerate(self.w.new_tensor(ladder)))[share]:
                found[k] = (self.masked(params, m, X).argmax(1) == y).float().mean()
        return found

    def train(self, share, masks):
        params = self.params()
        change, holders = ([torch.zeros_like(p) for p in params] for _ in range(2))
        for (X, y), m in zip(self.clients[share], self.w.new_tensor(masks)[share]):

            def loss(p, r, X=X, y=y, m=m):
                return F.cross_entropy(self.masked(p, m, X[r]), y[r])

            held = m[0][:, None], m[0], torch.outer(m[1], m[0]), m[1], m[1], 1
            for j, own in enumerate(self.sgd(params, len(y), loss)):
                change[j] += own - params[j]
                holders[j] += held[j]
        return flat(change + holders)
