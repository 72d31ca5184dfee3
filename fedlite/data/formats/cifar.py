"""CIFAR-10 and CIFAR-100 in their binary version, which needs no unpickling."""

import io
import tarfile
from itertools import islice
from pathlib import Path, PurePosixPath

import numpy as np

from fedlite.backend import Array
from fedlite.data.dataset import Dataset
from fedlite.data.files import names_of, opened, read_whole

PIXELS = 3 * 32 * 32
MAX_MEMBERS = 1000  # the real archives have under ten
BATCHES = {  # the last holds the test rows
    10: [f"data_batch_{i}.bin" for i in "12345"] + ["test_batch.bin"],
    100: ["train.bin", "test.bin"],
}
CLASS_LISTS = {10: "batches.meta.txt", 100: "fine_label_names.txt"}


def read_cifar(path: Path, n_classes: int) -> Dataset:
    """`path` is the archive, or any one of the .bin files from it."""
    batches = BATCHES[n_classes]
    class_list = CLASS_LISTS[n_classes]
    wanted = [*batches, class_list]
    files = _from_folder(path.parent, wanted) if path.suffix == ".bin" else _untar(path, wanted)
    if missing := [name for name in batches if name not in files]:
        raise ValueError(f"CIFAR-{n_classes}'s binary version also needs {', '.join(missing)}")
    label_bytes = 1 if n_classes == 10 else 2  # CIFAR-100 has a coarse label before the fine one
    Xs, ys = zip(*(_records(name, files[name], label_bytes, n_classes) for name in batches))
    X = np.concatenate(Xs[:-1])
    y = np.concatenate(ys[:-1])
    names = names_of(y, files[class_list].decode().split()) if class_list in files else None
    return Dataset(X, y, Xs[-1].copy(), ys[-1], class_names=names, name=f"cifar-{n_classes}")


def _records(name: str, raw: bytearray, label_bytes: int, n_classes: int) -> tuple[Array, Array]:
    """Each record is its labels, then a red, a green and a blue plane, each row by row."""
    size = label_bytes + PIXELS
    if not raw or len(raw) % size:
        raise ValueError(f"{name} has {len(raw):,} bytes, which are not whole records of {size:,}")
    records = np.frombuffer(raw, np.uint8).reshape(-1, size)
    y = records[:, label_bytes - 1]
    if y.max() >= n_classes:
        raise ValueError(f"{name} has the label {y.max()}, but labels end at {n_classes - 1}")
    return records[:, label_bytes:].reshape(-1, 3, 32, 32), y


def _from_folder(folder: Path, wanted: list[str]) -> dict[str, bytearray]:
    files = {}
    for name in wanted:
        if (folder / name).exists():
            with opened(folder / name) as file:
                files[name] = read_whole(file)
    return files


def _untar(path: Path, wanted: list[str]) -> dict[str, bytearray]:
    # Unpacked first, so that the limit and gzip's checksum cover the archive's headers too.
    with opened(path) as file:
        unpacked = io.BytesIO(read_whole(file))
    with tarfile.open(fileobj=unpacked, mode="r:") as archive:
        members = list(islice(archive, MAX_MEMBERS + 1))
        if len(members) > MAX_MEMBERS:
            raise ValueError(f"its number of files is over the limit of {MAX_MEMBERS:,}")
        plain = {PurePosixPath(m.name).name: m for m in members if m.isfile() and not m.issparse()}
        return {
            name: read_whole(archive.extractfile(plain[name])) for name in plain.keys() & wanted
        }
