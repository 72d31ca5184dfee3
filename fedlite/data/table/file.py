"""From a file, a folder of files or a data frame to a table. Libraries do the reading."""

import csv
import re
from io import BytesIO
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from fedlite.data.files import SPACED, WORKBOOKS, check_parquet, decoded, opened, unpacked
from fedlite.data.options import Options
from fedlite.data.table.cells import Table, tidy
from fedlite.data.table.folder import table_files
from fedlite.data.table.rows import data_rows
from fedlite.data.table.text import SAMPLE, find_header, read_text

# Forms that Weka reads, but that liac-arff refuses or rounds to a whole number.
ARFF_EDITS = {
    r"(?im)^\s*@relation.*": "@relation table",
    r"""(?im)^\s*@attribute\s+('.*?'|".*?"|[^\s{]+)\s*""": r"@attribute \1 ",
    r"""(?im)^(@attribute ('.*?'|".*?"|\S+)) (integer|real|numeric)\b.*""": r"\1 numeric",
    r"""(?im)^(@attribute ('.*?'|".*?"|\S+)) date\b.*""": r"\1 string",
}


def open_table(source: Any, options: Options) -> Table:
    """From a path, a pandas or polars data frame, or a dict of columns."""
    if not isinstance(source, str | PathLike):
        return data_rows(_from_frame(source), options)
    path = Path(source).expanduser()
    if path.is_dir():
        return _from_folder(path, options)
    with opened(path) as file:
        return data_rows(_from_file(*unpacked(path.name, file), options), options)


def _from_folder(folder: Path, options: Options) -> Table:
    """One table, in which a column that a file lacks is blank."""
    frames = {}
    names: dict = {}
    notes = []
    for file in table_files(folder):
        table = open_table(folder / file, options)
        names = table.names | names  # the first file that has a column decides its spelling
        frames[file] = table.frame.set_axis(map(names.get, table.names), axis=1)
        notes += [f"{file}: {note}" for note in table.notes]
    frame = pd.concat(frames)
    return Table(frame, frame, notes)


def _from_file(ending: str, raw: bytes, options: Options) -> Table:
    if ending in WORKBOOKS:
        return _from_workbook(raw, options)
    if ending in ("parquet", "pq"):
        check_parquet(raw)
        return _from_frame(pd.read_parquet(BytesIO(raw)))
    try:
        if ending == "arff":
            return _from_arff(decoded(raw, options.encoding).read())
        return read_text(raw, ending in SPACED, options)
    except UnicodeError as error:
        raise ValueError(
            f"it is not text in {options.encoding or 'UTF-8'} ({error}). Save it as UTF-8, or pass "
            'encoding= (--encoding): for a file from Excel, that is likely "cp1252"'
        ) from error
    except (csv.Error, pd.errors.ParserError) as error:
        raise ValueError(
            f"{str(error).strip()} (below the header): close any open quote, and quote a cell that "
            "holds the delimiter"
        ) from error


def _from_workbook(raw: bytes, options: Options) -> Table:
    """The sheet that was named, or else the fullest."""
    sheets = pd.read_excel(
        BytesIO(raw),
        options.sheet and [options.sheet],  # None is all of them
        header=None,
        dtype=object,
        engine="calamine",
        na_values="",
        keep_default_na=False,
    )
    grid = sheets.pop(max(sheets, key=lambda name: sheets[name].size))
    names, start, notes = find_header(grid[:SAMPLE].map(tidy).values.tolist(), options)
    grid.index += 1
    notes += [f"sheet not read: {other!r}" for other in sheets]
    return Table(grid[start:].dropna(how="all").infer_objects(), names, notes)


def _from_arff(content: str) -> Table:
    import arff

    for form, edit in ARFF_EDITS.items():
        content = re.sub(form, edit, content)
    parsed = arff.loads(content)
    kinds = dict(parsed["attributes"])
    # A nominal attribute is declared as a list of its values, which may be digits.
    nominal = {name: "category" for name in kinds if isinstance(kinds[name], list)}
    return _from_frame(pd.DataFrame(parsed["data"], columns=kinds).astype(nominal))


def _from_frame(columns: Any) -> Table:
    if hasattr(columns, "get_columns"):  # polars
        columns = columns.to_dict()
    frame = pd.DataFrame(columns)
    # An index with a name of its own, as after set_index("patient"), is a column like any other.
    frame = frame.reset_index(drop={*frame.index.names} <= {None, *frame})
    # pandas' own types, such as Int64 with its NA, become NumPy's.
    table = Table(frame.apply(np.asarray).infer_objects(), frame, [])
    table.categorical = set(map(tidy, frame.select_dtypes("category")))
    table.has_types = True
    return table
