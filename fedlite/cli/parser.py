"""The fedlite command: its options, and how it reports warnings and errors.

An option that is not given is not passed on, so the library's own default holds.
"""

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
from fedlite.cli import commands, names
from fedlite.cli.gpu_check import gpu
from fedlite.data.shifts import SHIFTS
from fedlite.data.sources import NAMES
from fedlite.parts import PARTS


def main(argv: Sequence[str] | None = None) -> int:
    """Run one command, and return its exit status."""
    if isinstance(sys.stdout, io.TextIOWrapper):  # a file's name may not fit the code page
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_: _say(f"warning: {message}")
            options = vars(_parser().parse_args(argv))
            command = options.pop("command")
            status = command(**options) or 0
            sys.stdout.flush()
            return status
    except BrokenPipeError:  # as in `| head`. Python would flush once more on its way out
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0
    except FedliteError as error:
        _say(f"error: {error}")
        return 2
    except MemoryError as error:
        _say(f"error: out of memory: {error}")
        return 2
    except KeyboardInterrupt:
        _say("interrupted")
        return 130


def _say(message: str) -> None:
    print(f"fedlite: {message}", file=sys.stderr)


class _Parser(argparse.ArgumentParser):
    def __init__(self, **options: Any) -> None:
        # An abbreviation that works today would break when a later option begins the same way.
        super().__init__(allow_abbrev=False, argument_default=argparse.SUPPRESS, **options)

    def add(self, usage: str, help: str, parse: Callable = str, **more: Any) -> None:
        """Add an argument as its usage shows it: `--rounds R`, the switch `--json`, or `name`."""

        def convert(text: str) -> Any:
            try:
                return parse(text)
            except FedliteError as error:  # argparse would hide its message
                raise argparse.ArgumentTypeError(error) from error

        convert.__name__ = parse.__name__  # for "invalid int value"
        name, _, metavar = usage.partition(" ")
        if metavar:
            more.update(metavar=metavar, type=convert)
        else:
            more.setdefault("action", "store_true")
        self.add_argument(name, help=help, **more)

    def error(self, message: str) -> NoReturn:
        raise FedliteError(f"{message} (see '{self.prog} --help')")


def _parser() -> _Parser:
    parser = _Parser(prog="fedlite", description=fl.__doc__)
    parser.add_argument("--version", action="version", version=f"fedlite {fl.__version__}")
    parser.set_defaults(command=parser.print_help)
    subparsers = parser.add_subparsers(title="commands")

    def command(function: Callable) -> Callable:
        """Make the function a command. Returns the `add` for its options."""
        about = function.__doc__
        subparser = subparsers.add_parser(function.__name__, help=about, description=about)
        subparser.set_defaults(command=function)
        return subparser.add

    add = command(commands.demo)
    add("--out DIR", "for the figures", Path, default="fedlite-demo")

    add = command(commands.run)
    add("method METHOD", ", ".join(METHODS))
    add("--valuation shapley|leave-one-out", "measure what clients deserve, and pay by that")
    _training_options(add)

    add = command(commands.compare)
    add("methods METHOD", f"{', '.join(METHODS)}; or METHOD+PART", nargs="+")
    add("--seeds N", "how many, from --seed on (default: 3)", int, default=3)
    add(
        "--sweep KEY=A,B",
        "values to try, also of participation, model or split; repeatable",
        action="append",
    )
    add(
        "--choose-by SCORE",
        "personal_accuracy, global_accuracy or merit, on the validation set "
        "(default: merit for a method that pays rewards, and the first for any other)",
    )
    _worker_options(add)
    _training_options(add)

    add = command(commands.reproduce)
    add("name NAME", "leave it out to list the names", nargs="?", default=None)
    add("--quick", "a few rounds on digits, to see that it works")
    add("--data NAME|PATH", "(default: the paper's)")
    add("--label COLUMN", "the column of a table that holds the classes")
    add("--scene NAME", "one scenario of the table; repeatable", action="append", dest="scenes")
    add("--seeds N", "(default: 3, or 1 for a sweep)", int)
    add("--seed S", "the first of the seeds (default: 0)", int)
    add("--rounds R", "for all methods alike", int)
    add("--width N", "of the ResNet in fedrac-resnet (default: 64)", int)
    add("--image-size N", "resize the images of a folder", int)
    add("--recorded", "train nothing, and show what --out has on record")
    _worker_options(add)
    add("--device DEVICE", "cpu (default) or gpu")
    add("--out DIR", "for scores and figures", Path, default="fedlite-runs")

    add = command(commands.show)
    add("folder DIR", "what --out was when it ran")
    add("--predict FILE", "print a label for each row of a table or .npz")
    add("--onnx FILE", "export the model, with its scaling")
    add("--client NAME|N|global", "whose model (default: the global model)")
    _output_options(add)

    add = command(commands.theory)
    add("--out DIR", "for the figures", Path, default="fedlite-theory")

    add = command(gpu)
    add("--quick", "time tiny models, to see that it works")

    add = command(commands.release)
    add("source SOURCE", "a source notebook, or a folder of them")
    add("--out DIR", "for the notebooks and their checks", required=True)
    add("--seed S", "of the checks' instances (default: 0)", int)

    add = command(commands.grade)
    add("source SOURCE", "the assignment's source notebook")
    add("submissions DIR", "a folder, or a learning platform's zip")
    add("--out FILE", "a new or unfinished CSV of marks", required=True)
    add("--seed S", "of the checks' instances (default: 1)", int)
    add("--timeout SECONDS", "for each notebook (default: 200)", float)
    add("--jobs N", "notebooks at a time (default: the cores, up to 4)", int)
    return parser


