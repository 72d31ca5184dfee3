"""A seeded sample of the grid in benchmarks/defaults.py, from the data sets that need no file."""

import random

import pytest
from benchmarks.defaults import cells, play, verdict

SAMPLE = random.Random(0).sample(cells(), 8)


@pytest.mark.parametrize("data, split, clients, name", SAMPLE)
def test_the_defaults_train(data, split, clients, name):
    outcome = play(data, split, clients, name)
    assert "FAILED" not in verdict(name, outcome, alone=play(data, split, clients, "local"))


def test_only_harm_that_is_meant_and_reported_is_excused():
    alone = {"skills": [0.9]}
    reported = {"skills": [0.0], "report": "near chance"}
    assert "lesson" in verdict("dp", reported, alone)
    assert "FAILED" in verdict("dp", reported | {"report": None}, alone)
    assert "FAILED" in verdict("fedavg", reported, alone)
