"""The bond sizes that polynomials need, from I. Convy's thesis, chapter 5."""

import bisect
import itertools
import math
from collections.abc import Iterable, Sequence
from typing import Any

import attrs

import tnframe
from tnframe_plugins.analyses.rank_bounds import counting
from tnframe_plugins.analyses.rank_bounds.profile import Profile, exact_array

# Terms or degrees times cuts. This many take some minutes.
_MOST_WORK = 5e8


@attrs.frozen
class _Cuts:
    """A chain of features, or a tree, with the number of features inside each cut."""

    features: int
    sides: Sequence[int]
    network: tnframe.Network | None = None

    @classmethod
    def of(cls, features: int | None, network: tnframe.Network | None) -> "_Cuts":
        if (features is None) == (network is None):
            raise ValueError("Give `features` for a chain, or a tree as `network`, and not both.")
        if network is not None:
            if not isinstance(network, tnframe.Network):
                raise ValueError(f"`network` is made by `tnframe.wire`. Received: {network!r}.")
            sides = list(map(len, tnframe.branches(network).values()))
            return cls(len(network.features), sides, network)
        assert features is not None
        return cls(int(features), range(1, features))

    @property
    def dim(self) -> int:
        return (
            max(map(self.network.sizes.__getitem__, self.network.features)) if self.network else 2
        )

    @property
    def units(self) -> int:
        return self.network.volume(self.network.outputs) if self.network else 1

    def masks(self) -> list[int]:
        groups = tnframe.branches(self.network).values() if self.network else map(range, self.sides)
        return [sum(1 << site for site in group) for group in groups]

    def ranks(self, degree: int, embedded: bool) -> list[int]:
        _check_work(len(self.sides) * degree, "Lower `max_degree`")
        found = {
            side: counting.degree_rank(
                side, self.features - side, degree, embedded, self.dim, self.units
            )
            for side in set(self.sides)
        }
        return [found[side] for side in self.sides]

    def parameters(self, ranks: Sequence[int]) -> int:
        if not self.network:
            return sum(2 * math.prod(pair) for pair in itertools.pairwise([1, *ranks, 1]))
        sizes = {**self.network.sizes, **dict(zip(self.network.bonds, ranks, strict=True))}
        return attrs.evolve(self.network, sizes=sizes).parameter_count


def _check_work(work: float, fix: str) -> None:
    if work > _MOST_WORK:
        raise ValueError(f"Cuts times terms or degrees must stay below {_MOST_WORK:g}. {fix}.")


def _at_least(least: int) -> Any:
    def check(_: object, field: "attrs.Attribute[Any]", value: Any) -> None:
        if value is not None and not (hasattr(value, "__index__") and value >= least):
            raise ValueError(
                f"`{field.name}` must be an integer of at least {least}. Received: {value!r}."
            )

    return attrs.field(default=None, validator=check)


