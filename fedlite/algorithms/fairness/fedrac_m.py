"""FedRAC with server momentum and an averaged model. It is ours, not the paper's."""

from dataclasses import dataclass
from typing import Literal

from fedlite.algorithms.fairness.fedrac import FedRAC
from fedlite.algorithms.fairness.fedrac_rules import largest_under
from fedlite.algorithms.fairness.server_momentum import ServerMomentum
from fedlite.backend import Array
from fedlite.engine import Server


@dataclass(frozen=True, kw_only=True)
class FedRACM(ServerMomentum, FedRAC):
    """FedRAC-M, our scheme for label skew: FedRAC's calibrated rule, with `ServerMomentum`.

    In FedRAC the top client trains much of the network alone, and bends it to its own classes.
    Here its update counts only by its share of the rows. Clients train submodels of the server's
    model x, and are paid with submodels of its running average w. Targets follow w, which is the
    more accurate, so a submodel of x can be wider before it reaches its target. While training, a
    client gets the largest rung that is not above its target.

    >>> import fedlite as fl
    >>> federation = fl.partition(fl.load("digits"), fl.DirichletMix(3), n_clients=5)
    >>> fl.run(fl.FedRACM(), fl.MLP(), federation, rounds=40, eval_every=0).max_accuracy > 0.9
    True
    """

    reputation: Literal["paper", "calibrated", "fixed"] = "calibrated"

    _spelling = ("FedRACM", "FedRAC-M")

    def _choose(self, server: Server, c: Array, a: Array) -> tuple[Array, Array]:
        if server.closing:
            return super()._choose(server, c, a)
        _, rows = self._precision(server)
        targets = self._targets(server, c, A=max(a[-1], server.accuracy(server.w, rows)))
        return targets, largest_under(c, a, targets)
