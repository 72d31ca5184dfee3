"""How `fl.load` compares with pandas.read_csv on large tables of 20 columns.

    python tests/benchmarks/tables.py [ROWS]

Each load runs in a fresh process, after its imports. Time is CPU time, and memory is the growth
of the peak resident set, so this needs Linux or macOS.
"""

import multiprocessing
import resource
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

import fedlite as fl

KINDS = (
    "whole numbers",
    "4 decimals",
    "17 digits",
    "text and gaps",
    "decimal commas",
    "patients' ids",
)


def write(path, kind, n_rows):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows, 19))
    if kind == "whole numbers":
        X = (20 * X).astype(int)
    frame = pd.DataFrame(X if kind == "17 digits" else X.round(4)).add_prefix("x")
    if kind == "text and gaps":
        frame = frame.mask(rng.random(X.shape) < 0.05)
        for name in "x0", "x1", "x2":
            frame[name] = rng.choice(["north", "south", "far east"], n_rows)
    if kind == "patients' ids":
        frame["x0"] = range(n_rows)
        frame["patient_id"] = [f"P{i // 5}" for i in range(n_rows)]
    frame["label"] = rng.choice(["ill", "well"], n_rows)
    frame.to_csv(path, index=False, **dialect(kind))


def dialect(kind):
    return {"sep": ";", "decimal": ","} if kind == "decimal commas" else {}


def measure(reader, path, kind):
    """Seconds and megabytes."""
    before, start = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss, time.process_time()
    if reader == "pandas":
        pd.read_csv(path, **dialect(kind))
    else:
        fl.load(path)
    growth = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before
    return time.process_time() - start, growth / (1e6 if sys.platform == "darwin" else 1e3)


def apart(function, *arguments):
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        return pool.apply(function, arguments)


def best(*arguments):
    return np.min([apart(measure, *arguments) for _ in range(3)], axis=0)


def main(n_rows):
    print(f"{n_rows:,} rows: fedlite, pandas, their ratio, and fedlite against a tenth of the rows")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "table.csv")
        for kind in KINDS:
            apart(write, path, kind, n_rows // 10)
            tenth = best("fedlite", path, kind)
            apart(write, path, kind, n_rows)
            ours, theirs = best("fedlite", path, kind), best("pandas", path, kind)
            for i, unit in enumerate(["s", "MB"]):
                print(
                    f"{kind:<16}{ours[i]:8.1f} {unit:<3}{theirs[i]:8.1f} {unit:<3}"
                    f"{ours[i] / theirs[i]:6.1f}x{ours[i] / tenth[i]:6.1f}x",
                    flush=True,
                )


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 1_000_000)
