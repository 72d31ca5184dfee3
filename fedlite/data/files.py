"""What all file readers share: limits on size, and one kind of error for any damage."""

import gzip
import math
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO, cast

import numpy as np

from fedlite.backend import Array
from fedlite.checks import FedliteError

MAX_BYTES = 8 * 2**30  # of an array; EMNIST's training images, the largest named, take 0.5 GiB
MAX_ROWS = 50_000_000
MAX_WHOLE_FILE = 2**30  # unpacked, for formats with no header that gives their size
MAX_GROWTH = 100  # of such a file as it is unpacked, past its first 32 MiB; CIFAR's is 1.1


class Unreadable(FedliteError):
    """A file or folder that does not hold the data it should."""


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Report whatever goes wrong inside as a fault of `path`."""
    try:
        yield
    except Unreadable:
        raise
    except Exception as error:  # on damaged input, decoders raise errors of every type
        cause = getattr(error, "strerror", None) or str(error) or type(error).__name__
        raise Unreadable(f"cannot read {path}: {cause[:600]}") from error


@contextmanager
def opened(path: Path) -> Iterator[IO[bytes]]:
    """Open a file for `reading`."""
    with reading(path):
        if path.exists() and not path.is_file():  # a pipe would block for ever
            raise ValueError("a file belongs here, not a folder, pipe or device")
        with path.open("rb") as file:
            yield file


def gunzipped(file: IO[bytes]) -> IO[bytes]:
    """The file's contents, compressed or not: browsers may unpack a download and keep its name."""
    compressed = file.read(3) == b"\x1f\x8b\x08"
    file.seek(0)
    return cast(IO[bytes], gzip.GzipFile(fileobj=file)) if compressed else file


def check_size(shape: Sequence[int], item_bytes: int = 1) -> None:
    """Refuse an array by its shape, before any memory is set aside for it."""
    size = math.prod(max(abs(n), 1) for n in (*shape, item_bytes))
    if size > MAX_BYTES:
        raise ValueError(
            f"an array of shape {tuple(shape)} takes {size / 2**30:,.1f} GiB, "
            f"over the limit of {MAX_BYTES / 2**30:g} GiB"
        )
    if shape and shape[0] > MAX_ROWS:
        raise ValueError(f"{shape[0]:,} rows are over the limit of {MAX_ROWS:,}")


def read_up_to(file: IO[bytes], size: int) -> bytearray:
    """Read in pieces, so that memory goes only to bytes that are really there."""
    raw = bytearray()
    while piece := file.read(min(size - len(raw), 2**22)):
        raw += piece
    return raw


def read_whole(file: IO[bytes]) -> bytearray:
    """All of a file, unpacked if it is compressed."""
    stored = file.seek(0, os.SEEK_END)
    file.seek(0)
    contents, raw = gunzipped(file), bytearray()
    while piece := contents.read(2**22):
        raw += piece
        if max(stored, len(raw)) > MAX_WHOLE_FILE:
            raise ValueError(f"its contents are over the limit of {MAX_WHOLE_FILE / 2**30:g} GiB")
        if len(raw) > 2**25 + MAX_GROWTH * file.tell():
            raise ValueError(f"it unpacks to over the limit of {MAX_GROWTH} times its size")
    return raw


def names_of(y: Array, names: Sequence[str]) -> list[str]:
    """The names of the classes that occur in `y`, where class i is called names[i]."""
    if y.dtype.kind not in "iu" or ((y < 0) | (y >= len(names))).any():
        raise ValueError(f"its labels must be whole numbers from 0 to {len(names) - 1}")
    return [names[i] for i in np.unique(y)]


def visible(folder: Path) -> list[Path]:
    """What a folder holds, sorted, without the files that operating systems hide there."""
    hidden = ("Thumbs.db", "desktop.ini", "__MACOSX")
    paths = [p for p in folder.iterdir() if not (p.name.startswith(".") or p.name in hidden)]
    return sorted(paths, key=lambda path: path.name)  # paths sort differently on Windows
