"""A run's folder: claiming it, and saving and restoring the state. No method has to help."""

import platform
import time
import warnings
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import chain, repeat
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np

from fedlite.backend import get, put_beside
from fedlite.checks import FedliteError
from fedlite.engine import Simulation
from fedlite.engine.round import Round
from fedlite.runs.contributions import Contributions
from fedlite.runs.record import Record, begin
from fedlite.runs.saving import files, format2
from fedlite.runs.saving.finished import saved_summary
from fedlite.runs.saving.identity import as_json
from fedlite.runs.saving.matching import differences, doubts, edits, is_same, release
from fedlite.runs.summary import History
from fedlite.version import __version__


def check_folder(folder: Path, wanted: dict[str, Any], rounds: int) -> dict[str, Any] | None:
    """The summary, if the folder holds this very run finished. Any other run is refused, by name.

    A summary is not given if it is in doubt, or if another release worked out its scores.
    """
    if not files.claim(folder, "run.json"):
        return None
    with files.blaming(folder / "run.json"):
        saved = files.read_json(folder / "run.json")
        is_old = release(saved["identity"]) == format2.RELEASE
        if is_old and (fault := format2.fault(saved["identity"], wanted)):
            raise FedliteError(
                f"{folder} holds a run of fedlite {format2.RELEASE} whose result was wrong: "
                f"{fault}. Choose a new folder"
            )
        found = differences(saved["identity"], wanted)
        summary = None if found else saved_summary(folder, rounds)
        if rounds < saved["rounds"] and not summary:
            found.append(f"rounds was {saved['rounds']} and is now {rounds}, but may only grow")
    result = folder / "result.npz"
    finished = (result.exists() and files.read_tree(result, "identity")) or {}
    if found := found or edits(finished, wanted):
        raise _another_run(folder, found)
    if summary and release(finished) == __version__ and not doubts(finished, wanted):
        return summary
    if summary and (rounds < saved["rounds"] or not (folder / "checkpoint.npz").exists()):
        reasons = doubts(finished, wanted) or [f"fedlite {release(finished)} scored it"]
        raise _another_run(folder, [reasons[0], "its last checkpoint is gone"])
    return None


def _another_run(folder: Path, reasons: list[str]) -> FedliteError:
    return FedliteError(
        f"{folder} holds another run: {'; '.join(reasons)}. Undo that, or choose a new folder"
    )


