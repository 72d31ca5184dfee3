"""What the records of earlier releases mean. An entry here never changes."""

from dataclasses import MISSING, fields
from typing import Any

# Settings that a class gained after its first release, by the name of the class or of a base.
# A record that lacks one has this value: the behaviour of that time, whatever the default is now.
ADDED: dict[str, dict[str, Any]] = {
    "Options": {"held_out": 0, "parts": ()},
    "Architecture": {"loss": None},
    "Training": {"optimizer": "sgd", "polyak": False},
    "FedAvg": {"reward_steps": None, "reward_clip": None},
    "CGSV": {"gamma_schedule": "constant", "weighting": "reputation"},
    "FedAVE": {"gamma_schedule": "constant"},
    "LGFed": {"refit": False, "warm_start": False},
    "APFL": {"warm_start": False},
    "Ditto": {"warm_start": False},
    "FedMTL": {"warm_start": False},
    "FedRep": {"warm_start": False},
}


def when_absent(cls: type) -> dict[str, Any]:
    """The values of the settings that an earlier record of this dataclass may lack.

    A setting of the user's own has its default. If their code uses it, that code has changed too.
    """
    found: dict[str, Any] = {}
    inherited: set[str] = set()
    for base in reversed(cls.__mro__):
        if base.__module__.startswith("fedlite."):
            found |= ADDED.get(base.__name__, {})
            inherited.update(getattr(base, "__dataclass_fields__", ()))
    own = [x for x in fields(cls) if x.name not in inherited and x.default is not MISSING]
    return found | {x.name: x.default for x in own}
