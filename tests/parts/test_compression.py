import numpy as np
import pytest
from helpers import play, start
from numpy.testing import assert_allclose
from parts.effects import MODEL, deltas, first_round

import fedlite as fl
from fedlite import parts
from fedlite.testing import stand_in


def test_top_k_sends_the_largest_and_owes_the_rest(ten):
    method, k = fl.FedAvg(batch_size=None), 61  # of 610 weights
    states = play(method, MODEL, ten, rounds=3, parts=[parts.TopK(0.1)])
    network, owed = start(MODEL, ten)[0], 0
    X, y, _ = ten.client(9).train
    batch = fl.nn.Batch(ten.scaler(X, "float64"), y, np.full(len(y), 1 / len(y)), None)
    for state in states:
        owed = owed - 0.1 * network.grad(state.messages(9)[0].w, batch)
        sent = np.where(np.abs(owed) >= np.sort(np.abs(owed))[-k], owed, 0)
        assert_allclose(deltas(state)[9], sent, atol=1e-15)
        owed = owed - sent
    assert states[0].bytes_up == 10 * np.ceil(k * (64 + 10) / 8)


def test_top_k_chooses_the_same_on_a_gpu(ten):
    with stand_in.installed():
        cpu, gpu = (
            play(fl.FedAvg(), MODEL, ten, rounds=3, parts=[parts.TopK(0.1)], device=device)[-1].w
            for device in ("cpu", "gpu")
        )
    assert_allclose(gpu, cpu, atol=1e-14)


@pytest.mark.parametrize("part", [parts.TopK(), parts.Quantize()], ids=repr)
def test_an_update_without_entries_can_be_compressed(ten, part):
    (state,) = play(fl.FedRep(), fl.Linear(), ten, rounds=1, parts=[part])
    assert state.bytes_up == 0


def test_quantising_is_right_on_average_and_independent_between_clients_and_rounds(twenty):
    class Fixed(fl.Part):
        def send(self, updates, server):
            updates.values = np.full_like(updates.values, 0.3)
            updates.values[:, 0] = 1

    states = play(fl.FedAvg(), MODEL, twenty, rounds=2, parts=[Fixed(), parts.Quantize(2)])
    sent = np.concatenate([deltas(state)[:, 1:] for state in states]).round(9)
    assert set(sent.flat) == {0, 1} and sent.mean() == pytest.approx(0.3, abs=0.015)
    assert np.abs(np.corrcoef(sent) - np.eye(40)).max() < 0.2


def test_one_percent_is_nearly_as_good_as_all(twenty):
    dense, sparse = (fl.run(fl.FedAvg(), fl.MLP(), twenty, parts=p) for p in ([], [parts.TopK()]))
    assert sparse.global_accuracy >= dense.global_accuracy - 0.02
    assert sparse.bytes_up <= 0.03 * dense.bytes_up


@pytest.mark.parametrize("bits", [1, 2, 4])
def test_what_is_quantised_fits_the_bytes_that_are_counted(ten, bits):
    state, _, _ = first_round(ten, parts.Quantize(bits))
    assert all(len(np.unique(row.round(12))) <= 2**bits for row in deltas(state))
    assert state.bytes_up == 10 * (np.ceil(610 * bits / 8) + 8)
    state, _, _ = first_round(ten, parts.Quantize(bits), parts.TopK(0.01))
    assert np.count_nonzero(deltas(state), axis=1).max() <= 7
    assert state.bytes_up == 10 * (np.ceil(7 * (bits + 10) / 8) + 8)
