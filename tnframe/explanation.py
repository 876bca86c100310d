"""The part of a model that analyses can speak of exactly."""

import math
from collections.abc import Sequence
from typing import Any

import attrs
import keras
import numpy as np

from tnframe import tabular
from tnframe.core.engine.arrays import Array
from tnframe.core.engine.costs import cost
from tnframe.core.engine.decomposition import contract_by_degree
from tnframe.core.engine.threads import thread_map
from tnframe.core.limits import as_numbers, check_memory
from tnframe.core.network.plan import Plan
from tnframe.core.network.planner import plan_contraction
from tnframe.core.network.rewrites import attach_data
from tnframe.layers.calibration import network_input, output_map, varied_rows
from tnframe.layers.inspection import sole_network
from tnframe.progress import track

_BATCH = 512
# Less work than this takes less time on NumPy than compiling does.
_FLOPS_WORTH_COMPILING = 3e9


class Explained:
    """A model's one `TensorNetwork` layer, as a function that is linear in each feature vector.

    Layers behind it that only scale and shift are included. Other layers are left out, and
    `description` says so.

    Args:
        x: Rows as the model takes them. A data frame names the features.

    Attributes:
        vectors: `(rows, sites, d)` for `x`.
        shape: The grid of features.
        units: What the numbers are in: "raw scores" or "target units".
        description: A sentence that says what is explained.
    """

    def __init__(
        self,
        model: keras.Model,
        x: Any,
        feature_names: Sequence[Any] | None = None,
        output_names: Sequence[Any] | None = None,
    ) -> None:
        self.model = model = tabular.keras_model(model)
        self.layer, self._schema = sole_network(model), tabular.schema_of(model)
        self.shape, self._cost = self.layer.sites, cost(self.layer.network)
        self._columns = self._schema.names if self._schema else list(getattr(x, "columns", ()))
        self.x = self._numbers(x, "x")
        self.vectors = self._vectors(self.x, "x")
        count = self.layer.network.volume(self.layer.network.outputs)
        behind = output_map(model, self.x)
        self.scale: Array = behind[0] if behind else np.ones(count)
        self.offset: Array = behind[1] if behind else np.zeros(count)
        self.units = (
            "target units" if (self.scale != 1).any() or self.offset.any() else "raw scores"
        )
        self.keeps_features = self._keeps_features()

        name = repr(self.layer.name)
        outputs = (
            "model's outputs" if behind else f"outputs of the layer {name}, before those behind it"
        )
        inputs = (
            "input" if self.keeps_features else f"input of the layer {name}, after those in front"
        )
        self.description = (
            f"Values are in {self.units}: the {outputs}. The features are the {inputs}."
        )
        if feature_names is None and self.keeps_features and self.x[0].size == len(self.vectors[0]):
            feature_names = self._columns or None
        places = tabular.feature_names(model)
        self.feature_names = _names("feature_names", feature_names, places)
        usual = tabular.output_names(model) or list(map(str, range(count)))
        self.output_names = _names("output_names", output_names, usual)

    def _keeps_features(self) -> bool:
        """Whether each site's vector follows from its own place in the input alone."""
        rows, sites = varied_rows(self.x), math.prod(self.shape)
        if rows[0].size % sites:
            return False
        others, vectors = np.roll(rows, 1, axis=0), self._vectors(rows, "x")
        mask = np.random.default_rng(0).random((len(rows), sites, 1)) < 0.5
        mixed = np.where(mask, *(a.reshape(len(rows), sites, -1) for a in (rows, others)))
        expected = np.where(mask, vectors, np.roll(vectors, 1, axis=0))
        return np.allclose(self._vectors(mixed.reshape(rows.shape), "x"), expected, 1e-5, 1e-7)

    def featurize(self, x: Any, name: str = "x") -> Array:
        """The vectors `(rows, sites, d)` that the layer gets for some rows, or for one."""
        return self._vectors(self._numbers(x, name), name)

    def _numbers(self, x: Any, name: str) -> Array:
        if self._schema:
            return self._schema.encode(x)
        if self._columns and hasattr(x, "loc"):
            if missing := [column for column in self._columns if column not in x]:
                raise ValueError(f"`{name}` needs the columns of `x`, and lacks {missing[0]!r}.")
            x = x[self._columns]
        return as_numbers(name, x)

    def _vectors(self, x: Array, name: str) -> Array:
        shape = self.x.shape[1:]
        x = np.broadcast_to(x, (1, *shape)) if x.shape in ((), shape) else x
        if x.shape[1:] != shape or not len(x):
            raise ValueError(f"`{name}` needs rows of the shape {shape}. Received: {x.shape}.")
        check_memory(
            8 * len(x) * math.prod(self.layer.basis.shape[:2]), f"`{name}`", "Give fewer rows"
        )
        parts = np.array_split(x, math.ceil(x.size / 2**21))
        return np.concatenate([network_input(self.model, part) for part in parts], dtype="float64")

    def reference(self, baseline: Any = None) -> Array:
        """The vectors `(sites, d)` of one row, or else the layer's own of degree 0."""
        if baseline is None:
            return self.layer.references
        vectors = self.featurize(baseline, "baseline")
        if len(vectors) != 1:
            raise ValueError(f"`baseline` must be one row. Received {len(vectors)}.")
        return vectors[0]

    def outputs(self, vectors: Array) -> Array:
        """`(rows, units)`, in float64."""
        parts = np.array_split(vectors[:, None], math.ceil(len(vectors) / 128))
        found = [value * np.exp(log_scale) for value, log_scale in map(self.layer.contract, parts)]
        return np.concatenate(found)[:, 0] * self.scale + self.offset

    def sensitivities(self, vectors: Array, total_rows: int | None = None) -> Array:
        """The derivatives `(rows, units, sites, d)` of the outputs to each vector.

        Args:
            total_rows: If this is one call of many, the rows of all. A large job is compiled, and
                runs in the layer's precision. A small one runs in float64.
        """
        work = 3 * (total_rows or len(vectors)) * len(self.scale) * self._cost.flops
        compiled, parts = work > _FLOPS_WORTH_COMPILING, []
        size = int(np.clip(2**28 // self._cost.peak_bytes * 64, 16, _BATCH))
        for start in range(0, len(vectors), size):
            # A last batch of another size would cost a second compilation.
            rows = range(start, start + size if compiled else min(start + size, len(vectors)))
            parts.append(self.layer.sensitivities(vectors.take(rows, 0, mode="clip"), compiled))
        found = np.concatenate(parts)[: len(vectors)] * self.scale[:, None, None]
        if not np.isfinite(found).all():
            raise ValueError(self.layer.range_advice)
        return found

    def by_degree(self, reference: Array, max_degree: int) -> tuple[Array, Array]:
        """The sign and the logarithm of what each degree adds, as `(rows, degrees, units)`."""
        layer, count = self.layer, max_degree + 1
        network, cores = attrs.evolve(layer.network, degrees=None), layer.get_cores()
        kept = np.ones(count, bool)
        if layer.degrees and np.array_equal(reference, layer.references):
            kept = np.isin(range(count), layer.degrees)
        else:
            network, cores = layer.to_network()
        needed = min(count, max(layer.degrees or [count]) + 1)
        plan = plan_contraction(attach_data(network))
        widest = max(_row_size(plan, value) for value in plan.results) * needed
        check_memory(16 * widest * needed, "One row's decomposition", "Lower `max_degree`")

        def decompose(vectors: Array) -> tuple[Array, Array]:
            parts = np.stack(np.broadcast_arrays(reference, vectors - reference), axis=-1)
            parts = np.ascontiguousarray(parts.transpose(1, 2, 3, 0))
            data = [
                part[: network.sizes[i]] for part, i in zip(parts, network.features, strict=True)
            ]
            return contract_by_degree(plan, cores + data, needed)

        size = int(np.clip(2**25 // (widest * needed), 1, _BATCH))
        blocks = np.split(self.vectors, range(size, len(self.vectors), size))
        found = zip(thread_map(decompose, blocks), track(blocks, "Decomposing"), strict=True)
        value, log_scale = (
            np.concatenate(p, axis=-1).T for p in zip(*(f for f, _ in found), strict=True)
        )
        value = np.pad(value, [(0, 0), (0, count - needed), (0, 0)]) * self.scale * kept[:, None]
        log_scale = np.pad(log_scale, [(0, 0), (0, count - needed)])[..., None]
        if self.offset.any():
            value[:, 0], log_scale[:, 0] = value[:, 0] * np.exp(log_scale[:, 0]) + self.offset, 0
        with np.errstate(divide="ignore"):
            return np.sign(value), np.log(np.abs(value)) + log_scale


def _row_size(plan: Plan, value: int) -> int:
    """The entries of a value for one row and output, or 1 if it does not depend on the rows."""
    indices, network = plan.indices(value), plan.network
    own = (index for index in indices if index not in network.outputs)
    return network.volume(own) if network.batch in indices else 1


def _names(option: str, given: Sequence[Any] | None, usual: list[str]) -> list[str]:
    if given is not None and len(given) != len(usual):
        raise ValueError(f"`{option}` needs {len(usual)} names. Received {len(given)}.")
    return usual if given is None else list(map(str, given))
