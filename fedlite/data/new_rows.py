"""Rows to predict for, in any of the forms that the training data could take."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from fedlite.backend import Array
from fedlite.checks import FedliteError
from fedlite.data.dataset import as_features
from fedlite.data.formats.npz import read_features
from fedlite.data.gaps import fill_gaps
from fedlite.data.record import check_record
from fedlite.data.table.encoding import encode


def new_rows(source: Any, row_shape: tuple[int, ...], encoding: dict[str, Any] | None) -> Array:
    """From an array, an .npz file with X, or a table if the model was trained on one."""
    if encoding:
        check_record(encoding)
    record = encoding or {}
    is_path = isinstance(source, str | os.PathLike)
    is_table = is_path or isinstance(source, Mapping) or hasattr(source, "columns")
    if is_path and (path := Path(os.path.expanduser(source))).suffix.lower() == ".npz":
        source = read_features(path)
    elif is_table and "columns" in record:
        source = encode(source, record)
    elif is_path:
        raise FedliteError(
            "this model was not trained on a table: give an array, or an .npz with X"
        )
    if "gaps" in record:
        source = as_features("X", source, allow_gaps=True)
        if source.shape[1:] == (len(record["gaps"]["medians"]),):  # a federation's rows have marks
            source = fill_gaps(source, record["gaps"])
    return as_features("X", source, row_shape)
