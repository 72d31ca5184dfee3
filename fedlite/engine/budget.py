"""What a run may spend: rounds and memory."""

import os
from dataclasses import dataclass

from fedlite.checks import FedliteError


@dataclass
class Budget:
    """The number of rounds. A run that never looked at it can be continued to more."""

    _rounds: int
    used: bool = False

    def look(self) -> int:
        self.used = True
        return self._rounds


def check_memory(weights: int, copies: int, itemsize: int) -> None:
    """Refuse at once what could only end with the system killing the process."""
    try:
        limit = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    except (AttributeError, ValueError):  # Windows does not say
        limit = 2**40
    if (need := weights * copies * itemsize) > limit:
        raise FedliteError(
            f"{copies:,} copies of {weights:,} weights need {need / 1e9:,.0f} GB, above the limit "
            f"of {limit / 1e9:.0f} GB: use a smaller model, fewer clients or less participation"
        )
