"""From a table's columns to features, as an encoding prescribes."""

import re
from contextlib import suppress
from warnings import warn

import numpy as np
from pandas import Series

from fedlite.backend import Array
from fedlite.data.files import empty_features, reading
from fedlite.data.options import Options
from fedlite.data.table.cells import (
    MISSING,
    Table,
    each,
    refuse,
    some,
    tidy,
)
from fedlite.data.table.file import open_table
from fedlite.data.words import stem_of


def encode(source: object, encoding: dict) -> Array:
    """The features of new rows, from a path or a data frame. Columns are found by name.

    >>> pet = {"name": "pet", "kind": "category", "categories": ["cat", "dog"]}
    >>> encoding = {"version": 1, "columns": [{"name": "age", "kind": "number"}, pet]}
    >>> encode({"Pet": ["dog"], "age": [7]}, encoding)
    array([[7., 0., 1.]])
    """
    columns = encoding["columns"]
    categories = {about["name"]: about["categories"] for about in columns if "categories" in about}
    options = Options(
        header=encoding.get("header"),
        encoding=encoding.get("text_encoding"),
        drop=encoding.get("left_out", ()),
        categorical=tuple(categories),
        known=sum(categories.values(), []),
    )
    try:
        with reading(source):
            table = open_table(source, options)
            # With no header and no label, the columns after the label's come one place early.
            names = {
                *options.drop,
                encoding.get("client_column"),
                *(c["name"] for c in columns),
            } - {None}
            if options.header is False and list(table.names) == list(map(str, range(len(names)))):
                table = Table(table.frame, sorted(names, key=int), table.notes)
            X = features(table, columns)
    except ValueError:
        if not options.encoding:  # a model of version 0.1, which read Windows-1252 unasked
            with suppress(ValueError):
                return encode(source, encoding | {"text_encoding": "cp1252"})
        raise
    if table.notes:
        warn("; ".join(table.notes), stacklevel=2)
    return X


def features(table: Table, columns: list[dict]) -> Array:
    """A missing number is NaN. A missing category that training never met is all zeros."""
    widths = [len(about["categories"]) if "categories" in about else 1 for about in columns]
    X = empty_features(len(table.frame), sum(widths))
    # Each block is a view of X that holds one column's features, a row for each.
    for about, block in zip(columns, np.split(X.T, np.cumsum(widths))):
        if "categories" in about:
            block[:] = np.equal.outer(range(len(block)), _positions(table[about["name"]], about))
        else:
            block[:] = table.numbers(about["name"])
    return X


def _positions(column: Series, about: dict) -> Array:
    """Each cell's place among the categories: -1 if it is missing, and -2 if it is unknown."""
    exact = {cell: i for i, cell in enumerate(about["categories"])}
    loose = {"": -1} | {_loosely(cell): exact[cell] for cell in reversed(exact)}
    positions = each(column, lambda cell: exact.get(cell, loose.get(_loosely(cell), -2)))
    if not about.get("others"):  # which a private model sets, as it hides its rare categories
        refuse(column, positions == -2, f", but the model knows only {some(exact)}")
    return positions


def _loosely(cell: str) -> str:
    """Without letter case, a full stop, or the many ways to write a missing value."""
    return "" if re.fullmatch(MISSING, cell) else stem_of(tidy(cell)).casefold()
