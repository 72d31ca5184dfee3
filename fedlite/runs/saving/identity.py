"""All that decides a run's outcome, as JSON values: what a resumed run must match."""

import hashlib
import math
from dataclasses import is_dataclass
from typing import Any

import numpy as np

from fedlite.checks import settings_of
from fedlite.data.federation import Federation
from fedlite.engine import Algorithm
from fedlite.engine.simulation import Options
from fedlite.nn import Model
from fedlite.runs.contributions import Contributions, needs_contributions
from fedlite.runs.saving.earlier import when_absent


class Fields(dict[str, Any]):
    """A dataclass's settings. `absent` holds what an earlier record means by lacking one."""

    def __init__(self, values: dict[str, Any], of: Any) -> None:
        super().__init__({name: _recorded(value) for name, value in values.items()})
        self.absent = _recorded(when_absent(type(of)))
        self.text = repr(of)  # as format 1 recorded a nested one


class Unrecorded(str):
    """The name of a setting's value, such as a function, that does not tell it from others."""


def identity(
    algorithm: Algorithm, model: Model, data: str, options: Options, eval_every: int | None
) -> dict[str, Any]:
    """`data` is the federation's fingerprint. The number of rounds may grow, and is left out."""
    settings, given = settings_of(algorithm), options.contributions
    if callable(algorithm.schedule):  # a function's name says little, and its values more
        T = options.rounds or algorithm.default_rounds
        settings["schedule"] = [float(algorithm.schedule(t / 2, T)) for t in range(2 * T)]
    found: dict[str, Any] = {
        "method": type(algorithm).__name__,
        "settings": Fields(settings, of=algorithm),
        "model": type(model).__name__,
        "model settings": Fields(settings_of(model), of=model) if is_dataclass(model) else {},
        "seed": options.seed,
        "participation": options.participation,
        "held_out": options.held_out,
        "fairness": needs_contributions(algorithm, options) or given is not None,
        "contributions": None if isinstance(given, Contributions) else given,
        "parts": sorted(options.parts, key=lambda part: type(part).__name__),
        "dtype": options.dtype,
        "data": data,
        "eval_every": eval_every,
    }
    return Fields(found, of=options)


def changes(saved: dict[Any, Any], wanted: dict[Any, Any], shared_only: bool = False) -> list[str]:
    """How a saved identity differs from this one, in words."""
    found = []
    for name in saved.keys() & wanted.keys() if shared_only else saved | wanted:
        new = wanted.get(name, "absent")
        old = saved.get(name, getattr(wanted, "absent", {}).get(name, "absent"))
        if old in (new, getattr(new, "text", new)):
            continue
        if name == "data":
            found.append("the data, or its split among the clients, has changed")
        elif isinstance(old, dict) and isinstance(new, dict):
            if old.keys() == new.keys() or not found:  # another method's settings go unsaid
                found += changes(old, new, shared_only)
        elif not (isinstance(old, list) and isinstance(new, list) and len(old) == len(new)) or (
            changes(dict(enumerate(old)), dict(enumerate(new)), shared_only)
        ):
            found.append(f"{name} was {old!r:.60} and is now {new!r:.60}")
    return found


def unrecorded(x: Any) -> list[str]:
    """The values in an identity that are known by name alone."""
    if isinstance(x, dict | list):
        items = x.values() if isinstance(x, dict) else x
        return [name for item in items for name in unrecorded(item)]
    return [x] if isinstance(x, Unrecorded) else []


def fingerprint(f: Federation) -> str:
    """A SHA-256 of the rows, who holds which, and their scaling."""
    digest = hashlib.sha256(repr(f.classes.tolist()).encode())
    parts = [x for rows in (f.train, f.validation, f.test) for x in (rows.X, f.numbers(rows.y))]
    for x in map(np.asarray, (*parts, f.sizes, *f.own_validation, *f.own_test)):
        digest.update(f"{x.dtype.str}{x.shape}".encode())
        digest.update(np.ascontiguousarray(x).data)
    digest.update(b"scaled" if np.ndim(f.scaler.center) else b"unscaled")
    return digest.hexdigest()


def as_json(x: Any) -> Any:
    """Strict JSON values: lists for arrays, None for NaN, and a name for anything else."""
    if isinstance(x, np.ndarray | np.generic):
        x = x.tolist()
    if isinstance(x, dict):
        return {str(key): as_json(value) for key, value in x.items()}
    if isinstance(x, list | tuple):
        return [as_json(value) for value in x]
    if isinstance(x, float) and not math.isfinite(x):
        return None
    return x if isinstance(x, str | int | float | None) else getattr(x, "__name__", repr(x))


def _recorded(x: Any) -> Any:
    if is_dataclass(x) and not isinstance(x, type):
        return Fields({"class": type(x).__name__} | settings_of(x), of=x)
    if isinstance(x, Fields | Unrecorded):
        return x
    if isinstance(x, dict):
        return {str(key): _recorded(value) for key, value in x.items()}
    if isinstance(x, list | tuple):
        return [_recorded(value) for value in x]
    is_plain = isinstance(x, str | int | float | np.ndarray | np.generic | None)
    return as_json(x) if is_plain else Unrecorded(as_json(x))
