"""Tests against real CuPy. Only those marked `gpu` need a GPU."""

import importlib
import multiprocessing
import os
from concurrent.futures import ProcessPoolExecutor

import mock_driver
import numpy as np
import pytest
from numpy.testing import assert_allclose

import fedlite as fl
from fedlite import backend
from fedlite.algorithms import METHODS
from fedlite.parts import PARTS
from fedlite.testing import stand_in

REQUIRED = os.environ.get("FEDLITE_REQUIRE_CUPY")
VARIANTS = [
    *(method() for method in METHODS.values()),
    fl.FedAvg(momentum=0.5, weight_decay=0.01, clip=1),
    fl.FedRAC(reputation="calibrated", allocation="random"),
    fl.PSE(start=1, gate="random"),
]
MLP, CNN, RESNET = fl.MLP((8, 6)), fl.CNN((2, 3), (5,)), fl.ResNet(2, (1, 1))
SPARSE = [fl.parts.TopK(0.1), fl.parts.Quantize(), fl.parts.Dropout(0.3)]
CASES = {  # beside every method with an MLP and a CNN: a method, a model, and options of the run
    **{name: (fl.FedAvg(), MLP, {"parts": [part()]}) for name, part in PARTS.items()},
    **{
        f"{method.label}-resnet": (method, RESNET, {})
        for method in (fl.FedAvg(), fl.FedRAC(rungs=3), fl.FedSAC(), fl.PSE(start=1, epochs=1))
    },
    "fedrep-linear": (fl.FedRep(), fl.Linear(), {"parts": SPARSE}),  # no weight is shared
    "lg-fed-linear": (fl.LGFed(), fl.Linear(), {}),
    "adam": (fl.FedAvg(optimizer="adam"), MLP, {}),
    "float64": (fl.FedAvg(momentum=0.5), RESNET, {"dtype": "float64"}),
    "frozen": (fl.FedAvg(), MLP, {"freeze": "body", "parts": [*SPARSE, fl.parts.SecureSum()]}),
    "submodels": (fl.HeteroFL(), MLP, {"parts": [*SPARSE, fl.parts.Median()]}),
}
every_case = pytest.mark.parametrize("method, model, options", CASES.values(), ids=list(CASES))
every_method = pytest.mark.parametrize("method", VARIANTS, ids=lambda method: method.label)
every_model = pytest.mark.parametrize("model", [MLP, CNN], ids=repr)


@pytest.fixture(scope="module")
def cupy():
    return (importlib.import_module if REQUIRED else pytest.importorskip)("cupy")


@pytest.fixture
def nvrtc(cupy):
    try:
        cupy.cuda.nvrtc.getVersion()
    except Exception as error:
        (pytest.fail if REQUIRED else pytest.skip)(f"NVRTC is missing: {error}")


