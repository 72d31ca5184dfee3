"""A CSV file. Its first rows show the delimiter, the header and the types, and pandas reads it."""

import csv
import re
import warnings
from collections import Counter
from collections.abc import Callable, Iterator
from itertools import chain, islice, pairwise, zip_longest
from statistics import mode

from pandas import read_csv

from fedlite.data.options import Options
from fedlite.data.table.cells import Table, check_shape, missing
from fedlite.data.table.numbers import NUMBER, proven_marks

SAMPLE = 100  # rows
BLANKS = ("", "NA", "N/A", "NaN", "nan", "NULL", "null", "?")  # others are found more slowly


def read_text(lines: Callable[[], Iterator[str]], may_be_spaced: bool, options: Options) -> Table:
    """`lines()` starts the file anew."""
    n_lines = sum(1 for _ in lines())
    delimiter = _delimiter("".join(islice(lines(), SAMPLE)), may_be_spaced)

    def rows(strict: bool = False) -> Iterator[list[str]]:
        return csv.reader(lines(), delimiter=delimiter, skipinitialspace=True, strict=strict)

    head = list(islice(rows(), SAMPLE))
    names, start, notes = find_header(head, options)
    check_shape(n_lines - start, len(names))
    sample = list(zip_longest(*head[start:], fillvalue=""))
    mark = proven_marks(chain(*sample))
    assumed = {",": mark, ".": mark if delimiter == ";" else "" if mark == "," else "."}
    # pandas takes as numbers only what is beyond doubt. With no sure mark, that is whole numbers.
    decimal = next((mark for mark in ".," if assumed[mark] == mark != delimiter), "\a")
    text = {
        i: object
        for i, (name, cells) in enumerate(zip(names, sample))
        if options.holds_names(name) or not any(re.fullmatch(NUMBER, cell) for cell in cells)
    }
    columns = range(max(len(names), len(sample)) + 1)  # a spare one shows a row that is too long
    with warnings.catch_warnings(action="ignore"):  # about a word among numbers
        frame = read_csv(
            lines(),
            sep=r"\s+" if delimiter == " " else delimiter,
            names=columns,
            skiprows=start,
            skip_blank_lines=False,
            skipinitialspace=True,
            decimal=decimal,
            dtype=text,
            na_values=dict.fromkeys(columns - text.keys(), BLANKS),
            keep_default_na=False,
        )
    frame.index += start + 1
    table = Table(frame, names, notes)
    table.assumed_marks = assumed

    # pandas pads short and empty rows, and lets a stray quote join two lines. So if the table
    # shows a sign of either, count the cells of each row.
    joined = start + len(frame) != n_lines
    if (
        joined
        or missing(table.frame.iloc[:, -1]).any()
        or frame.iloc[:, len(names) :].count().any()
    ):
        empty = []
        for number, cells in islice(enumerate(rows(strict=joined), 1), start, None):
            if not any(cells):
                empty.append(number)
            elif len(cells) < len(names) or any(cells[len(names) :]):
                table.misfits = [*table.misfits, number]
        table.frame = table.frame.drop(empty)
    return table


def _delimiter(head: str, may_be_spaced: bool) -> str:
    """The one that most lines have equally often. A comma loses a tie, because of 1,5;2,5."""
    lines = re.sub('"[^"]*"', "", head).split("\n")

    def agreeing(delimiter: str) -> int:
        counts = Counter(line.count(delimiter) for line in lines if delimiter in line)
        return max(counts.values(), default=0)

    best = max("\t;|,", key=agreeing)
    return " " if may_be_spaced and agreeing(best) < 2 else best


def find_header(head: list[list[str]], options: Options) -> tuple[list[str], int, list[str]]:
    """The names of the columns, how many rows are above the data, and a note on each title.

    A title is half empty, or is a comment or a shorter row above a row without numbers.
    """
    # The first cell always counts, since the name of an index is blank.
    filled = {i: 1 + len(list(filter(None, row[1:]))) for i, row in enumerate(head) if any(row)}
    check_shape(len(filled), 1)
    usual = mode(reversed(filled.values()))
    numeric = {i for i in filled if any(re.fullmatch(NUMBER, cell.strip()) for cell in head[i])}
    notes = []
    top = max(filled)
    for i, below in pairwise(filled):
        lesser = filled[i] < filled[below] or head[i][0].startswith("#")
        if 2 * filled[i] > usual and not (lesser and numeric and below not in numeric):
            top = i
            break
        notes.append(f"title left out: {' '.join(head[i]).strip()!r:.60}")
    if options.header is False:
        return list(map(str, range(len(head[top])))), top, notes
    names = "\0".join(head[top]).rstrip("\0 ").split("\0")  # without the blanks at the end
    # R writes no name above the rows' own names, which are all different and are no decimals.
    row_names = {row[0] for row in head[top:] if len(row) == len(head[top]) + 1 and row[-1]}
    if 2 * len(row_names) >= len(filled) and not proven_marks(row_names):
        names.insert(0, "")
    return names, top + 1, notes
