import gzip
import struct

import numpy as np
import pytest
from PIL import Image

from tnframe import data

X = np.arange(20 * 6 * 5, dtype="uint8").reshape(20, 6, 5)
Y = np.arange(20, dtype="uint8") % 2


def idx(array):
    return struct.pack(f">HBB{array.ndim}I", 0, 8, array.ndim, *array.shape) + array.tobytes()


def assert_split(path):
    train, test = data.read(path).split(0)
    np.testing.assert_equal(
        [train.features(), train.y, test.features(), test.y], [X, Y, X[:4], Y[:4]]
    )


@pytest.mark.parametrize(
    "names",
    [
        "x_train y_train x_test y_test",
        "X_train Y_train X_test Y_test",
        "train_images train_labels test_images test_labels",
        "trainX trainY testX testY",
    ],
)
@pytest.mark.parametrize("labels", [Y, Y[:, None], np.eye(2)[Y]])
def test_npz_as_people_save_it(names, labels, tmp_path):
    arrays = dict(zip(names.split(), [X, labels, X[:4], labels[:4]], strict=True))
    np.savez(tmp_path / "d.npz", **arrays, class_names=["a", "b"], x_val=X[:2])
    assert_split(tmp_path / "d.npz")


@pytest.mark.parametrize(
    "pattern", ["{}-{}-idx{}-ubyte", "{}-{}.idx{}-ubyte", "{}-{}-idx{}-ubyte.gz"]
)
def test_idx_folders(pattern, tmp_path):
    for part, rows in (("train", 20), ("t10k", 4)):
        for role, array in (("images", X[:rows]), ("labels", Y[:rows])):
            content = gzip.compress(idx(array)) if pattern.endswith("gz") else idx(array)
            (tmp_path / pattern.format(part, role, array.ndim)).write_bytes(content)
    assert_split(tmp_path)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("train-images-idx3-ubyte", idx(X)[:-1], "cut off"),
        ("train-images-idx3-ubyte.gz", gzip.compress(idx(X))[:-20], "cut off"),
        ("train-images-idx3-ubyte", b"<html>", "no IDX header"),
        ("train-images-idx3-ubyte", struct.pack(">HBB2I", 0, 8, 2, 2**31, 2**31), "GB of memory"),
        ("notes.txt", b"", "Found no images"),
    ],
    ids=range(5),
)
def test_a_damaged_folder(name, content, message, tmp_path):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(ValueError, match=message):
        data.read(tmp_path)


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"a": X}, "It has: a"),
        ({"x": X, "y": Y[:3]}, "one label"),
        ({"x": X, "y": np.array([{}] * 20)}, "Cannot read 'y'"),
        ({"x": X.astype(str)}, "must be real numbers"),
        ({"x": X}, "Training needs rows with labels"),
    ],
)
def test_an_unsuitable_npz(arrays, message, tmp_path):
    np.savez(tmp_path / "d.npz", **arrays)
    with pytest.raises(ValueError, match=message):
        data.read(tmp_path / "d.npz").split(0)


def test_a_cut_off_npz(tmp_path):
    path = tmp_path / "d.npz"
    np.savez(path, x=X, y=Y)
    path.write_bytes(path.read_bytes()[:-40])
    with pytest.raises(ValueError, match="cut off"):
        data.read(path)


def test_splits_are_seeded_and_stratified():
    y = np.repeat([0, 1, 2], [80, 19, 1])
    dataset = data.Dataset(data.Examples(np.arange(100), y))
    train, test = dataset.split(0)
    assert sorted([*train.x, *test.x]) == list(range(100))
    assert np.bincount(test.y, minlength=3).tolist() == [16, 3, 0]
    np.testing.assert_array_equal(dataset.split(0)[1].x, test.x)
    assert not np.array_equal(dataset.split(1)[1].x, test.x)


def save(path, image, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    image.save(path, **options)


def test_one_picture_in_many_files(tmp_path):
    grey = Image.fromarray(X[0])
    turned = Image.Exif()
    turned[0x0112] = 6
    save(tmp_path / "a/plain.png", grey)
    save(tmp_path / "a/deeper/LOUD.BMP", grey)
    save(tmp_path / "a/palette.gif", grey)
    save(tmp_path / "b/rgba.png", grey.convert("RGBA"))
    save(tmp_path / "b/sixteen.png", Image.fromarray(X[0].astype("uint16") * 257))
    save(tmp_path / "b/turned.png", grey.rotate(90, expand=True), exif=turned)
    for junk in (".DS_Store", "a/._plain.png", "a/Thumbs.db", "README.txt"):
        (tmp_path / junk).write_text("junk")
    rows = data.read(tmp_path).rows
    assert rows.y.tolist() == list("aaabbb")
    np.testing.assert_array_equal(rows.features((6, 5)), [X[0]] * 6)
    assert rows.features().shape == (6, 6, 5, 3)


def test_folders_for_training_and_testing(tmp_path):
    for name in ("Train/cat/1.png", "Train/dog/1.png", "Train/dog/2.png"):
        save(tmp_path / "pets" / name, Image.new("L", (600, 300)))
    save(tmp_path / "pets/Test/dog/1.png", Image.new("RGB", (9, 9)))
    train, test = data.read(tmp_path).split(0)
    assert (train.features().shape, test.y.tolist()) == ((3, 64, 128), ["dog"])


def test_a_class_may_be_called_train(tmp_path):
    for name in ("train/1.png", "bus/1.png"):
        save(tmp_path / name, Image.new("L", (2, 2)))
    assert data.read(tmp_path).rows.y.tolist() == ["bus", "train"]


def test_a_damaged_image_is_named(tmp_path):
    (tmp_path / "broken.png").write_text("no image")
    with pytest.raises(ValueError, match=r"broken.png"):
        data.read(tmp_path).rows.features()
