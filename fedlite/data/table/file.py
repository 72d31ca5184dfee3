"""From a file, a folder of files or a data frame to a table. Libraries do the reading."""

import csv
import re
from collections.abc import Container
from functools import partial
from io import BytesIO
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from fedlite.data.dataset import plain_name
from fedlite.data.files import check_table_bytes, decoded, opened, reading, unpacked
from fedlite.data.options import Options
from fedlite.data.table.cells import Table, check_shape, some, tidy
from fedlite.data.table.folder import SPACED, WORKBOOKS, table_files
from fedlite.data.table.rows import keep_data_rows
from fedlite.data.table.text import SAMPLE, find_header, read_text

# Forms that Weka reads, but that liac-arff refuses or rounds to a whole number.
ARFF_EDITS = {
    r"(?im)^\s*@relation.*": "@relation table",
    r"""(?im)^\s*@attribute\s+('.*?'|".*?"|[^\s{]+)\s*""": r"@attribute \1 ",
    r"""(?im)^(@attribute ('.*?'|".*?"|\S+)) (integer|real|numeric)\b.*""": r"\1 numeric",
    r"""(?im)^(@attribute ('.*?'|".*?"|\S+)) date\b.*""": r"\1 string",
}


def open_table(source: Any, options: Options, known: Container[str] = ()) -> Table:
    """From a path, a pandas or polars data frame, or a dict of columns.

    A row that has a `known` cell, such as one of a model's categories, is surely data.
    """
    with reading(source):
        if not isinstance(source, str | PathLike):
            table = _from_frame(source.to_dict() if hasattr(source, "get_columns") else source)
        elif (path := Path(source).expanduser()).is_dir():
            return _from_folder(path, options, known)
        else:
            with opened(path) as file:
                table = _from_file(*unpacked(path.name, file), options)
        keep_data_rows(table, options, known)
        return table


def _from_folder(folder: Path, options: Options, known: Container[str]) -> Table:
    """One table, in which a column that a file lacks is blank."""
    frames = {}
    names: dict[str, str] = {}
    notes = []
    categorical = set()
    for file in table_files(folder):
        table = open_table(folder / file, options, known)
        frames[file] = table.frame.rename(columns=plain_name)
        names = table.names | names
        notes += [f"{file}: {note}" for note in table.notes]
        categorical |= table.categorical
    frame = pd.concat(frames)
    table = Table(frame, map(names.get, frame), notes)
    table.categorical = categorical
    return table


def _from_file(ending: str, raw: bytes, options: Options) -> Table:
    if ending in WORKBOOKS:
        return _from_workbook(raw, options)
    if ending in ("parquet", "pq"):
        return _from_parquet(raw)
    lines = partial(decoded, raw, options.encoding)
    try:
        if ending == "arff":
            return _from_arff(lines().read())
        return read_text(lines, ending in SPACED, options)
    except UnicodeError as error:
        raise ValueError(
            f"it is not text in {options.encoding or 'UTF-8'} ({error}). Save it as UTF-8, or pass "
            'encoding= (--encoding): for a file from Excel, that is likely "cp1252"'
        ) from error
    except (csv.Error, pd.errors.ParserError) as error:
        raise ValueError(
            f"{str(error).strip()}: close any open quote, and quote a cell that holds the delimiter"
        ) from error


def _from_workbook(raw: bytes, options: Options) -> Table:
    """The fullest sheet."""
    sheets = pd.read_excel(
        BytesIO(raw),
        None,
        header=None,
        dtype=object,
        engine="calamine",
        na_values="",
        keep_default_na=False,
    )
    name = max(sheets, key=lambda name: sheets[name].size)
    grid = sheets[name]
    names, start, notes = find_header(grid[:SAMPLE].map(tidy).values.tolist(), options)
    grid.index += 1
    notes.append(f"sheet read: {name!r}, of {some(sheets)}")
    return Table(grid[start:].dropna(how="all").infer_objects(), names, notes)


def _from_parquet(raw: bytes) -> Table:
    try:
        from pyarrow.parquet import read_metadata
    except ImportError:
        raise ValueError("Parquet files need a library: pip install pyarrow") from None
    about = read_metadata(BytesIO(raw))
    check_shape(about.num_rows, about.num_columns)
    check_table_bytes(sum(about.row_group(i).total_byte_size for i in range(about.num_row_groups)))
    return _from_frame(pd.read_parquet(BytesIO(raw)))


def _from_arff(content: str) -> Table:
    import arff

    for form, edit in ARFF_EDITS.items():
        content = re.sub(form, edit, content)
    parsed = arff.loads(content)
    kinds = dict(parsed["attributes"])
    nominal = {name: "category" for name in kinds if isinstance(kinds[name], list)}
    return _from_frame(pd.DataFrame(parsed["data"], columns=kinds).astype(nominal))


def _from_frame(columns: Any) -> Table:
    frame = pd.DataFrame(columns).reset_index(drop=True)
    table = Table(frame.apply(np.asarray).infer_objects(), frame, [])
    table.categorical = set(map(tidy, frame.select_dtypes("category")))
    table.has_types = True
    return table
