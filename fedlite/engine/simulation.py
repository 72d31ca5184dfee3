"""What stays fixed during a run."""

import warnings
from dataclasses import dataclass, fields
from functools import cached_property, partial
from types import SimpleNamespace
from typing import Any, Literal, NamedTuple

import numpy as np

from fedlite import backend
from fedlite.backend import Array, Device, put, read_only
from fedlite.checks import (
    Count,
    FedliteError,
    Natural,
    Portion,
    Settings,
    check_index,
    check_instance,
)
from fedlite.data.federation import Federation, Rows
from fedlite.data.preprocessing import without_held_out
from fedlite.engine.algorithm import Algorithm
from fedlite.engine.messages import as_vector
from fedlite.engine.part import Part, Setting, in_order
from fedlite.engine.server import Server
from fedlite.engine.start import frozen_layers, warm_start
from fedlite.engine.training import Horizon, Training
from fedlite.nn import Model, Submodel
from fedlite.randomness import generator
from fedlite.threads import cores, working

THREAD_SAFE = ("fedlite.algorithms", "fedlite.engine", "fedlite.nn", "fedlite.parts")
WORTH_THREADS = 2**21  # numbers in a step of all sampled clients. Less is faster on one thread


@dataclass(frozen=True, kw_only=True)
class Options(Settings):
    """The keywords of `run` and `rounds`."""

    rounds: Count | None = None  # None: the method's `default_rounds`
    seed: Natural = 0
    participation: Portion = 1.0
    held_out: Natural = 0
    fairness: bool = False  # measure contributions, even if the method does not need them
    contributions: Any = None  # or give them: one accuracy per client
    valuation: tuple[float, ...] | None = None  # what each client deserves, in any unit
    parts: tuple[Any, ...] = ()
    init: Any = None  # a trained model or a vector to start from
    freeze: Literal["body"] | tuple[int, ...] = ()  # the positions of layers that are not trained
    dtype: Literal["float32", "float64"] = "float32"
    device: Device = "cpu"
    block_size: Count | None = None  # clients trained at once; None: what suits the device
    threads: Count | None = None  # the most to use; None: all cores
    progress: bool | None = None  # None: in a terminal or a notebook

    def __post_init__(self) -> None:
        if isinstance(self.dtype, type | np.dtype):
            object.__setattr__(self, "dtype", np.dtype(self.dtype).name)
        if hasattr(self.contributions, "error"):
            raise FedliteError("contributions are accuracies alone: pass these as valuation=")
        if self.valuation is not None:
            vars(self).update(valuation=np.asarray(self.valuation, object).tolist(), fairness=True)
        check_instance("parts", self.parts, list | tuple, "[fl.parts.Median()]")
        for part in self.parts:
            check_instance("each part", part, Part, "fl.parts.Median()")
        super().__post_init__()


class Contributions(NamedTuple):
    """Each client's accuracy after training alone."""

    validation: Array  # what a method may use
    test: Array  # what is reported


