"""The base class of each kind of plugin. A plugin is a frozen attrs value of its options."""

import abc
import inspect
import math
from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Any, ClassVar, Self

import attrs
import numpy as np

from tnframe.core.engine.arrays import NUMPY, Array, Namespace
from tnframe.core.limits import check_size
from tnframe.core.network.graph import Network
from tnframe.core.network.rewrites import open_loop

if TYPE_CHECKING:
    from tnframe.core.network.bridge import Wiring


@attrs.frozen
class Sites:
    """What an architecture has to connect.

    Attributes:
        shape: The grid of features, without the batch.
        dims: The size of each feature's vector, in row-major order.
        units: The size of the output.
    """

    shape: tuple[int, ...]
    dims: tuple[int, ...]
    units: int

    def __len__(self) -> int:
        return math.prod(self.shape)


class Architecture(abc.ABC):
    """A rule that makes a graph for any input.

    Attributes:
        way_out: What to tell a user whose network does not fit in memory.
    """

    way_out: ClassVar[str] = "Use smaller bonds, fewer features or smaller feature vectors"

    @abc.abstractmethod
    def wire(self, sites: Sites) -> "Wiring":
        """Connects nodes made by `tnframe.placeholder`."""

    def start(self, network: Network, rng: np.random.Generator) -> list[Array] | None:
        """Optionally, starting values for each node.

        They meet feature vectors whose first component is 1 and whose others are centred.
        """
        return None

    @property
    def needs_data(self) -> bool:
        """Whether `wire` gives only a stand-in until `adapt` has run.

        `tnframe.fit` and `calibrate` then adapt an untrained layer, on one number for each site.
        """
        return False

    def adapt(self, x: Array) -> Self:
        """A copy with the options that depend on data resolved from the rows `x`."""
        return self


class Featurization(abc.ABC):
    """A map from one number to a vector.

    Attributes:
        domain: The interval that inputs are expected in.
        rule: What `accepts` requires, for error messages.
    """

    domain: tuple[float, float] = (0.0, 1.0)
    rule: str = "finite numbers"

    @abc.abstractmethod
    def features(self, xp: Namespace, x: Array, *parameters: Array) -> Array:
        """Maps an array to one with a further, last axis. `xp` has NumPy's function names."""

    @property
    def constant(self) -> Array | None:
        """The covector c with c·h(x) = 1 for every x, if there is one."""
        return None

    def parameters(self) -> list[Array]:
        """Starting values of trainable arrays, which `features` receives after `x`."""
        return []

    def accepts(self, xp: Namespace, x: Array) -> Array:
        """Where `x` is valid input."""
        return xp.isfinite(x)

    def adapt(self, x: Array) -> Self:
        """A copy with the options that depend on data resolved from the values `x`."""
        return self

    def grid(self) -> tuple[Array, Array]:
        """Points in the domain, and weights that integrate over it."""
        low, high = self.domain
        # Gauss-Legendre on each of 60 panels, so that kinks at simple fractions cost nothing.
        points, weights = np.polynomial.legendre.leggauss(4)
        points = (np.arange(60)[:, None] + (points + 1) / 2).ravel() / 60
        return low + (high - low) * points, np.tile(weights, 60) * (high - low) / 120

    def evaluate(self, x: Array) -> Array:
        """The features of `x` in float64, with the starting parameters."""
        return self.features(NUMPY, np.asarray(x, "float64"), *self.parameters())

    @property
    def dim(self) -> int:
        """The size of a feature vector."""
        return self.evaluate([self.domain[0]]).shape[-1]

    @property
    def gram(self) -> Array:
        """The integral of h hᵀ over the domain."""
        points, weights = self.grid()
        vectors = self.evaluate(points)
        return vectors.T @ (weights[:, None] * vectors)


@attrs.frozen
class Requirement:
    """A property that an optimizer or analysis needs of a network, and its name in a refusal."""

    wording: str
    holds: Callable[[Network], bool]


TREE = Requirement(
    "a plain tree, with no loop, tie, hyper-index or `degrees`", lambda net: net.is_tree
)
TREE_OR_RING = Requirement(
    "a plain tree or a ring, with no tie, hyper-index or `degrees`",
    lambda net: open_loop(net).is_tree,
)
_EXACT = Requirement("contracted exactly, without `max_bond`", lambda net: not net.truncation)


class Method:
    """Something done to a model, which may not suit every network.

    Attributes:
        takes_approximations: Whether it is right for a truncated contraction too.
    """

    takes_approximations: ClassVar[bool] = False

    @property
    def requires(self) -> tuple[Requirement, ...]:
        """What every network in the model has to be. A class attribute does as well."""
        return ()

    def unmet(self, networks: Mapping[str, Network]) -> str | None:
        """What this needs and one of the networks (by layer name) lacks, to follow "needs"."""
        for requirement in (*(() if self.takes_approximations else [_EXACT]), *self.requires):
            for name in (name for name, net in networks.items() if not requirement.holds(net)):
                wording = requirement.wording
                return f"a network that is {wording}, and that of the layer {name!r} is not"
        return None

    def check(self, networks: Mapping[str, Network]) -> None:
        """Refuses, before any work, if one of the networks does not qualify."""
        if unmet := self.unmet(networks):
            raise ValueError(
                f"{type(self).__name__} needs {unmet}. Choose another architecture or method."
            )


class Optimizer(Method, abc.ABC):
    """A way to train a model."""

    def usual_batch_size(self, rows: int) -> int:
        """What `tnframe.fit` takes for so many rows if it is given none."""
        return 100

    def objection(self, model: Any, job: Any) -> str | None:
        """What this needs and the model or the job lacks, to follow the word "needs"."""
        return None

    @abc.abstractmethod
    def fit(self, model: Any, job: Any) -> Any:
        """Trains the Keras `model` in place on a `tnframe.Job`, and returns a Keras `History`."""


class Analysis(Method, abc.ABC):
    """A question about a model or about data."""

    @abc.abstractmethod
    def run(self, *arguments: Any, **inputs: Any) -> Any:
        """Returns a result with `.values`, `.to_frame()` and `.plot()`.

        A report also shows its `.description`, if it has one.
        """

    def for_report(self, **known: Any) -> Any:
        """The result for a report's section, or None if `run` needs more than a report knows.

        Args:
            **known: `model`, rows `x`, their targets `y` or None, and `output_names` or None.
        """
        signature = inspect.signature(self.run)
        inputs = {name: value for name, value in known.items() if name in signature.parameters}
        try:
            signature.bind(**inputs)
        except TypeError:
            return None
        return self.run(**inputs)


def positive_integer(_: object, field: "attrs.Attribute[Any]", value: Any) -> None:
    """An attrs validator for a size, or for a sequence of sizes."""
    for item in value if isinstance(value, Iterable) and not isinstance(value, str) else [value]:
        check_size(field.name, item)
