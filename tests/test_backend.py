"""The GPU path on the stand-in. These tests need neither a GPU nor CuPy."""

import json
import sys
import tracemalloc
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose

import fedlite as fl
from fedlite import backend
from fedlite.algorithms import METHODS
from fedlite.cli import main
from fedlite.engine.blocks import deliver
from fedlite.parts import PARTS
from fedlite.runs import running
from fedlite.runs.saving import folder
from fedlite.testing import stand_in


class Counting(fl.FedAvg):
    """Keeps a device array that is not shaped like the model."""

    def setup(self, server):
        server.state.n = np.zeros_like(server.w, shape=1)

    def aggregate(self, server, replies):
        server.state.n += 1
        server.w = server.w + (replies.mean("w") - server.w) / server.state.n


VARIANTS = [
    Counting(),
    *(method() for method in METHODS.values()),
    fl.FedAvg(momentum=0.5, weight_decay=0.01, clip=1),
    fl.PSE(gate="random"),
]
READS = {  # further transfers, for five clients: at most in a round, and at the close
    fl.FedRAC: (1, 2),  # the ladder, and at the close its smoothed accuracies
    fl.FedRACM: (2 + 2 * 5, 1 + 2 * 5),  # x's and w's accuracies; for each client z and best_held
    fl.CFFL: (3 * 5, 0),  # for each client its accuracy, and two sparse arrays' sizes
    fl.CGSV: (1 + 5, 0),  # the cosines, and the size of each gain
    fl.FedAVE: (1 + 3 * 5, 1),  # the lists A; for each client its gain's size, B and accuracy
    fl.FedSAC: (1, 0),  # from here on, the accuracies for best_held
    fl.HeteroFL: (1, 0),
    fl.FedRolex: (1, 0),
    fl.FederatedDropout: (1, 0),
}
RANDOM_VECTORS = {"dp": 1, "dp-sgd": 2 * 5, "secure-sum": 5, "quantize": 5, "free-ride": 1}
MLP, CNN = fl.MLP((8, 6)), fl.CNN((2, 3), (5,))
every_method = pytest.mark.parametrize("method", VARIANTS, ids=lambda method: method.label)


def every_method_and_both_models(usual, other):
    """Each method with the usual model, and the main three with the other as well."""
    pairs = [(method, usual) for method in VARIANTS]
    pairs += [(method, other) for method in (fl.FedAvg(), fl.FedRAC(), fl.PSE())]
    return pytest.mark.parametrize("method, model", pairs, ids=lambda x: type(x).__name__)


@pytest.fixture
def calls():
    with stand_in.installed() as counter:
        yield counter


def assert_same_summary(a, b):
    """But for rounding: the two devices add numbers up in different orders."""
    nearly = json.loads(
        json.dumps(a.summary()), parse_float=lambda x: pytest.approx(float(x), 1e-12)
    )
    assert nearly == json.loads(json.dumps(b.summary()))


@every_method_and_both_models(CNN, MLP)
def test_no_array_bypasses_the_backend(tiny, method, model, calls):
    cpu, gpu = (
        fl.run(method, model, tiny, rounds=3, fairness=True, dtype="float64", device=device)
        for device in ("cpu", "gpu")
    )
    assert isinstance(gpu.state()._last.server.w, stand_in.DeviceArray)
    assert_same_summary(gpu, cpu)
    assert_allclose(gpu.client_model(1).w, cpu.client_model(1).w, atol=1e-12)
    for name, x in vars(gpu.state().client_trace(1)).items():
        assert_allclose(x[0], getattr(cpu.state().client_trace(1), name)[0], atol=1e-12)


@pytest.mark.parametrize(
    "fault",
    [
        lambda x: x + np.ones(3),
        lambda x: np.ones(3) @ x,
        lambda x: x * [1, 2, 3],
        lambda x: np.stack([x, np.ones(3)]),
        lambda x: np.exp(x, out=np.ones(3)),
        lambda x: np.split(x, 3)[0] + np.ones(1),
        lambda x: x.T[np.arange(2)],
        lambda x: x[x > 0],
        lambda x: np.where(x),
        lambda x: np.unique(x),
        lambda x: x.tolist(),
        lambda x: float(x[0]),
        lambda x: max(x),
        lambda x: np.array(x),
    ],
)
def test_the_stand_in_refuses_host_operands_and_waiting(fault):
    fault(np.arange(3.0))
    with pytest.raises(TypeError, match="fedlite.backend"):
        fault(stand_in.DeviceArray(np.arange(3.0)))


@every_method_and_both_models(MLP, CNN)
def test_nothing_is_transferred_inside_a_step(tiny, method, model, calls):
    def transfers(steps):
        calls.clear()
        # With one client a block and a learning rate of 0, only the number of steps differs.
        still = replace(method, local_steps=steps, lr=0)
        fl.run(still, model, tiny, rounds=2, block_size=1, device="gpu")
        return [calls[name] for name in ("ndarray.get", "asarray")]

    assert transfers(1) == transfers(2) > [0, 0]


