"""Federated averaging, then fine-tuning."""

from dataclasses import dataclass
from typing import Literal

from fedlite.algorithms.fedavg import FedAvg
from fedlite.checks import Natural, NonNegative
from fedlite.engine import Client, Message


@dataclass(frozen=True, kw_only=True)
class FedAvgFT(FedAvg):
    """FedAvg+FT: after the last round, every client tunes a copy of the global model.

    It trains the last layer (`scope="head"`) or all of them for `ft_epochs`, at the step size
    `ft_lr` or else `lr`. Nothing goes back to the server. The tuned model is also its reward.

    The defaults are those of Collins, Hassani, Mokhtari and Shakkottai, "Exploiting Shared
    Representations for Personalized Federated Learning", ICML 2021.

    >>> import fedlite as fl
    >>> federation = fl.partition(fl.load("digits"), fl.ClassesPerClient(2))
    >>> result = fl.run(fl.FedAvgFT(), fl.MLP(), federation, rounds=10)
    >>> result.personal_accuracy > result.global_accuracy
    True
    """

    ft_epochs: Natural = 10
    ft_lr: NonNegative | None = None
    scope: Literal["head", "all"] = "head"
    reward_passes: Natural = 0

    @property
    def label(self) -> str:
        return "FedAvg+FT"

    def personal(self, client: Client, message: Message) -> Message:
        only = client.model.head if self.scope == "head" else slice(None)
        lr = self.lr if self.ft_lr is None else self.ft_lr
        w = client.train(message.w, only=only, lr=lr, epochs=self.ft_epochs)
        return Message(w=w)
