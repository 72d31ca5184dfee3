"""The encoding: a record of how data became features, so that new rows can be treated alike.

It is plain JSON, and saved runs keep it, so a version's meaning never changes:

    {"version": 1, "label": "outcome", "client_column": "site", "left_out": ["id"],
     "columns": [{"name": "age", "kind": "number"},
                 {"name": "smoker", "kind": "category", "categories": ["no", "yes"]}]}

Features follow the order of "columns". A number gives one feature, and a category gives one for
each of its "categories": 1 where the row has that value, and 0 elsewhere.

In version 2 a category may be "", which stands for a blank cell. Arrays have no "columns".
More keys may be there: "gaps", which `partition` adds from `fit_gaps`; "header", false if the file
had none; "text_encoding", which fedlite 0.1 wrote only if one was given; and "images", if the
examples were image files. A column with "others" takes a cell that is in no category as all zeros.
"""

from typing import Any

from fedlite.checks import FedliteError

VERSION = 2
FROM_IMAGE_FILES = {"version": VERSION, "images": True}


def check_record(encoding: Any) -> None:
    """An encoding may come from a file, and from another release."""
    match encoding:
        case {"version": int(version)} if version > VERSION:
            raise FedliteError(
                f"the record of the table's columns has version {version}, and this fedlite reads "
                f"up to version {VERSION}: upgrade fedlite"
            )
        case {"version": 1 | 2}:
            columns_fit = all(map(_is_column, encoding.get("columns") or ()))
            if columns_fit and ("gaps" not in encoding or _are_gaps(encoding["gaps"])):
                return
    raise FedliteError("the record of the table's columns is damaged")


def _is_column(column: Any) -> bool:
    match column:
        case {"name": str(), "kind": "category", "categories": [*categories]}:
            return all(isinstance(category, str) for category in categories)
        case {"name": str(), "kind": "number"}:
            return True
    return False


def _are_gaps(gaps: Any) -> bool:
    match gaps:
        case {"medians": [*medians], "marked": [*marked]}:
            placed = all(i in range(len(medians)) for i in marked)
            return placed and all(isinstance(median, int | float) for median in medians)
    return False
