"""ε against closed forms, and against Google's accountant where that is installed."""

import math

import numpy as np
import pytest
from scipy.optimize import brentq
from scipy.stats import binom, norm

from fedlite.parts.accounting import divergence, epsilon

KNOWN = [(1, 0.1, 100, 7.90), (4, 1, 30, 6.81), (1.5, 0.2, 50, 5.83)]  # dp-accounting 0.6's


@pytest.mark.parametrize("noise, sampling, rounds, expected", KNOWN)
def test_known_values(noise, sampling, rounds, expected):
    assert epsilon(noise, sampling, rounds, 1e-5) == pytest.approx(expected, abs=0.005)


@pytest.mark.parametrize("noise, sampling", [(0.5, 0.9), (1, 0.01), (3, 0.3), (30, 0.5)])
@pytest.mark.parametrize("order", [2, 5, 16])
def test_at_whole_orders_the_integral_is_a_binomial_sum(order, noise, sampling):
    k = np.arange(order + 1)
    moment = binom.pmf(k, order, sampling) @ np.exp(k * (k - 1) / (2 * noise**2))
    expected = math.log(moment) / (order - 1)
    assert divergence(order, noise, sampling) == pytest.approx(expected, rel=1e-7)


@pytest.mark.parametrize("noise", [0.04, 0.06, 0.5, 2, 20])
@pytest.mark.parametrize("sampling", [0.1, 1])
def test_one_round_is_never_below_the_exact_epsilon(noise, sampling):
    def excess(e):
        """The best test says "present" above a threshold."""
        threshold = 0.5 + noise**2 * math.log(1 + math.expm1(e) / sampling)
        absent, shifted = norm.sf([threshold, threshold - 1], scale=noise)
        return (1 - sampling - math.exp(e)) * absent + sampling * shifted - 1e-5

    exact = brentq(excess, 0, 600)
    assert exact <= epsilon(noise, sampling, 1, 1e-5) <= 1.6 * exact


@pytest.mark.parametrize("noise, sampling, rounds", [(0.8, 0.02, 500), (1, 0.5, 20), (6, 0.7, 9)])
def test_it_lies_between_the_two_accountants_of_google(noise, sampling, rounds):
    dp = pytest.importorskip("dp_accounting")
    event = dp.PoissonSampledDpEvent(sampling, dp.GaussianDpEvent(noise))
    accountants = dp.pld.PLDAccountant(value_discretization_interval=0.01), dp.rdp.RdpAccountant()
    tight, renyi = (a.compose(event, rounds).get_epsilon(1e-6) for a in accountants)
    found = epsilon(noise, sampling, rounds, 1e-6)
    assert tight <= found <= renyi + 1e-9
    assert found == pytest.approx(renyi, rel=0.02)


def test_the_extremes():
    assert epsilon(0, 0.5, 10, 1e-5) == math.inf
    assert epsilon(1, 0.5, 0, 1e-5) == epsilon(1, 0, 10, 1e-5) == 0
    assert 0 <= epsilon(1e9, 0.5, 10, 1e-5) < 0.01
    assert epsilon(1e-9, 0.5, 10, 1e-5) > 1e18
