"""The fedlite command."""

import argparse
import io
import json
import sys
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NoReturn

import fedlite as fl
from fedlite.algorithms import METHODS
from fedlite.checks import FedliteError
from fedlite.data.shifts import SHIFTS
from fedlite.demo import demo
from fedlite.names import MODELS, SPLITS, parse_method, parse_model, parse_split
from fedlite.plots.canvas import save


def main(argv: Sequence[str] | None = None) -> int:
    if isinstance(
        sys.stdout, io.TextIOWrapper
    ):  # a file's name may not fit the console's code page
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        with warnings.catch_warnings():
            warnings.showwarning = _show_warning
            args = _parser().parse_args(argv)
            return args.action(args) or 0
    except FedliteError as error:
        print(f"fedlite: error: {error}", file=sys.stderr)
        return 2
    except MemoryError as error:
        print(f"fedlite: error: out of memory: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        print("fedlite: interrupted", file=sys.stderr)
        return 130


def _run(args: argparse.Namespace) -> None:
    algorithm = parse_method(args.method, args.set)
    model, split = parse_model(args.model), parse_split(args.split)
    federation = fl.partition(
        fl.load(args.data),
        split,
        args.clients,
        seed=args.seed,
        rows_per_client=args.rows_per_client,
        shift=args.shift,
    )
    options = ("rounds", "seed", "participation", "fairness", "eval_every", "device")
    result = fl.run(algorithm, model, federation, **{name: getattr(args, name) for name in options})
    print(json.dumps(result.summary(), allow_nan=False) if args.json else result)


def _theory(args: argparse.Namespace) -> int:
    from fedlite.theory.report import report

    text, figures, as_stated = report()
    print(text)
    save(figures, args.out)
    return 0 if as_stated else 1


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
    commands = parser.add_subparsers(title="commands")

    command = commands.add_parser("demo", help="see both papers' ideas at work, offline")
    command.set_defaults(action=lambda args: save(demo(), args.out))
    add = command.add_argument
    add("--out", type=Path, default="fedlite-demo", metavar="DIR", help="for figures (%(default)s)")

    command = commands.add_parser("theory", help="check both papers' theorems numerically")
    command.set_defaults(action=_theory)
    add = command.add_argument
    add(
        "--out",
        type=Path,
        default="fedlite-theory",
        metavar="DIR",
        help="for figures (%(default)s)",
    )

    command = commands.add_parser("run", help="train with one method")
    command.set_defaults(action=_run)
    add = command.add_argument
    add("method", metavar="METHOD", help=", ".join(METHODS))
    add(
        "--data",
        default="digits",
        metavar="NAME|PATH",
        help="digits (default), fashion-mnist, *.npz",
    )
    add("--split", default="pow", help=f"{', '.join(SPLITS)} (default: %(default)s)")
    add("--shift", help=", ".join(SHIFTS))
    add("--clients", type=int, default=10, metavar="N", help="(default: %(default)s)")
    add("--rows-per-client", type=int, metavar="N", help="a cap on each client's training rows")
    add("--model", default="mlp", help=f"{', '.join(MODELS)} (default: %(default)s)")
    add("--rounds", type=int, metavar="R", help="(default: 100, or 40 for pse)")
    add("--participation", type=float, default=1.0, metavar="F", help="share of clients per round")
    add("--seed", type=int, default=0, metavar="S", help="(default: %(default)s)")
    add(
        "--set",
        action="append",
        default=[],
        metavar="KEY=VALUE",
        help="such as lr=0.05; repeatable",
    )
    add("--eval-every", type=int, metavar="N", help="rounds between scores; 0: at the end only")
    add("--fairness", action="store_true", help="measure contributions and rewards for any method")
    add("--device", default="cpu", help="cpu (default) or gpu")
    add("--json", action="store_true", help="print one JSON object in place of the table")
    return parser


def _show_warning(message: Warning | str, *args: Any, **options: Any) -> None:
    print(f"fedlite: warning: {message}", file=sys.stderr)
