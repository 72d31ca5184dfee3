"""Fine-tuning, which any method with a global model can end with."""

from dataclasses import dataclass
from typing import Literal

from fedlite.checks import Natural, NonNegative
from fedlite.engine import Algorithm, Client, Message


@dataclass(frozen=True, kw_only=True)
class FineTuning(Algorithm):
    """After the last round, every client tunes a copy of the global model on its plain loss.

    It trains the last layer (`scope="head"`) or all of them for `ft_epochs`, at the step size
    `ft_lr` or else `lr`. Nothing goes back to the server.

    The defaults are those of Collins, Hassani, Mokhtari and Shakkottai, "Exploiting Shared
    Representations for Personalized Federated Learning", ICML 2021.
    """

    ft_epochs: Natural = 10
    ft_lr: NonNegative | None = None
    scope: Literal["head", "all"] = "head"

    @property
    def label(self) -> str:
        return type(self).__name__.removesuffix("FT") + "+FT"

    def personal(self, client: Client, message: Message) -> Message:
        only = client.model.head if self.scope == "head" else slice(None)
        lr = self.lr if self.ft_lr is None else self.ft_lr
        return Message(w=client.train(message.w, only=only, lr=lr, epochs=self.ft_epochs))
