"""From a table to a data set: its label, its features, who holds each row, and the test rows."""

import re
from typing import Any

import numpy as np

from fedlite.backend import Array
from fedlite.data.dataset import Dataset
from fedlite.data.options import Options
from fedlite.data.quantities import CHOOSE_TASK
from fedlite.data.record import VERSION
from fedlite.data.table.cells import (
    MAX_NAME,
    MISSING,
    Table,
    distinct,
    each,
    is_text,
    matches,
    missing,
    refuse,
    some,
)
from fedlite.data.table.encoding import features
from fedlite.data.table.file import open_table
from fedlite.data.table.folder import NOBODY, owners_and_parts
from fedlite.data.table.numbers import NUMBER, as_numbers
from fedlite.data.table.roles import CATEGORIES, FEW, NUMBERS, find_label, find_roles
from fedlite.data.words import first_spellings, marked_for_testing


def read_table(source: Any, name: str, options: Options) -> Dataset:
    """Read a file, a folder of files, a pandas or polars data frame, or a dict of columns."""
    table = open_table(source, options)
    table.categorical |= table.require(options.categorical)
    table.as_is = table.require(options.as_is)
    label = find_label(table, options)
    _settle_missing(table, label, "error" if options.missing == "error" else "drop")
    if client := table.find(options.client_column):
        table.categorical.add(client)  # so that NA is a name
        _settle_missing(table, client, "drop" if options.missing == "drop" else "error")
    roles, test, person = find_roles(table, options, label, client)
    used = [column for column in roles if roles[column] in (NUMBERS, CATEGORIES)]
    if not used:
        raise ValueError(f"no column is left as a feature: name one in as_is= (--as-is). {roles}")
    for column in used:
        _settle_missing(table, column, options.missing)

    columns = [_describe(table, column, roles[column]) for column in used]
    X = features(table, columns)
    task = options.task or ("classification" if label in table.categorical else None)
    y = (
        as_numbers(table[label], table.assumed_marks)
        if task == "regression"
        else _classes(table, label, task)
    )
    groups, is_test = _holders(table, options)
    if test:
        is_test = marked_for_testing(each(table[test]), test)
    train = ~is_test if is_test.any() else slice(None)
    account = [f"{name}: {len(y):,} rows, {is_test.sum():,} of them given as test rows"]
    for role in dict.fromkeys(roles.values()):
        account.append(f"{role}: {some(column for column in roles if roles[column] == role)}")
    return Dataset(
        X[train],
        y[train],
        *((X[is_test], y[is_test]) if is_test.any() else ()),
        groups={key: groups[key][train] for key in groups},
        groups_test={
            key: groups[key][is_test] for key in groups if any(groups[key][is_test] != NOBODY)
        },
        client_column=min(groups, default=None) if table.in_folder else None,
        ids=_ids(table, person)[train] if person else None,
        name=name,
        task=task,
        missing="fill" if options.missing == "fill" else "error",
        account="\n  ".join(account + table.notes),
        encoding={
            "version": VERSION,
            "label": label,
            "client_column": client,
            "left_out": [column for column in roles if column not in (label, client, *used)],
            "columns": columns,
            "header": options.header is not False,
            "text_encoding": options.encoding or "utf-8",
        },
    )


def _settle_missing(table: Table, name: str, how: str) -> None:
    """Refuse a column's missing values, leave their rows out, or note that they will be filled."""
    rows = missing(table[name], "" if name in table.categorical else MISSING)
    if how == "error":
        refuse(table[name], rows, ', a missing value: fill it in, or pass missing="drop"')
    elif how == "drop":
        table.leave_out(rows, f"no {name!r}")
    elif rows.any():
        table.notes.append(f"missing values filled in {name!r}: {rows.sum():,}")


def _describe(table: Table, name: str, role: str) -> dict[str, Any]:
    """A feature's entry in the encoding."""
    if role == NUMBERS:
        return {"name": name, "kind": "number"}
    categories = set(_spellings(table, name).values())
    if "" in categories and name not in table.categorical:  # then NA and its kin are blanks too
        categories = {cell for cell in categories if not cell or not re.fullmatch(MISSING, cell)}
    return {"name": name, "kind": "category", "categories": sorted(categories)}


def _spellings(table: Table, name: str) -> dict[str, str]:
    """The most common spelling of each of a column's cells."""
    cells = distinct(table[name])
    if max(map(len, cells)) > MAX_NAME:
        raise ValueError(f"column {name!r} has a name of over {MAX_NAME} characters: shorten it")
    spellings = dict(zip(cells, cells)) if name in table.as_is else first_spellings(cells)
    if merged := [f"{cell} = {usual}" for cell, usual in spellings.items() if cell != usual]:
        table.notes.append(f"spellings taken as one in {name!r}: {some(merged)}")
    return spellings


def _names(table: Table, name: str) -> Array:
    """Classes or clients: whole numbers if that loses nothing, as it would of 007, or else text."""
    column = table[name]
    if column.dtype.kind in "biu":
        return column.values
    if (
        not (table.has_types and is_text(column))
        and matches(column, rf"(?!0\d|\d{{16}})({NUMBER})").all()
    ):
        numbers = as_numbers(column)
        if not np.any(numbers % 1):
            return numbers.astype(int)
    return each(column, _spellings(table, name).get).astype(str)


def _classes(table: Table, label: str, task: str | None) -> Array:
    column = table[label]
    n_classes = column.nunique()
    many = n_classes > FEW and label.lower() not in ("label", "class")
    if not task and matches(column, NUMBER).all() and (many or np.any(as_numbers(column) % 1)):
        raise ValueError(f"the label {label!r}, with {n_classes} values, {CHOOSE_TASK}")
    if n_classes > max(FEW, len(column) / 2):
        raise ValueError(
            f"{label!r} has {n_classes} different values in {len(column)} rows, so they are not "
            'classes: name another label, or use task="regression" (--task regression)'
        )
    return _names(table, label)


def _holders(table: Table, options: Options) -> tuple[dict[str, Array], Array]:
    """Whose each row is, and whether it is in a test file. A column comes before files' names."""
    client = options.client_column
    groups = {}
    is_test = np.zeros(len(table.frame), bool)
    if table.in_folder:
        index = table.frame.index
        found = owners_and_parts(index.levels[0], by_name=options.test_column != "")
        owners, parts = np.array(found)[index.codes[0]].T
        is_test = parts == "test"
        if len(set(owners[~is_test])) > 1:
            groups = {client or "client": owners}
    if client and (table.find(client) or not groups):
        groups = {table[client].name: _names(table, client)}
    return groups, is_test


def _ids(table: Table, name: str) -> Array:
    """A number for each id. A row without one stands alone."""
    ids = np.unique(each(table[name], str.casefold), return_inverse=True)[1]
    return np.where(missing(table[name]), -1 - np.arange(len(ids)), ids)
