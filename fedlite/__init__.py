"""Federated learning from scratch in NumPy, for learning and teaching."""

from fedlite import metrics, plots
from fedlite.algorithms import PSE, FedAvg, FedAvgFT, FedRAC, Local
from fedlite.checks import FedliteError
from fedlite.data.dataset import Dataset
from fedlite.data.federation import Federation
from fedlite.data.partition import partition
from fedlite.data.sources import load
from fedlite.data.splits import (
    IID,
    ClassesPerClient,
    ClassImbalance,
    Dirichlet,
    DirichletMix,
    PowerLaw,
    Split,
)
from fedlite.engine import Algorithm, Message
from fedlite.engine.loop import rounds
from fedlite.engine.result import Result, run
from fedlite.engine.state import State
from fedlite.nn.models import CNN, MLP, Linear
from fedlite.nn.submodel import Submodel

__version__ = "0.1.0"

__all__ = [
    "CNN",
    "IID",
    "MLP",
    "PSE",
    "Algorithm",
    "ClassImbalance",
    "ClassesPerClient",
    "Dataset",
    "Dirichlet",
    "DirichletMix",
    "FedAvg",
    "FedAvgFT",
    "FedRAC",
    "Federation",
    "FedliteError",
    "Linear",
    "Local",
    "Message",
    "PowerLaw",
    "Result",
    "Split",
    "State",
    "Submodel",
    "load",
    "metrics",
    "partition",
    "plots",
    "rounds",
    "run",
]
