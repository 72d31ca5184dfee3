"""What all file readers share: limits on size, and one kind of error for any damage."""

import bz2
import gzip
import io
import lzma
import math
import os
import re
import warnings
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import numpy as np

from fedlite.backend import Array
from fedlite.checks import FedliteError

MAX_BYTES = 8 * 2**30  # of an array; EMNIST's training images, the largest named, take 0.5 GiB
MAX_ROWS = 50_000_000
MAX_WHOLE_FILE = 2**30  # unpacked, for formats with no header that gives their size
MAX_GROWTH = 100  # of such a file as it is unpacked, past its first 32 MiB; CIFAR's is 1.1
MAX_TABLE = 500_000_000  # bytes of a table's file, unpacked
MAX_COLUMNS = 100_000
MAX_CELLS = 100_000_000
MAX_VALUES = 200_000_000  # rows × features, once each category is a feature

# How the names of tables end.
SPACED = ("txt", "data", "dat", "train", "test")  # their cells may be parted by spaces
WORKBOOKS = ("xlsx", "xlsm", "xlsb", "xls", "ods")
ENDING = rf"(?i)\.(csv|tsv|tab|parquet|pq|arff|{'|'.join(SPACED + WORKBOOKS)})(\.(gz|bz2|xz|zip))?$"
HIDDEN = r"\.|Thumbs\.db|desktop\.ini|__MACOSX"  # how such names begin
PACKERS: dict = {"gz": gzip, "bz2": bz2, "xz": lzma}
BYTE_ORDER_MARKS: dict = {  # UTF-32's begins with UTF-16's, so it comes first
    "utf-32": (b"\xff\xfe\0\0", b"\0\0\xfe\xff"),
    "utf-16": (b"\xff\xfe", b"\xfe\xff"),
    "utf-8-sig": b"\xef\xbb\xbf",
}


class Unreadable(FedliteError):
    """A file or folder that does not hold the data it should."""


@contextmanager
def reading(source: object) -> Iterator[None]:
    """Report whatever goes wrong inside as a fault of a path or a data frame."""
    try:
        yield
    except Unreadable:
        raise
    except Exception as error:  # on damaged input, decoders raise errors of every type
        cause = getattr(error, "strerror", None) or str(error) or type(error).__name__
        name = source if isinstance(source, str | os.PathLike) else "the data frame"
        raise Unreadable(f"cannot read {name}: {cause[:900]}") from error


@contextmanager
def opened(path: Path) -> Iterator[IO[bytes]]:
    """Open a file for `reading`."""
    with reading(path):
        if path.exists() and not path.is_file():  # a pipe would block for ever
            raise ValueError("a file belongs here, not a folder, pipe or device")
        with path.open("rb") as file:
            yield file


def gunzipped(file: IO[bytes]) -> Any:
    """The file's contents, compressed or not: browsers may unpack a download and keep its name."""
    compressed = file.read(3) == b"\x1f\x8b\x08"
    file.seek(0)
    return gzip.open(file) if compressed else file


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


def read_whole(file: Any) -> bytearray:
    """All of a file, unpacked if it is compressed."""
    stored = file.seek(0, os.SEEK_END)
    file.seek(0)
    contents = gunzipped(file)
    raw = bytearray()
    while piece := contents.read(2**22):
        raw += piece
        if max(stored, len(raw)) > MAX_WHOLE_FILE:
            raise ValueError(f"its contents are over the limit of {MAX_WHOLE_FILE / 2**30:g} GiB")
        if len(raw) > 2**25 + MAX_GROWTH * file.tell():
            raise ValueError(f"it unpacks to over the limit of {MAX_GROWTH} times its size")
    return raw


def check_table_bytes(size: int) -> None:
    if size > MAX_TABLE:
        raise ValueError(f"a table may have {MAX_TABLE:,} bytes once unpacked: use an .npz file")


