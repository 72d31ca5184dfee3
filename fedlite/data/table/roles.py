"""What a column means: a number, a category, or something that a model must not see."""

import re
from collections.abc import Iterable

import numpy as np
from pandas import Series

from fedlite.backend import Array
from fedlite.data.dataset import plain_name
from fedlite.data.options import LABELS, Options
from fedlite.data.table.cells import MAX_NAME, NO_HEADER, Table, distinct, is_text, missing, some
from fedlite.data.table.numbers import NO_NUMBER, NUMBER
from fedlite.data.words import part_marked, split_name

NUMBERS = "numbers"
CATEGORIES = "categories"
SPLIT = "left out, says train or test"
PERSON = "left out, names a person"
RECORD = "left out, names a record"

FEW = 20  # values; a column with no more of them may well be a category
MAX_CATEGORIES = 250  # enough for countries
SAMPLE = 20_000  # rows

# Names of columns, as plain words.
WHO = (
    "(patient|pat|pt|subject|subj|participant|person|individual|respondent|user|customer|cust|"
    "client|student|employee|member|driver|speaker|writer|player|donor|animal|household|account|case)"
)
KEY = "(no|nr|nbr|num|number|code|key|#)"
PERSON_NAME = rf"(.* )?{WHO} ?(id|name|{KEY})|((first|last|full|sur) ?)?name|mrn|ssn|usubjid"
ID_NAME = r"(.* )?(id|[ug]?uid|identifier)|id .*|(record|sample|visit|p|e)id"
ROW_NAME = rf"(.* )?{KEY}|index|idx|row|serial|record|{ID_NAME}"
DATE_NAME = "(.* )?(date|datum|dob|timestamp)|date of .*"
SPLIT_NAME = "is (train|test)(ing)?|(is )?holdout|train|(is |in )?(train|test) (set|row)"
MEASURE_NAME = r"\b(age|year|dose)s?\b"  # these may go up by one in each row
# Cells.
MONTH = r"(jan|feb|ma[ry]|apr|ju[nl]|aug|sep|oct|nov|dec)(r?uary|ch|il|e|y|ust|t|t?ember|ober)?"
DATE = rf"(?i)\d+([-/.])\d\d?\1\d\d+([T ].*)?|(\d+\W*)?{MONTH}\W+\d[\d\W]*"
LIKE_A_NUMBER = r"\W*\d[\d.,'’ ]*([eE][-+]?\d+)?\W*"
WITH_A_UNIT = r"\W?\d[\d.,]* ?[^\d\s]{1,6}"


def find_label(table: Table, options: Options) -> str:
    taken = set(map(table.find, [*options.drop, options.client_column, options.test_column]))
    names = table.require([options.label]) if options.label else set(map(table.find, LABELS))
    names -= {None, *taken}
    if not options.label and (len(names) > 1 or table.find("x")):
        names.discard(table.find("y"))  # which is then more likely a coordinate
    if len(names) != 1:
        raise ValueError(
            "say which column is the label (--label NAME, or label=NAME), and give it no other "
            f"role; the columns are {some(table.frame)}. {NO_HEADER}"
        )
    label = str(names.pop())
    if options.header is None and not table.has_types and list(table.names)[:3] != list("012"):
        like_data = [n for n in table.frame if re.fullmatch(NUMBER, n) or n in table[n][:99].values]
        if label in like_data and like_data[1:]:
            raise ValueError(
                f"the first row looks like data, not names: {some(table.frame)}. {NO_HEADER} "
                "If these are names, pass header=True (--header)"
            )
    return label


