"""MNIST, Fashion-MNIST and EMNIST, which come as IDX files."""

import math
import string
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
    X, X_test = (images.mT.copy() for images in (X, X_test))  # stored column by column
    return Dataset(X, y, X_test, y_test, class_names=names_of(y, CHARACTERS), name="emnist")


def _find(folder: Path, name: str) -> Array:
    for spelling in name, f"{name}.gz", name.replace("-idx", ".idx"):
        if (folder / spelling).is_file():
            with opened(folder / spelling) as file:
                return _idx(file)
    raise ValueError(f"{name}.gz is missing")


def _unzip(path: Path, name: str) -> Array:
    with opened(path) as file, zipfile.ZipFile(file) as archive, reading(path / name):
        return _idx(archive.open(name))


def _idx(file: IO[bytes]) -> Array:
    """An IDX file of bytes: 0, 0, 8, the number of axes, a big-endian size for each, the data."""
    file = gunzipped(file)
    start = file.read(4)
    if start not in (b"\0\0\x08\x01", b"\0\0\x08\x03"):
        raise ValueError("it does not start like an IDX file of labels or images")
    shape = np.frombuffer(file.read(4 * start[3]), ">u4").tolist()
    check_size(shape)
    data_at = file.tell()
    file.seek(data_at + math.prod(shape) - 1)
    if len(file.read(2)) != 1:  # the last byte, and no more
        raise ValueError(f"its length does not fit the shape {shape} that its header gives")
    file.seek(data_at)
    return np.frombuffer(bytearray(file.read()), np.uint8).reshape(shape)
