"""The JSON files that LEAF's scripts write: FEMNIST, or any data set whose rows are numbers."""

import json
from pathlib import Path
from typing import Any

import numpy as np

from fedlite.backend import Array
from fedlite.data.dataset import Dataset, with_test_rows
from fedlite.data.files import check_size, names_of, opened, read_whole, visible
from fedlite.data.formats.idx import CHARACTERS
from fedlite.data.options import Options


def leaf_files(folder: Path) -> list[Path]:
    """The JSON files in train and test, here or under data, or else in a flat folder."""
    for base in folder, folder / "data":
        if files := _json_files(base / "train") + _json_files(base / "test"):
            return files
    return _json_files(folder)


def _json_files(folder: Path) -> list[Path]:
    """None, if there are folders beside them: those are classes of images, with some notes."""
    paths = visible(folder) if folder.is_dir() else []
    return [] if any(map(Path.is_dir, paths)) else [p for p in paths if p.suffix == ".json"]


def read_leaf(paths: list[Path], name: str, options: Options) -> Dataset:
    """Each user is a client. The files in a folder named test hold the users' own test rows."""
    Xs = []
    ys = []
    users = []
    in_test = []
    has_parts = any(path.parent.name == "train" for path in paths)
    for path in paths:
        with opened(path) as file:
            for user, rows in _users(json.loads(read_whole(file))).items():
                Xs.append(_features(user, rows["x"]))
                ys += rows["y"]
                users += [user] * len(rows["y"])
                in_test += [has_parts and path.parent.name == "test"] * len(rows["y"])
                check_size((len(ys), Xs[-1].shape[1]), item_bytes=4)
    X = np.concatenate(Xs)
    y = np.array(ys)
    if X.shape[1] == 28 * 28:  # FEMNIST's rows are pooled, and each writer's are cut anew
        images = X.reshape(-1, 28, 28)
        names = names_of(y, CHARACTERS)
        return Dataset(images, y, class_names=names, name="femnist", groups={"writer": users})
    column = options.client_column or "user"
    return with_test_rows(
        np.array(in_test),
        X,
        y,
        {column: np.array(users)},
        name=name,
        client_column=column,
        task=options.task,
    )


def _users(content: Any) -> dict[str, Any]:
    """Each user that has rows, after a check that the file agrees with itself."""
    try:
        data = content["user_data"]
        counts = dict(zip(content["users"], content["num_samples"]))
        lengths = {user: {len(rows["x"]), len(rows["y"])} for user, rows in data.items()}
    except (KeyError, TypeError, AttributeError):
        raise ValueError(
            "LEAF's JSON has the keys users, num_samples and user_data, with x and y for each user"
        ) from None
    for user in [*counts, *data]:
        if lengths.get(user) != {counts.get(user)}:
            raise ValueError(f"num_samples, x and y do not agree for the user {user!r}")
        if len(user) > 200:
            raise ValueError("a user's name is over the limit of 200 characters")
    return {user: rows for user, rows in data.items() if counts[user]}


def _features(user: str, x: list[Any]) -> Array:
    """A user's x, flattened."""
    try:
        with np.errstate(over="raise"):
            return np.array(x, np.float32).reshape(len(x), -1)
    except (ValueError, TypeError, ArithmeticError):
        raise ValueError(f"each x of the user {user!r} must be numbers, of one length") from None
