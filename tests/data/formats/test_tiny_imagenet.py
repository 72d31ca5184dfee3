import numpy as np
import pytest
from numpy.testing import assert_array_equal
from PIL import Image

import fedlite as fl

PIXELS = np.random.default_rng(0).integers(256, size=(7, 8, 8, 3), dtype=np.uint8)
LISTED = "val_1.JPEG\tn01\t0\t0\t7\t7\nval_0.JPEG\tn02\t0\t0\t7\t7\n"


@pytest.fixture
def folder(tmp_path):
    """The published layout. The images are PNGs inside, so that every pixel can be checked."""
    root = tmp_path / "tiny-imagenet-200"
    names = [f"train/{c}/images/{c}_{k}.JPEG" for c in ("n01", "n02") for k in (0, 1)]
    names += ["val/images/val_0.JPEG", "val/images/val_1.JPEG", "test/images/test_0.JPEG"]
    for name, pixels in zip(names, PIXELS):
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels).save(root / name, "PNG")
    (root / "train/n01/n01_boxes.txt").write_text("n01_0.JPEG\t0\t0\t7\t7\n")
    (root / "val/val_annotations.txt").write_text(LISTED)
    (root / "words.txt").write_text("n00\tentity\nn01\tgoldfish, Carassius auratus\nn02\tcat\n")
    return root


@pytest.mark.filterwarnings("error")
def test_the_validation_images_are_the_test_rows(folder):
    for path in folder, folder.parent:
        data = fl.load(path)
        assert_array_equal(np.concatenate([data.X, data.X_test]), PIXELS[:6].transpose(0, 3, 1, 2))
        assert (data.y.tolist(), data.y_test.tolist()) == (
            ["n01", "n01", "n02", "n02"],
            ["n02", "n01"],
        )
        assert (data.name, data.class_names) == ("tiny-imagenet-200", ("goldfish", "cat"))


def test_grey_images_resizing_and_a_list_saved_on_windows(folder):
    Image.new("L", (8, 8), 90).save(folder / "train/n01/images/n01_0.JPEG", "JPEG")
    (folder / "val/val_annotations.txt").write_text(LISTED + "\n", "utf-8-sig", newline="\r\n")
    (folder / "words.txt").unlink()
    data = fl.load(folder, image_size=4)
    assert_array_equal(data.X[0], np.full((3, 4, 4), 90))
    assert (data.y_test.tolist(), data.class_names) == (["n02", "n01"], ("n01", "n02"))


@pytest.mark.parametrize(
    ("listed", "cause"),
    [
        ("val_0.JPEG\tn02\n", "val_1.JPEG must have both"),
        (LISTED + "val_2.JPEG\tn01\n", "val_2.JPEG must have both"),
    ],
)
def test_a_list_that_does_not_fit_is_refused(folder, listed, cause):
    (folder / "val/val_annotations.txt").write_text(listed)
    with pytest.raises(fl.FedliteError, match=cause):
        fl.load(folder)
