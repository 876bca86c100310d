"""Chapter 4 of I. Convy's thesis, on images of 8 by 8. Published figures are means of ten runs."""

import itertools
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import keras
import numpy as np
import pandas as pd

import tnframe
from tnframe import data
from tnframe.cli.experiments.bench import Bench
from tnframe.core.engine.arrays import Array
from tnframe.layers import Featurize, Multilinear, ResizeImages, TensorNetwork

MNIST, FASHION = "MNIST", "Fashion-MNIST"


class Model(NamedTuple):
    """A network with its degrees, or the baseline of one degree. Our epochs are for each set."""

    kind: str
    degrees: Sequence[int] | None
    epochs: tuple[int, int]


_TABLE = {
    "Linear": (Model("baseline", [1], (10, 10)), 84.7, 71.35),
    "Bilinear": (Model("baseline", [2], (10, 10)), 96.47, 80.20),
    "Trilinear": (Model("baseline", [3], (5, 10)), 98.13, 82.32),
    "Tetralinear": (Model("baseline", [4], (3, 6)), 98.46, 82.33),
    "Full TR": (Model("tr", None, (16, 16)), 98.31, 82.73),
    "Full TTN": (Model("ttn", None, (20, 20)), 98.49, 83.43),
    "Cumulative-10 TR": (Model("tr", range(11), (6, 10)), 98.31, 82.60),
    "Cumulative-8 TTN": (Model("ttn", range(9), (12, 16)), 98.57, 83.37),
}
_INCEPTION = {MNIST: 99.27, FASHION: 86.64}
_PEAKS = {MNIST: "10 to 15", FASHION: "17 to 23"}
_PLATEAUS = {(MNIST, "TR"): 31, (MNIST, "TTN"): 38, (FASHION, "TR"): 44, (FASHION, "TTN"): 54}
# Tables 4.1 and 4.2 at some degrees: cumulative TR, degree TR, cumulative TTN, degree TTN.
_BY_DEGREE = {
    (MNIST, 1): (84.6, 84.67, 84.76, 84.76),
    (MNIST, 2): (96.23, 96.22, 96.39, 96.44),
    (MNIST, 3): (97.79, 97.74, 98.03, 97.93),
    (MNIST, 4): (98.03, 98.06, 98.36, 98.39),
    (MNIST, 7): (98.30, 98.23, 98.54, 98.52),
    (MNIST, 10): (98.31, 98.22, 98.54, 98.51),
    (FASHION, 1): (71.73, 70.27, 71.63, 70.30),
    (FASHION, 2): (79.64, 78.57, 80.09, 78.69),
    (FASHION, 3): (81.47, 80.33, 82.26, 80.80),
    (FASHION, 4): (82.05, 80.77, 82.78, 81.35),
    (FASHION, 7): (82.47, 79.82, 83.29, 80.76),
    (FASHION, 10): (82.60, 78.18, 83.31, 79.4),
}


class Images(NamedTuple):
    title: str
    training: tuple[Array, Array]
    test: tuple[Array, Array]


def _read(title: str, path: Path) -> Images:
    resize, parts = ResizeImages(8, 20), []
    for part in data.read(str(path)).split(0):
        x = part.features()
        if part.y is None or x.shape[1:] != (28, 28) or not 1 < x.max() <= 255:
            raise ValueError(f"{path} must hold labelled images of 28 by 28 with values up to 255.")
        parts.append((np.asarray(resize(x.astype("float32"))) / 255 - 0.5, part.y))
    return Images(title, *parts)


def _datasets(bench: Bench) -> Iterator[Images]:
    found = bench.find({FASHION: "fashion", MNIST: "mnist"})
    return (_read(title, found[title]) for title in sorted(found, reverse=True))


