"""What a column means: a number, a category, or something that a model must not see."""

import re

import numpy as np
from pandas import Series

from fedlite.backend import Array
from fedlite.data.dataset import plain_name
from fedlite.data.options import LABELS, Options
from fedlite.data.table.cells import (
    NO_HEADER,
    NO_NUMBER,
    NUMBER,
    Table,
    distinct,
    is_text,
    missing,
    some,
    tidy,
)
from fedlite.data.words import part_marked

NUMBERS = "numbers"
CATEGORIES = "categories"
SPLIT = "left out, says train or test"
PERSON = "left out, names a person or a record"
RECORD = "left out, names a record"

FEW = 20  # values; a column with no more of them may well be a category
MAX_CATEGORIES = 250  # enough for countries
SAMPLE = 20_000  # rows

# Names of columns, as plain words.
PEOPLE = (
    "patient|subject|subj|participant|person|individual|respondent|user|customer|client|student|"
    "employee|speaker|writer|player|donor|case"
)
KEY = "(no|nr|nbr|num|number|code|key|#)"
PERSON_NAME = (
    rf"(.* )?({PEOPLE}|pat|pt|cust|member|driver|animal|household|account) ?(id|name|{KEY})|"
    "((first|last|full|sur) ?)?name|id|mrn|ssn|usubjid"
)
ID_NAME = r"(.* )?(id|[ug]?uid|identifier)|id .*|(record|sample|visit|p|e)id"
ROW_NAME = rf"(.* )?{KEY}|index|idx|row|serial|record|{ID_NAME}"
DATE_NAME = "(.* )?(date|datum|dob|timestamp)|date of .*"
SPLIT_NAME = "is (train|test)(ing)?|(is )?holdout|train|(is |in )?(train|test) (set|row)"
MEASURE_NAME = r"\b(age|year|dose)s?\b"  # these may go up by one in each row
# Cells.
MONTH = r"(jan|feb|ma[ry]|apr|ju[nl]|aug|sep|oct|nov|dec)(r?uary|ch|il|e|y|ust|t|t?ember|ober)?"
DATE = rf"(?i)\d+([-/.])\d\d?\1\d\d+([T ].*)?|(\d+\W*)?{MONTH}\W+\d[\d\W]*"
LIKE_A_NUMBER = r"[-+−$€£¥(. ]*\d[\d.,'’ ]*([eE][-+]?\d+)?[-$€£¥%) ]*"
WITH_A_UNIT = r"\W?\d[\d.,]* ?[^\d\s]{1,6}"


def find_label(table: Table, options: Options) -> str:
    names = table.require([options.label]) if options.label else set(map(table.find, LABELS))
    names -= set(map(table.find, ["", *options.drop, options.client_column, options.test_column]))
    if not options.label and (len(names) > 1 or table.find("x")):
        names.discard(table.find("y"))  # which is then more likely a coordinate
    if len(names) != 1:
        raise ValueError(
            "say which column is the label (--label NAME, or label=NAME), and give it no other "
            f"role; the columns are {some(table.frame)}. {NO_HEADER}"
        )
    label = names.pop()
    like_data = [n for n in table.frame if re.fullmatch(NUMBER, n) or n in table[n].values[:99]]
    numbered = like_data[:3] == list("012")  # as pandas names columns
    if options.header is None and label in like_data and like_data[1:] and not numbered:
        raise ValueError(
            f"the first row looks like data, not names: {some(table.frame)}. {NO_HEADER} "
            "If these are names, pass header=True (--header)"
        )
    return label


