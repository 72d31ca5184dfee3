"""Rows to predict for, in any of the forms that the training data could take."""

import os
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from fedlite.backend import Array
from fedlite.checks import FedliteError
from fedlite.data import npz
from fedlite.data.dataset import as_features
from fedlite.data.encoding import encode
from fedlite.data.files import opened


def new_rows(source: Any, row_shape: tuple[int, ...], encoding: dict[str, Any] | None) -> Array:
    """From an array, an .npz file with X, or a table if the model was trained on one."""
    is_path = isinstance(source, str | os.PathLike)
    if is_path and (path := Path(source).expanduser()).suffix.lower() == ".npz":
        with opened(path) as file, zipfile.ZipFile(file) as archive:
            source = npz._array(archive, "X")
    elif encoding and (is_path or isinstance(source, Mapping) or hasattr(source, "columns")):
        source = encode(source, encoding)
    elif is_path:
        raise FedliteError(
            "this model was not trained on a table: give an array, or an .npz with X"
        )
    return as_features("X", source, row_shape)
