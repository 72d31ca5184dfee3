"""A trained model for users: the global one, or the one that a client ends with."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from fedlite.backend import Array
from fedlite.checks import FedliteError, check_index
from fedlite.data.dataset import class_numbers
from fedlite.data.federation import Federation, Scaler
from fedlite.data.new_rows import new_rows
from fedlite.engine import Algorithm, Message
from fedlite.nn import Submodel
from fedlite.nn.saliency import grad_cam
from fedlite.runs.closing import Closing, Holding


class Meaning(NamedTuple):
    """What a model's inputs and outputs stand for."""

    classes: Array  # none, if the label is a quantity
    class_names: tuple[str, ...]
    scaler: Scaler
    encoding: dict[str, Any] | None  # how a table's columns became features
    target_scaler: Scaler

    @staticmethod
    def of(federation: Federation) -> "Meaning":
        return Meaning(*(getattr(federation, name) for name in Meaning._fields))


@dataclass(eq=False, repr=False)
class ClientModel:
    """Final weights, on the host. It takes rows, and gives labels, in the data set's own units."""

    _holding: Holding
    _algorithm: Algorithm
    _meaning: Meaning

    def __post_init__(self) -> None:
        self.network, self.w = self._holding.network, self._holding.held.w
        self.submodel: Submodel | None = self._holding.held.submodel  # if it was sent only a part
        self.classes, self.class_names = self._meaning.classes, self._meaning.class_names

    def predict(self, X: Any) -> Array:
        """Each row's label. X is an array or an .npz file, or a table like the training data."""
        outputs = self._outputs(self._scaled(X))
        if len(self.classes):
            return self.classes[outputs.argmax(axis=-1)]
        center, spread = self._meaning.target_scaler
        return center + spread * outputs[:, 0].astype(float)

    def predict_proba(self, X: Any) -> Array:
        """Each row's probability of each of `classes`."""
        self._need_classes("predict_proba")
        return self._algorithm._probabilities(self._outputs(self._scaled(X)).astype(float))

    def grad_cam(self, X: ArrayLike, y: ArrayLike | None = None, layer: int = -1) -> Array:
        """Where in each image the evidence for the label y lies (by default, the prediction).

        The maps have the size of the convolution `layer`'s output. They come from an ordinary
        forward pass with `w`, whatever else the method adds when it predicts.
        """
        self._need_classes("Grad-CAM")
        n_conv, images = self.network.n_conv, self._scaled(X)
        if not n_conv:
            raise FedliteError("Grad-CAM needs convolutions: train an fl.CNN()")
        check_index("layer", layer, first=-n_conv, last=n_conv - 1)
        predicted = self.predict(X)  # a ruined model refuses here
        y = class_numbers("y", predicted if y is None else y, len(images), self.classes)
        parts = self.network.chunks(len(y), images)
        maps = [grad_cam(self.network, self.w, images[p], y[p], layer % n_conv) for p in parts]
        return np.concatenate(maps)

    def _outputs(self, scaled: Array) -> Array:
        if not np.isfinite(self.w).all():
            raise FedliteError(
                "this model is ruined and cannot predict: its weights are not finite"
            )
        with np.errstate(all="ignore"):
            outputs = self._holding.outputs(self._algorithm, scaled)
        is_finite = np.isfinite(outputs).all(axis=-1)
        if not is_finite.all():
            raise FedliteError(
                f"the outputs for row {is_finite.argmin()} are not finite: the model is ruined, "
                "or the row's values are far larger than those that it was trained on"
            )
        return outputs

    def _need_classes(self, what: str) -> None:
        if not len(self.classes):
            raise FedliteError(f"{what} needs classes, but this model predicts a quantity")

    def _scaled(self, X: ArrayLike) -> Array:
        try:
            rows = new_rows(X, self.network.input_shape, self._meaning.encoding)
        except FedliteError as error:
            if not (isinstance(X, np.ndarray) and X.ndim == 2 and self._meaning.encoding):
                raise
            raise FedliteError(
                f"{error}. If the model is private, it has features of its own: give it rows as "
                "you loaded them, such as table.iloc[federation.test.origin]"
            ) from None
        return self._meaning.scaler(rows, self.w.dtype)

    def __repr__(self) -> str:
        whose = "the global model" if self._holding.client is None else self._algorithm.label
        return f"ClientModel({whose}, hidden widths {self.network.widths})"


def model_of(closing: Closing, client: int | None) -> ClientModel:
    """A client's model, or for None the global one."""
    sim, watch = closing.sim, closing.watch()
    if client is None:
        algorithm, holding = Algorithm(), Holding(None, sim.network, Message(w=closing.server.w))
    else:
        block = closing.holdings(sim.algorithm.personal, watch, only=client)
        with sim.working():
            algorithm, holding = sim.algorithm, next(own for own in block if own.client == client)
        watch.check()
    on_host = holding._replace(held=holding.held._on_host())
    return ClientModel(on_host, algorithm, Meaning.of(sim.federation))
