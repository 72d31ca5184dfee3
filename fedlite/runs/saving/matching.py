"""Whether a saved identity is that of the run at hand: it is, it is not, or it is in doubt."""

from typing import Any

import numpy as np

from fedlite.backend import Array
from fedlite.runs.saving.identity import unrecorded

Identity = dict[str, Any]
NAMES = ("columns", "clients", "classes")
APART = ("data", "origin", *NAMES)  # what is no setting
OTHER_DATA = "the data, or its split among the clients, has changed"


def differences(saved: Identity, wanted: Identity, shared_only: bool = False) -> list[str]:
    """What proves that these are two runs, in words."""
    settings = {name: x for name, x in saved.items() if name not in APART}
    settings |= {name: x for name, x in wanted.items() if name in APART}
    found = changes(settings, wanted, shared_only)
    if release(saved) == release(wanted) and _differs("data", saved, wanted):
        return [*found, OTHER_DATA]
    return found + [
        f"the names of the {x} have changed" for x in NAMES if _differs(x, saved, wanted)
    ]


def edits(saved: Identity, wanted: Identity) -> list[str]:
    """The user's functions and classes whose code has changed, in words."""
    old, new = saved.get("origin", {}), wanted["origin"]
    if old.get("bytecode") != new["bytecode"]:
        return []
    edited = [name for name in new["code"] if _differs(name, old["code"], new["code"])]
    return [f"the code of {name} has changed" for name in edited]


def doubts(saved: Identity, wanted: Identity) -> list[str]:
    """What may have changed the saved rounds, in words. Only playing them again can tell."""
    found = edits(saved, wanted)
    if _differs("data", saved, wanted):
        found.append(f"{OTHER_DATA}, or fedlite {release(saved)} prepared it in another way")
    old, new = saved.get("origin", {}), wanted["origin"]
    for name in new["values"]:
        if _differs(name, old.get("values", {}), new["values"]):
            found.append(f"the value of {name} has changed")
    found += [f"the value of {name} cannot be recorded" for name in unrecorded(wanted)]
    for name in sorted(old.get("code", {}).keys() ^ new["code"].keys()):
        found.append(f"the code of {name} cannot be compared with what was saved")
    if new["code"] and old.get("bytecode") != new["bytecode"]:
        found.append("another version of Python compiled your code")
    return found


def changes(saved: dict[Any, Any], wanted: dict[Any, Any], shared_only: bool = False) -> list[str]:
    """How saved settings differ from these, in words."""
    found = []
    for name in saved.keys() & wanted.keys() if shared_only else saved | wanted:
        new = wanted.get(name, "absent")
        old = saved.get(name, getattr(wanted, "absent", {}).get(name, "absent"))
        if old in (new, getattr(new, "text", new)):
            continue
        whole = f"{name} was {old!r:.60} and is now {new!r:.60}"
        if isinstance(old, dict) and isinstance(new, dict):
            found += changes(old, new, shared_only)
        elif isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
            inner = changes(dict(enumerate(old)), dict(enumerate(new)), shared_only)
            are_settings = all(isinstance(x, dict) for x in new)  # as of parts and layers
            found += inner if are_settings or not inner else [whole]
        else:
            found.append(whole)
        if name in ("method", "model", "class") and found:
            break  # the settings of another class go unsaid
    return found


def is_same(new: Array, old: Array) -> bool:
    """Whether two arrays agree but for the rounding of another machine."""
    room = 1e-4 * np.abs(old).max(initial=0, where=np.isfinite(old))
    return new.shape == old.shape and np.allclose(new, old, atol=room, equal_nan=True)


def _differs(name: str, saved: dict[str, Any], wanted: dict[str, Any]) -> bool:
    return name in saved and name in wanted and saved[name] != wanted[name]


def release(identity: Identity) -> str:
    """The version of fedlite that wrote it."""
    return identity.get("origin", {}).get("fedlite", "0.1.0")
