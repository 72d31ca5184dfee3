"""The progress bar."""

import sys
import warnings
from collections.abc import Iterable
from typing import TypeVar

T = TypeVar("T")


def bar(items: Iterable[T], total: int, label: str, show: bool | None) -> Iterable[T]:
    """A bar, for work that takes over two seconds. None: unless the output goes to a file."""
    if show is None:
        show = "ipykernel" in sys.modules or bool(sys.stderr and sys.stderr.isatty())
    if not show:
        return items
    with warnings.catch_warnings(action="ignore"):  # without ipywidgets, text does just as well
        from tqdm.auto import tqdm
    return tqdm(items, desc=label, total=total, leave=False, delay=2)
