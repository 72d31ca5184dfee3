"""Which rows of a table are data: not a repeat of the header, nor the totals and notes below."""

import re
from collections.abc import Container

import numpy as np
from pandas import DataFrame, Series

from fedlite.data.options import Options
from fedlite.data.table.cells import Table, is_text, tidy
from fedlite.data.table.numbers import NO_NUMBER, NUMBER, TRUTH, as_numbers

MAX_CLOSING = 12  # rows
STATISTIC = (  # each group is named after the method of pandas that works it out
    r"(?i)\b(?:(?P<sum>(sub)?tota+l[es]?|sums?|s[uo]mm?[ea]|(ins)?gesamt\w*|итого|[合总總][计計])"
    r"|(?P<mean>means?|averages?|avg|mittel(wert)?|durchschnitt|moyenne|m[eé]dia|promedio|平均值?)"
    r"|(?P<median>median)|(?P<std>sd|std|std?\.? ?dev\w*|standard deviation)"
    r"|(?P<min>min(imum)?)|(?P<max>max(imum)?)|(?P<count>count))\b"
)
# With tabs between the cells: a comment or "Source: a registry" that leaves the last cell blank,
# or a phrase that is alone in its row.
NOTE = r"\t?([#*]+\D.*\t|[^\t]*:(\s.*)?\t|[^\t]* [^\t]*\t\t+)"


def keep_data_rows(table: Table, options: Options, known: Container[str]) -> None:
    """Leave the other rows out, and read as numbers the columns that are then all numbers."""
    named = table.frame.filter(regex="^(?!Unnamed: )")
    if named.select_dtypes("number").empty:
        table.leave_out(named.eq(named.columns).all(axis=1).values, "a repeat of the header")
    _read_numbers(table, options)
    frame = table.frame
    as_is = set(map(table.find, options.as_is))
    end = len(frame)
    for start in range(end - 1, 0, -1)[:MAX_CLOSING]:
        if all(_closes(row, frame[:start], as_is, known) for _, row in frame[start:].iterrows()):
            end = start
    table.leave_out(np.arange(len(frame)) >= end, "a total or a note")
    if misfits := table.frame.index.intersection(table.misfits).tolist():
        raise ValueError(
            f"row {misfits[0]} does not have {len(table.names)} cells, as the header does. Add the "
            "missing cell or name, quote a cell that holds the delimiter, or delete a note"
        )
    _read_numbers(table, options)


def _read_numbers(table: Table, options: Options) -> None:
    for name, column in table.frame.items():
        if not is_text(column) or options.holds_names(name) or name in table.categorical:
            continue
        if all(re.fullmatch(f"{NO_NUMBER}|{NUMBER}|{TRUTH}", cell) for cell in column.unique()):
            table.frame[name] = as_numbers(column, table.assumed_marks)


def _closes(
    row: Series, above: DataFrame, as_is: Container[str | None], known: Container[str]
) -> bool:
    """Whether a row is a note on the rows above it, or a statistic of them.

    A word is not enough: Average may be a rating, and Total a company. The row's words must be new
    to their columns, and at least half of its numbers must be what the word says.
    """
    cells = row.map(tidy)
    for name, cell in cells.items():
        is_word = cell and not re.fullmatch(NUMBER, cell)
        if is_word and (cell in known or name in as_is or cell in above[name].values):
            return False
    line = "\t".join(cells)
    if re.fullmatch(NOTE, line):
        return True
    numbers = above.loc[:, cells != ""].select_dtypes("number")
    values = row[numbers.columns].astype(float)
    if statistic := re.search(STATISTIC, line):
        # A sheet shows rounded figures, and a total goes stale when a row is edited.
        agree = np.isclose(values, numbers.agg(statistic.lastgroup), 0.02, numbers.std() / 20)
        return 2 * agree.sum() >= len(agree)
    return len(above) > 9 and np.allclose(values, numbers.sum()) and any(values > numbers.max())
