import gzip
import hashlib
import struct
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import fedlite as fl
from fedlite.data import sources

IMAGES, LABELS = np.arange(120, dtype="u1").reshape(20, 2, 3), np.arange(20, dtype="u1") % 10


@pytest.fixture
def host(tmp_path, monkeypatch):
    """A folder of tiny Fashion-MNIST files, served on loopback in place of the real ones."""
    folder, checksums = tmp_path / "host", {}
    folder.mkdir()
    for name, x in zip(sources.FASHION_FILES, [IMAGES, LABELS, IMAGES[:5], LABELS[:5]]):
        raw = gzip.compress(struct.pack(f">HBB{x.ndim}I", 0, 8, x.ndim, *x.shape) + x.tobytes())
        (folder / name).write_bytes(raw)
        checksums[name] = hashlib.sha256(raw).hexdigest()
    server = HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=folder))
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    monkeypatch.setattr(sources, "FASHION_URL", f"http://127.0.0.1:{server.server_port}/")
    monkeypatch.setattr(sources, "FASHION_FILES", checksums)
    monkeypatch.setattr(sources, "FASHION_DEBIAN", tmp_path / "absent")
    monkeypatch.setenv("FEDLITE_DATA", str(tmp_path / "my données"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    yield folder
    server.shutdown()
    server.server_close()


def test_download_then_cache(host):
    assert_array_equal(fl.load("fashion-mnist").X[:, 0], IMAGES)
    for file in host.iterdir():
        file.unlink()
    data = fl.load("fashion-mnist")
    assert_array_equal(data.y_test, LABELS[:5])
    assert data.class_names[9] == "Ankle boot"


def test_a_wrong_download_is_not_kept(host, tmp_path):
    (host / "train-images-idx3-ubyte.gz").write_bytes(b"a login page")
    with pytest.raises(fl.FedliteError, match="wrong checksum"):
        fl.load("fashion-mnist")
    assert not list((tmp_path / "my données" / "fashion-mnist").iterdir())


def test_a_damaged_cache_is_fetched_again(host, tmp_path):
    fl.load("fashion-mnist")
    (tmp_path / "my données" / "fashion-mnist" / "train-labels-idx1-ubyte.gz").write_bytes(b"")
    assert_array_equal(fl.load("fashion-mnist").y, LABELS)


def test_a_failed_download_says_what_to_put_where(host):
    (host / "train-images-idx3-ubyte.gz").unlink()
    with pytest.raises(fl.FedliteError, match="t10k-labels-idx1-ubyte.gz .* in .*my données"):
        fl.load("fashion-mnist")


def test_debians_files_come_first(host, tmp_path, monkeypatch):
    monkeypatch.setattr(sources, "FASHION_DEBIAN", host)
    assert len(fl.load("fashion-mnist").y) == 20 and not (tmp_path / "my données").exists()
    (host / "t10k-images-idx3-ubyte.gz").write_bytes(gzip.compress(b"\0\0\x08\x01\0\0\0\x09abc"))
    with pytest.raises(fl.FedliteError, match="cannot read .*t10k-images"):
        fl.load("fashion-mnist")


@pytest.mark.skipif(not sources.FASHION_DEBIAN.is_dir(), reason="needs dataset-fashion-mnist")
def test_the_real_fashion_mnist():
    data = fl.load("fashion-mnist")
    assert data.X.shape == (60_000, 1, 28, 28)
    assert_array_equal(np.bincount(data.y_test), 1000)
    federation = fl.partition(data, rows_per_client=200)
    assert fl.run(fl.FedAvg(lr=0.02), fl.Linear(), federation, rounds=10).global_accuracy > 0.7


def test_npz(tmp_path):
    path = tmp_path / "mes données.npz"
    np.savez(path, X=IMAGES, y=np.array(["b", "a"] * 10))
    assert fl.load(path).y[:2].tolist() == ["b", "a"]
    np.savez(path, data=IMAGES)
    with pytest.raises(fl.FedliteError, match=r"named X and y, but it holds \['data'\]"):
        fl.load(path)
    np.savez(path, X=IMAGES, y=LABELS.astype(object))
    for bad in path, tmp_path / "absent.npz":
        with pytest.raises(fl.FedliteError, match="cannot read"):
            fl.load(bad)
