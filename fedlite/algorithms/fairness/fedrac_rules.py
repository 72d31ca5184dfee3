"""FedRAC's rules: the accuracy r_i that a client should get, and the rung that gives it that.

c holds the clients' contributions, a the accuracies of the ladder's rungs, and A the accuracy of
the whole model, all on the server's validation set V.
"""

import math

import numpy as np

from fedlite.backend import Array
from fedlite.metrics import upper_bounds


def paper_targets(c: Array, A: float, t: int, beta: float, lam: float) -> Array:
    """The paper's reputation in round t: r_i = c_i + A·(1 − λ_t)·q_i."""
    q = np.exp(beta * (c - c.max()))
    return c + A * (1 - lam * growth(t)) * q


def growth(t: int) -> float:
    """λ_t/λ, which rises towards 1, so that the targets fall as training goes on."""
    return 1 - 1 / math.log(0.3 * t + 3)


def fitted_lam(c: Array, A: float, last: int) -> float:
    """Ours: the λ with λ_last = max c/A, which makes the top client's last target A itself."""
    return c.max() / (A or 1) / growth(last)


def fixed_targets(c: Array, A: float, beta: float) -> Array:
    """The ablation "without reputation": r_i = A·q_i."""
    return A * np.exp(beta * (c - c.max()))


def calibrated_targets(c: Array, A: float, alpha: float) -> Array:
    """Ours, not the paper's: a line through the α band, which needs no β or λ."""
    return np.maximum(c, A * ((1 - alpha / 2) * c / (c.max() or 1) + alpha / 2))


def with_margins(targets: Array, c: Array, A: float, alpha: float, n_rows: int) -> Array:
    """Ours: targets moved off the band's edges, since accuracy on new rows differs from that on V.

    They rise to three standard errors above c_i, but stay out of the top third of the band.
    """
    upper = upper_bounds(c, np.full_like(c, A), alpha)
    error = np.sqrt(c * (1 - c) / n_rows)
    return np.minimum(np.maximum(targets, c + 3 * error), c + 2 / 3 * (upper - c))


def largest_under(c: Array, a: Array, targets: Array) -> Array:
    """The paper's choice: the largest rung with a_k ≤ r_i. The top contributor gets the last."""
    chosen = np.zeros(len(c), int)
    k = 0
    for i in np.argsort(c, kind="stable"):  # so that the rung never falls as c rises
        k += np.flatnonzero(a[k:] <= targets[i]).max(initial=0)
        chosen[i] = k
    return np.where(c == c.max(), len(a) - 1, chosen)


def nearest_in_band(c: Array, a: Array, targets: Array, alpha: float) -> Array:
    """Our choice: the rung nearest to r_i, of those inside the client's band if there are any."""
    upper = upper_bounds(c, np.full_like(c, a[-1]), alpha)
    chosen = np.zeros(len(c), int)
    k = 0
    for i in np.argsort(c, kind="stable"):
        outside = (a[k:] <= c[i]) | (a[k:] > upper[i])
        distances = np.abs(a[k:] - targets[i]) + outside
        k += int(distances.argmin())
        chosen[i] = k
    return np.where(c == c.max(), len(a) - 1, chosen)
