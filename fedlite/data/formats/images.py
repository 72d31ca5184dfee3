"""Folders of images: CLASS/*, or train/CLASS/* with test/CLASS/*."""

import warnings
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from fedlite.backend import Array
from fedlite.data.dataset import Dataset
from fedlite.data.files import check_size, not_read, opened, reading, visible, walk
from fedlite.data.record import FROM_IMAGE_FILES
from fedlite.data.words import first_spellings, split_name

FORMATS = ("JPEG", "PNG", "BMP", "GIF", "TIFF", "WEBP", "PPM")

Size = tuple[int, ...] | None  # height and width


def read_images(folder: Path, size: Size = None) -> Dataset:
    """Each image's label is the name of its folder."""
    train, test = _train_and_test(folder)
    spellings = first_spellings(path.parent.name for path in train + test)
    labels = {path: spellings[path.parent.name] for path in train + test}
    return labelled_images(labels, test, size, name=folder.name)


def labelled_images(labels: dict[Path, str], test: list[Path], size: Size, **about: Any) -> Dataset:
    """A data set from each file's label. The files in `test` come last."""
    X, paths = stack_images(list(labels), size)
    y = np.array([labels[path] for path in paths])
    n = len(set(paths).difference(test))
    own_test = (X[n:], y[n:]) if n < len(y) else ()
    return Dataset(X[:n], y[:n], *own_test, encoding=FROM_IMAGE_FILES, **about)


def read_new_images(sources: Iterable, shape: tuple[int, ...]) -> Array:
    """Image files, and those in folders by name, with the size and channels of a model's input."""
    paths: list[Path] = []
    for source in sources:
        path = Path(source).expanduser()
        paths += walk(path) if path.is_dir() else [path]
    with reading(path):
        X, _ = stack_images(paths, shape[1:], mode="L" if shape[0] == 1 else "RGB")
    return X


def _train_and_test(folder: Path) -> tuple[list[Path], list[Path]]:
    folders = _folders(folder)
    # Of train and seg_train, the plainest name wins. One that holds no folders is a class.
    by_length = sorted(folders, key=lambda path: -len(path.name))
    named = {split_name(path.name)[1]: path for path in by_length if _folders(path)}
    train = named.get("train")
    if train is None and len(folders) == 1 and named:  # left by unpacking
        not_read([path for path in visible(folder) if path not in folders])
        return _train_and_test(folders[0])
    if train is None:
        if any(path.name.lower() in ("test", "testing") for path in folders):
            raise ValueError(
                "test may be a class, or the test set: rename it, or move the class folders "
                "beside it into a folder named train"
            )
        return _listing(folder), []
    # Test images without labels lie loose, or all in one folder such as test/unknown.
    test = named.get("test")
    if test and len(classes := _folders(test)) == 1 and not (train / classes[0].name).is_dir():
        test = None
    unread = [path for path in visible(folder) if path not in (train, test)]
    not_read(unread, ". Only train and test are, if they have a folder for each class")
    return _listing(train), _listing(test) if test else []


def _folders(folder: Path) -> list[Path]:
    return [path for path in visible(folder) if path.is_dir()]


def _listing(folder: Path) -> list[Path]:
    classes = {path: visible(path) for path in _folders(folder)}
    if not classes:
        raise ValueError(
            f"{folder.name} has neither tables, nor the files of a known data set, nor a folder "
            "for each class, as in CLASS/*.jpg or train/CLASS/*.jpg"
        )
    if empty := [path for path in classes if not classes[path]]:
        raise ValueError(f"the class folder {empty[0]} is empty")
    not_read([path for path in visible(folder) if path not in classes])
    return [image for images in classes.values() for image in images]


def stack_images(paths: list[Path], size: Size, mode: str = "") -> tuple[Array, list[Path]]:
    """One array, and the paths in it. Grey images among coloured ones get three equal channels."""
    X: Array = np.empty(0)
    read: list[Path] = []
    strays = []
    for path in paths:
        if (pixels := _pixels(path, len(paths), size, mode)) is None:
            strays.append(path)
            continue
        if not read:
            X = np.empty((len(paths), *pixels.shape), pixels.dtype)
        read.append(path)
        with reading(path):
            if _describe(pixels) != _describe(X[0]):
                raise ValueError(
                    f"it has {_describe(pixels)}, but {read[0]} has {_describe(X[0])}: "
                    "bring all to one depth, and to one size as by image_size=32 (--image-size)"
                )
            if len(pixels) > X.shape[1]:
                X = X.repeat(3, axis=1)
            X[len(read) - 1] = pixels
    if bare := {path.parent for path in strays} - {path.parent for path in read}:
        raise ValueError(f"{min(bare)} has no image ({', '.join(FORMATS)}) in it")
    not_read(strays, f", not being images ({', '.join(FORMATS)})")
    return X[: len(read)], read


def _describe(pixels: Array) -> str:
    return f"{pixels.shape[2]}x{pixels.shape[1]} pixels of {pixels.dtype.name}"


def _pixels(path: Path, n_images: int, size: Size, mode: str) -> Array | None:
    """An upright image, (channels, height, width), if `n_images` like it fit. None for no image."""
    from PIL import Image, ImageOps, UnidentifiedImageError

    if path.is_dir():
        return None
    with opened(path) as file, warnings.catch_warnings():
        warnings.simplefilter("error", Image.DecompressionBombWarning)
        try:
            image = Image.open(file, formats=FORMATS)  # reads only the header
        except UnidentifiedImageError:
            return None
        grey = Image.getmodebase(image.mode) == "L"
        deep = image.mode[0] in "IF"  # over 8 bits
        height, width = size or (image.height, image.width)
        check_size((n_images, 1 if grey else 3, height, width), 4 if deep else 1)
        if getattr(image, "is_animated", False) and image.format != "MPO":  # JPEG with a preview
            raise ValueError("it has several frames: save the one you want as its own image")
        ImageOps.exif_transpose(image, in_place=True)
        has_alpha = image.mode.endswith("A") or "transparency" in image.info
        if has_alpha and np.asarray(image.convert("RGBA"))[..., 3].min() < 255:
            raise ValueError("it has transparent pixels: give it a background first")
        plain = image if deep else image.convert(mode or ("L" if grey else "RGB"))
        pixels = np.asarray(plain)
        if size:
            plain = plain.convert("F") if deep else plain
            resized = plain.resize((width, height), Image.Resampling.BILINEAR)
            pixels = np.asarray(resized).astype(pixels.dtype)
    return np.atleast_3d(pixels).transpose(2, 0, 1)
