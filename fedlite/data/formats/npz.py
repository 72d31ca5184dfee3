"""NumPy's .npz files, read without unpickling."""

import re
from pathlib import Path
from typing import Any

import numpy as np

from fedlite.backend import Array
from fedlite.data.dataset import Dataset, has_channels_last, take
from fedlite.data.files import check_size, opened, reading
from fedlite.data.options import Options
from fedlite.data.words import marked_for_testing

Arrays = dict[str, Array]  # by role, each with one entry for each row


def read_npz(path: Path, options: Options) -> Dataset:
    """The arrays X and y, each row's client, and their namesakes ending in _test if any."""
    client = options.client_column or ""
    names = {"X": "X", "y": options.label or "y", "client": client, "mark": options.test_column}
    train = read_arrays(path, names, "(_train)?")
    test = read_arrays(path, names, "_test", required=False)
    with reading(path):
        if options.test_column:
            if test:
                raise ValueError("it has X_test already: leave test_column out")
            is_test = marked_for_testing(train["mark"].astype(str), options.test_column)
            test = take(train, is_test)
            train = take(train, ~is_test)
        notes: list[str] = []
        train, test = (_usable(part, options.missing, notes) for part in (train, test))
        return Dataset(
            train["X"],
            train["y"],
            test.get("X"),
            test.get("y"),
            name=path.stem,
            groups={client: train["client"]} if client else None,
            groups_test={client: test["client"]} if "client" in test else None,
            task=options.task,
            missing="fill" if options.missing == "fill" else "error",
            account="\n".join(notes),
        )


def read_arrays(path: Path, names: dict, ending: str, required: bool = True) -> Arrays:
    """The array for each role, by its name in any letter case. Images get their channels first."""
    found = {}
    with opened(path) as file:
        archive: Any = np.lib.npyio.NpzFile(file)
        for role, name in names.items():
            keys = [
                key
                for key in archive
                if name and re.fullmatch(f"(?i){re.escape(name)}{ending}", key)
            ]
            if keys:
                key = name if name in keys else keys[0]
                check_size([1, archive.zip.getinfo(f"{key}.npy").file_size])
                array = archive[key]
                check_size(array.shape)
                found[role] = np.moveaxis(array, 3, 1).copy() if has_channels_last(array) else array
            elif name and required:
                raise ValueError(
                    f"it must hold an array named {name}, but it holds {archive.files}"
                )
    return found


def _missing(array: Array) -> Array:
    """The rows of a table or of a list of labels that have NaN or no text."""
    blank = array == "" if array.dtype.kind == "U" else array != array  # only NaN is not itself
    return blank.reshape(len(array), -1).any(axis=1) & (array.ndim <= 2)


def _usable(arrays: Arrays, missing: str, notes: list[str]) -> Arrays:
    """Without rows that lack a label, nor those that lack a feature if that is asked for."""
    for role in {"fill": "y", "drop": "yX", "error": ""}[missing]:
        if role in arrays and (rows := _missing(arrays[role])).any():
            notes.append(f"rows left out, with a missing value in {role}: {rows.sum():,}")
            arrays = take(arrays, ~rows)
    return arrays
