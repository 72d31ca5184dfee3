"""A trained model for users: the global one, or the one that a client ends with."""

import os
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from fedlite.backend import Array
from fedlite.checks import FedliteError, as_path, check_index
from fedlite.data.dataset import as_features, class_numbers
from fedlite.data.federation import Scaler
from fedlite.data.new_rows import new_rows, raw_rows
from fedlite.engine import Algorithm, Message
from fedlite.export import write_onnx
from fedlite.nn import Network
from fedlite.nn.saliency import grad_cam
from fedlite.threads import in_threads


class Meaning(NamedTuple):
    """What a model's inputs and outputs stand for."""

    classes: Array  # none, in a regression
    class_names: tuple[str, ...]
    scaler: Scaler
    encoding: dict[str, Any] | None  # how a table's columns became features
    target_scaler: Scaler


class ClientModel:
    """Final weights. It takes examples, and gives labels, in the data set's own units."""

    def __init__(
        self, network: Network, held: Message, algorithm: Algorithm, meaning: Meaning
    ) -> None:
        self.network = network
        self.w = held.w
        self.submodel = held.submodel  # if the client was sent only a part of the global model
        self.classes = meaning.classes
        self.class_names = meaning.class_names
        self._held = held
        self._algorithm = algorithm
        self._meaning = meaning

    def predict(self, X: Any) -> Array:
        """Each row's label. X is an array or an .npz file, or a table like the training data."""
        outputs = self._finite_outputs(self._scaled(X))
        if len(self.classes):
            return self.classes[outputs.argmax(axis=-1)]
        center, spread = self._meaning.target_scaler
        return center + spread * outputs[:, 0]

    def predict_proba(self, X: Any) -> Array:
        """Each row's probability of each of `classes`."""
        if not len(self.classes):
            raise FedliteError("predict_proba needs classes, but this is a regression")
        return self._algorithm._probabilities(self._finite_outputs(self._scaled(X)))

    def grad_cam(self, X: ArrayLike, y: ArrayLike | None = None, layer: int = -1) -> Array:
        """Where in each image the evidence for the label y lies (by default, the prediction).

        The maps have the size of the convolution `layer`'s output. They come from an ordinary
        forward pass with `w`, whatever else the method adds when it predicts.
        """
        n_conv = self.network.n_conv
        if not (n_conv and len(self.classes)):
            raise FedliteError("Grad-CAM needs classes and convolutions: train an fl.CNN()")
        check_index("layer", layer, first=-n_conv, last=n_conv - 1)
        images = self._scaled(X)
        predicted = self._finite_outputs(images).argmax(axis=-1)
        y = predicted if y is None else class_numbers("y", y, len(images), self.classes)
        chunks = self.network.chunks(len(y), images)
        maps = [grad_cam(self.network, self.w, images[c], y[c], layer % n_conv) for c in chunks]
        return np.concatenate(maps)

    def to_onnx(self, path: str | os.PathLike[str]) -> None:
        """Write the model, with its scaling, as an ONNX file. This needs the `onnx` extra.

        Its input is `onnx_input`. Its output is `predict_proba`, or the prediction of a regression.
        """
        method = type(self._algorithm)
        if method.class_scores is not Algorithm.class_scores:
            raise FedliteError(
                f"{method.__name__} predicts in its own way, which cannot be exported to ONNX: "
                "export the global model"
            )
        write_onnx(as_path("path", path), self.network, self.w, self._meaning)

    def onnx_input(self, X: Any) -> Array:
        """What `predict` takes, as the float32 array that the file of `to_onnx` takes."""
        rows = raw_rows(X, self.network.input_shape, self._meaning.encoding or {})
        return as_features("X", rows, allow_nan=True).astype("float32")

    def _outputs(self, scaled: Array) -> Array:
        """All are NaN if a weight is not finite, since a ReLU can hide one of −∞."""
        score = partial(self._algorithm.class_scores, self.network, self._held)
        chunks = (scaled[rows] for rows in self.network.chunks(len(scaled), scaled))
        outputs = np.concatenate(list(in_threads(score, chunks)))
        return np.where(np.isfinite(self.w).all(), outputs, np.nan)

    def _finite_outputs(self, scaled: Array) -> Array:
        with np.errstate(all="ignore"):
            outputs = self._outputs(scaled)
        is_finite = np.isfinite(outputs).all(axis=-1)
        if not is_finite.all():
            raise FedliteError(
                f"the outputs for row {is_finite.argmin()} are not finite: the model is ruined, "
                "or the row's values are far larger than those that it was trained on"
            )
        return outputs.astype(float)

    def _scaled(self, X: ArrayLike) -> Array:
        rows = new_rows(X, self.network.input_shape, self._meaning.encoding)
        return self._meaning.scaler(rows, self.w.dtype)

    def __repr__(self) -> str:
        is_global = type(self._algorithm) is Algorithm
        whose = "the global model" if is_global else self._algorithm.label
        return f"ClientModel({whose}, hidden widths {self.network.widths})"
