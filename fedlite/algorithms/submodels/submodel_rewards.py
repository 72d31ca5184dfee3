"""What FedSAC and the three width rules share."""

import math
from dataclasses import dataclass

import numpy as np

from fedlite.backend import Array
from fedlite.checks import FedliteError, NonNegative, Portion
from fedlite.engine import Algorithm, Message, Replies, Server
from fedlite.nn import Submodel


@dataclass(frozen=True, kw_only=True)
class SubmodelReward(Algorithm):
    """Each client trains a submodel, and each weight becomes the plain mean over its holders.

    A client ends with the last round's submodel of the final global model. Its share, of the
    width or of the importance, is exp(β·(c_i − max c)).
    """

    beta: NonNegative = 5.0

    sends_submodels = True

    def setup(self, server: Server) -> None:
        if not server.network.widths:
            raise FedliteError(f"{self.label} shares out hidden units, so it needs an MLP or a CNN")

    def assign(self, server: Server) -> list[Message]:
        submodels = server.trace.submodels = self._submodels(server, server.round - server.closing)
        return [Message(submodel, w=server.w) for submodel in submodels.values()]

    def aggregate(self, server: Server, replies: Replies) -> None:
        server.w = replies.mean("w", unheld=server.w)

    def _shares(self, server: Server) -> Array:
        c = np.asarray(server.contributions)
        return np.exp(self.beta * (c - c.max()))

    def _submodels(self, server: Server, round: int) -> dict[int, Submodel]:
        """Each drawn client's submodel in this round."""
        raise NotImplementedError


@dataclass(frozen=True, kw_only=True)
class WidthRule(SubmodelReward):
    """Client i keeps ⌈ρ_i·K⌉ of the K units of each hidden layer. The rule says which.

    ρ_i = exp(β·(c_i − max c)), unless `ratios` gives one for each client. Contributions under
    label skew lie far apart, and a β much above 2 leaves the weakest worse off than alone.
    """

    beta: NonNegative = 2.0
    ratios: tuple[Portion, ...] | None = None

    @property
    def needs_contributions(self) -> bool:  # type: ignore[override]
        return self.ratios is None

    def setup(self, server: Server) -> None:
        super().setup(server)
        if self.ratios is not None and len(self.ratios) != len(server.sizes):
            raise FedliteError(
                f"there are {len(self.ratios)} ratios for {len(server.sizes)} clients"
            )

    def _submodels(self, server: Server, round: int) -> dict[int, Submodel]:
        rho = server.trace.ratios = np.array(self.ratios or self._shares(server), float)
        return {
            i: Submodel(
                units[: max(1, math.ceil(rho[i] * len(units) - 1e-9))]
                for units in self._ranking(server, round, i)
            )
            for i in server.drawn.tolist()
        }

    def _ranking(self, server: Server, round: int, client: int) -> list[Array]:
        """Each layer's units, in the order in which this client gets them."""
        raise NotImplementedError
