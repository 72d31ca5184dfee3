"""Which rows of a table are data: not a repeat of the header, nor the totals and notes below."""

import re

import numpy as np
from pandas import DataFrame, Series

from fedlite.data.options import Options
from fedlite.data.table.cells import (
    NUMBER,
    NUMERIC,
    Table,
    is_text,
    matches,
    proven_marks,
    tidy,
)

# The words for a statistic. Each group is named after the method of pandas that works it out.
# The short words count only at the start of a cell, and not before another word: Max Planck.
STATISTIC = (
    r"(?i)\b(?:(?P<sum>(sub)?tota+l[es]?|sums?|s[uo]mm?[ea]|(ins)?gesamt\w*|итого|[合总總][计計])"
    r"|(?P<mean>means?|averages?|avg|overall|mittel(wert)?|durchschnitt|moyenne|m[eé]dia|promedio"
    r"|平均值?)|(?P<median>median|\d\d%)"
    r"|(?P<std>std?\.? ?dev\w*|standard deviation|(?<![^\t])st?d(?! ))"
    r"|(?<![^\t])(?:(?P<min>min(imum)?)|(?P<max>max(imum)?)|(?P<count>count|^n(?=\t))"
    r"|(?P<var>var(iance)?)|(?P<sem>sem))(?! ))(?!\w)"
)
# With tabs between the cells: a comment or "Source: a registry" that leaves the last cell blank,
# or a phrase that is alone in its row.
NOTE = r"\t?([#*]+\D.*\t|[^\t]*:(\s.*)?\t|[^\t]* [^\t]*\t\t+)"


def data_rows(table: Table, options: Options) -> Table:
    """Leave the other rows out, and read as numbers the columns that are then all numbers."""
    named = table.frame.filter(regex="^(?!Unnamed: )")
    if named.select_dtypes("number").empty:
        table.leave_out(named.eq(named.columns).all(axis=1), "a repeat of the header")
    if not table.delimiter:
        table.mark = proven_marks(map(tidy, named[:100].values.flat))
    _read_numbers(table, options)
    frame = table.frame
    end = len(frame)
    for i in reversed(range(1, end)[-20:]):  # upwards, until a row is surely data
        verdict = _judge(frame.iloc[i], frame[:i], options)
        if verdict == "data":
            break
        if verdict == "closing":
            end = i
    table.leave_out(np.arange(len(frame)) >= end, "a total or a note")
    if misfits := [*table.frame.index.intersection(table.misfits)]:
        raise ValueError(
            f"row {misfits[0]} does not have {len(table.names)} cells, as the header does. Add the "
            "missing cell or name, quote a cell that holds the delimiter, or delete a note"
        )
    _read_numbers(table, options)
    return table


def _read_numbers(table: Table, options: Options) -> None:
    for name, column in table.frame.items():
        if not is_text(column) or options.holds_names(name) or name in table.categorical:
            continue
        # The first rows rule out most columns quickly.
        if all(matches(rows, NUMERIC).all() for rows in (column[:9], column)):
            table.frame[name] = table.numbers(name)


def _judge(row: Series, above: DataFrame, options: Options) -> str:
    """Whether a row is "data", "closing" (a statistic or a note), or "unsure": as the row above.

    A word is not enough: Average may be a rating, and Total a company. The row's words must be new
    to their columns. Most of its numbers must be what the word says, or larger than any above, as
    in a total that has gone stale. Without a word, all must be the sums.
    """
    cells = row.map(tidy)
    for name, cell in cells.items():
        is_word = cell and not re.fullmatch(NUMBER, cell)
        if is_word and (cell in options.known or options.keeps(name) or cell in above[name].values):
            return "data"
    line = "\t".join(cells)
    if re.fullmatch(NOTE, line):
        return "closing"
    numbers = above[cells.index[cells != ""]].select_dtypes("number")
    values = row[numbers.columns].astype(float)
    larger = (values > numbers.max()) & (len(above) > 9)  # among a few rows, that is no surprise
    if statistic := re.search(STATISTIC, line):  # a sheet shows it rounded
        agree = np.isclose(values, numbers.agg(statistic.lastgroup), 0.02, numbers.std() / 5)
        return "closing" if sum(agree | larger) >= 0.6 * len(agree) else "unsure"
    if any(larger) and np.allclose(values, numbers.sum()):
        return "closing"
    return "data"
