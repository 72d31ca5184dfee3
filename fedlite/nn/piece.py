"""Layers and losses are saved by name and settings, so that reopening runs no code from a file."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar

from fedlite.checks import FedliteError, Settings, settings_of

OURS = "fedlite"  # in place of a module, so that our own classes may move


@dataclass(frozen=True)
class Piece(Settings):
    """Base of layers and losses. It remembers the classes that this program has defined."""

    _known: ClassVar[dict[tuple[str, str], type["Piece"]]] = {}  # by module and name

    def __init_subclass__(cls) -> None:
        if "__init__" in vars(cls):
            raise FedliteError(
                f"{cls.__name__} has an __init__, so its settings could not be saved: make them "
                "fields, as in 'slope: float = 0.1', under @dataclass(frozen=True)"
            )
        Piece._known[_module(cls), cls.__name__] = cls


def describe(x: Any) -> Any:
    """A piece, or a tuple of them, as plain values."""
    if isinstance(x, Piece):
        settings = {name: describe(value) for name, value in settings_of(x).items()}
        return {"class": type(x).__name__, "module": _module(type(x)), "settings": settings}
    return tuple(map(describe, x)) if isinstance(x, tuple) else x


def rebuild(x: Any, when_absent: Callable[[type], dict[str, Any]]) -> Any:
    """The reverse of `describe`. A user's class may have moved to another module since.

    `when_absent` gives the settings that a class has gained since.
    """
    if not (isinstance(x, dict) and x.keys() == {"class", "module", "settings"}):
        return tuple(rebuild(item, when_absent) for item in x) if isinstance(x, tuple) else x
    namesakes = [c for (m, name), c in Piece._known.items() if name == x["class"] and m != OURS]
    cls = Piece._known.get((x["module"], x["class"]), namesakes[-1] if namesakes else None)
    if cls is None:
        raise FedliteError(
            f"this model uses the class {x['class']}, from {x['module']}, and a saved run holds no "
            "code: define or import that class first"
        )
    settings = {name: rebuild(value, when_absent) for name, value in x["settings"].items()}
    return cls(**when_absent(cls) | settings)


def _module(cls: type) -> str:
    return OURS if cls.__module__.startswith("fedlite.") else cls.__module__
