"""What `load` was told about the data, checked once and handed to the readers."""

from collections.abc import Iterable
from dataclasses import dataclass, fields
from typing import Any, Literal

from fedlite.checks import Count, FedliteError, Settings, check
from fedlite.data.dataset import Task, plain_name

LABELS = ("label", "class", "target", "y")  # the names by which a table's label is found


@dataclass(frozen=True, kw_only=True)
class Options(Settings):
    """`load` says what each one means."""

    label: str | None = None
    client_column: str | None = None
    test_column: str | None = None  # "" is none, where None leaves it to the rules
    id_column: str | None = None
    task: Task | None = None
    missing: Literal["fill", "drop", "error"] = "fill"
    drop: tuple[str, ...] = ()
    categorical: tuple[str, ...] = ()
    as_is: tuple[str, ...] = ()
    header: bool | None = None
    encoding: str | None = None
    image_size: tuple[Count, ...] | None = None

    def holds_names(self, column: str) -> bool:
        """Whether a column's cells are names, even if they are digits such as 007."""
        labels = () if self.task == "regression" else [self.label] if self.label else LABELS
        names = [self.client_column or "", *self.categorical, *self.drop, *labels]
        return plain_name(column) in map(plain_name, names)

    def only(self, allowed: Iterable[str], source: str) -> None:
        """Refuse an option that this kind of source would ignore."""
        used = {*allowed, "client_column", "task", "missing"}
        for option in fields(self):
            if option.name not in used and getattr(self, option.name) != option.default:
                raise FedliteError(f"leave {option.name} out: {source} has no use for it")


def column_name(given: Any) -> str | None:
    """A column may be given as a number, if that is its name. False says that there is none."""
    return None if given is None else "" if given is False else str(given)


def column_names(given: Any) -> tuple[str, ...]:
    """One name, or several.

    >>> column_names("age"), column_names([3, "sex"])
    (('age',), ('3', 'sex'))
    """
    if given is None:
        return ()
    if isinstance(given, str) or not isinstance(given, Iterable):
        given = [given]
    return tuple(map(str, given))


def height_and_width(size: Any) -> tuple[int, ...] | None:
    """From one side, or from both."""
    if size is None:
        return None
    sides = tuple(size) if isinstance(size, tuple | list) and len(size) == 2 else (size, size)
    for side in sides:
        check("image_size", side, Count)
    return sides
