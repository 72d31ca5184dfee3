"""Numbers as people write them: 1234.5, 1,234.5 or 1.234,5."""

import re
from collections.abc import Iterable, Mapping

import numpy as np
from pandas import Series

from fedlite.backend import Array
from fedlite.data.table.cells import MISSING, distinct, each, is_text, matches, refuse

LARGEST = 1e100  # scaling squares each value
NO_NUMBER = rf"{MISSING}|--|[-–—.]|#(div/0!|value!|ref!|num!|name\?|null!)"
TRUTH = "true|false"
WITH_POINT = r"[-+−]?(([1-9]\d{0,2}([, '’]\d{3})++(?!\d)|\d++)([.]\d*+)?|[.]\d++)([eE][-+−]?\d++)?"
WITH_COMMA = r"[-+−]?(([1-9]\d{0,2}([. '’]\d{3})++(?!\d)|\d++)([,]\d*+)?|[,]\d++)([eE][-+−]?\d++)?"
NUMBER = f"{WITH_POINT}|{WITH_COMMA}"


def proven_marks(cells: Iterable[str]) -> str:
    """The decimal marks without which some cell would be no number.

    >>> proven_marks(["1,5", "7"]), proven_marks(["1,234", "one"]), proven_marks(["1,5", "1.5"])
    (',', '', '.,')
    """
    fits = {(bool(re.fullmatch(WITH_POINT, c)), bool(re.fullmatch(WITH_COMMA, c))) for c in cells}
    return ("." if (True, False) in fits else "") + ("," if (False, True) in fits else "")


def as_numbers(column: Series, assumed: Mapping[str, str] = {".": "."}) -> Array:
    """A column's numbers, with NaN for a missing one.

    Its own cells say which the decimal mark is. Failing that, `assumed` has the mark for a column
    like 1,234 under the key ",", and for one like 1.234 under ".".
    """
    values = _parsed(column, assumed) if is_text(column) else np.asarray(column, float)
    refuse(column, abs(values) > LARGEST, f", which is beyond {LARGEST}: blank the cell")
    return values


def _parsed(column: Series, assumed: Mapping[str, str]) -> Array:
    if matches(column, f"{NO_NUMBER}|{TRUTH}").all():
        return each(column, lambda cell: {"true": 1.0, "false": 0.0}.get(cell.lower(), np.nan))
    refuse(
        column,
        ~matches(column, f"{NO_NUMBER}|{NUMBER}"),
        ", which is not a number: write a plain number there or blank the cell, or pass "
        f"categorical={column.name!r} (--categorical) or drop={column.name!r} (--drop)",
    )
    cells = distinct(column)
    mark = proven_marks(cells) or assumed.get("," if "," in "".join(cells) else ".")
    if mark not in (".", ","):
        refuse(
            column,
            matches(column, r".*\d[.,]\d.*"),
            ", and the column's decimal mark is unclear: use one mark, and no thousands "
            "separators. If 1,234 or 1.234 is a decimal, add a fourth decimal to one number",
        )

    def value(cell: str) -> float:
        digits = re.sub(rf"[^-+−\deE{mark}]", "", cell).replace(",", ".").replace("−", "-")
        return np.nan if re.fullmatch(NO_NUMBER, cell) else float(digits)

    return each(column, value)
