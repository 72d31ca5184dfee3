"""Methods that pay each client according to its contribution."""

from fedlite.algorithms.fairness.fedrac import FedRAC
from fedlite.engine import Algorithm

METHODS: dict[str, type[Algorithm]] = {
    "fedrac": FedRAC,
}
