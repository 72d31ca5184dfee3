"""Data sets by name or by path."""

import os
import re
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from fedlite.checks import FedliteError
from fedlite.data.dataset import Dataset, plain_name
from fedlite.data.download import FILES, URLS, cache_folder, fetch
from fedlite.data.files import ENDING, not_read, reading, visible
from fedlite.data.formats.cifar import read_cifar
from fedlite.data.formats.idx import read_emnist, read_mnist
from fedlite.data.formats.images import read_images
from fedlite.data.formats.leaf import leaf_files, read_leaf
from fedlite.data.formats.npz import read_npz
from fedlite.data.formats.svhn import read_svhn
from fedlite.data.formats.tiny_imagenet import read_tiny_imagenet, tiny_imagenet_folder
from fedlite.data.options import Options, as_option
from fedlite.data.table.folder import table_files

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
TABLE_OPTIONS = (
    "label",
    "test_column",
    "id_column",
    "drop",
    "categorical",
    "as_is",
    "header",
    "skip_rows",
    "sheet",
    "encoding",
)
SUBFOLDERS = ("raw", "gzip", "cifar-10-batches-bin", "cifar-100-binary")  # left by unpacking
PICKLED_CIFAR = r"cifar-100?-python.*|cifar-10-batches-py|data_batch_\d|test_batch"
FEMNIST_STEPS = (
    "femnist has no direct download. Get https://github.com/TalwalkarLab/leaf. In its "
    "data/femnist, change Image.ANTIALIAS to Image.LANCZOS in preprocess/data_to_json.py, run "
    "'./preprocess.sh -s niid --sf 0.05 -k 0 -t sample', and put the folders data/train and "
    "data/test in {}, or give the path of a folder that has them"
)
FASHION_DEBIAN = Path("/usr/share/datasets/fashion-mnist")  # from dataset-fashion-mnist
FASHION_CLASSES = (
    "T-shirt/top,Trouser,Pullover,Dress,Coat,Sandal,Shirt,Sneaker,Bag,Ankle boot".split(",")
)


def load(source: Any, *, fallback: Any = None, **arguments: Any) -> Dataset:
    """Load a data set by name, or from a table, a data frame, an .npz file or a folder.

    The names are digits, mnist, fashion-mnist, emnist, femnist, cifar-10, cifar-100 and svhn. With
    a `fallback`, nothing is downloaded: if the named set is not on disk, the fallback is loaded.
    A folder holds the files of one of those or of Tiny-ImageNet, a table for each client, or images
    as CLASS/* or as train/CLASS/* with test/CLASS/*. `image_size` resizes images to a side, or to
    (height, width).

    For a table or an .npz file:

    label          what is predicted
    task           "classification", or "regression" for a continuous label
    client_column  gives each row's client
    test_column    marks the test rows. False turns the rules on the test set off
    missing        "fill" a missing value (the default), "drop" its row, or "error"

    Rules give a table's other columns their roles, which `data.account` lists. To overrule them:

    drop           columns to leave out
    categorical    columns to take as categories
    as_is          columns to which no rule applies
    id_column      rows that agree in it are never parted into training and test. False is none
    header         False names the columns 0, 1, …; True accepts names that look like data
    skip_rows      how many rows, blank ones too, are above the header. 0 is no title
    sheet          the name of a workbook's sheet, in place of the fullest
    encoding       that of a text file that is not UTF-8, such as "cp1252"

    >>> load("digits")
    Dataset(digits: 1797 rows of shape (1, 8, 8), 10 classes)
    >>> load({"age": [3, 9] * 2, "pet": ["cat", "dog"] * 2, "y": [0, 0, 1, 1]}).X[:2]
    array([[3., 1., 0.],
           [9., 0., 1.]])
    """
    given = {name: as_option(name, value) for name, value in arguments.items() if value is not None}
    options = Options(**given)
    if fallback is not None:
        if str(source) not in NAMES:
            raise FedliteError(f"fallback is for the named data sets: {', '.join(NAMES)}")
        if source != "digits" and not _on_disk(str(source)):
            return _load(fallback, options, download=True)
    return _load(source, options, download=fallback is None)


