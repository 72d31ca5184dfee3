"""SVHN's cropped digits, which come as two MATLAB files."""

from pathlib import Path

import numpy as np

from fedlite.backend import Array
from fedlite.data.dataset import Dataset
from fedlite.data.files import check_size, opened


def read_svhn(path: Path) -> Dataset:
    """`path` is either of train_32x32.mat and test_32x32.mat."""
    train, test = (_part(path.with_name(f"{part}_32x32.mat")) for part in ("train", "test"))
    return Dataset(*train, *test, name="svhn")


def _part(path: Path) -> tuple[Array, Array]:
    from scipy.io import loadmat, whosmat

    with opened(path) as file:
        shapes = {name: shape for name, shape, _ in whosmat(file)}
        if "y" not in shapes or shapes.get("X", ())[:-1] != (32, 32, 3):
            raise ValueError("it must hold X of shape (32, 32, 3, rows), and y")
        check_size(shapes["X"])
        stored = loadmat(file, variable_names=["X", "y"])
        if not np.isin(stored["y"], range(1, 11)).all():
            raise ValueError("its labels must run from 1 to 10, where 10 is the digit 0")
    return stored["X"].transpose(3, 2, 0, 1).copy(), stored["y"].ravel().astype(int) % 10
