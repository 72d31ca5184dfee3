"""The fedlite command."""

import argparse
import io
import os
import sys
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NoReturn

import fedlite as fl
from fedlite.algorithms import METHODS
from fedlite.checks import FedliteError
from fedlite.cli import commands
from fedlite.cli.data_options import add_data_options
from fedlite.cli.names import MODELS
from fedlite.parts import PARTS


def main(argv: Sequence[str] | None = None) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):  # a file's name may not fit the code page
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        with warnings.catch_warnings():
            warnings.showwarning = _show_warning
            args = _parser().parse_args(argv)
            status = args.action(args) or 0
            sys.stdout.flush()
            return status
    except BrokenPipeError:  # as in `| head`. Python would flush once more on its way out
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0
    except FedliteError as error:
        print(f"fedlite: error: {error}", file=sys.stderr)
        return 2
    except MemoryError as error:
        print(f"fedlite: error: out of memory: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        print("fedlite: interrupted", file=sys.stderr)
        return 130


class _Parser(argparse.ArgumentParser):
    def __init__(self, **options: Any) -> None:
        # An abbreviation that works today would break when a later flag begins the same way.
        super().__init__(allow_abbrev=False, **options)

    def error(self, message: str) -> NoReturn:
        raise FedliteError(f"{message} (see '{self.prog} --help')")


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="fedlite", description=fl.__doc__)
    parser.add_argument("--version", action="version", version=f"fedlite {fl.__version__}")
    parser.set_defaults(action=lambda args: parser.print_help())
    subparsers = parser.add_subparsers(title="commands")

    def command(action: Callable[..., Any], help: str) -> Callable[..., Any]:
        subparser = subparsers.add_parser(action.__name__, help=help, description=help)
        subparser.set_defaults(action=action)
        return subparser.add_argument

    add = command(commands.demo, "see both papers' ideas at work, offline")
    add("--out", type=Path, default="fedlite-demo", metavar="DIR", help="for the figures")

    add = command(commands.run, "train with one method")
    add("method", metavar="METHOD", help=", ".join(METHODS))
    _training_options(add)
    _output_options(add)

    add = command(commands.compare, "train with several methods and seeds, paired")
    add("method", metavar="METHOD", nargs="+", help=f"{', '.join(METHODS)}; or METHOD+PART")
    add("--seeds", type=int, default=3, metavar="N", help="how many, from --seed on (default: 3)")
    add(
        "--sweep",
        action="append",
        default=[],
        metavar="KEY=A,B",
        help="values to try, also of participation, model or split; repeatable",
    )
    add(
        "--choose-by",
        help="personal_accuracy, global_accuracy or merit, on validation rows "
        "(default: merit for a method that pays rewards, and the first for any other)",
    )
    _worker_options(add)
    _training_options(add)
    _output_options(add)

    add = command(commands.reproduce, "make a paper's table or figure, beside the published one")
    add("name", metavar="NAME", nargs="?", help="leave it out to list the names")
    add("--quick", action="store_true", help="a few rounds on digits, to see that it works")
    add("--data", metavar="NAME|PATH", help="(default: the paper's)")
    add("--label", metavar="COLUMN", help="the column of a table that holds the classes")
    add("--scene", action="append", default=[], metavar="NAME", help="one column; repeatable")
    add("--seeds", type=int, metavar="N", help="(default: 3, or 1 for a sweep)")
    add("--rounds", type=int, metavar="R", help="for all methods alike")
    add("--width", type=int, metavar="N", help="of the ResNet in fedrac-resnet (default: 64)")
    add("--recorded", action="store_true", help="train nothing, and show what --out has on record")
    _worker_options(add)
    add("--device", default="cpu", help="cpu (default) or gpu")
    add("--out", type=Path, default="fedlite-runs", metavar="DIR", help="for scores and figures")

    add = command(commands.show, "open a saved run or comparison")
    add("folder", type=Path, metavar="DIR")
    add(
        "--predict", type=Path, metavar="FILE", help="print a label for each row of a table or .npz"
    )
    add("--client", metavar="NAME|N|global", help="who predicts (default: the global model)")
    _output_options(add)

    add = command(commands.theory, "check both papers' theorems numerically")
    add("--out", type=Path, default="fedlite-theory", metavar="DIR", help="for the figures")

    add = command(commands.gpu, "check every method on a GPU against the CPU, and time both")
    add("--quick", action="store_true", help="time tiny models, to see that it works")

    add = command(commands.release, "make the students' copy of assignments, without solutions")
    add("source", type=Path, metavar="SOURCE", help="a source notebook, or a folder of them")
    add("--out", type=Path, required=True, metavar="DIR", help="for the notebooks and their checks")
    add("--seed", type=int, default=0, metavar="S", help="of the checks' instances (default: 0)")

    add = command(
        commands.grade, "grade a folder or zip of submissions; this runs the students' code"
    )
    add("source", type=Path, metavar="SOURCE", help="the assignment's source notebook")
    add("submissions", type=Path, metavar="DIR", help="a folder, or a learning platform's zip")
    add("--out", type=Path, required=True, metavar="FILE", help="a new or unfinished CSV of marks")
    add("--seed", type=int, default=1, metavar="S", help="of the checks' instances (default: 1)")
    add("--timeout", type=float, default=200, metavar="SECONDS", help="for each (default: 200)")
    add("--jobs", type=int, metavar="N", help="notebooks at a time (default: the cores, up to 4)")
    return parser


def _training_options(add: Callable[..., Any]) -> None:
    add_data_options(add)
    add("--model", default="mlp", help=f"{', '.join(MODELS)} (default: mlp)")
    add("--rounds", type=int, metavar="R", help="(default: 100, or 40 for pse)")
    add("--participation", type=float, default=1.0, metavar="F", help="share of clients per round")
    add("--held-out", type=int, default=0, metavar="N", help="clients that never train")
    add("--seed", type=int, default=0, metavar="S", help="(default: 0)")
    add("--set", action="append", default=[], metavar="KEY=VALUE", help="such as lr=0.05")
    add(
        "--with",
        action="append",
        default=[],
        dest="parts",
        metavar="PART[:A,B]",
        help=", ".join(PARTS),
    )
    add("--eval-every", type=int, metavar="N", help="rounds between scores; 0: at the end only")
    add("--fairness", action="store_true", help="measure contributions and rewards for any method")
    add("--device", default="cpu", help="cpu (default) or gpu")
    add("--threads", type=int, metavar="N", help="cores for one run (default: all)")
    add("--out", type=Path, metavar="DIR", help="save here; the same command then resumes")


def _worker_options(add: Callable[..., Any]) -> None:
    add("--jobs", type=int, default=1, metavar="N", help="local processes (default: 1)")
    add("--scheduler", metavar="ADDRESS", help="of a Dask cluster to run on")


def _output_options(add: Callable[..., Any]) -> None:
    add("--json", action="store_true", help="print one JSON object in place of the table")
    add("--csv", type=Path, metavar="FILE", help="also write the table here")
    add("--plot", type=Path, metavar="FILE", help="also save the figure here")


def _show_warning(message: Warning | str, *args: Any, **options: Any) -> None:
    print(f"fedlite: warning: {message}", file=sys.stderr)
