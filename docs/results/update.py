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
FIRST_SEED = 1000
PLAN = [  # each recipe with its data and scenarios, in the order in which missing runs are made
    ("fedrac-main", "cifar10.npz", ()),
    ("pse-table2", "fashion-mnist", ("label:100:4",)),
    ("pse-table1", "fashion-mnist", ("gray-color:100:4", "color-edge:200:4")),
    ("pse-table2", "cifar10.npz", ("label:20:3",)),
    ("pse-table2", "cifar100-jpeg", ("label:50:10",)),
    ("pse-table1", "femnist", ("gray-color:200:4",)),
]


def recorded(data, scenes):
    return Protocol(out=HERE, recorded=True, data=data, scenes=scenes, seed=FIRST_SEED)


def tables():
    """Every table by its name. PSE's columns all go in one."""
    found = {}
    for recipe, data, scenes in PLAN:
        if (HERE / f"{Path(data).stem}.jsonl").exists():
            for name, output in RECIPES[recipe](recorded(data, scenes)):
                if isinstance(output, pd.DataFrame):
                    name = "pse" if name.startswith("pse-table") else name
                    found[name] = pd.concat([found.get(name), output], axis=1)
    plt.close("all")
    return found


def draw_pse():
    """All of PSE's columns that have been run, in one picture."""
    columns = []
    for recipe, data, scenes in PLAN:
        if recipe.startswith("pse") and (HERE / f"{Path(data).stem}.jsonl").exists():
            protocol = recorded(data, scenes).with_defaults(data, pse.ROUNDS)
            columns.append(protocol.table([pse.column_of(protocol, name) for name in scenes]))
    cells = pd.concat(columns, axis=1)
    was_run = cells.map(lambda cell: all(cell.lines)).all()
    dots(cells.loc[:, was_run], pse.PERSONAL).savefig(HERE.parent / "figures" / "pse.png", dpi=110)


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
    found = tables()
    for page in PAGES:
        page.write_text(filled(page, found), "utf-8")
    draw_pse()


if __name__ == "__main__":
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path, help="it holds the data sets, by name")
    parser.add_argument("--jobs", type=int, default=1, help="local processes")
    args = parser.parse_args()
    for recipe, data, scenes in PLAN if args.folder else ():
        path = data if data == "fashion-mnist" else str(args.folder / data)
        list(RECIPES[recipe](replace(recorded(path, scenes), recorded=False, jobs=args.jobs)))
        write()
    write()
