"""Image files to arrays of 0 to 255."""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import rich.console
import rich.progress
from PIL import ExifTags, Image, ImageOps

from tnframe.core.engine.arrays import Array
from tnframe.core.limits import check_memory

# Photographs are shrunk as they are read, since no network takes a site for each of their pixels.
LONGEST_SIDE = 128


def is_image(path: Path) -> bool:
    return Image.registered_extensions().get(path.suffix.lower()) in Image.OPEN and path.is_file()


def common_shape(paths: Sequence[Path]) -> tuple[int, ...]:
    """The most frequent `(rows, columns)`, followed by 3 if any file is in a colour mode."""

    def describe(image: Image.Image) -> tuple[tuple[int, int], bool]:
        is_turned = image.getexif().get(ExifTags.Base.Orientation, 1) > 4
        sides = image.size if is_turned else (image.height, image.width)
        return sides, Image.getmodebase(image.mode) != "L"

    described = _for_each(paths, describe, "Measuring images")
    sides = Counter(sides for sides, _ in described).most_common(1)[0][0]
    shrunk = [math.ceil(side * min(1, LONGEST_SIDE / max(sides))) for side in sides]
    return (*shrunk, 3) if any(is_colour for _, is_colour in described) else tuple(shrunk)


def load(paths: Sequence[Path], shape: tuple[int, ...]) -> Array:
    """Reads files upright, on white where they are transparent, and resized to `shape`."""
    if len(shape) < 2 or shape[2:] not in ((), (1,), (3,)):
        raise ValueError(f"The model takes rows of shape {shape}, which images cannot give.")
    check_memory(6 * len(paths) * math.prod(shape), "Reading the images", "Use fewer of them")

    def pixels(image: Image.Image) -> Array:
        image.draft(None, (2 * max(shape),) * 2)
        upright = ImageOps.exif_transpose(image)
        if upright.mode.startswith("I;16"):
            upright = Image.fromarray((np.asarray(upright) / 257).round().astype("uint8"))
        elif upright.mode in ("I", "F"):
            raise ValueError("32-bit pixels have no fixed range, so save them in an .npz file")
        if upright.has_transparency_data:
            white = Image.new("RGBA", upright.size, "white")
            upright = Image.alpha_composite(white, upright.convert("RGBA"))
        resized = upright.convert("RGB" if shape[2:] == (3,) else "L").resize((shape[1], shape[0]))
        return np.asarray(resized).reshape(shape)

    return np.stack(_for_each(paths, pixels, "Reading images"))


def _for_each[Result](
    paths: Sequence[Path], function: Callable[[Image.Image], Result], title: str
) -> list[Result]:
    def apply(path: Path) -> Result:
        try:
            with Image.open(path) as image:
                return function(image)
        except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
            raise ValueError(
                f"Cannot read the image {path}: {error}. Replace or remove it."
            ) from error

    console = rich.console.Console(stderr=True)
    with ThreadPoolExecutor(4) as pool:
        results = pool.map(apply, paths)
        hidden = not console.is_terminal
        return list(
            rich.progress.track(
                results, title, len(paths), console=console, transient=True, disable=hidden
            )
        )
