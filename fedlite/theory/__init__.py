"""The papers' theorems, checked on strongly convex toy problems. See docs/theory.md.

`fedlite.theory.strategies` is imported apart, because it needs hypothesis.
"""

from fedlite.theory import assumptions, bounds, counterexamples, exact, masked
from fedlite.theory.bounds import PremiseError
from fedlite.theory.comparison import Comparison
from fedlite.theory.problem import Problem
from fedlite.theory.toys import Quadratic, RidgeLogistic
from fedlite.theory.training import GatedSGD, Rolling, StepSizes, train

__all__ = [
    "Comparison",
    "GatedSGD",
    "PremiseError",
    "Problem",
    "Quadratic",
    "RidgeLogistic",
    "Rolling",
    "StepSizes",
    "assumptions",
    "bounds",
    "counterexamples",
    "exact",
    "masked",
    "train",
]
