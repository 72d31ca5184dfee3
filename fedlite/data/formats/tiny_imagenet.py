"""Tiny-ImageNet as published: train/CLASS/images/*, and val/images/* with a list of labels."""

import re
from pathlib import Path

from fedlite.data.dataset import Dataset
from fedlite.data.files import opened, read_whole, visible
from fedlite.data.formats.images import Size, labelled_images

LABELS = "val/val_annotations.txt"


def tiny_imagenet_folder(path: Path) -> Path | None:
    """This folder, or the one that unpacking left in it, if it has the published layout."""
    for folder in path, path / "tiny-imagenet-200":
        # People often sort the images into a folder for each class, and leave the list behind.
        if (folder / LABELS).exists() and (folder / "val/images").is_dir():
            return folder
    return None


def read_tiny_imagenet(folder: Path, size: Size = None) -> Dataset:
    """The published test images have no labels, so the validation images are the test rows."""
    classes = [path for path in visible(folder / "train") if path.is_dir()]
    train = {image: own.name for own in classes for image in _images(own)}
    listed = _pairs(folder / LABELS)
    images = _images(folder / "val")
    if unmatched := listed.keys() ^ {path.name for path in images}:
        raise ValueError(
            f"{min(unmatched)} must have both a line in {LABELS} and a file in val/images"
        )
    labels = train | {path: listed[path.name] for path in images}

    words = _pairs(folder / "words.txt") if (folder / "words.txt").exists() else {}
    names = [words.get(label, label).partition(",")[0] for label in sorted({*labels.values()})]
    return labelled_images(labels, images, size, class_names=names, name=folder.name)


def _images(folder: Path) -> list[Path]:
    inner = folder / "images"
    found = visible(inner if inner.is_dir() else folder)
    if not (images := [path for path in found if path.suffix != ".txt"]):
        raise ValueError(f"{folder.name} has no images")
    return images


def _pairs(path: Path) -> dict[str, str]:
    """The first two fields of each line."""
    with opened(path) as file:
        text = read_whole(file).decode("utf-8-sig")
    return dict(re.findall(r"(?m)^\s*([^\t\n]+)\t([^\t\r\n]*\S)", text))
