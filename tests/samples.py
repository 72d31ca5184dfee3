"""Small data sets, written byte by byte as each format's description lays them out."""

import gzip
import io
import json
import struct
import tarfile
import zipfile

import numpy as np
from PIL import Image
from scipy.io import savemat

RNG = np.random.default_rng(0)
GREY = RNG.integers(256, size=(20, 28, 28), dtype="u1")  # image, row, column
COLOUR = RNG.integers(256, size=(20, 3, 32, 32), dtype="u1")  # image, channel, row, column
LABELS = np.arange(20, dtype="u1") % 10
CHARACTERS = np.array([0, 9, 10, 35, 36, 61, 1, 2, 3, 4] * 2, "u1")


def write(folder, files):
    for name, raw in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(raw)
    return folder


def idx(x, shape=None):
    return struct.pack(f">HBB{x.ndim}I", 0, 8, x.ndim, *(shape or x.shape)) + x.tobytes()


def mnist(train="train", test="t10k", X=GREY, y=LABELS):
    return {
        f"{train}-images-idx3-ubyte": idx(X),
        f"{train}-labels-idx1-ubyte": idx(y),
        f"{test}-images-idx3-ubyte": idx(X[:5]),
        f"{test}-labels-idx1-ubyte": idx(y[:5]),
    }


def emnist():
    by_column = np.array([np.column_stack(list(image)) for image in GREY])
    return mnist("emnist-byclass-train", "emnist-byclass-test", by_column, CHARACTERS)


def cifar(n_classes):
    def records(rows):
        coarse = b"\x13" if n_classes == 100 else b""
        planes = [b"".join(bytes(line) for plane in COLOUR[i] for line in plane) for i in rows]
        return b"".join(coarse + bytes([LABELS[i]]) + pixels for i, pixels in zip(rows, planes))

    names = "".join(f"class_{i}\n" for i in range(n_classes)).encode() + b"\n"
    train, test = records(range(20)), records(range(5))
    if n_classes == 100:
        return {"train.bin": train, "test.bin": test, "fine_label_names.txt": names}
    batches = {f"data_batch_{i + 1}.bin": records(range(4 * i, 4 * i + 4)) for i in range(5)}
    return batches | {"test_batch.bin": test, "batches.meta.txt": names}


def mat(compress=False, **arrays):
    savemat(file := io.BytesIO(), arrays, do_compression=compress)
    return b"MATLAB 5.0 MAT-file".ljust(116) + file.getvalue()[116:]  # without the date


def svhn(compress=False):
    X = np.stack([np.dstack(list(image)) for image in COLOUR], axis=3)
    y = np.where(LABELS == 0, 10, LABELS)[:, None]
    return {
        "train_32x32.mat": mat(compress, X=X, y=y),
        "test_32x32.mat": mat(compress, X=X[..., :5], y=y[:5].astype(float)),
    }


def leaf(**rows):
    data = {
        writer: {"x": (GREY[r].reshape(-1, 784) / 255).tolist(), "y": CHARACTERS[r].tolist()}
        for writer, r in rows.items()
    }
    counts = [len(user["y"]) for user in data.values()]
    return {"users": list(data), "num_samples": counts, "user_data": data}


def femnist():
    train, test = leaf(f1=slice(8), f2=slice(8, 16)), leaf(f1=slice(16, 20), f2=slice(0))
    return {"train/a.json": json.dumps(train).encode(), "test/a.json": json.dumps(test).encode()}


def image(pixels, format="PNG", **options):
    Image.fromarray(pixels).save(file := io.BytesIO(), format, **options)
    return file.getvalue()


def images(prefix="", n=4, format="PNG"):
    return {
        f"{prefix}{('bus', 'train')[2 * i // n]}/{i}.{format}": image(np.dstack(COLOUR[i]), format)
        for i in range(n)
    }


def npy(x):
    np.save(file := io.BytesIO(), x)
    return file.getvalue()


def gzipped(files, prefix=""):
    return {f"{prefix}{name}.gz": gzip.compress(raw, mtime=0) for name, raw in files.items()}


def zipped(files, compression=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        for name, raw in files.items():
            archive.writestr(zipfile.ZipInfo(name), raw, compression)
    return file.getvalue()


def tarred(files, prefix=""):
    with tarfile.open(fileobj=(file := io.BytesIO()), mode="w") as archive:
        for name, raw in files.items():
            member = tarfile.TarInfo(prefix + name)
            member.size = len(raw)
            archive.addfile(member, io.BytesIO(raw))
    return file.getvalue()


DOWNLOADS = {  # as each host serves them
    "mnist": gzipped(mnist()),
    "fashion-mnist": gzipped(mnist()),
    "emnist": {"gzip.zip": zipped(gzipped(emnist(), "gzip/"))},
    "cifar-10": gzipped({"cifar-10-binary.tar": tarred(cifar(10), "cifar-10-batches-bin/")}),
    "cifar-100": gzipped({"cifar-100-binary.tar": tarred(cifar(100), "cifar-100-binary/")}),
    "svhn": svhn(compress=True),
}
