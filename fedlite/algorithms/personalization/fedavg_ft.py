"""Federated averaging, then fine-tuning."""

from dataclasses import dataclass

from fedlite.algorithms.fedavg import FedAvg
from fedlite.algorithms.personalization.fine_tuning import FineTuning
from fedlite.checks import Natural


@dataclass(frozen=True, kw_only=True)
class FedAvgFT(FineTuning, FedAvg):
    """FedAvg+FT: after the last round, every client tunes a copy of the global model.

    `FineTuning` explains `scope`, `ft_epochs` and `ft_lr`. The tuned model is also the reward.

    >>> import fedlite as fl
    >>> federation = fl.partition(fl.load("digits"), fl.ClassesPerClient(2))
    >>> result = fl.run(fl.FedAvgFT(), fl.MLP(), federation, rounds=10)
    >>> result.personal_accuracy > result.global_accuracy
    True
    """

    reward_passes: Natural = 0