@pytest.mark.parametrize("block_size", [1, None])
@every_method
def test_a_round_takes_one_transfer(tiny, method, block_size, calls):
    """Beside that one, a method reads only what its server decides by."""
    states = fl.rounds(method, MLP, tiny, rounds=2, block_size=block_size, device="gpu")
    next(states)
    calls.clear()
    state = next(states)
    assert 1 <= calls["ndarray.get"] <= 1 + READS.get(type(method), (0, 0))[0]
    calls.clear()
    state.evaluate()
    at_the_close = READS.get(type(method), (0, 0))[1]
    fetched = calls["ndarray.get"]
    closing = state._closing
    n_blocks = len(list(deliver(closing.sim, closing.sent, state._last.memory, round=3)))
    assert fetched <= 2 + at_the_close + n_blocks


@pytest.mark.parametrize("name", PARTS)
def test_a_part_leaves_the_updates_on_the_device(tiny, name, calls, monkeypatch):
    """Only random numbers go there, and only Krum reads anything back."""
    fetched, sent = [], []
    get, put = stand_in.DeviceArray.get, stand_in.cupy.asarray
    monkeypatch.setattr(stand_in.DeviceArray, "get", lambda x: fetched.append(x.size) or get(x))
    monkeypatch.setattr(stand_in.cupy, "asarray", lambda x: sent.append(x.size) or put(x))
    method, parts = fl.FedAvg(local_steps=2), [PARTS[name]()]
    states = fl.rounds(method, fl.MLP((200,)), tiny, parts=parts, device="gpu")
    next(states)
    fetched.clear()
    sent.clear()
    size = next(states).network.size
    if name == "krum":
        fetched.remove(5 * 5)
    assert len(fetched) <= 1 and sum(fetched) <= 1 + 5  # whether the model or a client diverged
    assert round(sum(sent) / size) == RANDOM_VECTORS.get(name, 0)


def test_only_units_and_rows_travel_to_the_device(ragged, calls, monkeypatch):
    """Masks and positions are as long as the model, so they are made on the device."""

    def asarray(x):
        sizes.append(np.size(x))
        return upload(x)

    model, sizes, upload = fl.ResNet(4, (1, 1)), [], stand_in.cupy.asarray
    method, given = fl.FedSAC(local_steps=1, validation_rows=4), np.linspace(0.3, 0.5, 5)
    states = fl.rounds(method, model, ragged, contributions=given, device="gpu")
    monkeypatch.setattr(stand_in.cupy, "asarray", asarray)
    state = next(states)
    assert 0 < max(sizes) < state.network.size / 10


def test_blocks_follow_the_free_memory(digits, calls, monkeypatch):
    def blocks(free):
        monkeypatch.setattr(stand_in.cupy.cuda.runtime, "memGetInfo", lambda: (free, 2**30))
        federation = fl.partition(digits, n_clients=5)
        (state,) = fl.rounds(fl.FedAvg(local_steps=1), MLP, federation, rounds=1, device="gpu")
        return len(state._last.replies._blocks)

    assert (blocks(2**30), blocks(2**10)) == (1, 5)


@every_method
def test_a_saved_run_moves_to_the_gpu_and_back(tiny, method, calls, tmp_path, monkeypatch):
    def run(**options):
        return fl.run(method, MLP, tiny, rounds=4, participation=0.6, dtype="float64", **options)

    def interrupted(state):
        starts.append((state.server.round, isinstance(state.server.w, stand_in.DeviceArray)))
        for later in play_on(state):
            yield later
            if later.server.round in (2, 3):
                raise KeyboardInterrupt

    whole, starts, play_on = run(), [], running.play_on
    monkeypatch.setattr(running, "play_on", interrupted)
    monkeypatch.setattr(folder, "time", SimpleNamespace(monotonic=lambda: 0))
    for device in "cpu", "gpu":
        with pytest.raises(KeyboardInterrupt):
            run(device=device, out=tmp_path)
    resumed = run(device="cpu", out=tmp_path)
    assert starts == [(0, False), (2, True), (3, False)]
    assert_same_summary(resumed, whole)
    for i in range(5):
        assert type(resumed.client_model(i).w) is np.ndarray
        assert_allclose(resumed.client_model(i).w, whole.client_model(i).w, atol=1e-12)


def test_a_run_needs_no_resource_module(ragged, monkeypatch):
    """Windows and browsers have none."""
    monkeypatch.setitem(sys.modules, "resource", None)
    assert fl.run(fl.FedAvg(), fl.Linear(), ragged, rounds=2).bytes_up


def test_a_missing_cupy_is_an_error(ragged, monkeypatch):
    monkeypatch.setitem(sys.modules, "cupy", None)
    with pytest.raises(fl.FedliteError, match="needs CuPy.*: pip install"):
        fl.run(fl.FedAvg(), fl.Linear(), ragged, device="gpu")


