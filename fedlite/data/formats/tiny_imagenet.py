"""Tiny-ImageNet as published: train/CLASS/images/*, and val/images/* with a list of labels."""

from pathlib import Path

import numpy as np

from fedlite.data.dataset import Dataset
from fedlite.data.files import opened, read_whole, reading, visible
from fedlite.data.formats.images import Size, stack_images
from fedlite.data.record import FROM_IMAGE_FILES

LABELS = "val/val_annotations.txt"


def tiny_imagenet_folder(path: Path) -> Path | None:
    """This folder, or the one that unpacking left in it, if it has the published layout."""
    nearby = path, path / "tiny-imagenet-200"
    return next((folder for folder in nearby if _is_published(folder)), None)


def read_tiny_imagenet(folder: Path, size: Size = None) -> Dataset:
    """The published test images have no labels, so the validation images are the test rows."""
    classes = [path for path in visible(folder / "train") if path.is_dir()]
    train = {image: own.name for own in classes for image in _images(own)}
    listed, images = _pairs(folder / LABELS), _images(folder / "val")
    if unlisted := [path.name for path in images if path.name not in listed]:
        raise ValueError(f"{LABELS} has no line for {unlisted[0]}")
    if lost := listed.keys() - {path.name for path in images}:
        raise ValueError(f"{LABELS} lists {min(lost)}, which is not in val/images")
    labels = train | {path: listed[path.name] for path in images}

    X, paths = stack_images(list(labels), size)
    y = np.array([labels[path] for path in paths])
    n = len(train.keys() & set(paths))
    words = _pairs(folder / "words.txt") if (folder / "words.txt").exists() else {}
    names = [words.get(label, label).partition(",")[0] for label in map(str, np.unique(y))]
    return Dataset(
        X[:n], y[:n], X[n:], y[n:], class_names=names, name=folder.name, encoding=FROM_IMAGE_FILES
    )


def _is_published(folder: Path) -> bool:
    """People often sort the images into a folder for each class, and leave the list behind."""
    return (folder / LABELS).exists() and (folder / "val" / "images").is_dir()


def _images(folder: Path) -> list[Path]:
    inner = folder / "images"
    with reading(folder):
        found = visible(inner if inner.is_dir() else folder)
        if not (images := [path for path in found if path.suffix != ".txt"]):
            raise ValueError("it has no images")
    return images


def _pairs(path: Path) -> dict[str, str]:
    """The first two fields of each line."""
    with opened(path) as file:
        lines = read_whole(file).decode("utf-8-sig").splitlines()
        rows = {k: line.strip().split("\t") for k, line in enumerate(lines, 1) if line.strip()}
        if short := [k for k, fields in rows.items() if len(fields) < 2]:
            raise ValueError(f"line {short[0]} must have a name, a tab and a label")
    return {fields[0]: fields[1] for fields in rows.values()}
