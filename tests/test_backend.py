import sys

import pytest
import stand_in
from numpy.testing import assert_allclose

import fedlite as fl
from fedlite.algorithms import METHODS

VARIANTS = [
    *(method() for method in METHODS.values()),
    fl.FedAvg(momentum=0.5, weight_decay=0.01, clip=1),
    fl.PSE(gate="random"),
]


@pytest.mark.parametrize("model", [fl.MLP((8, 6)), fl.CNN((2, 3), (5,))], ids=repr)
@pytest.mark.parametrize("method", VARIANTS, ids=lambda method: method.label)
def test_no_array_bypasses_the_backend(ragged, method, model, monkeypatch):
    monkeypatch.setitem(sys.modules, "cupy", stand_in.cupy)
    cpu, gpu = (
        fl.run(method, model, ragged, rounds=3, fairness=True, dtype="float64", device=device)
        for device in ("cpu", "gpu")
    )
    assert isinstance(gpu.state()._server.w, stand_in.DeviceArray)
    assert gpu.summary() == cpu.summary()
    assert_allclose(gpu.client_model(1).w, cpu.client_model(1).w, atol=1e-12)
    for name, x in vars(gpu.state().client_trace(1)).items():
        assert_allclose(x[0], getattr(cpu.state().client_trace(1), name)[0], atol=1e-12)


def test_a_missing_gpu_is_an_error(ragged, monkeypatch):
    def no_driver():
        raise RuntimeError("cudaErrorInsufficientDriver")

    monkeypatch.setattr(stand_in.cupy.cuda.runtime, "getDeviceCount", no_driver)
    for module, message in (None, "pip install cupy"), (stand_in.cupy, "GPU and its driver"):
        monkeypatch.setitem(sys.modules, "cupy", module)
        with pytest.raises(fl.FedliteError, match=message):
            fl.run(fl.FedAvg(), fl.Linear(), ragged, device="gpu")
