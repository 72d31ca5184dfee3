"""A table before it is understood: named columns that hold either numbers or tidy text."""

import re
import textwrap
import unicodedata
from collections import Counter
from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from pandas import DataFrame, Series, concat, isna

from fedlite.backend import Array
from fedlite.data.dataset import plain_name

MAX_COLUMNS = 100_000
MAX_CELLS = 100_000_000
MAX_CELL = 131_072  # characters
MAX_NAME = 300  # characters in the name of a column, class, client or category
MISSING = r"(?i)|n/?a|n\.a\.|#n/a|<na>|nan|null|\\n|\?"
NO_HEADER = "If the first row is data, pass header=False (--no-header): columns are then 0, 1, ..."


class Table:
    """The first columns of a frame under `names`. Its index has the rows' numbers in their file."""

    has_types = False  # as a data frame has, in which "1" is text
    as_is: Container[str] = ()  # the columns that no rule applies to
    assumed_marks: Mapping[str, str] = {".": "."}  # see `as_numbers`
    misfits: Sequence[int] = ()  # the rows with too few or too many cells

    def __init__(self, frame: DataFrame, names: Iterable[Any], notes: list[str]) -> None:
        check_shape(*frame.shape)
        self.notes = notes  # what was left out or changed, for the account
        self.in_folder = frame.index.nlevels > 1
        self.categorical: set[str] = set()
        self.names: dict[str, str] = {}  # the table's spelling of each plain name
        columns = {}
        for i, (given, (_, column)) in enumerate(zip(names, frame.items())):
            name = tidy(given).removeprefix("# ") or f"Unnamed: {i}"  # savetxt writes the #
            if len(name) > MAX_NAME or self.find(name):
                raise ValueError(
                    f"the name {name[:60]!r} is used twice, or has over {MAX_NAME} characters: "
                    f"rename the column. {NO_HEADER}"
                )
            self.names[plain_name(name)] = name
            columns[name] = (
                Series(each(column), frame.index, "category") if is_text(column) else column
            )
        self.frame = concat(columns, axis=1)

    def find(self, name: str | None) -> str | None:
        """The table's own spelling of a column's name."""
        return self.names.get(plain_name(name or ""))

    def __getitem__(self, name: str) -> Series:
        if found := self.find(name):
            return self.frame[found]
        raise ValueError(f"the column {name!r} is missing: {some(self.frame)}. {NO_HEADER}")

    def require(self, names: Iterable[str]) -> set[str]:
        return {self[name].name for name in names}

    def leave_out(self, rows: Array, why: str) -> None:
        if rows.any():
            first = place(self.frame.index[rows][0])
            self.notes.append(f"rows left out, {why}: {rows.sum():,}, the first in {first}")
            self.frame = self.frame[~rows]
            if rows.all():
                raise ValueError(f"every row is left out ({why}): fill in the missing values")


def tidy(cell: Any) -> str:
    """A value as text, without spare spaces, a date's midnight, or two ways to write one accent.

    >>> tidy(" St  Ives "), tidy(7.0), tidy(None), tidy("2024-01-31 00:00:00")
    ('St Ives', '7', '', '2024-01-31')
    """
    if not isinstance(cell, str):
        cell = "" if isna(cell) else str(cell)
    if len(cell) > MAX_CELL:
        raise ValueError(f"a cell is over the limit of {MAX_CELL:,} characters: shorten it")
    cell = re.sub(r"^(-?\d+)\.0$|[\ufeff\u200b]|[T ]00:00:00(\.0+)?$", r"\1", cell)
    return unicodedata.normalize("NFC", " ".join(cell.split()))


def is_text(column: Series) -> bool:
    return column.dtype.kind not in "biuf"


def each(column: Series, function: Callable[[str], Any] = str) -> Array:
    """The function of each row's text, worked out once for each different cell."""
    rows, values = column.factorize(use_na_sentinel=False)
    return Series([function(tidy(value)) for value in values.to_numpy()]).to_numpy()[rows]


def distinct(column: Series) -> list[str]:
    """The column's different cells as text, the most common first."""
    return [cell for cell, _ in Counter(each(column)).most_common()]


def matches(column: Series, pattern: str) -> Array:
    return each(column, lambda cell: bool(re.fullmatch(pattern, cell)))


def missing(column: Series, pattern: str = MISSING) -> Array:
    return matches(column, pattern) if is_text(column) else np.array(column.isna())


def refuse(column: Series, rows: Array, problem: str) -> None:
    """Raise an error that names the first of these rows and its cell, if there is one."""
    if rows.any():
        row, cell = next(iter(column[rows].items()))
        raise ValueError(f"{place(row)}, column {column.name!r} has {tidy(cell)[:60]!r}{problem}")


def place(row: Any) -> str:
    """In a folder, a row is known by its file and its number."""
    return f"row {row[1]} of {row[0]}" if isinstance(row, tuple) else f"row {row}"


def some(values: Iterable[str]) -> str:
    """The first values, short enough for a message."""
    return textwrap.shorten(", ".join(map(repr, values)), 500)


def check_shape(n_rows: int, n_columns: int) -> None:
    if not 0 < n_rows * n_columns <= MAX_CELLS or n_columns > MAX_COLUMNS:
        raise ValueError(
            f"it has {n_rows:,} rows of {n_columns:,} columns. A table needs a row of data, and "
            f"may have {MAX_COLUMNS:,} columns and {MAX_CELLS:,} cells: for more, use .npz"
        )
