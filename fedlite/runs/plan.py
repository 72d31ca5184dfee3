"""The runs that make up a comparison: methods × swept values × seeds."""

import hashlib
import math
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from inspect import signature
from itertools import islice, product
from typing import Any, NamedTuple

from fedlite.checks import Count, FedliteError, check, check_instance, rules_of, unknown
from fedlite.data.federation import Federation
from fedlite.data.splits import Split
from fedlite.engine import Algorithm, Part
from fedlite.engine.simulation import Options
from fedlite.nn import Model
from fedlite.runs.saving.identity import as_json
from fedlite.runs.summary import label

MAX_RUNS = 100_000
CONDITIONS = ("participation", "model", "split")  # can be swept, and are shown but never chosen
Entry = Algorithm | Sequence[Any]  # a method, or a method followed by parts of its own
Methods = Sequence[Entry] | Mapping[str, Entry]
Sweep = Mapping[str, Sequence[Any]]


class Job(NamedTuple):
    name: str
    swept: dict[str, Any]  # as JSON values
    conditions: list[str]  # those of the swept keys that are no settings of a method
    algorithm: Algorithm
    model: Model
    split: Split | None
    options: Options
    eval_every: int | None

    @property
    def rounds(self) -> int:
        return self.options.rounds or self.algorithm.default_rounds

    @property
    def folder(self) -> str:
        """Within the comparison's. The hash parts names that look alike once they are made safe."""
        text = " ".join([self.name, *(f"{key}={x}" for key, x in sorted(self.swept.items()))])
        safe = re.sub(r"[^a-z0-9=.]+", "-", text.lower()).strip("-.")[:80]
        return f"{safe}-{hashlib.sha256(text.encode()).hexdigest()[:6]}/seed-{self.options.seed}"


def plan(
    methods: Methods,
    model: Model,
    seeds: int | Iterable[int],
    sweep: Sweep,
    options: Options,
    eval_every: int | None,
) -> list[Job]:
    """Each method, with each combination of the swept values that apply to it, and each seed."""
    entries, seeds = _named(methods), _listed(seeds)
    named = {name: method for name, (method, *_) in entries.items()}
    settings = dict.fromkeys(key for method in named.values() for key in rules_of(type(method)))
    for key, values in sweep.items():
        if key not in (*settings, *CONDITIONS):
            raise unknown("setting", key, [*settings, *CONDITIONS])
        if isinstance(values, str) or not hasattr(values, "__len__") or not len(values):
            raise FedliteError(f"the sweep of {key} must be a list of values, not {values!r}")
    conditions = [key for key in sweep if key not in settings]
    keys = {
        name: [key for key in sweep if key in conditions or key in rules_of(type(method))]
        for name, method in named.items()
    }
    _check_count(len(seeds) * sum(math.prod(len(sweep[k]) for k in own) for own in keys.values()))

    jobs = []
    for name, method in named.items():
        for values in product(*({repr(x): x for x in sweep[key]}.values() for key in keys[name])):
            swept = dict(zip(keys[name], values))
            given = {key: swept[key] for key in conditions}
            check_instance("model", given.get("model", model), Model, "fl.MLP()")
            check_instance("each split", given.get("split"), Split | None, "fl.Dirichlet(0.5)")
            own = replace(options, participation=given.get("participation", options.participation))
            own = replace(own, parts=(*options.parts, *entries[name][1:]))
            jobs += [
                Job(
                    name=name,
                    swept=as_json(swept),
                    conditions=conditions,
                    algorithm=method._changed(**{k: x for k, x in swept.items() if k not in given}),
                    model=given.get("model", model),
                    split=given.get("split"),
                    options=replace(own, seed=seed, progress=False),
                    eval_every=eval_every,
                )
                for seed in seeds
            ]
    if len({job.folder for job in jobs}) < len(jobs):
        raise FedliteError("the swept values must differ in name: give each function its own def")
    return jobs


def deal(federation: Federation | Callable[..., Federation], seed: int, split: Any) -> Federation:
    """The federation of one seed, and of one swept split if there is any."""
    if split is None:
        found = federation(seed) if callable(federation) else federation
    elif callable(federation) and "split" in signature(federation).parameters:
        found = federation(seed, split=split)
    else:
        raise FedliteError(
            "to sweep the split, federation must be a function of both, such as "
            "lambda seed, split: fl.partition(data, split, seed=seed)"
        )
    check_instance("federation", found, Federation, "fl.partition(fl.load('digits'))")
    return found


def _named(methods: Methods) -> dict[str, list[Any]]:
    check_instance("methods", methods, Sequence | Mapping, "[fl.Local(), fl.FedAvg()]")
    given = methods.values() if isinstance(methods, Mapping) else methods
    listed: list[Any] = [list(x) if isinstance(x, list | tuple) and x else [x] for x in given]
    for method, *parts in listed or [[None]]:
        check_instance("each method", method, Algorithm, "fl.FedAvg()")
        for part in parts:
            check_instance("what follows a method", part, Part, "fl.parts.Median()")
    labels = [label(method, parts) for method, *parts in listed]
    names = list(map(str, methods)) if isinstance(methods, Mapping) else labels
    if len(set(names)) < len(names):
        raise FedliteError(f"two methods have one name in {names}: pass a dict that names each")
    return dict(zip(names, listed))


def _listed(seeds: int | Iterable[int]) -> list[int]:
    if not isinstance(seeds, Iterable):
        check("seeds", seeds, Count)
        seeds = range(seeds)
    seeds = list(islice(seeds, MAX_RUNS + 1))
    check("the number of seeds", len(seeds), Count)
    _check_count(len(seeds))
    return list(dict.fromkeys(seeds))


def _check_count(runs: int) -> None:
    if runs > MAX_RUNS:
        raise FedliteError(
            f"that is over the limit of {MAX_RUNS:,} runs in a comparison: use fewer seeds, "
            "methods or swept values"
        )
