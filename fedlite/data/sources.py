"""Data sets by name or by path."""

import os
import re
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import Any, Literal

from fedlite.checks import FedliteError
from fedlite.data.dataset import Dataset, Task, plain_name
from fedlite.data.download import FILES, URLS, cache_folder, fetch
from fedlite.data.files import reading, visible
from fedlite.data.formats.cifar import read_cifar
from fedlite.data.formats.idx import read_emnist, read_mnist
from fedlite.data.formats.images import read_images
from fedlite.data.formats.leaf import leaf_files, read_leaf
from fedlite.data.formats.npz import read_npz
from fedlite.data.formats.svhn import read_svhn
from fedlite.data.formats.tiny_imagenet import read_tiny_imagenet, tiny_imagenet_folder
from fedlite.data.options import Options, column_name, column_names, height_and_width
from fedlite.data.table.file import ENDING
from fedlite.data.table.folder import table_files
from fedlite.data.table.reader import read_table

NAMES = ("digits", "mnist", "fashion-mnist", "emnist", "femnist", "cifar-10", "cifar-100", "svhn")
READERS: dict[str, tuple[str, Callable[[Path], Dataset]]] = {  # with the file names each reads
    "mnist": (r"(train|t10k)-(images|labels)[-.]idx[13]-ubyte(\.gz)?", read_mnist),
    "emnist": (r"gzip\.zip|emnist-byclass-.*-ubyte(\.gz)?", read_emnist),
    "cifar-10": (
        r"cifar-10-binary.*\.(tar|gz|tgz)|(data_batch_\d|test_batch)\.bin",
        partial(read_cifar, n_classes=10),
    ),
    "cifar-100": (
        r"cifar-100-binary.*\.(tar|gz|tgz)|(train|test)\.bin",
        partial(read_cifar, n_classes=100),
    ),
    "svhn": (r"(train|test)_32x32\.mat", read_svhn),
}
TABLE_OPTIONS = ("label", "test_column", "drop", "categorical")
SUBFOLDERS = ("raw", "gzip", "cifar-10-batches-bin", "cifar-100-binary")  # left by unpacking
PICKLED_CIFAR = r"cifar-100?-python.*|cifar-10-batches-py|data_batch_\d|test_batch"
FASHION_DEBIAN = Path("/usr/share/datasets/fashion-mnist")  # from dataset-fashion-mnist
FASHION_CLASSES = (
    "T-shirt/top,Trouser,Pullover,Dress,Coat,Sandal,Shirt,Sneaker,Bag,Ankle boot".split(",")
)


def load(
    source: Any,
    *,
    label: str | int | None = None,
    client_column: str | int | None = None,
    fallback: Any = None,
    task: Task | None = None,
    missing: Literal["fill", "drop", "error"] = "fill",
    drop: str | int | Iterable[str | int] = (),
    categorical: str | int | Iterable[str | int] = (),
    test_column: str | int | None = None,
    header: bool | None = None,
    encoding: str | None = None,
    image_size: int | tuple[int, int] | None = None,
) -> Dataset:
    """Load a data set by name, or from a table, a data frame, an .npz file or a folder.

    The names are digits, mnist, fashion-mnist, emnist, femnist, cifar-10, cifar-100 and svhn. With
    a `fallback`, nothing is downloaded: if the named set is not on disk, the fallback is loaded.
    A folder holds the files of one of those or of Tiny-ImageNet, a table for each client, or images
    as CLASS/* or as train/CLASS/* with test/CLASS/*. `image_size` resizes images to a side, or to
    (height, width).

    In a table or an .npz file, `label` names what is predicted, which is a quantity if task is
    "regression". `client_column` gives each row's client, and `test_column` marks the test rows.
    `missing` says whether a gap is filled, drops its row, or is an error.

    In a table, the columns in `drop` are left out, and those in `categorical` are categories
    whatever they hold. With header=False the columns are named 0, 1, …; header=True accepts names
    that look like data. `encoding` names that of a text file, such as "shift_jis".

    >>> load("digits")
    Dataset(digits: 1797 rows of shape (1, 8, 8), 10 classes)
    >>> load({"age": [3, 9] * 2, "pet": ["cat", "dog"] * 2, "y": [0, 0, 1, 1]}).X[:2]
    array([[3., 1., 0.],
           [9., 0., 1.]])
    """
    options = Options(
        label=column_name(label),
        client_column=column_name(client_column),
        test_column=column_name(test_column),
        task=task,
        missing=missing,
        drop=column_names(drop),
        categorical=column_names(categorical),
        header=header,
        encoding=encoding,
        image_size=height_and_width(image_size),
    )
    if fallback is not None:
        if not (isinstance(source, str | os.PathLike) and os.fsdecode(source) in NAMES):
            raise FedliteError(f"fallback is for the named data sets: {', '.join(NAMES)}")
        if not _on_disk(os.fsdecode(source)):
            return _load(fallback, options, download=True)
    return _load(source, options, download=fallback is None)


