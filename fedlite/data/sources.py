"""Data sets by name or by path."""

import gzip
import os
import zipfile
import zlib
from pathlib import Path
from typing import Any

import numpy as np

from fedlite.backend import Array
from fedlite.checks import FedliteError, unknown
from fedlite.data.dataset import Dataset
from fedlite.data.download import fetch

FASHION_URL = "https://raw.githubusercontent.com/zalandoresearch/fashion-mnist/master/data/fashion/"
FASHION_DEBIAN = Path("/usr/share/datasets/fashion-mnist")  # from dataset-fashion-mnist
FASHION_FILES = {  # in the order X, y, X_test, y_test, with the SHA-256 of each download
    "train-images-idx3-ubyte.gz": (
        "3aede38d61863908ad78613f6a32ed271626dd12800ba2636569512369268a84"
    ),
    "train-labels-idx1-ubyte.gz": (
        "a04f17134ac03560a47e3764e11b92fc97de4d1bfaf8ba1a3aa29af54cc90845"
    ),
    "t10k-images-idx3-ubyte.gz": (
        "346e55b948d973a97e58d2351dde16a484bd415d4595297633bb08f03db6a073"
    ),
    "t10k-labels-idx1-ubyte.gz": (
        "67da17c76eaffca5446c3361aaab5c3cd6d1c2608764d35dfb1850b086bf8dd5"
    ),
}
FASHION_CLASSES = (
    *("T-shirt/top", "Trouser", "Pullover", "Dress", "Coat"),
    *("Sandal", "Shirt", "Sneaker", "Bag", "Ankle boot"),
)


def load(source: Any, *, label: str | None = None, client_column: str | None = None) -> Dataset:
    """Load "digits", "fashion-mnist", or an .npz file with X and y (and X_test and y_test).

    >>> load("digits")
    Dataset(digits: 1797 rows of shape (1, 8, 8), 10 classes)
    """
    is_path = isinstance(source, str | os.PathLike)
    if not is_path or Path(source).suffix.lower() in (".csv", ".tsv", ".txt"):
        from fedlite.data.table import read_table

        return read_table(source, label, client_column)
    named = {"digits": _digits, "fashion-mnist": _fashion_mnist}
    if isinstance(source, str) and source in named:
        return named[source]()
    if str(source).lower().endswith(".npz"):
        return _npz(Path(source).expanduser(), label or "y", client_column)
    raise unknown("data set", str(source)[:200], [*named, "the path of an .npz file"])


def _digits() -> Dataset:
    from sklearn.datasets import load_digits

    digits = load_digits()
    return Dataset(digits.images, digits.target, name="digits")


def _fashion_mnist() -> Dataset:
    # Debian compresses the files anew, so its copies do not have the downloads' checksums.
    paths = [FASHION_DEBIAN / name for name in FASHION_FILES]
    if not all(path.is_file() for path in paths):
        paths = fetch("fashion-mnist", FASHION_URL, FASHION_FILES)
    return Dataset(*map(_idx, paths), class_names=FASHION_CLASSES, name="fashion-mnist")


def _idx(path: Path) -> Array:
    """An IDX file of bytes: 0, 0, 8, the number of axes, a big-endian size for each, the data."""
    try:
        raw = gzip.decompress(path.read_bytes())
        if len(raw) < 4 or raw[:3] != b"\0\0\x08":
            raise ValueError("it does not start like an IDX file of bytes")
        shape = np.frombuffer(raw, ">u4", count=raw[3], offset=4)
        return np.frombuffer(raw, np.uint8, offset=4 + 4 * raw[3]).reshape(shape)
    except (OSError, EOFError, ValueError, zlib.error) as error:
        raise FedliteError(f"cannot read {path}: {error}") from error


def _npz(path: Path, label: str, client_column: str | None) -> Dataset:
    needed = ["X", label, *([client_column] if client_column else [])]
    try:
        with path.open("rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as stored:
            names = stored.files
            arrays = {n: stored[n] for n in (*needed, "X_test", f"{label}_test") if n in names}
    except (OSError, EOFError, ValueError, zipfile.BadZipFile, zlib.error) as error:
        raise FedliteError(f"cannot read {path}: {error}") from error
    if not set(needed) <= arrays.keys():
        raise FedliteError(
            f"{path} must hold arrays named {' and '.join(needed)}, but it holds {names}"
        )
    extra: dict[str, Any] = {}
    if client_column:
        extra["groups"] = {client_column: arrays[client_column]}
    test = arrays.get("X_test"), arrays.get(f"{label}_test")
    return Dataset(arrays["X"], arrays[label], *test, name=path.stem, **extra)