def _load(source: Any, options: Options, download: bool) -> Dataset:
    if not isinstance(source, str | os.PathLike):
        return _table(source, "data frame", options)
    text = os.fsdecode(source)
    path = Path(os.path.abspath(os.path.expanduser(text)))
    name = {_plain(name): name for name in NAMES}.get(_plain(text))
    if path.suffix.lower() == ".npz":
        options.only(["label", "test_column"], text)
        return read_npz(path, options)
    if re.search(ENDING, text) and not os.path.isdir(path):
        return _table(text, path.name, options)
    if source not in NAMES and text and os.path.exists(path):
        with reading(path):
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
    if column and plain_name(column) not in map(plain_name, data.groups):
        raise FedliteError(f"{text} has no column {column!r} of clients, only {[*data.groups]}")
    return _as_regression(data) if options.task == "regression" != data.task else data


def _table(source: Any, name: str, options: Options) -> Dataset:
    from fedlite.data.table.reader import read_table  # pandas is slow to import

    options.only(TABLE_OPTIONS, "a table")
    with reading(source):
        return read_table(source, re.sub(ENDING, "", name), options)


def _as_regression(data: Dataset) -> Dataset:
    """Take the classes' numbers, or the names of the images' folders, as the quantity."""
    return Dataset(
        data.X,
        data.y,
        data.X_test,
        data.y_test,
        name=data.name,
        groups=data.groups,
        encoding=data.encoding,
        task="regression",
    )


def _plain(name: str) -> str:
    return re.sub("[-_]", "", name.lower())


def _on_disk(name: str) -> list[Path]:
    """All of a named data set's files, or none if one is missing. Debian's come first."""
    cache = cache_folder(name)
    if name == "femnist":
        return leaf_files(cache)
    for folder in [FASHION_DEBIAN, cache] if name == "fashion-mnist" else [cache]:
        paths = [folder / file for file in FILES[name]]
        if all(map(Path.is_file, paths)):
            return paths
    return []


def _by_name(name: str, download: bool) -> Dataset:
    if name == "digits":
        from sklearn.datasets import load_digits

        digits = load_digits()
        return Dataset(digits.images, digits.target, name=name)
    paths = _on_disk(name)
    if name == "femnist":
        if not paths:
            raise FedliteError(FEMNIST_STEPS.format(cache_folder(name)))
        with reading(cache_folder(name)):
            return read_leaf(paths, name, Options())
    # Debian compresses the files anew, so its copies do not have the downloads' checksums.
    if download and not (paths and paths[0].parent == FASHION_DEBIAN):
        paths = fetch(name)
    with reading(paths[0].parent):
        if name == "fashion-mnist":
            return read_mnist(paths[0], name, FASHION_CLASSES)
        return READERS[name][1](paths[0])


def _by_path(path: Path, options: Options) -> Dataset:
    """Tell the format by the names of the files."""
    if tiny_imagenet := tiny_imagenet_folder(path):
        options.only(["image_size"], "Tiny-ImageNet")
        return read_tiny_imagenet(tiny_imagenet, options.image_size)
    if published := _published(path):
        name, file = published
        options.only([], name)
        return READERS[name][1](file)
    tables = table_files(path) if path.is_dir() else []
    leaf = [path] if path.suffix == ".json" else leaf_files(path)
    if leaf and not (tables and options.label):
        options.only([], "LEAF's JSON")
        return read_leaf(leaf, path.stem, options)
    if tables:
        used = {Path(file).parts[0] for file in tables}
        not_read([other for other in visible(path) if other.name not in used])
    elif path.is_dir():
        options.only(["image_size"], "a folder of images")
        return read_images(path, options.image_size)
    elif not (options.label or path.suffix.lower() in (".zip", ".gz")) or ".tar" in path.suffixes:
        raise ValueError(
            "it is not named like a table, an .npz file or a file of a known data set. If it is a "
            "table, name its label (--label); if an archive, unpack it"
        )
    return _table(path, path.name, options)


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
