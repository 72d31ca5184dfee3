"""Make the tables and pictures of the two results pages from the data files beside this script.

In a page, what stands between <!-- NAME --> and <!-- end --> is replaced by the table of that name.
Given a folder of data sets, it first makes every run that is not on record.
"""

import re
from argparse import ArgumentParser
from dataclasses import replace
from pathlib import Path

import matplotlib.pyplot as plt
import pandas as pd

from fedlite.experiments import RECIPES, pse
from fedlite.experiments.protocol import Protocol
from fedlite.experiments.tables import dots

HERE = Path(__file__).parent
PAGES = [HERE.parent / "results.md", HERE.parent / "personalization-results.md"]
PICTURES = ["fedrac-main", "fedrac-resnet", "pse"]
FEDRAC = Protocol(out=HERE, recorded=True, data="cifar10.npz", seed=2000)
PSE = Protocol(out=HERE, recorded=True, data="fashion-mnist", seed=1000)
PLAN = [  # each recipe with its options, in the order in which missing runs are made
    ("fedrac-main", FEDRAC),
    ("pse-table2", replace(PSE, scenes=("label:100:4",))),
    ("pse-table1", replace(PSE, scenes=("gray-color:100:4", "color-edge:200:4"))),
    ("pse-table1", replace(PSE, scenes=("gray-color:200:4",), data="femnist")),
    ("pse-table2", replace(PSE, scenes=("label:20:3",), data="cifar10.npz")),
    ("pse-table2", replace(PSE, scenes=("label:50:10",), data="cifar100-jpeg")),
    ("fedrac-m", FEDRAC),
    ("fedrac-resnet", replace(FEDRAC, data="cifar10-png", image_size=16, width=8, rounds=60)),
]


def on_record():
    """The steps of the plan whose data set has a data file."""
    return [(recipe, x) for recipe, x in PLAN if (HERE / f"{Path(x.data).stem}.jsonl").exists()]


def outputs():
    """Every table, and every picture, by its name. PSE's columns all go in one of each."""
    tables = {}
    pictures = {"pse": pse_picture()}
    for recipe, protocol in on_record():
        for name, output in RECIPES[recipe](protocol):
            if isinstance(output, pd.DataFrame):
                name = "pse" if name.startswith("pse-table") else name
                tables[name] = pd.concat([tables.get(name), output], axis=1)
            else:
                pictures[name] = output
    plt.close("all")
    return tables, pictures


def pse_picture():
    columns = []
    for recipe, protocol in on_record():
        if recipe.startswith("pse"):
            protocol = protocol.with_defaults(protocol.data, pse.ROUNDS)
            columns.append(protocol.table([pse.column_of(protocol, x) for x in protocol.scenes]))
    cells = pd.concat(columns, axis=1)
    was_run = cells.map(lambda cell: all(cell.lines)).all()
    return dots(cells.loc[:, was_run], pse.PERSONAL)


def markdown(table):
    """The rows and columns in which something has been measured."""
    is_measured = table.map(lambda cell: bool(re.match(r"[-+]?\d|noise", str(cell))))
    table = table.loc[is_measured.any(axis=1), is_measured.any()]
    if table.empty:
        return "This has not been run."
    header = [table.index.name, *table]
    rows = [header, ["---"] * len(header), *table.astype(str).itertuples()]
    text = "\n".join(f"| {' | '.join(row)} |" for row in rows)
    return re.sub(r"(?<=[ \[(])-(?=\d)", "−", text).replace("+-", "±")


def filled(page, tables):
    """The page's text, with each of its tables made anew."""

    def block(found):
        table = tables.get(found[1], pd.DataFrame())
        return f"<!-- {found[1]} -->\n\n{markdown(table)}\n\n<!-- end -->"

    return re.sub(r"(?s)<!-- ([\w-]+) -->\n.*?<!-- end -->", block, page.read_text("utf-8"))


def write():
    tables, pictures = outputs()
    for page in PAGES:
        page.write_text(filled(page, tables), "utf-8")
    for name in pictures.keys() & PICTURES:
        pictures[name].savefig(HERE.parent / "figures" / f"{name}.png", dpi=110)


if __name__ == "__main__":
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path, help="it holds the data sets, by name")
    parser.add_argument("--jobs", type=int, default=1, help="local processes")
    args = parser.parse_args()
    for recipe, protocol in PLAN if args.folder else ():
        data = protocol.data if protocol.data == PSE.data else str(args.folder / protocol.data)
        list(RECIPES[recipe](replace(protocol, data=data, recorded=False, jobs=args.jobs)))
        write()
    write()