def _training_options(add: Callable) -> None:
    """The options that `run` and `compare` share."""
    _data_options(add)
    add("--model MODEL", f"{', '.join(names.MODELS)} (default: mlp)", names.model, default="mlp")
    add("--class-weight balanced", "let each class weigh the same in the loss")
    add("--rounds R", "(default: 100, or 40 for pse)", int)
    add("--participation F", "share of clients per round", float)
    add("--held-out N", "clients that never train", int)
    add("--seed S", "(default: 0)", int, default=0)
    add("--set KEY=VALUE", "such as lr=0.05; repeatable", action="append", dest="settings")
    add("--with PART[:A,B]", ", ".join(PARTS), names.part, action="append", dest="parts")
    add("--init DIR", "start from this saved run's global model", names.trained_model)
    add("--freeze body|I,J", "layers that are neither trained nor uploaded", names.layers)
    add("--eval-every N", "rounds between scores; 0: at the end only", int)
    add("--fairness", "measure contributions and rewards for any method")
    add("--device DEVICE", "cpu (default) or gpu")
    add("--threads N", "cores for one run (default: all)", int)
    add("--out DIR", "save here; the same command then resumes")
    _output_options(add)


def _data_options(add: Callable) -> None:
    """The arguments of `load`, and then those of `partition`."""
    add("--data NAME|PATH", f"{', '.join(NAMES)}, a file or a folder", default="digits")
    add("--label COLUMN", "the column of a table that is to be predicted")
    add("--task TASK", "classification, or regression for a continuous target")
    add("--missing RULE", "a missing value: fill (default), drop its row, or error")
    add("--drop COLUMN,...", "to leave out; repeatable", names.columns, action="extend")
    add("--categorical COLUMN,...", "to take as such; repeatable", names.columns, action="extend")
    add("--test-column COLUMN", "says train or test in each row")
    add("--id-column COLUMN", "rows that agree in it are never parted into training and test")
    add("--as-is COLUMN,...", "that no rule applies to; repeatable", names.columns, action="extend")
    add("--header", "without one, columns are 0, 1, ...", action=argparse.BooleanOptionalAction)
    add("--skip-rows N", "how many rows are above the header", int)
    add("--sheet NAME", "of a workbook (default: the fullest)")
    add("--encoding NAME", "of a text file, such as cp1252")
    add("--image-size N|H,W", "resize the images of a folder", names.value)

    splits = ", ".join(names.SPLITS)
    add("--split SPLIT", f"{splits} (default: iid, or each client's own file)", names.split)
    add("--shift SHIFT", ", ".join(SHIFTS))
    add("--clients N", "(default: 10)", int, dest="n_clients")
    add("--rows-per-client N", "a cap on each client's training rows", int)


def _worker_options(add: Callable) -> None:
    add("--jobs N", "local processes (default: 1)", int)
    add("--scheduler ADDRESS", "of a Dask cluster to run on")


def _output_options(add: Callable) -> None:
    add("--json", "print one JSON object in place of the table")
    add("--csv FILE", "also write the table here")
    add("--plot FILE", "also save the figure here")
