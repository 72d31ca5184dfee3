"""Methods, models and splits, from the words that name them on the command line."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from fedlite.algorithms import METHODS
from fedlite.checks import FedliteError, rules_of, unknown
from fedlite.data import splits
from fedlite.engine import Algorithm
from fedlite.nn.models import CNN, MLP, Linear, Model

SPLITS: dict[str, Any] = {
    "iid": splits.IID,
    "pow": splits.PowerLaw,
    "cla": splits.ClassImbalance,
    "dir:A": splits.Dirichlet,
    "mix:A": splits.DirichletMix,
    "classes:K": splits.ClassesPerClient,
    "column:NAME": splits.ByColumn,
}
MODELS = ("linear", "mlp", "mlp:200,200", "cnn", "cnn:8,16")


def parse_method(name: str, assignments: Sequence[str]) -> Algorithm:
    """
    >>> parse_method("pse", ["gate=none", "attention=off"]).attention
    False
    """
    if name.lower() not in METHODS:
        raise unknown("method", name, METHODS)
    method = METHODS[name.lower()]
    settings: dict[str, Any] = {}
    for assignment in assignments:
        key, equals, text = (part.strip() for part in assignment.partition("="))
        if not equals:
            raise FedliteError(f"--set takes KEY=VALUE, such as lr=0.05, not {assignment!r}")
        key = key.replace("-", "_")
        rule = rules_of(method).get(key)
        settings[key] = text.lower() if rule and rule.holds(text.lower()) else _value(text)
    if "epochs" in settings and settings.get("local_steps"):
        raise FedliteError("set either epochs or local_steps, not both")
    return method(**settings)


def parse_model(text: str) -> Model:
    name, colon, sizes = text.lower().partition(":")
    widths = [tuple(map(_value, sizes.split(",")))] if colon else []
    if name in ("mlp", "cnn"):
        return {"mlp": MLP, "cnn": CNN}[name](*widths)
    if name == "linear" and not colon:
        return Linear()
    raise unknown("model", text, MODELS)


def parse_split(text: str) -> splits.Split:
    """
    >>> parse_split("column:Site")
    ByColumn(name='Site')
    """
    name, colon, argument = text.partition(":")
    for pattern, split in SPLITS.items():
        if pattern.partition(":")[:2] == (name.lower(), colon):
            if split is splits.ByColumn:
                return split(argument)
            return split(_value(argument)) if colon else split()
    raise unknown("split", text, SPLITS)


def _value(text: str) -> Any:
    for kind in (int, float):
        with suppress(ValueError):
            return kind(text)
    words = {"true": True, "on": True, "false": False, "off": False, "none": None}
    return words.get(text.lower(), text)
