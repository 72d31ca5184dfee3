"""SVHN's cropped digits, which come as two MATLAB files."""

import io
import subprocess
import sys
from pathlib import Path

import numpy as np

from fedlite.backend import Array
from fedlite.data.dataset import Dataset
from fedlite.data.files import check_size, opened

# A damaged file can crash SciPy's reader, so that runs in a process of its own.
TO_NPZ = """
import sys, numpy, scipy.io
stored = scipy.io.loadmat(sys.argv[1], variable_names=["X", "y"])
numpy.savez(sys.stdout.buffer, X=stored["X"], y=stored["y"])
"""


def read_svhn(path: Path) -> Dataset:
    """`path` is either of train_32x32.mat and test_32x32.mat."""
    train, test = (_part(path.with_name(f"{part}_32x32.mat")) for part in ("train", "test"))
    return Dataset(*train, *test, name="svhn")


def _part(path: Path) -> tuple[Array, Array]:
    from scipy.io import whosmat

    with opened(path) as file:
        shapes = {name: shape for name, shape, _ in whosmat(file)}
        if "y" not in shapes or shapes.get("X", ())[:-1] != (32, 32, 3):
            raise ValueError("it must hold X of shape (32, 32, 3, rows), and y")
        check_size(shapes["X"])
        child = subprocess.run([sys.executable, "-Pc", TO_NPZ, path], capture_output=True)
        if child.returncode:
            raise ValueError("it is damaged: download it again")
        stored = np.load(io.BytesIO(child.stdout))
        if not np.isin(stored["y"], range(1, 11)).all():
            raise ValueError("its labels must run from 1 to 10, where 10 is the digit 0")
    return stored["X"].transpose(3, 2, 0, 1).copy(), stored["y"].ravel().astype(int) % 10
