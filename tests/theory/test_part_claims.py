"""For each statement about a part: a property, a tight case, and a control that breaks it."""

import numpy as np
import pytest
from hypothesis import given, settings, strategies as st
from hypothesis.extra.numpy import arrays

import fedlite as fl
from fedlite.parts import Median
from fedlite.theory import Quadratic, part_claims as claims

ENTRIES = st.integers(-500, 500).map(lambda n: n / 100)
VECTORS = arrays(float, st.integers(1, 12), elements=ENTRIES).filter(np.any)
UPDATES = arrays(float, st.tuples(st.integers(3, 8), st.integers(1, 5)), elements=ENTRIES)


@given(VECTORS, st.integers(1, 8))
def test_quantizing_is_unbiased_and_its_variance_bounded(v, bits):
    assert claims.quantizing_bias(v, bits).holds
    assert claims.largest_entry_bound(v, bits).holds
    assert bits == 1 or claims.qsgd_bound(v, bits).holds


def test_the_variance_of_quantizing_by_hand():
    halfway = np.array([1, 0.5, 0.5, 0.5])  # each 0.5 becomes 0 or 1
    assert claims.quantizing_variance(halfway, bits=2) == pytest.approx(3 / 4)
    assert claims.largest_entry_bound(halfway, bits=2).ratio == pytest.approx(1)
    assert claims.quantizing_variance(np.eye(16)[0], bits=1) == pytest.approx(15)


@given(VECTORS, st.data())
def test_top_k_leaves_at_most_its_share(v, data):
    assert claims.top_k_remainder(v, k=data.draw(st.integers(1, len(v)))).holds


def test_top_k_is_tight_on_equal_entries_and_diverges_without_feedback():
    assert claims.top_k_remainder(np.ones(8), k=2).ratio == pytest.approx(1)
    alone = claims.top_1_distances(feedback=False, lr=0.01, rounds=30)
    np.testing.assert_allclose(alone, np.sqrt(3) * (1 + 0.11 / 6) ** np.arange(31))
    assert claims.top_1_distances(feedback=True, lr=0.01, rounds=100)[-1] < np.sqrt(3) / 2


@given(UPDATES, st.data())
def test_the_median_is_in_the_honest_range(honest, data):
    shape = data.draw(st.integers(1, len(honest) - 1)), honest.shape[1]
    forged = 100 * data.draw(arrays(float, shape, elements=ENTRIES))
    assert claims.honest_range(honest, forged, Median()).holds


def test_half_the_clients_move_the_median_anywhere():
    found = claims.honest_range(np.array([[0.0], [2]]), np.array([[100.0], [100]]), Median())
    assert (found.actual, found.bound) == (50, 1)


@given(UPDATES, st.sampled_from([0.1, 1, 30]))
def test_a_client_moves_the_clipped_sum_by_at_most_the_clip(updates, clip):
    found = claims.sensitivity(updates, updates[1:], clip)
    assert found.actual == pytest.approx(min(clip, np.linalg.norm(updates[0])), abs=1e-9)


@settings(max_examples=3)
@given(st.integers(0, 100), st.sampled_from([0.3, 0.6]))
def test_noise_raises_the_floor_by_the_closed_form(seed, lr):
    problem = Quadratic.random(4, dim=60, condition=2, heterogeneity=0.1, noise=0, seed=seed)
    assert claims.noise_floor(problem, lr, clip=20, noise=0.01, seed=seed).holds


@given(UPDATES, st.sampled_from([2, 4]), st.data())
def test_a_masked_sum_is_the_plain_sum(updates, neighbours, data):
    n = len(updates)
    lost = data.draw(st.sets(st.integers(0, n - 1), max_size=(n - 1) // 2))
    assert claims.masked_sum(updates, tuple(lost), neighbours).holds


@given(UPDATES, st.data())
def test_gossip_keeps_the_mean_and_shrinks_disagreement(points, data):
    n = len(points)
    tree = {(data.draw(st.integers(0, j - 1)), j) for j in range(1, n)}
    edges = tuple(sorted(tree | {(0, n - 1)}))
    degree, W = np.bincount(np.ravel(edges)), np.zeros((n, n))
    for i, j in edges:
        W[i, j] = W[j, i] = 1 / (1 + max(degree[i], degree[j]))
    moduli = np.sort(np.abs(np.linalg.eigvalsh(W + np.diag(1 - W.sum(axis=1)))))
    mean, shrinking = claims.gossip(fl.Gossip(graph=edges), points, factor=moduli[-2])
    assert mean.holds and shrinking.holds