def find_roles(
    table: Table, options: Options, label: str, client: str | None
) -> tuple[dict[str, str], str | None, str | None]:
    """Each column's role, the column that marks the test rows, and the one whose ids repeat."""
    frame = table.frame
    holder = (
        frame[client].values
        if client
        else frame.index.codes[0]
        if table.in_folder
        else np.zeros(len(frame))
    )
    one_client = holder == holder[0]
    asked = table.require(options.as_is + options.categorical)
    roles = {label: "label", client: "client"} if client else {label: "label"}
    for name, column in frame.drop(columns=roles).items():
        if name in asked:
            role = CATEGORIES if is_text(column) else NUMBERS
        else:
            role = role_of(column, frame[label], one_client)
        roles[name] = CATEGORIES if role == NUMBERS and name in table.categorical else role

    def first(given: str | None, candidates: Iterable[str]) -> str | None:
        return next(iter(candidates), None) if given is None else given and table[given].name

    ids = [name for role in (PERSON, RECORD) for name in roles if roles[name] == role]
    person = first(options.id_column, (name for name in ids if _repeats(frame[name], holder)))
    roles |= dict.fromkeys(table.require(options.drop), "left out, as asked")
    test = first(options.test_column, (name for name in roles if roles[name] == SPLIT))
    if test:
        roles[test] = "marks the test rows"
    if person:
        roles[person] = "left out, and keeps its rows on one side of each cut"
    return roles, test, person


def _repeats(ids: Series, holder: Array) -> bool:
    """Whether some rows share an id. An id that is a whole client leaves nothing to cut."""
    return not ids[~missing(ids)].is_unique and ids.groupby(holder).nunique().max() > 2


def role_of(column: Series, label: Series, one_client: Array) -> str:
    """What the rules make of a column. `one_client` marks the rows of one client."""
    name = plain_name(re.sub(r"(?<=[a-z])(?=[A-Z])|[-.]", " ", column.name))  # PatientID, Case-No.
    filled = column[~missing(column)]
    if name.startswith("unnamed:") or filled.empty:
        return "left out, has no name or no values"
    if not is_text(column) and any(filled[:SAMPLE] % 1):
        return NUMBERS
    n_values = filled.nunique()
    many = n_values > FEW
    unique = n_values == len(filled)
    cells = distinct(filled.drop_duplicates()[:MAX_CATEGORIES])
    numbered = n_values > 2 and _most(cells, r".*\d.*")
    parts = {part for rest, part in map(split_name, cells) if not rest}

    if parts - {""} > {"train"} or (
        re.fullmatch(SPLIT_NAME, name) and all(map(part_marked, cells))
    ):
        return SPLIT
    if re.fullmatch(PERSON_NAME, name) or (re.fullmatch(WHO, name) and (numbered or many)):
        return PERSON
    if (
        (re.fullmatch(ID_NAME, name) and many)
        or (re.fullmatch(ROW_NAME, name) and unique)
        or name == "id"
    ):
        return RECORD
    if _most(cells, DATE) or (re.fullmatch(DATE_NAME, name) and numbered):
        return "left out, holds dates"
    if not is_text(column):
        counts = _counts_rows(column) or _counts_rows(column[one_client])
        return (
            "left out, counts the rows" if counts and not re.search(MEASURE_NAME, name) else NUMBERS
        )
    if _most(filled[:SAMPLE], LIKE_A_NUMBER) or (many and _most(cells, WITH_A_UNIT)):
        return NUMBERS  # a word or a unit among them is refused, with its row
    # Many names with one label each are people or things, which a model would learn by heart.
    if (many or (unique and n_values > 4)) and label.groupby(
        filled, observed=True
    ).nunique().max() == 1:
        return RECORD
    if n_values > min(MAX_CATEGORIES, max(FEW, len(filled) / 2)) or max(map(len, cells)) > MAX_NAME:
        return "left out, has too many different texts"
    return CATEGORIES


def _counts_rows(column: Series) -> bool:
    """Whether whole numbers lie too densely to differ by chance, in whatever order and step.

    n measurements over a span of s steps would repeat a value about n²/2s times.
    """
    values = column[:SAMPLE].dropna().to_numpy(float)
    steps = np.diff(np.unique(values))
    n = len(values)
    repeats = n - 1 - len(steps)
    return n >= FEW and repeats <= n / 20 and steps.sum() / steps.min() * (1 + repeats) < n**2 / 20


def _most(cells: Iterable[str], pattern: str) -> bool:
    """Whether at least half of the cells that hold something match."""
    found = [bool(re.fullmatch(pattern, c)) for c in cells if not re.fullmatch(NO_NUMBER, c)]
    return 2 * sum(found) >= len(found) > 0
