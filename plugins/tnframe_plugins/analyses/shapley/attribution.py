"""Shapley values as arrays, a table, pictures and an object of the package shap."""

from collections.abc import Sequence
from typing import Any

import attrs
import numpy as np
import pandas as pd

import tnframe
from tnframe import Array

_MOST_IMAGES, _MOST_BARS = 8, 15


@attrs.frozen(eq=False, kw_only=True)
class Attribution:
    """For each sample, `base_values + values.sum(axis=1)` are its outputs.

    Attributes:
        values: `(samples, features, units)`, with the features in row-major order.
        base_values: `(units,)`, the mean outputs of the baselines.
        interaction_values: With `pairs`, `(samples, features, features, units)`. As in shap, a
            pair's value is halved between its two places, and each row sums to the Shapley value.
    """

    values: Array
    base_values: Array
    interaction_values: Array | None
    data: Array | None = attrs.field(repr=False)
    images: Array | None = attrs.field(repr=False)
    shape: tuple[int, ...]
    feature_names: Sequence[str]
    output_names: Sequence[str]
    units: str
    description: str

    def to_frame(self) -> pd.DataFrame:
        """Each feature's mean absolute value for each output, the largest first."""
        sizes = np.abs(self.values).mean(axis=0)
        frame = pd.DataFrame(sizes, pd.Index(self.feature_names, name="feature"), self.output_names)
        return frame.iloc[np.argsort(-sizes.sum(axis=1), kind="stable")]

    def to_shap(self, pairs: bool = False) -> Any:
        """A `shap.Explanation`. With one output it has no axis for that, as shap's plots expect."""
        import shap

        if pairs and self.interaction_values is None:
            raise ValueError("There are no interaction values. Run the analysis with `pairs=True`.")
        values: Array = self.interaction_values if pairs else self.values
        bases = np.tile(self.base_values, (len(values), 1))
        if len(self.output_names) == 1:
            return shap.Explanation(
                values[..., 0], bases[:, 0], self.data, feature_names=list(self.feature_names)
            )
        names = {"feature_names": list(self.feature_names), "output_names": list(self.output_names)}
        return shap.Explanation(values, bases, self.data, **names)

    def plot(self, output: int | None = None) -> Any:
        """Heat maps of the first images, or else bars for the features that matter most.

        Args:
            output: The output to show. By default each image's largest, or for bars their mean.
        """
        if len(self.shape) == 2:
            return self._heat_maps(output)
        sizes = np.abs(self.values if output is None else self.values[..., [output]]).mean((0, 2))
        top = np.argsort(-sizes, kind="stable")[:_MOST_BARS][::-1]
        figure = tnframe.Picture((6.5, 1 + 0.27 * len(top)), layout="constrained")
        axes = figure.add_subplot(xlabel=f"Mean absolute Shapley value, {self.units}")
        axes.barh(range(len(top)), sizes[top])
        axes.set_yticks(
            range(len(top)), [self.feature_names[k][:40] for k in top], parse_math=False
        )
        return figure

    def _heat_maps(self, output: int | None) -> Any:
        values = self.values[:_MOST_IMAGES]
        largest = (self.base_values + values.sum(axis=1)).argmax(axis=1)
        shown = largest if output is None else np.full_like(largest, output)
        maps = values[range(len(values)), :, shown].reshape(-1, *self.shape)
        height = 1 + (self.images is not None)
        figure = tnframe.Picture((1.5 * len(maps) + 1.3, 1.5 * height + 0.4), layout="constrained")
        grid = figure.subplots(
            height, len(maps), squeeze=False, subplot_kw={"xticks": [], "yticks": []}
        )
        reach = np.abs(maps).max() or 1
        for row, (axes, heat) in enumerate(zip(grid[-1], maps, strict=True)):
            drawn = axes.imshow(heat, cmap="RdBu_r", vmin=-reach, vmax=reach)
            axes.set_xlabel(f"for {self.output_names[shown[row]][:16]}", parse_math=False)
            if self.images is not None:
                image = self.images[row].reshape(*self.images.shape[1:3], -1).astype(float)
                image = (image - image.min()) / (np.ptp(image) or 1)
                grid[0, row].imshow(image if image.shape[2] == 3 else image.mean(2), cmap="gray_r")
        figure.colorbar(drawn, ax=grid, label=f"Shapley value, {self.units}", aspect=14)
        return figure