class Simulation:
    """The method, the network and the data of one run, checked and on the device."""

    def __init__(
        self, algorithm: Algorithm, model: Model, federation: Federation, options: Options
    ) -> None:
        check_instance("model", model, Model, "fl.MLP()")
        setting = check_setting(algorithm, federation, options)
        self.algorithm = algorithm = setting.method
        self.model = model
        self.options = options
        self.rounds = options.rounds or algorithm.default_rounds
        self.horizon = Horizon(self.rounds)
        self.training = Training(**{f.name: getattr(algorithm, f.name) for f in fields(Training)})

        # Who takes part
        self.everyone = np.arange(federation.n_clients)
        shuffled = generator(options.seed, "held out").permutation(self.everyone)
        self.pool = np.sort(shuffled[options.held_out :])  # the clients that can be sampled
        self.n_drawn = setting.n_drawn
        self.participation = 1.0 if algorithm.needs_everyone else options.participation
        if self.participation > options.participation and not algorithm.pools_data:
            warnings.warn(f"{algorithm.label} samples every client in every round", stacklevel=3)

        # Under an attack or noise, a model that blows up is a result and not an error.
        self.parts = setting.parts
        private = [part for part in self.parts if part.is_private]
        self.is_attacked = any(part.stage == "attack" for part in self.parts)
        self.may_be_ruined = self.is_attacked or bool(private)

        # The data is scaled by no more than this run may see of it.
        self.preprocessing_rounds = 0
        if private:
            federation, self.preprocessing_rounds = private[0].preprocess(
                federation, self.pool, self.participation, self.horizon, options.seed
            )
        elif options.held_out:
            federation = without_held_out(federation, self.pool)

        # The first weights, and what each client starts with
        self.network = model.build(federation.train.X.shape[1:], federation.n_outputs)
        in_pool = np.isin(self.everyone, self.pool).repeat(federation.sizes)
        labels = None if private else federation.train.y[in_pool]
        self.network.criterion = self.network.criterion.fitted(federation.classes, labels)
        self._check_memory(vectors_kept=0)
        backend.keep_freed_memory()
        self.network.frozen = frozen_layers(options.freeze, self.network)
        w = self.network.init(generator(options.seed, "weights"))
        if options.init is not None:
            w, federation = warm_start(options.init, self.network, federation)
        self.federation = federation
        self.w = read_only(put(w.astype(options.dtype), options.device))
        backend.try_a_kernel(self.w)
        first = algorithm.client_state(self.w)
        self.first_state = {name: as_vector(name, x, like=self.w) for name, x in first.items()}
        kept = sum(x.size for x in self.first_state.values()) // self.network.size
        self._check_memory(kept + 1 if algorithm.sends_submodels else kept)  # what it can stitch

        self.validation = self._load(federation.validation)
        self.train = self._load(federation.train, self.parts)
        # `with sim.working():` stands around all that computes.
        budget = None if options.device == "cpu" else backend.free_memory(self.w)
        self.working = partial(working, self._count_threads(), budget)

    @cached_property
    def test(self) -> tuple[Array, Array]:
        return self._load(self.federation.test)

    def first_server(self) -> Server:
        return Server(
            network=self.network,
            w=self.w.copy(),
            sizes=self.federation.sizes.copy(),
            pool=self.pool,
            participation=self.participation,
            validation=self.validation,
            preprocessing_rounds=self.preprocessing_rounds,
            _horizon=self.horizon,
            _seed=self.options.seed,
            _parts=[(part, SimpleNamespace()) for part in self.parts],
        )

    def refrozen(self, w: Array, submodel: Submodel | None = None) -> Array:
        """`w` with its frozen weights as they were at the start, whatever was done to them."""
        network, first = (
            submodel.extract(self.network, self.w) if submodel else (self.network, self.w)
        )
        return np.where(network.trainable(first), w, first)

    def _load(self, rows: Rows, parts: tuple[Part, ...] = ()) -> tuple[Array, Array]:
        """Scaled inputs, and labels as these parts change them, on the device."""
        X = self.federation.scaler(rows.X, self.options.dtype)
        y = self.federation.numbers(rows.y)
        for part in parts:
            y = part.labels(y, self.first_server())
        y = y.astype(X.dtype) if y.dtype.kind == "f" else y
        return read_only(put(X, self.options.device)), read_only(put(y, self.options.device))

    def _count_threads(self) -> int:
        """Users' code runs on one thread, unless its own class says `thread_safe = True`."""
        on_clients = [part for part in self.parts if part.has("guard", "before_local", "reward")]
        pieces = [self.algorithm, self.network.criterion, *self.network.layers, *on_clients]
        is_safe = not callable(self.algorithm.schedule) and all(
            cls.__module__.startswith(THREAD_SAFE) or vars(cls).get("thread_safe") is True
            for cls in map(type, pieces)
        )
        batch = self.training.batch_size or int(self.federation.sizes.max())
        work = self.n_drawn * (self.network.size + batch * self.network.row_size)
        if is_safe and work >= WORTH_THREADS and self.options.device == "cpu":
            return self.options.threads or cores()
        return 1

    def _check_memory(self, vectors_kept: int) -> None:
        """Refuse at once what could only end with the system killing the process."""
        holders = min(len(self.everyone), self.rounds * self.n_drawn)
        copies = 8 + self.n_drawn * (4 if self.parts else 1) + vectors_kept * holders
        need = self.network.size * copies * np.dtype(self.options.dtype).itemsize
        if need > (limit := backend.host_memory()):
            raise FedliteError(
                f"{copies:,} copies of {self.network.size:,} weights need {need / 1e9:,.0f} GB, "
                f"above the limit of {limit / 1e9:.0f} GB: use a smaller model, fewer clients or "
                "less participation"
            )


def check_setting(algorithm: Algorithm, federation: Federation, options: Options) -> Setting:
    """Refuse a method, an option or a part that does not fit. The parts come back in order."""
    check_instance("algorithm", algorithm, Algorithm, "fl.FedAvg()")
    check_instance("federation", federation, Federation, "fl.partition(fl.load('digits'))")
    check_index("held_out", options.held_out, last=federation.n_clients - 1)
    if options.valuation is not None and len(options.valuation) != federation.n_clients:
        raise FedliteError("valuation must have one number for each client")
    if options.held_out and algorithm.needs_everyone:
        raise FedliteError(f"{algorithm.label} needs every client, so none can be held out")
    if federation.task == "regression":
        if algorithm.needs_classes or algorithm.needs_contributions:
            why = "needs classes" if algorithm.needs_classes else "pays by accuracy"
            raise FedliteError(f"{algorithm.label} {why}, so it cannot do regression")
        if options.fairness or options.contributions is not None:
            raise FedliteError("fairness compares accuracies, so regression has none")
    n = federation.n_clients - options.held_out
    n_drawn = n if algorithm.needs_everyone else max(1, int(options.participation * n + 1e-9))
    method = algorithm.with_defaults(federation.task)
    setting = Setting(method, options.parts, n, n_drawn, federation.task)
    return setting._replace(parts=in_order(setting))