@attrs.frozen
class RankBounds(tnframe.Analysis):
    """The least bond sizes that hold every polynomial of a family.

    Attributes:
        features: The length of a chain whose features are [1, x].
        max_degree: The family has the terms of up to so many features.
        embedded: Whether higher terms may be anything, as with `TensorNetwork(degrees=)`.
        bond_dim: In place of `max_degree`: takes the highest degree that bonds of this size hold.
        max_distance: Keeps the products whose features lie at most so far apart.
        min_distance: Keeps the products whose outermost features lie at least so far apart.
    """

    features: int | None = _at_least(1)
    max_degree: int | None = _at_least(0)
    embedded: bool = attrs.field(default=False, validator=attrs.validators.in_((False, True)))
    bond_dim: int | None = _at_least(1)
    max_distance: int | None = _at_least(1)
    min_distance: int | None = _at_least(1)

    def run(
        self,
        interactions: Iterable[Iterable[int]] | None = None,
        network: tnframe.Network | None = None,
        model: Any = None,
    ) -> Profile:
        """Bounds each cut of the chain, or each bond of the tree `network`.

        Args:
            interactions: Further terms, or without `max_degree` all, as tuples of features.
            model: Stands in for what is not given: its tree or else a chain of its features, and
                its largest bond.
        """
        is_listed = interactions is not None or self.max_distance or self.min_distance
        if model is not None and self.features is None and network is None:
            layer = tnframe.sole_network(model)
            asks = is_listed or self.max_degree is not None or self.bond_dim
            method = attrs.evolve(
                self,
                features=None if layer.network.is_tree else len(layer.network.features),
                bond_dim=self.bond_dim if asks else max(layer.bond_dims.values(), default=1),
            )
            return method.run(interactions, None if method.features else layer.network)
        cuts = _Cuts.of(self.features, network)
        nearest, farthest = self.min_distance or 1, self.max_distance or math.inf
        if (self.max_distance or self.min_distance) and (
            self.max_degree is None or nearest > farthest
        ):
            raise ValueError(
                "Distances pick from the terms of `max_degree`. Give it, and a true range."
            )
        if self.bond_dim and (is_listed or self.max_degree is not None):
            raise ValueError("`bond_dim` asks for the degree. Leave out the degree and the terms.")
        if interactions is None and self.bond_dim is None and self.max_degree is None:
            raise ValueError("Give `max_degree`, `interactions` or `bond_dim`.")
        listed = () if interactions is None else interactions
        return self._of_terms(cuts, listed) if is_listed else self._of_degree(cuts)

    def for_report(self, **known: Any) -> None:
        return None

    def _of_degree(self, cuts: _Cuts) -> Profile:
        degree = min(cuts.features, int(self.max_degree or 0))
        kind = "whatever its higher terms are" if self.embedded else "with no higher term"
        text = f"The bonds that hold any polynomial of degree {{}}, {kind}."
        if limit := self.bond_dim:

            def largest(degree: int) -> int:
                return max(cuts.ranks(degree, self.embedded), default=1)

            degree = bisect.bisect(range(1, cuts.features + 1), limit, key=largest)
            text += f" That is the highest degree that bonds of {limit} hold."
        terms = counting.term_counts(cuts.features, degree, cuts.dim)[-1]
        return _profile(cuts, cuts.ranks(degree, self.embedded), degree, terms, text.format(degree))

    def _of_terms(self, cuts: _Cuts, listed: Iterable[Iterable[int]]) -> Profile:
        if self.embedded or (cuts.dim, cuts.units) != (2, 1):
            raise ValueError(
                "A set of terms takes features of size 2 and one output, and is not `embedded`."
            )
        if self.max_degree is not None:
            farthest = min(cuts.features - 1, self.max_distance or cuts.features)
            spans = range(self.min_distance or 1, farthest + 1)
            family = cuts.features, min(cuts.features, self.max_degree), spans
            _check_work(counting.count_terms_by_span(*family) * len(cuts.sides), "Take fewer terms")
            listed = itertools.chain(listed, counting.terms_by_span(*family))
        terms = {tnframe.term_mask(term, cuts.features) for term in listed} or {0}
        _check_work(len(terms) * len(cuts.sides), "Take fewer terms")
        ranks, crossing = [], []
        for inside in tnframe.track(cuts.masks(), "Ranks"):
            ranks.append(tnframe.term_rank(terms, inside))
            crossing.append(2 + sum(term & inside not in (0, term) for term in terms))
        text = f"The bonds that hold these {len(terms):,} terms with any coefficients."
        profile = _profile(cuts, ranks, max(map(int.bit_count, terms)), len(terms), text)
        return attrs.evolve(profile, inter_partition=exact_array(crossing))


def _profile(cuts: _Cuts, ranks: list[int], degree: int, terms: int, text: str) -> Profile:
    parameters = cuts.parameters(ranks)
    count = f"{parameters:,}" if parameters < 1e15 else f"about 1e{math.log10(parameters):.0f}"
    return Profile(
        values=exact_array(ranks),
        sides=cuts.sides,
        bonds=cuts.network.bonds if cuts.network else None,
        max_degree=degree,
        parameters=parameters,
        terms=terms,
        description=f"{text} They make {count} parameters.",
    )
