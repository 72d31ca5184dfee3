"""Missing numbers: each gets its column's median, and one more feature says that it was missing.

A gap is often informative, as when one hospital never runs a test, so the model gets to see it.
"""

from typing import Any

import numpy as np

from fedlite.backend import Array


def fit_gaps(X: Array) -> dict[str, Any]:
    """Each feature's median, and the features that have gaps, as plain JSON.

    >>> fit_gaps(np.array([[1, 5], [2, np.nan], [9, 6]]))
    {'medians': [2.0, 5.5], 'marked': [1]}
    """
    medians, marked = [], []
    for i, column in enumerate(X.T):
        known = column[~np.isnan(column)]
        medians.append(float(np.median(known)) if len(known) else 0.0)
        if len(known) < len(column):
            marked.append(i)
    return {"medians": medians, "marked": marked}


def fill_gaps(X: Array, fitted: dict[str, Any]) -> Array:
    """The filled features, then a 0 or 1 for each marked one.

    >>> fill_gaps(np.array([[3, np.nan]]), {"medians": [2.0, 5.5], "marked": [1]})
    array([[3. , 5.5, 1. ]])
    """
    gaps = np.isnan(X)
    if gaps.any():
        X = np.where(gaps, np.array(fitted["medians"], X.dtype), X)
    return np.hstack([X, gaps[:, fitted["marked"]]]) if fitted["marked"] else X
