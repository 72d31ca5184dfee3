"""From a table's columns to features, as an encoding prescribes."""

import re
import warnings
from collections import Counter
from contextlib import suppress
from typing import Any

import numpy as np
from pandas import Series

from fedlite.backend import Array
from fedlite.data.files import reading
from fedlite.data.options import Options
from fedlite.data.table.cells import MAX_CELLS, MISSING, Table, each, missing, refuse, some, tidy
from fedlite.data.table.file import open_table
from fedlite.data.table.numbers import as_numbers

MAX_VALUES = 2 * MAX_CELLS  # rows × features


def encode(source: Any, encoding: dict[str, Any]) -> Array:
    """The features of new rows, from a path or a data frame. Columns are found by name.

    >>> pet = {"name": "pet", "kind": "category", "categories": ["cat", "dog"]}
    >>> encoding = {"version": 1, "columns": [{"name": "age", "kind": "number"}, pet]}
    >>> encode({"Pet": ["dog"], "age": [7]}, encoding)
    array([[7., 0., 1.]])
    """
    columns = encoding["columns"]
    categories = {c["name"]: c["categories"] for c in columns if "categories" in c}
    options = Options(
        header=encoding.get("header"),
        encoding=encoding.get("text_encoding"),
        categorical=tuple(categories),
        drop=encoding.get("left_out", ()),
    )
    try:
        with reading(source):
            table = open_table(source, options, known=sum(categories.values(), []))
            if options.header is False:
                table = _with_a_place_for_the_label(table, encoding)
            X = features(table, columns)
    except ValueError:
        if not options.encoding:  # a model of version 0.1, which read Windows-1252 unasked
            with suppress(ValueError):
                return encode(source, encoding | {"text_encoding": "cp1252"})
        raise
    if table.notes:
        warnings.warn("; ".join(table.notes), stacklevel=2)
    return X


def _with_a_place_for_the_label(table: Table, encoding: dict[str, Any]) -> Table:
    """Without a header, new rows that lack the label have the later columns one place too early."""
    names = [
        encoding["client_column"],
        *encoding["left_out"],
        *(c["name"] for c in encoding["columns"]),
    ]
    names = sorted(filter(None, names), key=int)
    lacks_label = list(table.names) == list(map(str, range(len(names))))
    return Table(table.frame, names, table.notes) if lacks_label else table


def features(table: Table, columns: list[dict[str, Any]]) -> Array:
    """A missing number is NaN. A missing category that training never met is all zeros."""
    n_rows = len(table.frame)
    widths = [len(about["categories"]) if "categories" in about else 1 for about in columns]
    if n_rows * sum(widths) > MAX_VALUES:
        raise ValueError(
            f"{n_rows:,} rows of {sum(widths):,} features, one for each category, are over "
            f"the limit of {MAX_VALUES:,} values: use fewer rows, or drop= a column (--drop)"
        )
    X = np.zeros((sum(widths), n_rows))  # transposed, so that a column is written at once
    for about, block in zip(columns, np.split(X, np.cumsum(widths))):
        column = table[about["name"]]
        if "categories" in about:
            block[:] = np.equal.outer(range(len(block)), _positions(column, about))
        else:
            block[:] = as_numbers(column, table.assumed_marks)
    return X.T


def _positions(column: Series, about: dict[str, Any]) -> Array:
    """Each cell's place among the categories, or -1 if it has none."""
    categories = about["categories"]
    exact = {cell: i for i, cell in enumerate(categories)}
    alike = Counter(map(_loosely, categories))
    loose = {
        _loosely(c): i
        for c, i in reversed(exact.items())
        if alike[_loosely(c)] == 1 or not _loosely(c)
    }
    positions = each(column, lambda cell: exact.get(cell, loose.get(_loosely(cell), -1)))
    if not about.get("others"):  # which a private model sets, as it hides its rare categories
        refuse(
            column,
            (positions < 0) & ~missing(column),
            f", but the model knows only {some(categories)}",
        )
    return positions


def _loosely(cell: str) -> str:
    """Without letter case, a full stop, the .0 of 7.0, or the many ways to write a blank."""
    return re.sub(rf"(?i)^({MISSING[4:]})$|(?<=\d)[.,]00?$|\.$", "", tidy(cell)).casefold()
