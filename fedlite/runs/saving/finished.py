"""A finished run's file: its summary, the global model, and every client's."""

import os
from collections.abc import Iterable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from fedlite.algorithms import METHODS
from fedlite.backend import Array, put_beside
from fedlite.checks import FedliteError, as_path, rules_of
from fedlite.data.federation import Scaler
from fedlite.engine import Algorithm, Message
from fedlite.nn import Network
from fedlite.nn.piece import describe, rebuild
from fedlite.randomness import generator
from fedlite.runs.client_model import ClientModel, Meaning
from fedlite.runs.closing import Closing, Holding
from fedlite.runs.result import Result
from fedlite.runs.saving import files, format1
from fedlite.runs.saving.earlier import when_absent
from fedlite.runs.saving.identity import as_json, origin
from fedlite.runs.saving.matching import differences, edits, is_same
from fedlite.runs.saving.own_code import OwnCode
from fedlite.runs.summary import completed


def write_result(
    folder: Path, identity: dict[str, Any], summary: dict[str, Any], closing: Closing
) -> None:
    sim, order = closing.sim, []

    def clients() -> Iterable[dict[str, Any]]:  # one at a time, so that they never pile up
        for holding in closing.holdings(sim.algorithm.personal, closing.watch()):
            order.append(holding.client)
            yield {"submodel": holding.held.submodel, "arrays": holding.held.arrays}

    scorer = next(cls for cls in type(sim.algorithm).__mro__ if "class_scores" in vars(cls))
    meaning = Meaning.of(sim.federation)
    shared = meaning._asdict() | {
        "scaler": tuple(meaning.scaler),
        "target_scaler": tuple(meaning.target_scaler),
        "layers": describe(sim.network.stack),
        "loss": describe(sim.network.criterion),
        "input_shape": sim.network.input_shape,
        "scorer": scorer.__name__,
    }
    tree = {"identity": as_json(identity), "summary": summary, "shared": shared}
    tree |= {"w": closing.server.w, "clients": clients(), "order": order}
    with sim.working():
        if OwnCode({"layers": sim.network.stack}).code:
            shared["probe"] = _probe(sim.network, closing.server.w)
        files.write_tree(folder / "result.npz", tree)
    files.write_json(folder / "summary.json", summary)


def saved_summary(folder: Path, rounds: int | None = None) -> dict[str, Any] | None:
    """The finished run's summary, if there is one (of this many rounds)."""
    path = folder / "result.npz"
    if not path.exists():
        return None
    identity = files.read_json(folder / "run.json").get("identity", {})
    with files.blaming(path):
        summary, own = files.read_tree(path, "summary"), files.read_tree(path, "identity")
        # Either may have been written first, and lack a setting that was added since.
        if differences(own or format1.identity(summary), identity, shared_only=True):
            raise FedliteError(f"{path} belongs to another run than run.json beside it: remove it")
        return completed(summary) if rounds in (None, summary["rounds"]) else None


def open_run(folder: str | os.PathLike[str], method: type[Algorithm] | None = None) -> Result:
    """A finished run: its scores, figures and models. The data is not needed.

    `method` is needed only for a class of your own that overrides `class_scores`.
    """
    folder = as_path("folder", folder)
    if not (folder / "run.json").is_file():
        raise FedliteError(f"{folder} is not a saved run: it has no run.json")
    saved = files.read_json(folder / "run.json").get("identity", {})
    if method and (edited := edits(saved, origin(scores=method.class_scores))):
        raise FedliteError(f"{edited[0]} since {folder} was saved: undo that, or train again")
    summary = saved_summary(folder)
    if summary is None:
        path = folder / "checkpoint.npz"
        done = files.read_tree(path, "round") if path.exists() else 0
        raise FedliteError(f"{folder} stopped after round {done}: run it again, to finish it")
    scorers: list[type] = [Algorithm, *METHODS.values(), *(method.__mro__ if method else ())]
    with files.blaming(folder / "result.npz"):
        return Result(summary, partial(_read_model, folder, summary, scorers))


def _read_model(
    folder: Path, summary: dict[str, Any], scorers: list[type], client: int | None
) -> ClientModel:
    """A client's model, or for None the global one."""
    path = folder / "result.npz"
    if saved_summary(folder) != summary:
        raise FedliteError(f"{path} has changed since it was opened: open it again")
    with files.blaming(path):
        shared = files.read_tree(path, "shared")
        shared = shared if "loss" in shared else format1.shared(shared)
        layers, loss = rebuild((shared["layers"], shared["loss"]), when_absent)
        network = Network(layers, shared["input_shape"], loss)
        if "probe" in shared:
            now = _probe(network, files.read_tree(path, "w"))
            if not is_same(now, shared["probe"]):
                raise FedliteError(
                    f"a layer of your own computes something else than when {folder} was saved: "
                    "undo the change to its code, or train again"
                )
        meaning = Meaning(
            classes=np.asarray(shared["classes"]),
            class_names=shared["class_names"],
            scaler=Scaler(*shared["scaler"]),
            encoding=shared["encoding"],
            target_scaler=Scaler(*shared["target_scaler"]),
        )
        if client is None:
            w = files.read_tree(path, "w")
            held = Message(w=format1.global_weights(folder, summary) if w is None else w)
            return ClientModel(Holding(None, network, held), Algorithm(), meaning)
        saved = files.read_tree(path, "clients", files.read_tree(path, "order").index(client))
        held = Message(saved["submodel"], **saved["arrays"])
        network = held.submodel.narrow(network) if held.submodel else network
        algorithm = _scorer(shared["scorer"], summary["settings"], scorers)
        return ClientModel(Holding(client, network, held), algorithm, meaning)


def _probe(network: Network, w: Array) -> Array:
    """The outputs for a few fixed rows. They tell later whether a layer has been edited."""
    X = generator(0, "probe").normal(size=(8, *network.input_shape))
    return network.logits(w, put_beside(X.astype(w.dtype), w))


def _scorer(name: str, settings: dict[str, Any], known: list[type]) -> Algorithm:
    """The method whose `class_scores` the run predicted with."""
    method = {cls.__name__: cls for cls in known}.get(name)
    if method is None:
        raise FedliteError(
            f"{name} predicts in its own way: pass that class, as in "
            f"fl.open_run(folder, method={name})"
        )
    needed = rules_of(method).keys() - {"schedule"}
    return method(**when_absent(method) | {key: x for key, x in settings.items() if key in needed})
