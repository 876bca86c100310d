"""The plots of a report that need no analysis."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.ticker import MaxNLocator
from sklearn.metrics import confusion_matrix, r2_score

from tnframe.core.engine.arrays import Array
from tnframe.core.network.drawing import Picture

_MOST_COUNTS, _MOST_NAMES, _MOST_TARGETS, _MOST_POINTS = 20, 50, 3, 5000


def curves(history: Mapping[str, Sequence[float]]) -> Picture:
    names = sorted(name for name in history if not name.startswith("val_") and name != "step")[:4]
    steps = history.get("step")
    figure = Picture((min(10, 5 * len(names)), 3.2), layout="constrained")
    for axes, name in zip(figure.subplots(1, len(names), squeeze=False)[0], names, strict=True):
        for key, label in ((name, "Training"), (f"val_{name}", "Validation")):
            if len(values := history.get(key, ())) == len(history[name]):
                axes.plot(steps or range(1, len(values) + 1), values, marker=".", ms=3, label=label)
        axes.set_xlabel("Step" if steps else "Epoch")
        axes.set_ylabel(name, parse_math=False)
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
        axes.grid(alpha=0.3)
        if f"val_{name}" in history:
            axes.legend(frameon=False)
    return figure


def confusion(predicted: Array, y: Array, names: Sequence[str]) -> tuple[str, Picture]:
    y = y.reshape(len(y), -1)
    y = y.argmax(axis=1) if y.shape[1] > 1 else y[:, 0]
    if not np.isin(y, range(len(names))).all():
        raise ValueError(f"`y` must be class numbers from 0 to {len(names) - 1}, or one-hot rows.")
    counts = confusion_matrix(y.astype(int), predicted.astype(int), labels=range(len(names)))
    side = min(9, 3 + 0.25 * len(names))
    figure = Picture((side, side), layout="constrained")
    axes = figure.add_subplot(xlabel="Predicted", ylabel="True")
    axes.imshow(np.sqrt(counts), cmap="Blues")
    if len(names) <= _MOST_NAMES:
        labels = [name[:20] for name in names]
        slant = 90 * (max(map(len, labels)) > 3)
        axes.set_xticks(range(len(names)), labels, rotation=slant, parse_math=False)
        axes.set_yticks(range(len(names)), labels, parse_math=False)
    for row, column in np.argwhere(counts) if len(names) <= _MOST_COUNTS else ():
        colour = "white" if 3 * counts[row, column] > counts.max() else "black"
        axes.text(column, row, counts[row, column], ha="center", va="center", size=8, c=colour)
    classes = f" The classes are {', '.join(names)}." if len(names) <= _MOST_NAMES else ""
    return f"The accuracy is {np.mean(predicted == y):.2%}.{classes}", figure


def residuals(outputs: Array, y: Array) -> tuple[str, Picture]:
    y, count = y.reshape(outputs.shape), min(_MOST_TARGETS, outputs.shape[1])
    figure = Picture((min(10, 5.5 * count), 3.4), layout="constrained")
    every = slice(None, None, 1 + len(y) // _MOST_POINTS)
    for unit, axes in enumerate(figure.subplots(1, count, squeeze=False)[0]):
        axes.scatter(outputs[every, unit], (y - outputs)[every, unit], s=8, alpha=0.5, lw=0)
        axes.axhline(0, color="black", lw=0.8)
        axes.set(xlabel=f"Prediction {unit}" if count > 1 else "Prediction", ylabel="Residual")
    error = np.sqrt(np.mean((y - outputs) ** 2))
    return f"R² is {r2_score(y, outputs):.4f}, and the root mean square error {error:.4g}.", figure
