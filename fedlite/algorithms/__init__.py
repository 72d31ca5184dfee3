"""The methods, one to a file."""

from fedlite.algorithms.fairness.fedrac import FedRAC
from fedlite.algorithms.fedavg import FedAvg
from fedlite.algorithms.local import Local
from fedlite.algorithms.personalization.fedavg_ft import FedAvgFT
from fedlite.algorithms.personalization.pse import PSE
from fedlite.engine.algorithm import Algorithm

METHODS: dict[str, type[Algorithm]] = {  # by their names on the command line
    "local": Local,
    "fedavg": FedAvg,
    "fedavg-ft": FedAvgFT,
    "fedrac": FedRAC,
    "pse": PSE,
}
