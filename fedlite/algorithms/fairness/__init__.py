"""Methods that pay each client according to its contribution."""

from fedlite.algorithms.fairness.cffl import CFFL
from fedlite.algorithms.fairness.cgsv import CGSV
from fedlite.algorithms.fairness.fedave import FedAVE
from fedlite.algorithms.fairness.federated_dropout import FederatedDropout
from fedlite.algorithms.fairness.fedrac import FedRAC
from fedlite.algorithms.fairness.fedrac_m import FedRACM
from fedlite.algorithms.fairness.fedrolex import FedRolex
from fedlite.algorithms.fairness.fedsac import FedSAC
from fedlite.algorithms.fairness.heterofl import HeteroFL
from fedlite.algorithms.fairness.iafl import IAFL
from fedlite.engine import Algorithm

METHODS: dict[str, type[Algorithm]] = {
    "cffl": CFFL,
    "cgsv": CGSV,
    "fedave": FedAVE,
    "iafl": IAFL,
    "fedsac": FedSAC,
    "heterofl": HeteroFL,
    "fedrolex": FedRolex,
    "federated-dropout": FederatedDropout,
    "fedrac": FedRAC,
    "fedrac-m": FedRACM,
}
