"""Writing files so that an earlier one is never lost."""

import contextlib
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path


def check_writable(path: str | os.PathLike[str]) -> Path:
    """The file that writing to `path` would replace. Raises if writing there cannot work."""
    target = Path(path).resolve()
    if target.is_dir():
        raise IsADirectoryError(f"{path} is a folder. Give the name of a file.")
    if not target.parent.is_dir():
        raise FileNotFoundError(f"The folder for {path} does not exist. Create it first.")
    try:
        tempfile.TemporaryFile(dir=target.parent).close()
    except OSError as error:
        raise OSError(f"Cannot write {path}: {error.strerror}. Choose another folder.") from None
    return target


@contextlib.contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """A path to write to, whose file takes the place of `path` once it is whole."""
    target = check_writable(path)
    with tempfile.TemporaryDirectory(dir=target.parent, prefix=".tnframe-") as folder:
        draft = Path(folder, f"draft{Path(path).suffix}")
        yield draft
        with draft.open("rb+") as file:
            os.fsync(file.fileno())
        if target.exists():
            draft.chmod(target.stat().st_mode)
        draft.replace(target)


@contextlib.contextmanager
def replacing_folder(path: Path) -> Iterator[Path]:
    """As `replacing`, for a folder."""
    target = path.resolve()
    check_writable(target.with_name(f"{target.name}.draft"))
    with tempfile.TemporaryDirectory(dir=target.parent, prefix=".tnframe-") as folder:
        yield Path(folder, "draft")
        if target.exists():
            target.rename(Path(folder, "earlier"))
        Path(folder, "draft").rename(target)