def test_a_broken_cupy_gives_its_reason(tmp_path, monkeypatch):
    (tmp_path / "cupy.py").write_text("raise ImportError('no libcublas')")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "cupy", raising=False)
    with pytest.raises(fl.FedliteError, match=r"cannot be imported \(no libcublas\)"):
        backend.put(np.ones(1), "gpu")


@pytest.mark.parametrize(
    "failure, driver, message",
    [
        ("cudaErrorInsufficientDriver", 0, "no NVIDIA driver: install"),
        ("cudaErrorInsufficientDriver", 12040, "CUDA 12.4, too old"),
        ("cudaErrorNoDevice", 13000, "no NVIDIA GPU"),
        ("cudaErrorUnknown", 13000, "could not start CUDA .cudaErrorUnknown"),
    ],
)
def test_a_missing_driver_or_gpu_is_named(ragged, failure, driver, message, calls, monkeypatch):
    def devices():
        raise RuntimeError(failure)

    runtime = SimpleNamespace(getDeviceCount=devices, driverGetVersion=lambda: driver)
    monkeypatch.setattr(stand_in.cupy.cuda, "runtime", runtime)
    with pytest.raises(fl.FedliteError, match=message):
        fl.run(fl.FedAvg(), fl.Linear(), ragged, device="gpu")


@pytest.mark.parametrize(
    "fault",
    [
        lambda x: np.vecdot(x, x),
        lambda x: np.linalg.vector_norm(x),
        lambda x: np.insert(x, 0, 1),
        lambda x: np.maximum.reduce(x),
        lambda x: np.argpartition(x, 1),
        lambda x: x.clip(min=0),
        lambda x: x.sum(where=x > 0),
        lambda x: np.max(x, initial=0),
        lambda x: np.average(x, weights=x),
        lambda x: np.zeros_like(x, shape=0),
    ],
)
def test_the_stand_in_lacks_what_cupy_lacks(fault):
    fault(np.arange(3.0))
    with pytest.raises(TypeError, match="CuPy|waits"):
        fault(stand_in.DeviceArray(np.arange(3.0)))


@pytest.mark.parametrize(
    "method", [fl.PSE(start=1), fl.FedAVE(), fl.FedAvgFT(ft_epochs=1)], ids=type
)
def test_memory_stays_within_a_budget_that_is_taken_once(method, calls, monkeypatch):
    """Half is free, and half is in CuPy's pool. tests/benchmarks/scale.py does it at full size."""
    budget, asked = 2**26, []
    runtime, pool = stand_in.cupy.cuda.runtime, SimpleNamespace(free_bytes=lambda: budget // 2)
    monkeypatch.setattr(runtime, "memGetInfo", lambda: asked.append(1) or (budget // 2, budget))
    monkeypatch.setattr(stand_in.cupy, "get_default_memory_pool", lambda: pool)
    X = np.random.default_rng(0).integers(256, size=(1000, 3, 32, 32), dtype="uint8")
    federation = fl.partition(fl.Dataset(X, np.arange(1000) % 2), n_clients=8)
    given = [0.5] * 8 if method.needs_contributions else None
    method = replace(method, local_steps=1, batch_size=4)
    tracemalloc.start()
    fl.run(method, fl.CNN(), federation, rounds=1, contributions=given, device="gpu")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < budget and len(asked) == 1


def test_a_gpu_that_cannot_run_a_kernel_is_named_at_the_start(ragged, calls, monkeypatch):
    def arange(n):
        raise RuntimeError("NVRTC_ERROR_INVALID_OPTION")

    monkeypatch.setattr(stand_in.cupy, "arange", arange)
    with pytest.raises(
        fl.FedliteError, match=r"cannot run code on it \(NVRTC.*cupy-cuda12x\[ctk\]"
    ):
        fl.rounds(fl.FedAvg(), fl.Linear(), ragged, device="gpu")


def test_the_command_for_a_gpu_prints_a_table_and_fails_with_a_method(calls, capsys, monkeypatch):
    class OnTheHost(fl.FedAvg):
        def local(self, client, message):
            return fl.Message(w=np.asarray(message.w))

    monkeypatch.setattr("fedlite.cli.gpu_check.METHODS", {"fedavg": fl.FedAvg})
    monkeypatch.setattr("fedlite.cli.gpu_check.PARTS", {"krum": fl.parts.Krum})
    assert main(["gpu", "--quick"]) == 0
    rows = [line.split(" | ") for line in capsys.readouterr().out.splitlines()[4:]]
    assert [row[1] for row in rows] == ["MLP", "CNN", "ResNet", "MLP"]
    assert "FedAvg with Krum" in rows[3][0] and float(rows[2][2]) < 1e-12
    monkeypatch.setattr("fedlite.cli.gpu_check.METHODS", {"mine": OnTheHost})
    assert main(["gpu", "--quick"]) == 1 and "waits for the device" in capsys.readouterr().out