def _train(bench: Bench, images: Images, name: str, model: Model) -> keras.Model:
    def build() -> keras.Model:
        if model.kind == "baseline":
            return keras.Sequential(
                [keras.Input((8, 8)), Multilinear(10, max(model.degrees or [1]))]
            )
        network = TensorNetwork(model.kind, 10, bond_dim=20, degrees=model.degrees, seed=0)
        return keras.Sequential([keras.Input((8, 8)), Featurize(), network])

    # Fashion-MNIST is underfitted at this size, so it gets larger steps and no dropout.
    is_hard = images.title == FASHION
    options: dict[str, Any] = {"epochs": model.epochs[is_hard]}
    if bench.setup == "published":
        best = keras.callbacks.EarlyStopping("val_accuracy", patience=30, restore_best_weights=True)
        options = {"optimizer": keras.optimizers.RMSprop(1e-4), "loss": "mse", "epochs": 1000}
        options |= {"batch_size": 128, "validation_split": 1 / 6, "callbacks": [best]}
    elif model.kind == "baseline":
        rate = 0.03 / (1 if is_hard else max(model.degrees or [1]))
        options |= {"learning_rate": rate, "batch_size": 200}
    elif is_hard:
        options["dropout"] = 0.0
    return bench.trained(f"{images.title} {name}", build, *images.training, **options)


def _accuracy(model: keras.Model, images: Images) -> float:
    x, y = images.test
    return 100 * float(np.mean(model.predict(x, 200, verbose=0).argmax(axis=1) == y))


def table(bench: Bench) -> pd.DataFrame:
    rows = []
    for images in _datasets(bench):
        for name in filter(bench.wants, _TABLE):
            model, *published = _TABLE[name]
            ours = _accuracy(_train(bench, images, name, model), images)
            rows.append((images.title, name, ours, published[images.title == FASHION]))
        if bench.wants("Inception CNN"):
            rows.append((images.title, "Inception CNN", np.nan, _INCEPTION[images.title]))
    return pd.DataFrame(rows, columns=["Data", "Model", "Ours, %", "Published, %"])


def _decompositions(bench: Bench, name: str) -> Iterator[tuple[str, str, pd.DataFrame]]:
    for images in _datasets(bench):
        for kind in (kind for kind in ("TR", "TTN") if bench.wants(f"Full {kind}")):
            model = _train(bench, images, f"Full {kind}", _TABLE[f"Full {kind}"][0])
            x, y = images.test
            result = tnframe.analyze("interactions", model=model, x=x, y=y)
            bench.keep(result.plot(), f"{name}-{images.title}-{kind}".lower())
            yield images.title, kind, result.to_frame()


def magnitudes(bench: Bench) -> pd.DataFrame:
    rows = [
        (title, kind, frame["log10_magnitude"].idxmax(), _PEAKS[title])
        for title, kind, frame in _decompositions(bench, "figure-4.1")
    ]
    return pd.DataFrame(rows, columns=["Data", "Model", "Largest degree: ours", "published"])


def accuracies(bench: Bench) -> pd.DataFrame:
    rows = []
    for title, kind, frame in _decompositions(bench, "figure-4.2"):
        summed = 100 * frame["cumulative_accuracy"]
        plateau = 1 + max(summed.index[(summed - summed.iloc[-1]).abs() > 0.1], default=-1)
        rows.append((title, kind, summed[4], summed[10], plateau, _PLATEAUS[title, kind]))
    columns = ["Data", "Model", "To degree 4, %", "To 10, %", "Level from: ours", "published"]
    return pd.DataFrame(rows, columns=columns)


def low_degrees(bench: Bench) -> pd.DataFrame:
    rows = []
    for images in _datasets(bench):
        families = itertools.product(("TR", "TTN"), ("Cumulative", "Degree"))
        for (column, (kind, family)), j in itertools.product(enumerate(families), range(1, 11)):
            if bench.wants(name := f"{family}-{j} {kind}"):
                degrees = range(j + 1) if family == "Cumulative" else [j]
                model = Model(kind.lower(), degrees, (6, 10) if kind == "TR" else (12, 16))
                ours = _accuracy(_train(bench, images, name, model), images)
                published = _BY_DEGREE.get((images.title, j), [np.nan] * 4)[column]
                rows.append((images.title, f"{family}-j {kind}", j, ours, published))
    frame = pd.DataFrame(rows, columns=["Data", "Model", "j", "Ours, %", "Published, %"])
    for title, own in frame.groupby("Data"):
        figure = tnframe.Picture((6, 4), layout="constrained")
        axes = figure.add_subplot(xlabel="Degree j", ylabel="Test accuracy, %", title=title)
        for label, line in own.groupby("Model"):
            (drawn,) = axes.plot(line["j"], line["Ours, %"], ".-", label=label)
            axes.plot(line["j"], line["Published, %"], "x", color=drawn.get_color())
        axes.legend(title="Crosses are published", frameon=False)
        bench.keep(figure, f"figure-4.3-{title}".lower())
    return frame
