"""The flags that say which data is loaded, and how it is partitioned among clients."""

import csv
from argparse import ArgumentTypeError, BooleanOptionalAction, Namespace
from collections.abc import Callable
from functools import partial
from typing import Any

import fedlite as fl
from fedlite.cli.names import SPLITS, parse_split
from fedlite.data.shifts import SHIFTS
from fedlite.data.sources import NAMES


def add_data_options(add: Callable[..., Any]) -> None:
    """`add` is a parser's `add_argument`."""
    sources = f"{', '.join(NAMES)}, a file or a folder"
    add("--data", default="digits", metavar="NAME|PATH", help=sources)
    add("--label", metavar="COLUMN", help="the column of a table that is to be predicted")
    add("--task", help="classification, or regression for a continuous target")
    add("--missing", default="fill", help="a missing value: fill (default), drop its row, or error")
    columns = {"type": _columns, "action": "extend", "default": [], "metavar": "COLUMN,..."}
    add("--drop", **columns, help="to leave out; repeatable")
    add("--categorical", **columns, help="to take as categories; repeatable")
    add("--test-column", metavar="COLUMN", help="says train or test in each row")
    add("--id-column", metavar="COLUMN", help="rows that agree in it stay on one side of the cut")
    add("--as-is", **columns, help="to which no rule applies; repeatable")
    add("--header", action=BooleanOptionalAction, help="with none, columns are named 0, 1, ...")
    add("--skip-rows", type=int, metavar="N", help="how many rows are above the header")
    add("--sheet", metavar="NAME", help="of a workbook (default: the fullest)")
    add("--encoding", metavar="NAME", help="of a text file, such as cp1252")
    add("--image-size", type=_size, metavar="N|H,W", help="resize the images of a folder")
    add("--split", help=f"{', '.join(SPLITS)} (default: iid, or each client's own file)")
    add("--shift", help=", ".join(SHIFTS))
    add("--clients", type=int, default=10, metavar="N", help="(default: 10)")
    add("--rows-per-client", type=int, metavar="N", help="a cap on each client's training rows")


def federations(args: Namespace) -> Callable[..., fl.Federation]:
    """Load the data once, and return `partition` with all its arguments but the seed."""
    split = None if args.split is None else parse_split(args.split)
    data = fl.load(
        args.data,
        label=args.label,
        client_column=split.name if isinstance(split, fl.ByColumn) else None,
        task=args.task,
        missing=args.missing,
        drop=args.drop,
        categorical=args.categorical,
        test_column=args.test_column,
        id_column=args.id_column,
        as_is=args.as_is,
        header=args.header,
        skip_rows=args.skip_rows,
        sheet=args.sheet,
        encoding=args.encoding,
        image_size=args.image_size,
    )
    return partial(
        fl.partition,
        data,
        split=split,
        n_clients=args.clients,
        rows_per_client=args.rows_per_client,
        shift=args.shift,
    )


def _columns(text: str) -> list[str]:
    """Names parted by commas. One that holds a comma goes in double quotes, as in a CSV file."""
    return next(csv.reader(text.splitlines(), skipinitialspace=True), [])


def _size(text: str) -> int | tuple[int, ...]:
    try:
        sides = tuple(map(int, text.split(",")))
    except ValueError:
        raise ArgumentTypeError(f"write a side such as 32, or 24,32, not {text!r}") from None
    return sides[0] if len(sides) == 1 else sides