def check_shape(n_rows: int, n_columns: int) -> None:
    if not 0 < n_rows * n_columns <= MAX_CELLS or n_columns > MAX_COLUMNS:
        raise ValueError(
            f"it has {n_rows:,} rows of {n_columns:,} columns. A table needs a row of data: add "
            "one, or look elsewhere with sheet= or skip_rows= (--sheet, --skip-rows). It "
            f"may have {MAX_COLUMNS:,} columns and {MAX_CELLS:,} cells: for more, use .npz"
        )


def empty_features(n_rows: int, n_features: int) -> Array:
    """Room for a table's features, laid out so that a column is written at once."""
    if n_rows * n_features > MAX_VALUES:
        raise ValueError(
            f"{n_rows:,} rows of {n_features:,} features, one for each category, are over the "
            f"limit of {MAX_VALUES:,} values: use fewer rows, or drop= a column (--drop)"
        )
    return np.empty((n_rows, n_features), order="F")


def check_parquet(raw: bytes) -> None:
    """The limits of a table, by what a Parquet file says of itself before it is unpacked."""
    try:
        from pyarrow.parquet import read_metadata
    except ImportError:
        raise ValueError("Parquet files need a library: pip install pyarrow") from None
    about = read_metadata(io.BytesIO(raw))
    check_shape(about.num_rows, about.num_columns)
    check_table_bytes(sum(about.row_group(i).total_byte_size for i in range(about.num_row_groups)))


def unpacked(name: str, file: IO[bytes]) -> tuple[str, bytes]:
    """A table's ending and bytes, taken out of a file that is named .gz, .bz2, .xz or .zip."""
    stem, _, ending = name.lower().rpartition(".")
    if ending in PACKERS:
        return unpacked(stem, PACKERS[ending].open(file))
    if re.fullmatch("zip|xls.|ods", ending):  # such a workbook is a zip file too
        archive = zipfile.ZipFile(file)
        check_table_bytes(sum(member.file_size for member in archive.filelist))
    if ending == "zip":
        names = [name for name in archive.namelist() if not re.search(rf"(^|/)({HIDDEN})|/$", name)]
        if len(names) != 1:
            raise ValueError(f"it holds {len(names)} files: unpack it, and give one or the folder")
        return unpacked(names[0], archive.open(names[0]))
    file.seek(MAX_TABLE)  # which unpacks no further than the limit, and keeps nothing
    check_table_bytes(MAX_TABLE + len(file.read(1)))
    file.seek(0)
    return ending, file.read()


def decoded(raw: bytes, encoding: str | None) -> IO[str]:
    """The text, by its byte-order mark, or else in the encoding given, or else as strict UTF-8."""
    marked = (name for name, marks in BYTE_ORDER_MARKS.items() if raw.startswith(marks))
    if not (encoding := next(marked, encoding)) and b"\0" in raw:  # as UTF-16 without a mark has
        raise UnicodeError("it has NUL characters")
    return io.TextIOWrapper(io.BytesIO(raw.rstrip(b"\x1a")), encoding or "utf-8")  # DOS ends so


def names_of(y: Array, names: Sequence[str]) -> list[str]:
    """The names of the classes that occur in `y`, where class i is called names[i]."""
    if y.dtype.kind not in "iu" or ((y < 0) | (y >= len(names))).any():
        raise ValueError(f"its labels must be whole numbers from 0 to {len(names) - 1}")
    return [names[i] for i in np.unique(y)]


def visible(folder: Path) -> list[Path]:
    """What a folder holds, sorted, without the files that operating systems hide there."""
    paths = sorted(folder.iterdir(), key=str)  # paths themselves sort differently on Windows
    return [path for path in paths if not re.match(HIDDEN, path.name)]


def walk(folder: Path, depth: int = 4) -> Iterator[Path]:
    """The visible files of a folder and its subfolders."""
    for path in visible(folder):
        if not path.is_dir():
            yield path
        elif depth > 1:
            yield from walk(path, depth - 1)


def not_read(paths: list[Path], why: str = "") -> None:
    if paths:
        names = ", ".join(path.name for path in paths[:5])
        warnings.warn(
            f"not read, in {paths[0].parent}: {names} ({len(paths)} in all){why}", stacklevel=2
        )
