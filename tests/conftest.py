import matplotlib.pyplot as plt
import pytest
from hypothesis import settings

import fedlite as fl

plt.switch_backend("agg")
settings.register_profile("quick", max_examples=30, derandomize=True, deadline=None, database=None)
settings.load_profile("quick")


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


@pytest.fixture(scope="session")
def digits():
    return fl.load("digits")


@pytest.fixture(scope="session")
def ragged(digits):
    """Five clients of 5 to 75 rows: some under a batch, some over."""
    return fl.partition(digits, fl.PowerLaw(rows=200), 5)
