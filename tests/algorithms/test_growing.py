"""FedRAC-M's pay, as its clients see it in their messages."""

from itertools import pairwise

import numpy as np
import pytest
from helpers import messages_to, own_rows, play, start, stitched
from hypothesis import assume, given, settings, strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import fedlite as fl
from fedlite import parts

MODEL = fl.MLP((10, 7))
PARTS = [  # a run takes at most one of each list
    [parts.FreeRide(0.4), parts.SignFlip(0.4), parts.LabelFlip(0.4), parts.Little(0.4, z=1)],
    [parts.TopK(0.2), parts.Quantize(4)],
    [parts.Dropout(0.4), parts.Deadline(1)],
    [parts.Median(), parts.TrimmedMean(0.2), parts.SecureSum(), parts.Buffer(2)],
    [parts.FedAdam(0.03), parts.FedAvgM(0.5)],
]


@settings(max_examples=25)
@given(
    contributions=st.lists(st.floats(0, 1), min_size=5, max_size=5),
    participation=st.sampled_from([0.2, 0.6, 0.8, 1]),
    held_out=st.integers(0, 1),
    chosen=st.tuples(*(st.none() | st.sampled_from(kind) for kind in PARTS)),
    growth=st.floats(0, 1),
    seed=st.integers(0, 99),
)
def test_a_client_that_keeps_every_message_has_just_its_reward(
    tiny, contributions, participation, held_out, chosen, growth, seed
):
    method = fl.FedRACM(growth=growth, rungs=4, lr=0.3)
    options = {"participation": participation, "held_out": held_out, "rounds": 6, "seed": seed}
    options |= {"contributions": contributions, "parts": [part for part in chosen if part]}
    try:
        states = play(method, MODEL, tiny, **options)
    except fl.FedliteError as error:
        assume("does not fit" not in str(error) and "choose one" not in str(error))
        raise
    network = states[0].network
    for client in range(5):
        *_, reward = messages = messages_to(client, states)
        assert all(old.submodel <= new.submodel for old, new in pairwise(messages))
        assert_array_equal(stitched(network, messages), stitched(network, [reward]))


def test_no_message_is_worth_more_than_its_target(digits):
    federation = fl.partition(digits, fl.PowerLaw(rows=400), 4)
    c = np.array([0.2, 0.3, 0.4, 0.6])
    X = federation.scaler(federation.validation.X, "float64")
    y = federation.validation.y
    states = play(fl.FedRACM(growth=0.5), fl.MLP((24,)), federation, rounds=20, contributions=c)
    network = states[0].network
    # The top client is sent the whole of x, and the state holds w.
    A = max(network.accuracy(w, X, y) for s in states for w in (s.w, s.messages(3)[0].w))
    limits = (A + np.sqrt(A * (1 - A) / len(y))) * (0.75 * c / 0.6 + 0.25)
    waits = 0
    for client in range(3):
        sent = [stitched(network, [m]) for m in messages_to(client, states)[:-1]]
        assert c[client] < max(network.accuracy(w, X, y) for w in sent) <= limits[client]
        waits += sum(np.array_equal(old, new) for old, new in pairwise(sent))
    assert waits > 5


def waiting_rounds(federation, parts=()):
    """For each round: the updates at full length, the rounds waited, and the server's step."""
    method = fl.FedRACM(growth=0.5, server_lr=3, server_momentum=0, server_decay=0)
    options = {"rounds": 30, "contributions": [0.3, 0.3, 0.3, 0.6], "parts": parts}
    states = play(method, fl.MLP((24,)), federation, **options)
    network = states[0].network
    waited = np.full(4, np.nan)  # unknown until a client has been sent a part of the newest x
    found = []
    for state, following in pairwise(states[1:]):
        x = state.messages(3)[0].w  # the top client is sent all of it
        updates = np.full((4, network.size), np.nan)  # where a client does not hold the weight
        for i in range(4):
            down, up = state.messages(i)
            held = down.submodel.positions(network)
            updates[i, held] = up.update
            waited[i] = 0 if np.array_equal(down.w, x[held]) else waited[i] + 1
        if not np.isnan(waited).any():
            found.append((updates, waited.copy(), following.messages(3)[0].w - x))
    assert max(waited.max() for _, waited, _ in found) > 1
    return found


def test_an_update_counts_less_for_each_round_that_its_client_has_waited(digits):
    federation = fl.partition(digits, fl.PowerLaw(rows=400), 4)
    for updates, waited, step in waiting_rounds(federation):
        mean = np.average(np.nan_to_num(updates), axis=0, weights=federation.sizes * 0.9**waited)
        assert_allclose(step, 3 * mean, atol=1e-12)


def test_it_counts_less_in_a_median_too(digits):
    federation = fl.partition(digits, n_clients=4, rows_per_client=100)
    for updates, waited, step in waiting_rounds(federation, [fl.parts.Median()]):
        fading = 0.9**waited
        median = np.nanmedian(fading[:, None] * updates, axis=0)
        coverage = np.isfinite(updates).mean(axis=0)
        assert_allclose(step, 3 * coverage * median / fading.mean(), atol=1e-12)


def test_large_clients_that_wait_for_long_do_not_blow_the_model_up(digits):
    federation = fl.partition(digits, fl.PowerLaw(rows=400), 3)
    options = {"rounds": 60, "eval_every": 0, "contributions": [0.6, 0.1, 0.1]}
    result = fl.run(fl.FedRACM(), fl.MLP((24,)), federation, **options)
    assert result.validation["global_loss"] < 10  # it is over 100 if their updates count in full


def test_a_client_trains_with_its_class_counts_added_to_the_logits(ragged):
    method = fl.FedRACM(batch_size=None, lr=0.3)
    network, w = start(MODEL, ragged)
    (state,) = play(method, MODEL, ragged, rounds=1, contributions=[0.5] * 5)
    for i in range(5):
        rows = own_rows(ragged, i)
        shifted = w.copy()
        shifted[-10:] += 0.5 * np.log(1 + np.bincount(rows.y, minlength=10))
        assert_allclose(state.messages(i)[1].update, -0.3 * network.grad(shifted, rows), atol=1e-12)


def test_by_default_pay_is_fair_and_accurate_on_digits(digits):
    federation = fl.partition(digits, fl.PowerLaw())
    result = fl.run(fl.FedRACM(), fl.MLP(), federation, rounds=20, eval_every=0)
    assert result.fairness > 90 and result.max_accuracy > 0.92
    assert_array_equal(result.stitched, result.rewards)


@pytest.mark.parametrize("seed", [0, 1])
def test_free_riders_get_what_they_have_alone_and_skewed_clients_are_not_taken_for_them(
    digits, seed
):
    federation = fl.partition(digits, fl.Dirichlet(0.3), 6, seed=seed)
    options = {"rounds": 20, "eval_every": 0, "seed": seed, "parts": [parts.FreeRide(0.3)]}
    result = fl.run(fl.FedRACM(), fl.MLP((32,)), federation, **options)
    trace = result.state().trace
    assert_array_equal(trace.free_riders, trace.attackers)
    gains = np.subtract(result.validation["rewards"], result.validation["contributions"])
    assert gains[trace.attackers].max() <= 0 < np.delete(gains, trace.attackers).min()


def test_under_a_secure_sum_the_server_does_not_look_at_single_updates(tiny):
    hidden = [parts.FreeRide(0.4), parts.SecureSum()]
    states = play(fl.FedRACM(), MODEL, tiny, rounds=5, contributions=[0.5] * 5, parts=hidden)
    assert len(states[-1].trace.free_riders) == 0
