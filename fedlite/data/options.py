"""What `load` was told about the data, checked once and handed to the readers."""

from collections.abc import Iterable
from dataclasses import dataclass, fields
from typing import Any, Literal

from fedlite.checks import Count, FedliteError, Settings, check
from fedlite.data.dataset import Task


@dataclass(frozen=True, kw_only=True)
class Options(Settings):
    """`load` says what each one means."""

    label: str | None = None
    client_column: str | None = None
    test_column: str | None = None
    task: Task | None = None
    missing: Literal["fill", "drop", "error"] = "fill"
    drop: tuple[str, ...] = ()
    categorical: tuple[str, ...] = ()
    header: bool | None = None
    encoding: str | None = None
    image_size: tuple[Count, ...] | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        try:
            "a".encode("utf-8" if self.encoding is None else self.encoding)
        except (LookupError, TypeError, ValueError):
            raise FedliteError(
                f"unknown encoding {self.encoding!r}; write one such as utf-8, cp1251 or shift_jis"
            ) from None

    def only(self, allowed: Iterable[str], source: str) -> None:
        """Refuse an option that this kind of source would ignore."""
        used = {*allowed, "client_column", "task", "missing"}
        for option in fields(self):
            if option.name not in used and getattr(self, option.name) != option.default:
                why = "has its own labels" if option.name == "label" else "has no use for it"
                raise FedliteError(f"leave {option.name} out: {source} {why}")


def column_name(given: Any) -> str | None:
    """A column may be given as a number, if that is its name."""
    return None if given is None else str(given)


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
