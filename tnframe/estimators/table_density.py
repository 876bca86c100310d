"""The distribution of a table's rows, in the columns' own units."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, Self

import attrs
import keras
import numpy as np
import pandas as pd
import scipy.special

import tnframe
from tnframe.core.engine.arrays import Array
from tnframe.core.limits import check_size
from tnframe.data.cells import as_text
from tnframe.data.columns import Column
from tnframe.data.schema import Schema, column_of, find_columns
from tnframe.estimators import unlabelled
from tnframe.estimators.scales import Levels, Quantiles, Scale, from_record, scale_of
from tnframe.estimators.unlabelled import COUNT
from tnframe.layers import Density
from tnframe.training.briefly import train

_CELLS_AT_ONCE = 2**17


@attrs.frozen(kw_only=True)
class DensityRecipe:
    """The settings that `TNDensity` describes."""

    kind: str = "positive"
    architecture: Any = "learned"
    bond_dim: int | None = attrs.field(default=None, validator=COUNT)
    members: int | None = attrs.field(default=None, validator=COUNT)
    complex: bool = False
    optimizer: Any = None
    epochs: int | None = attrs.field(default=None, validator=COUNT)
    batch_size: int | None = attrs.field(default=None, validator=COUNT)

    def layer(self, x: Array, scales: Sequence[Scale], rng: np.random.Generator) -> Density:
        architecture, options = self.architecture, dict[str, Any]()
        is_chain = architecture in ("learned", "mps")
        if architecture == "learned":
            # Each member orders the columns by other rows, so that they differ.
            rows = x[rng.permutation(len(x))[: max(50, min(2000, len(x) // 2))]]
            architecture = tnframe.architectures.create("learned", kind="chain").adapt(rows)
        if self.bond_dim or is_chain or isinstance(architecture, str):
            options["bond_dim"] = self.bond_dim or self._usual_bond(x, is_chain)
        if architecture == "mps":
            options["output_site"] = -1
        features, seed = [scale.featurization() for scale in scales], int(rng.integers(2**31))
        return Density(
            architecture,
            self.kind,
            featurization=features,
            complex=self.complex,
            seed=seed,
            **options,
        )

    def _usual_bond(self, x: Array, is_chain: bool) -> int:
        if self.kind == "positive":
            bond = np.clip(1.6 * len(x) ** 0.4, 2, 40 if x.shape[1] <= 200 else 24)
        else:
            bond = np.clip(len(x) ** (1 / 3), 2, 8 if self.kind == "purified" else 20)
        return round(bond if is_chain else bond ** (2 / 3))

    def run(self, x: Array) -> dict[str, Any]:
        """The arguments of `tnframe.fit`."""
        rows = len(x)
        optimizer = self.optimizer or ("em" if self.kind == "positive" else "sgd")
        options: dict[str, Any] = {"optimizer": optimizer}
        if optimizer == "em":
            options |= {"prior": min(30, 5 + rows**0.5 / 2), "dropout": 0.25}
        method = tnframe.optimizers.create(optimizer)
        size = self.batch_size or method.usual_batch_size(rows)
        if optimizer == "sgd":
            size = self.batch_size or min(128, max(16, rows // 20))
            options["learning_rate"] = 3e-3 if self.kind == "positive" else 1e-2
        name = tnframe.optimizers.name_of(method).component.name
        steps = {"em": min(60 + 4 * rows**0.5, 3000), "sgd": 30 * rows**0.5}.get(name)
        usual = math.ceil(steps / math.ceil(rows / size)) if steps else 5
        return {**options, "batch_size": size, "epochs": self.epochs or usual}


@attrs.frozen(eq=False)
class TableDensity:
    """An even mixture of `Density` layers. Rows are as `schema.encode` gives them.

    Attributes:
        labels: For each column of categories or truth values, how its values were written.
    """

    model: keras.Model
    schema: Schema
    scales: Sequence[Scale]
    labels: Sequence[Sequence[Any] | None]
    members: Sequence[Any]

    @classmethod
    def of(cls, model: keras.Model) -> Self:
        record = unlabelled.record_of(model) or {}
        scales = [from_record(own, (Levels, Quantiles)) for own in record["scales"]]
        members = [layer.distribution() for layer in model.layers if isinstance(layer, Density)]
        return cls(model, Schema.from_config(record["schema"]), scales, record["labels"], members)

    @classmethod
    def fit(
        cls,
        schema: Schema,
        frame: pd.DataFrame,
        codes: Array,
        recipe: DensityRecipe,
        rng: np.random.Generator,
        callbacks: Sequence[Any] = (),
        facts: Mapping[str, Any] | None = None,
    ) -> Self:
        scales = list(map(scale_of, schema.columns, codes.T))
        is_em = recipe.kind == "positive" and recipe.optimizer != "sgd"
        count = recipe.members or (int(np.clip(8e6 // codes.size, 1, 4)) if is_em else 1)
        members = []
        for member in range(count):
            x = _encoded(scales, codes, rng)[0].astype("float32")
            layer, options, own = recipe.layer(x, scales, rng), recipe.run(x), list(callbacks)
            if not is_em and len(x) >= 50:
                aside, x = np.split(rng.permutation(x), [min(len(x) // 10, 2000)])
                options |= {"validation_data": aside, "validation_batch_size": len(aside)}
                own.append(
                    keras.callbacks.EarlyStopping(
                        patience=options["epochs"], restore_best_weights=True
                    )
                )
            title = f"Training {member + 1} of {count}"
            train(layer, x, own, title, seed=int(rng.integers(2**31)), **options)
            members.append(layer)
            if any(getattr(callback, "received", 0) for callback in callbacks):
                break
        labels = [
            _labels(column_of(frame, column.name), values) if _is_coded(column) else None
            for column, values in zip(schema.columns, codes.T, strict=True)
        ]
        facts = {**(facts or {}), "task": "density", "labels": labels}
        return cls.of(unlabelled.whole_model(members, schema, scales, facts))

    def encode(self, codes: Array) -> Array:
        return _encoded(self.scales, codes)[0]

    def scores(self, codes: Array) -> Array:
        x, factors = _encoded(self.scales, codes)
        logs = [member.log_prob(x) for member in self.members]
        return scipy.special.logsumexp(logs, axis=0, b=1 / len(logs)) + factors

    def sample(self, count: int, given: Mapping[Any, Any], rng: np.random.Generator) -> Array:
        check_size("n_samples", count)
        known = self._known(given)
        x = self.encode(known)
        for column in np.compress(np.isnan(x[0]) & ~np.isnan(known[0]), self.schema.names):
            raise ValueError(
                f"Training saw no value like the given one in the column {str(column)!r}, so the "
                "model knows nothing of such rows. Give a value that occurs."
            )
        weights = scipy.special.softmax([member.log_prob(x)[0] for member in self.members])
        counts = rng.multinomial(count, weights)
        parts = [m.sample(int(n), x, rng) for m, n in zip(self.members, counts, strict=True) if n]
        drawn = rng.permutation(np.concatenate(parts))
        codes = np.stack(
            [s.decode(own, rng) for s, own in zip(self.scales, drawn.T, strict=True)], 1
        )
        return np.where(np.isnan(known), codes, known)

    def impute(self, codes: Array) -> tuple[Array, Array]:
        """The rows without holes, and the uncertainty of each cell."""
        filled, doubts, columns = codes.copy(), np.zeros(codes.shape), self.schema.columns
        members = [member.in_float32() for member in self.members]
        holed = np.flatnonzero(np.isnan(codes).any(axis=1))
        for start in tnframe.track(
            range(0, len(holed), size := 1 + _CELLS_AT_ONCE // codes.shape[1]), "Imputing"
        ):
            rows = holed[start : start + size]
            x = self.encode(codes[rows])
            joints = zip(*(member.log_joints(x) for member in members), strict=True)
            for place, found in enumerate(joints):
                if (is_hole := np.isnan(codes[rows, place])).any():
                    logs = np.array([own[is_hole] for _, own in found])
                    chances = scipy.special.softmax(logs, axis=(0, 2)).sum(axis=0)
                    cells, is_number = (rows[is_hole], place), not _is_coded(columns[place])
                    summary = self.scales[place].summarise(found[0][0], chances, is_number)
                    filled[cells], doubts[cells] = summary
        return filled, doubts

    def as_frame(self, codes: Array) -> pd.DataFrame:
        """Values as the training data had them."""
        columns = {}
        for column, scale, labels, values in zip(
            self.schema.columns, self.scales, self.labels, codes.T, strict=True
        ):
            if labels is not None:
                assert isinstance(scale, Levels)
                values = pd.Series(
                    np.array([*labels, None], object)[scale.places(values)[0]]
                ).infer_objects()
            elif column.kind == "date":
                values = pd.to_datetime(np.round(values * 1000), unit="ms")
            elif np.array_equal(values, np.floor(values)) and np.abs(values).max() < 2**53:
                values = values.astype("int64")
            columns[column.name] = values
        return pd.DataFrame(columns)

    def state_names(self) -> list[list[str]]:
        found = []
        for scale, labels in zip(self.scales, self.labels, strict=True):
            if isinstance(scale, Quantiles):
                peaks = np.interp(np.linspace(0, 1, scale.size), scale.ranks, scale.knots)
                found.append([f"near {peak:.4g}" for peak in peaks])
                continue
            names = dict(
                zip(scale.states.tolist(), map(as_text, labels or scale.values), strict=True)
            )
            counts = np.bincount(scale.states)
            found.append([names[k] if n == 1 else "other" for k, n in enumerate(counts)])
        return found

    def _known(self, given: Mapping[Any, Any]) -> Array:
        row: dict[str, Any] = dict.fromkeys(names := self.schema.names, np.nan)
        spots = dict(enumerate(names))
        keys = [k if str(k) in names else spots.get(k, k) for k in given]
        places = find_columns(pd.DataFrame(columns=names), keys)
        row |= {names[place]: value for place, value in zip(places, given.values(), strict=True)}
        if not all(np.ndim(value) == 0 for value in row.values()):
            raise ValueError(f"`given` takes one value for each column. Received: {given!r}.")
        codes = self.schema.encode(pd.DataFrame([row]))
        for place in (place for place in places if np.isnan(codes[0, place])):
            name = names[place]
            raise ValueError(f"The given {row[name]!r} means an empty cell. Leave out {name!r}.")
        return codes


def _encoded(
    scales: Sequence[Scale], codes: Array, rng: np.random.Generator | None = None
) -> tuple[Array, Array]:
    parts = [scale.encode(values, rng) for scale, values in zip(scales, codes.T, strict=True)]
    return np.stack([x for x, _ in parts], axis=1), sum(factors for _, factors in parts)


def _is_coded(column: Column) -> bool:
    return column.kind in ("category", "boolean")


def _labels(cells: pd.Series, codes: Array) -> list[Any]:
    """The most frequent spelling of each code that occurs."""
    counts = pd.DataFrame({"code": codes, "cell": cells.to_numpy(object)}).value_counts(sort=False)
    order = counts.sort_values(ascending=False, kind="stable").reset_index()
    found = order.drop_duplicates("code").sort_values("code")["cell"].tolist()
    return [cell if isinstance(cell, str | int | float) else str(cell) for cell in found]
