"""An analysis, which also gets a section in `tnframe report`."""

from typing import Any

import attrs
import numpy as np
import pandas as pd

import tnframe


@attrs.frozen(eq=False)
class Changes:
    values: tnframe.Array
    names: list[str]
    description: str

    def to_frame(self) -> pd.DataFrame:
        return pd.DataFrame({"change": self.values}, self.names).nlargest(20, "change")

    def plot(self) -> Any:
        figure = tnframe.Picture((6, 3), layout="constrained")
        figure.add_subplot(xlabel="Feature", ylabel="Change").stairs(self.values, fill=True)
        return figure


@attrs.frozen
class Saliency(tnframe.Analysis):
    """The root mean square change in the outputs when one feature is replaced by its mean."""

    rows: int = attrs.field(default=100, validator=tnframe.positive_integer)

    def run(self, model: Any, x: Any) -> Changes:
        explained = tnframe.Explained(model, x[: self.rows])
        steps = explained.vectors.mean(axis=0) - explained.vectors
        changes = np.einsum("busd,bsd->bus", explained.sensitivities(explained.vectors), steps)
        sizes = np.sqrt(np.mean(changes**2, axis=(0, 1)))
        return Changes(sizes, explained.feature_names, f"{self.__doc__} {explained.description}")
