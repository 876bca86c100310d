"""Folders of images, with a folder for each class."""

import unicodedata
from pathlib import Path

import numpy as np

from tnframe.data.examples import Dataset, Examples
from tnframe.data.images import is_image

_TRAIN, _TEST = {"train", "training"}, {"test", "testing"}
_VALIDATION = {"val", "valid", "validation"}


def read_image_folder(folder: Path) -> Dataset:
    """Reads `folder/CLASS/`, or `folder/train/CLASS/` and `folder/test/CLASS/`, or bare images."""
    inner = [path for path in _visible(folder) if path.is_dir()]
    train, test, validation = (
        [path for path in inner if path.name.lower() in names]
        for names in (_TRAIN, _TEST, _VALIDATION)
    )
    # A class can be called "train" too, but then it holds images and no folders.
    if any(path.is_dir() for part in train + test for path in _visible(part)):
        train, test = (train + validation, test) if test else (train, validation)
        return Dataset(_examples(train) if train else None, _examples(test) if test else None)
    # An unpacked archive often adds one level.
    if len(inner) == 1 and not any(map(is_image, [*_visible(folder), *_visible(inner[0])])):
        return read_image_folder(inner[0])
    return Dataset(_examples([folder]))


def _examples(folders: list[Path]) -> Examples:
    entries = [path for folder in folders for path in _visible(folder)]
    labelled = [(file, path.name) for path in entries if path.is_dir() for file in _images(path)]
    loose = [path for path in entries if is_image(path)]
    if labelled and loose:
        raise ValueError(
            f"{loose[0]} lies beside the folders of classes, and so has no class. "
            "Move it into one, or out of the data."
        )
    if loose:
        return Examples(np.array(loose))
    if not labelled:
        raise ValueError(
            f"Found no images or IDX files in {folders[0]}. Put each class's images in a folder "
            "with its name."
        )
    files, names = zip(*labelled, strict=True)
    # macOS spells accents in file names differently.
    return Examples(np.array(files), np.array([unicodedata.normalize("NFC", n) for n in names]))


def _images(folder: Path) -> list[Path]:
    nested = (_images(path) if path.is_dir() else [path] for path in _visible(folder))
    return [path for paths in nested for path in paths if is_image(path)]


def _visible(folder: Path) -> list[Path]:
    return sorted(path for path in folder.iterdir() if not path.name.startswith((".", "__MACOSX")))
