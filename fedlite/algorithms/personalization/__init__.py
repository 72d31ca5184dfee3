"""Methods that give each client a model of its own."""

from fedlite.algorithms.personalization.fedavg_ft import FedAvgFT
from fedlite.algorithms.personalization.pse import PSE
from fedlite.engine import Algorithm

METHODS: dict[str, type[Algorithm]] = {
    "fedavg-ft": FedAvgFT,
    "pse": PSE,
}
