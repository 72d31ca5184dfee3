"""The methods, one to a file."""

from fedlite.algorithms import fairness, personalization
from fedlite.algorithms.fedavg import FedAvg
from fedlite.algorithms.local import Local
from fedlite.engine.algorithm import Algorithm

METHODS: dict[str, type[Algorithm]] = {  # by their names on the command line
    "local": Local,
    "fedavg": FedAvg,
    **fairness.METHODS,
    **personalization.METHODS,
}