def _load(source: Any, options: Options, download: bool) -> Dataset:
    if not isinstance(source, str | os.PathLike):
        options.only(TABLE_OPTIONS, "a data frame")
        return read_table(source, options)
    text = os.fsdecode(source)
    path = Path(os.path.abspath(os.path.expanduser(text)))
    name = {_plain(name): name for name in NAMES}.get(_plain(text))
    if path.suffix.lower() == ".npz":
        options.only(["label", "test_column"], text)
        return read_npz(path, options)
    if ENDING.search(text) and not os.path.isdir(path):
        return _table(text, options)
    if source not in NAMES and text and os.path.exists(path):
        data = _by_path(path, options)
    elif name:
        options.only([], text)
        data = _by_name(name, download)
    else:
        raise FedliteError(
            f"unknown data set {text[:200]!r}: there is no such file or folder. Mend the path, or "
            f"choose from: {', '.join(NAMES)}"
        )
    column = options.client_column
    if column is not None and plain_name(column) not in map(plain_name, data.groups):
        has = f"only {', '.join(data.groups)}" if data.groups else "none: choose another split"
        raise FedliteError(f"{text} has no column {column!r} to name clients; it has {has}")
    return _as_regression(data) if options.task == "regression" != data.task else data


def _table(path: str | Path, options: Options) -> Dataset:
    options.only([*TABLE_OPTIONS, "header", "encoding"], str(path))
    return read_table(path, options)


def _as_regression(data: Dataset) -> Dataset:
    """Take the classes' numbers, or the names of the images' folders, as the quantity."""
    try:
        y = data.y.astype(float)
        y_test = None if data.y_test is None else data.y_test.astype(float)
    except ValueError:
        raise FedliteError(
            f"regression needs labels that are numbers, but {data.name} has classes such as "
            f"{data.class_names[-1]!r}"
        ) from None
    return Dataset(
        data.X, y, data.X_test, y_test, name=data.name, groups=data.groups, task="regression"
    )


def _plain(name: str) -> str:
    return re.sub("[-_]", "", name.lower())


def _on_disk(name: str) -> bool:
    if name == "femnist":
        return bool(leaf_files(cache_folder(name)))
    return name == "digits" or bool(_debian_files(name) or _files_in(cache_folder(name), name))


def _files_in(folder: Path, name: str) -> list[Path]:
    """All of a data set's files, or none if one is missing."""
    paths = [folder / file for file in FILES[name]]
    return paths if all(path.is_file() for path in paths) else []


def _debian_files(name: str) -> list[Path]:
    # Debian compresses the files anew, so its copies do not have the downloads' checksums.
    return _files_in(FASHION_DEBIAN, name) if name == "fashion-mnist" else []


def _by_name(name: str, download: bool) -> Dataset:
    if name == "digits":
        from sklearn.datasets import load_digits

        digits = load_digits()
        return Dataset(digits.images, digits.target, name=name)
    if name == "femnist":
        return _femnist(cache_folder(name))
    paths = _debian_files(name)
    if not paths:
        paths = fetch(name) if download else _files_in(cache_folder(name), name)
    with reading(paths[0].parent):
        if name == "fashion-mnist":
            return read_mnist(paths[0], name, FASHION_CLASSES)
        return READERS[name][1](paths[0])


def _femnist(folder: Path) -> Dataset:
    with reading(folder):
        if files := leaf_files(folder):
            return read_leaf(files, "femnist", Options())
    raise FedliteError(
        "femnist has no direct download. Get https://github.com/TalwalkarLab/leaf. In its "
        "data/femnist, change Image.ANTIALIAS to Image.LANCZOS in preprocess/data_to_json.py, run "
        "'./preprocess.sh -s niid --sf 0.05 -k 0 -t sample', and put the folders data/train and "
        f"data/test in {folder}, or give the path of a folder that has them"
    )


def _by_path(path: Path, options: Options) -> Dataset:
    """Tell the format by the names of the files."""
    with reading(path):
        tiny_imagenet = tiny_imagenet_folder(path)
    if tiny_imagenet:
        options.only(["image_size"], str(path))
        with reading(tiny_imagenet):
            return read_tiny_imagenet(tiny_imagenet, options.image_size)
    with reading(path):
        published = _published(path)
        tables = table_files(path) if path.is_dir() and not published else []
        leaf = [path] if path.suffix == ".json" else leaf_files(path)
    if published:
        name, file = published
        options.only([], str(path))
        with reading(file if file == path else file.parent):
            return READERS[name][1](file)
    if leaf and not (tables and options.label):
        options.only([], str(path))
        with reading(path):
            return read_leaf(leaf, path.stem, options)
    if path.is_dir() and not tables:
        options.only(["image_size"], f"{path}, which is read as a folder of images,")
        with reading(path):
            return read_images(path, options.image_size)
    may_be_table = options.label or path.suffix.lower() in (".zip", ".gz")
    if tables or (may_be_table and not {".tar", ".tgz"} & set(path.suffixes)):
        return _table(path, options)
    raise FedliteError(
        f"cannot read {path}: it is not named like a table, an .npz file or a file of a known data "
        "set. If it is a table, name its label (--label); if an archive, unpack it"
    )


def _published(path: Path) -> tuple[str, Path] | None:
    """The named data set whose files are here, if any, and one of those files."""
    nearby = [path]
    for folder in filter(Path.is_dir, [path, *(path / name for name in SUBFOLDERS)]):
        nearby += visible(folder)
    found = {
        name: file
        for name, (pattern, _) in READERS.items()
        for file in nearby
        if re.fullmatch(pattern, file.name) and file.is_file()
    }
    if len(found) > 1:
        files = " or ".join(map(str, found.values()))
        raise ValueError(f"it holds several data sets. Give the path of one: {files}")
    if found:
        return found.popitem()
    if pickled := [file.name for file in nearby if re.fullmatch(PICKLED_CIFAR, file.name)]:
        name = "cifar-100" if "cifar-100" in pickled[0] else "cifar-10"
        raise ValueError(
            "this is CIFAR's pickled version, and unpickling can run any code. Load "
            f"{name!r} by name, or get the binary version: {URLS[name]}{name}-binary.tar.gz"
        )
    return None
