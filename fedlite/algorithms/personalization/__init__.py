"""Methods that give each client a model of its own, and the baselines that go with them."""

from fedlite.algorithms.personalization.apfl import APFL
from fedlite.algorithms.personalization.ditto import Ditto
from fedlite.algorithms.personalization.fed_mtl import FedMTL
from fedlite.algorithms.personalization.fedavg_ft import FedAvgFT
from fedlite.algorithms.personalization.fedprox import FedProx, FedProxFT
from fedlite.algorithms.personalization.fedrep import FedRep
from fedlite.algorithms.personalization.l2gd import L2GD
from fedlite.algorithms.personalization.lg_fed import LGFed
from fedlite.algorithms.personalization.pse import PSE
from fedlite.algorithms.personalization.scaffold import SCAFFOLD, SCAFFOLDFT
from fedlite.engine import Algorithm

METHODS: dict[str, type[Algorithm]] = {
    "fedavg-ft": FedAvgFT,
    "fedprox": FedProx,
    "fedprox-ft": FedProxFT,
    "scaffold": SCAFFOLD,
    "scaffold-ft": SCAFFOLDFT,
    "fed-mtl": FedMTL,
    "lg-fed": LGFed,
    "l2gd": L2GD,
    "apfl": APFL,
    "ditto": Ditto,
    "fedrep": FedRep,
    "pse": PSE,
}
