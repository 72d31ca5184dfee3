"""MNIST, Fashion-MNIST and EMNIST, which come as IDX files."""

import math
import os
import string
import struct
import zipfile
from collections.abc import Sequence
from pathlib import Path
from typing import IO

import numpy as np

from fedlite.backend import Array
from fedlite.data.dataset import Dataset
from fedlite.data.files import check_size, gunzipped, names_of, opened, reading

CHARACTERS = string.digits + string.ascii_uppercase + string.ascii_lowercase
KINDS = ("images-idx3-ubyte", "labels-idx1-ubyte")


def read_mnist(path: Path, name: str = "", class_names: Sequence[str] = ()) -> Dataset:
    """The four files of MNIST, or of a data set in its layout. `path` is any one of them."""
    X, y, X_test, y_test = (
        _find(path.parent, f"{part}-{kind}") for part in ("train", "t10k") for kind in KINDS
    )
    names = names_of(y, class_names) if class_names else None
    home = path.parent.parent if path.parent.name == "raw" else path.parent
    return Dataset(X, y, X_test, y_test, class_names=names, name=name or home.name)


def read_emnist(path: Path) -> Dataset:
    """EMNIST's 62 classes. `path` is NIST's gzip.zip, or any of the byclass files from it."""
    files = [f"emnist-byclass-{part}-{kind}" for part in ("train", "test") for kind in KINDS]
    if path.suffix == ".zip":
        X, y, X_test, y_test = (_unzip(path, f"gzip/{file}.gz") for file in files)
    else:
        X, y, X_test, y_test = (_find(path.parent, file) for file in files)
    X, X_test = X.swapaxes(1, 2).copy(), X_test.swapaxes(1, 2).copy()  # stored column by column
    return Dataset(X, y, X_test, y_test, class_names=names_of(y, CHARACTERS), name="emnist")


def _find(folder: Path, name: str) -> Array:
    for spelling in name, f"{name}.gz", name.replace("-idx", ".idx"):
        if (folder / spelling).is_file():
            with opened(folder / spelling) as file:
                return _idx(file, 3 if "idx3" in name else 1)
    raise ValueError(f"{name}.gz is missing")


def _unzip(path: Path, name: str) -> Array:
    with opened(path) as file, zipfile.ZipFile(file) as archive, reading(path / name):
        return _idx(archive.open(name), 3 if "idx3" in name else 1)


def _idx(file: IO[bytes], n_axes: int) -> Array:
    """An IDX file of bytes: 0, 0, 8, the number of axes, a big-endian size for each, the data."""
    file = gunzipped(file)
    header = file.read(4 + 4 * n_axes)
    if len(header) < 4 + 4 * n_axes or header[:4] != bytes([0, 0, 8, n_axes]):
        raise ValueError(f"it does not start like an IDX file of bytes with {n_axes} axes")
    shape = struct.unpack(f">{n_axes}I", header[4:])
    check_size(shape)
    file.seek(math.prod(shape) - 1, os.SEEK_CUR)
    if len(file.read(2)) != 1:  # the last byte, and no more
        raise ValueError(f"its length does not fit the shape {shape} that its header gives")
    file.seek(len(header))
    return np.frombuffer(bytearray(file.read()), np.uint8).reshape(shape)
