"""Chooses the reader for a name or a path."""

import os
from pathlib import Path

import numpy as np

from tnframe.data.arrays import idx_files, read_idx_folder, read_npz
from tnframe.data.examples import Dataset, Examples
from tnframe.data.folders import read_image_folder
from tnframe.data.images import is_image

_KINDS = (
    "`digits`, a table (.csv, .tsv, .parquet, .xlsx), an .npz or .npy file, an image, or a folder "
    "of IDX files or of images by class"
)
_TABLES = (".csv", ".tsv", ".tab", ".txt", ".parquet", ".pq", ".xlsx", ".xlsm", ".xls", ".ods")


def is_table(source: str | os.PathLike[str]) -> bool:
    return Path(source).suffix.lower() in _TABLES and Path(source).is_file()


def read(source: str | os.PathLike[str]) -> Dataset:
    """Reads scikit-learn's `digits`, or the data at a path. Write `./digits` for such a path."""
    if source == "digits":
        from sklearn.datasets import load_digits

        digits = load_digits()
        return Dataset(Examples(digits.images, digits.target))
    path = Path(source)
    if not path.exists():
        raise FileNotFoundError(f"{source} does not exist. The data must be {_KINDS}.")
    if path.is_dir():
        return read_idx_folder(path) if idx_files(path) else read_image_folder(path)
    if path.suffix.lower() in (".npz", ".npy"):
        return read_npz(path)
    if is_table(path):
        raise ValueError(f"{source} is a table, and only a model that was trained on one takes it.")
    if is_image(path):
        return Dataset(Examples(np.array([path])))
    raise ValueError(f"The data must be {_KINDS}. Received: {source}")