class Checkpoints:
    """Saves after a round whenever that keeps saving to a tenth of the time."""

    def __init__(self, folder: Path, sim: Simulation, wanted: dict[str, Any]) -> None:
        self.folder = folder
        self.path = folder / "checkpoint.npz"
        self.sim = sim
        self.wanted = wanted
        self.due = 0.0
        self.doubted: dict[str, Any] | None = None  # a checkpoint that has yet to be reproduced

    def resume(self, scored: Sequence[int]) -> tuple[Record, Record, History]:
        """The first record, the one to go on from, and its history at the rounds in `scored`.

        If the saved rounds are in doubt, the run starts again, and `save` checks them.
        """
        saved = self._read()
        reasons = doubts(saved["identity"], self.wanted) if saved else []
        if saved and reasons and saved["round"]:
            if saved["planned"] and saved["rounds"] != self.sim.rounds:
                raise _another_run(self.folder, [reasons[0], f"rounds was {saved['rounds']}"])
            warnings.warn(f"{reasons[0]}, so the saved rounds are played again", stacklevel=5)
            self.doubted = saved
        else:
            self._describe_run()
        if saved and not reasons and self._can_go_on(saved, scored):
            with files.blaming(self.path):
                return self._restore(saved, scored)
        first = begin(self.sim)
        return first, first, {"round": []}

    def last(self) -> Record | None:
        """The record after the last round, unless a longer run has replaced it."""
        saved = self._read()
        if not saved or not saved["round"] == saved["rounds"] == self.sim.rounds:
            return None
        with files.blaming(self.path):
            return self._restore(saved, scored=[])[1]

    def save(self, record: Record, history: History, now: bool = False) -> None:
        if self.doubted:
            if record.round < self.doubted["round"]:
                return
            self._confirm(self.doubted, record)
        start = time.monotonic()
        if start < self.due and record.round < self.sim.rounds and not now:
            return
        tree = {
            "identity": as_json(self.wanted),
            "round": record.round,
            "rounds": self.sim.rounds,
            "planned": self.sim.horizon.was_read,
            "w": record.last.server.w,
            "server": vars(record.last.server.state),
            "parts": [vars(state) for state in record.last.part_states],
            "clients": record.last.memory,
            "contributions": record.contributions and tuple(record.contributions),
            "best_held": record.best_held,
            "seen": record.seen,
            "bytes": (record.bytes_down, record.bytes_up),
            "history": history,
        }
        files.write_tree(self.path, tree)
        self.due = start + 10 * (time.monotonic() - start)

    def tidy(self) -> None:
        """Remove what a killed process was writing."""
        for partial in self.folder.glob(f"*{files.PARTIAL}"):
            with suppress(OSError):
                partial.unlink()

    def _read(self) -> dict[str, Any] | None:
        saved = files.read_tree(self.path) if self.path.exists() else None
        if saved and differences(saved.get("identity", {}), self.wanted):
            raise FedliteError(f"{self.path} belongs to another run than run.json beside it")
        return saved

    def _describe_run(self) -> None:
        versions = {"fedlite": __version__, "numpy": np.__version__}
        versions["python"] = platform.python_version()
        about = {"identity": self.wanted, "rounds": self.sim.rounds, "versions": versions}
        files.write_json(self.folder / "run.json", about)

    def _can_go_on(self, saved: dict[str, Any], scored: Sequence[int]) -> bool:
        """Whether the saved rounds are the first of this run, which may have more."""
        unscored = {t for t in scored if t < saved["round"]} - set(saved["history"]["round"])
        if saved["rounds"] == self.sim.rounds or not (saved["planned"] or unscored):
            return True
        planners = "a schedule, contributions, private scaling or PSE's start"
        cause = planners if saved["planned"] else "eval_every"
        warnings.warn(
            f"through {cause}, the saved rounds depend on there being {saved['rounds']}, so all "
            "rounds are played from the start",
            stacklevel=6,
        )
        return False

    def _confirm(self, saved: dict[str, Any], record: Record) -> None:
        """Refuse to replace a checkpoint unless the server and the clients have its weights."""
        pairs = [(record.last.server.w, saved["w"])]
        for i, own in record.last.memory.items():
            before = saved["clients"].get(i, {})
            pairs += [(own[name], before[name]) for name in own.keys() & before.keys()]
        if not all(is_same(get(new), old) for new, old in pairs):
            reason = doubts(saved["identity"], self.wanted)[0]
            raise _another_run(
                self.folder, [reason, f"round {record.round} ends with other weights"]
            )
        self.doubted = None
        self._describe_run()

    def _restore(
        self, saved: dict[str, Any], scored: Sequence[int]
    ) -> tuple[Record, Record, History]:
        sim, c = self.sim, saved["contributions"]
        first = begin(sim, c and Contributions(*c))
        sim.horizon.was_read |= saved["planned"]
        server = replace(first.last.server, w=put_beside(saved["w"], sim.w), round=saved["round"])
        server.state = SimpleNamespace(**self._placed(saved["server"], vars(server.state)))
        memory = {
            i: {name: put_beside(x, sim.w) for name, x in own.items()}
            for i, own in saved["clients"].items()
        }
        part_states = [SimpleNamespace(**self._on_device(own)) for own in saved.get("parts", [])]
        last = replace(
            first,
            last=Round(server, memory, part_states),
            best_held=saved["best_held"],
            seen=saved["seen"],
            bytes_down=saved["bytes"][0],
            bytes_up=saved["bytes"][1],
        )
        kept = np.flatnonzero(np.isin(saved["history"]["round"], scored))
        history = {name: [x[k] for k in kept] for name, x in saved["history"].items()}
        if saved["identity"].get("data") != self.wanted.get("data"):  # on the former own rows
            history |= {name: [None] * len(kept) for name in history if "personal" in name}
        return first, last, history

    def _on_device(self, x: Any) -> Any:
        if type(x) is dict:
            return {key: self._on_device(item) for key, item in x.items()}
        if type(x) in (list, tuple):
            return type(x)(map(self._on_device, x))
        return put_beside(x, self.sim.w) if isinstance(x, np.ndarray) else x

    def _placed(self, x: Any, fresh: Any) -> Any:
        """Put an array where `setup` puts its namesake, or else by whether it is a model's size."""
        if type(x) is dict:
            fresh = fresh if type(fresh) is dict else {}
            return {key: self._placed(item, fresh.get(key)) for key, item in x.items()}
        if type(x) in (list, tuple):
            namesakes = chain(fresh if type(fresh) is type(x) else (), repeat(None))
            return type(x)(map(self._placed, x, namesakes))
        if not isinstance(x, np.ndarray):
            return x
        if getattr(fresh, "ndim", 0):
            return put_beside(x, fresh)
        return put_beside(x, self.sim.w) if x.shape[-1:] == self.sim.w.shape else x