@pytest.fixture(scope="module")
def mocked(cupy):
    """Calls a function of mock_driver.py, in a process whose CuPy has that driver."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), mock_driver.install) as pool:
        yield lambda *call, **options: pool.submit(*call, **options).result()


@pytest.fixture
def gpu():
    try:
        backend.put(np.ones(1), "gpu")
    except fl.FedliteError as error:
        pytest.skip(str(error))


@every_model
@every_method
def test_every_method_completes_a_run_on_cupy(mocked, tiny, method, model):
    found, expected = mocked(mock_driver.replay, method, model, tiny, rounds=2, fairness=True)
    assert found == expected


@every_case
def test_every_part_and_model_completes_a_run_on_cupy(mocked, tiny, method, model, options):
    found, expected = mocked(mock_driver.replay, method, model, tiny, rounds=2, **options)
    assert found == expected


@every_method
def test_a_device_that_gives_noise_causes_no_error_but_ours(mocked, tiny, method):
    for seed in range(3):
        assert mocked(mock_driver.round_of_noise, method, MLP, tiny, seed=seed)


@pytest.mark.parametrize("model, most", [(fl.CNN(), 70), (fl.ResNet(16), 900)], ids=type)
def test_a_step_is_few_launches(mocked, model, most):
    assert 0 < mocked(mock_driver.launches_of_a_step, model).total() <= most


@pytest.mark.parametrize("width", [16, 64])
def test_fedsac_uploads_less_than_a_model_in_a_round_of_a_resnet(mocked, width):
    """Its importances mask each of up to 2,880 units in turn, which must all happen there."""
    data = fl.Dataset(np.zeros((100, 3, 32, 32), "float32"), np.arange(100) % 10)
    job = fl.FedSAC(local_steps=1), fl.ResNet(width), fl.partition(data, n_clients=4)
    launches, uploaded = mocked(mock_driver.first_round, *job)
    assert launches.total() > 1000 * width
    assert uploaded < 4 * job[1].build((3, 32, 32), 10).size


def test_every_fused_formula_compiles(nvrtc, mocked, tiny):
    """If one has no kernel, no run here calls it: add one to CASES."""
    jobs = [((method, CNN, tiny), {"rounds": 2}) for method in VARIANTS]
    jobs += [((method, model, tiny), x | {"rounds": 2}) for method, model, x in CASES.values()]
    kernels = mocked(mock_driver.compile_fused, jobs)
    assert kernels and [name for name, n in kernels.items() if not n] == []


@pytest.mark.parametrize("name", stand_in.ABSENT)
def test_cupy_lacks_what_the_stand_in_lacks(mocked, name):
    with pytest.raises((AttributeError, NotImplementedError)):
        mocked(mock_driver.call, name)


def test_the_stand_ins_attributes_are_cupys(cupy):
    assert set(stand_in.ATTRIBUTES) <= set(dir(cupy.ndarray))


def test_real_cupy_without_a_driver_says_so(cupy, ragged):
    if cupy.cuda.runtime.driverGetVersion():
        pytest.skip("there is a driver")
    with pytest.raises(fl.FedliteError, match="found CuPy but no NVIDIA driver"):
        fl.run(fl.FedAvg(), fl.Linear(), ragged, device="gpu")


def assert_the_devices_agree(*job, **options):
    options |= {"rounds": 3, "dtype": "float64"}
    a, b = (fl.run(*job, device=d, **options) for d in ("gpu", "cpu"))
    assert not isinstance(a.state()._last.server.w, np.ndarray)
    assert a.bytes_up == b.bytes_up
    assert_allclose(a.personal_accuracy, b.personal_accuracy)
    for i in range(5):
        assert_allclose(a.client_model(i).w, b.client_model(i).w, atol=1e-9)


@pytest.mark.gpu
@every_model
@every_method
def test_a_gpu_equals_the_cpu(gpu, ragged, method, model):
    assert_the_devices_agree(method, model, ragged, fairness=True)


@pytest.mark.gpu
@every_case
def test_a_part_or_another_model_on_a_gpu_equals_the_cpu(gpu, ragged, method, model, options):
    assert_the_devices_agree(method, model, ragged, **options)


@pytest.mark.gpu
@pytest.mark.parametrize("model", [MLP, CNN, RESNET], ids=repr)
def test_a_gpu_is_near_the_cpu_in_float32(gpu, ragged, model):
    a, b = (fl.run(fl.FedAvg(), model, ragged, rounds=2, device=d).state() for d in ("gpu", "cpu"))
    assert a.w.dtype == np.float32
    assert_allclose(a.w, b.w, atol=1e-3)


@pytest.mark.gpu
@pytest.mark.parametrize("devices", [("cpu", "gpu"), ("gpu", "cpu")])
def test_a_run_moves_between_a_gpu_and_the_cpu(gpu, ragged, devices, tmp_path):
    def run(rounds, **options):
        method = fl.PSE(start=1)
        return fl.run(method, MLP, ragged, rounds=rounds, eval_every=0, dtype="float64", **options)

    run(2, device=devices[0], out=tmp_path)
    resumed = run(4, device=devices[1], out=tmp_path)
    assert_allclose(resumed.client_model(1).w, run(4).client_model(1).w, atol=1e-9)
