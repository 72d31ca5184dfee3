"""Notebooks as lists of cells. Outputs, ids and metadata are dropped on the way in."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

from fedlite.checks import FedliteError


class Cell(NamedTuple):
    kind: str  # "code", "markdown" or "raw"
    text: str


def read_cells(path: Path) -> list[Cell]:
    if not path.is_file():
        raise FedliteError(f"{path} is not a file")
    try:
        return parse_cells(path.read_bytes(), path.name)
    except OSError as error:
        raise FedliteError(f"cannot read {path.name}: {error.strerror}") from error


def parse_cells(content: bytes, name: str) -> list[Cell]:
    try:
        cells = json.loads(content)["cells"]
        return [Cell(cell["cell_type"], "".join(cell["source"])) for cell in cells]
    except (ValueError, KeyError, TypeError, RecursionError) as error:
        raise FedliteError(f"{name} is not a Jupyter notebook") from error


def notebook(cells: Iterable[Cell]) -> bytes:
    def stored(number: int, cell: Cell) -> dict[str, Any]:
        unrun: dict[str, Any] = {"execution_count": None, "outputs": []}
        return {
            "cell_type": cell.kind,
            "id": f"cell-{number}",
            "metadata": {},
            "source": cell.text.splitlines(keepends=True),
        } | (unrun if cell.kind == "code" else {})

    content = {
        "cells": [stored(number, cell) for number, cell in enumerate(cells, 1)],
        "metadata": {
            "kernelspec": {"display_name": "Python 3", "language": "python", "name": "python3"},
            "language_info": {"name": "python"},
        },
        "nbformat": 4,
        "nbformat_minor": 5,
    }
    return json.dumps(content, indent=1).encode() + b"\n"
