"""Playing round after round, with the totals that a run keeps beside the engine's rounds."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from fedlite.backend import Array
from fedlite.engine import Simulation
from fedlite.engine.round import Round, play_round, round_zero
from fedlite.runs.best_held import accuracies_sent, sends_updates
from fedlite.runs.closing import Closing
from fedlite.runs.contributions import Contributions, contributions
from fedlite.runs.progress import bar
from fedlite.runs.scoring import rewards


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Record:
    """A run so far."""

    sim: Simulation
    last: Round
    contributions: Contributions | None
    best_held: Array
    seen: Array  # whether each client has ever been drawn
    bytes_down: int = 0
    bytes_up: int = 0

    @property
    def round(self) -> int:
        return self.last.server.round

    def reports(self) -> dict[str, Any]:
        """The run's totals so far, and what its parts have to say."""
        found = {"bytes_down": self.bytes_down, "bytes_up": self.bytes_up}
        for part, state in zip(self.sim.parts, self.last.part_states):
            found |= part.report(replace(self.last.server, state=state))
        return found

    @cached_property
    def closing(self) -> Closing:
        return Closing(self.sim, self.last)


def begin(sim: Simulation, known: Contributions | None = None) -> Record:
    """The record before round 1."""
    c, n = known or contributions(sim), len(sim.everyone)
    zero = round_zero(sim, c.validation if c else None)
    return Record(
        sim=sim, last=zero, contributions=c, best_held=np.full(n, np.nan), seen=np.zeros(n, bool)
    )


def play_on(record: Record, until: int | None = None) -> Iterator[Record]:
    """Yield the records that follow this one."""
    sim = record.sim
    left = range(record.round, until or sim.rounds)
    for _ in bar(left, len(left), sim.algorithm.label, sim.options.progress):
        record = _extended(record, play_round(sim, record.last))
        yield record


def _extended(record: Record, played: Round) -> Record:
    best, seen = record.best_held, record.seen.copy()
    seen[played.server.drawn] = True
    if record.contributions:
        with record.sim.working():
            best = np.fmax(best, accuracies_sent(record.sim, played.server, played.sent))
        if played.server.round % 10 == 0 and sends_updates(played.sent):
            best = np.fmax(best, rewards(Closing(record.sim, played), "validation")[0])
    return replace(
        record,
        last=played,
        best_held=best,
        seen=seen,
        bytes_down=record.bytes_down + played.bytes_down,
        bytes_up=record.bytes_up + played.bytes_up,
    )