def find_roles(
    table: Table, options: Options, label: str, holder: Array
) -> tuple[dict[str, str], str, str]:
    """Each column's role, the column that marks the test rows, and the one whose ids repeat.

    `holder` says whose each row is.
    """
    roles = {label: "label"}
    if client := table.find(options.client_column):
        roles[client] = "client"
    one_client = np.flatnonzero(holder == holder[0])[:SAMPLE]
    asked = table.require(options.as_is + options.categorical)
    for name, column in table.frame.drop(columns=roles).items():
        if name in asked:
            role = CATEGORIES if is_text(column) else NUMBERS
        else:
            role = role_of(column, table[label], one_client)
        roles[name] = CATEGORIES if role == NUMBERS and name in table.categorical else role

    def chosen(given: str | None, found: list) -> str:
        return next(iter(found), "") if given is None else given and table[given].name

    ids = [name for role in (PERSON, RECORD) for name in roles if roles[name] == role]
    person = chosen(options.id_column, [name for name in ids if _repeats(table[name], holder)])
    roles |= dict.fromkeys(table.require(options.drop), "left out, as asked")
    test = chosen(options.test_column, [name for name in roles if roles[name] == SPLIT])
    roles |= {
        person: "left out, and keeps its rows on one side of each cut",
        test: "marks the test rows",
    }
    roles.pop("", None)
    return roles, test, person


def _repeats(ids: Series, holder: Array) -> bool:
    """Whether some rows share an id. An id that is a whole client leaves nothing to cut."""
    return (
        not all(missing(ids[ids.duplicated()].drop_duplicates()[:FEW]))
        and ids.groupby(holder).nunique().max() > 2
    )


def role_of(column: Series, label: Series, one_client: Array) -> str:
    """What the rules make of a column. `one_client` are the positions of one client's rows."""
    name = plain_name(re.sub(r"(?<=[a-z])(?=[A-Z])|[-.]", " ", column.name))  # PatientID, Case-No.
    sample = column[:SAMPLE]
    if name.startswith("unnamed:"):
        return "left out, has no name"
    if not is_text(column) and np.any(sample % 1 > 0):
        return NUMBERS
    values = column.drop_duplicates()
    cells = distinct(values[:MAX_CATEGORIES])
    many = len(values) > FEW
    unique = sample[~missing(sample)].is_unique
    numbered = len(values) > 2 and _most(cells, r".*\d.*")
    may_be_split = re.fullmatch(SPLIT_NAME, name) or "train" in str(cells).lower()

    if not any(cells):
        return "left out, has no values"
    if may_be_split and set(map(part_marked, cells)) - {""} > {"train"}:
        return SPLIT
    if re.fullmatch(PERSON_NAME, name) or (re.fullmatch(PEOPLE, name) and (numbered or many)):
        return PERSON
    if (re.fullmatch(ID_NAME, name) and many) or (re.fullmatch(ROW_NAME, name) and unique):
        return RECORD
    if _most(cells, DATE) or (re.fullmatch(DATE_NAME, name) and numbered):
        return "left out, holds dates"
    if not is_text(column):
        counts = _counts_rows(sample) or _counts_rows(column.iloc[one_client])
        return (
            "left out, counts the rows" if counts and not re.search(MEASURE_NAME, name) else NUMBERS
        )
    if _most([*map(tidy, column[:1000])], LIKE_A_NUMBER) or (many and _most(cells, WITH_A_UNIT)):
        return NUMBERS  # a word or a unit among them is refused, with its row
    # Many names with one label each are people or things, which a model would learn by heart.
    if many and (unique or max(label.groupby(column).nunique()) == 1):
        return RECORD
    if len(values) > min(MAX_CATEGORIES, max(FEW, len(column) / 2)):
        return "left out, has too many different texts"
    return CATEGORIES


def _counts_rows(column: Series) -> bool:
    """Whether whole numbers lie too densely to differ by chance, in whatever order and step.

    n measurements over a span of s steps would repeat a value about n²/2s times.
    """
    values = column.dropna().to_numpy(float)
    steps = np.diff(np.unique(values))
    n = len(values)
    repeats = n - 1 - len(steps)
    return n >= FEW and repeats <= n / 20 and steps.sum() / steps.min() * (1 + repeats) < n**2 / 20


def _most(cells: list, pattern: str) -> bool:
    """Whether at least half of the cells that hold something match."""
    found = [bool(re.fullmatch(pattern, c)) for c in cells if not re.fullmatch(NO_NUMBER, c)]
    return 2 * sum(found) >= len(found) > 0
