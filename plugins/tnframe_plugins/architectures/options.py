"""Options that several architectures have."""

import itertools
from collections.abc import Mapping, Sequence
from typing import Any

import attrs
import numpy as np

import tnframe
from tnframe_plugins.architectures.orders import Order, as_order

BondDim = int | tuple[int, ...]


def _as_sizes(bond_dim: int | Sequence[int] | Mapping[str, int] | None) -> Any:
    sizes = np.asarray(list(bond_dim.values()) if isinstance(bond_dim, Mapping) else bond_dim)
    return tuple(sizes.tolist()) if sizes.ndim else sizes.item()


def bond_sizes(default: int | None = None) -> Any:
    """An option for one size, or for one a bond as a list or as `layer.bond_dims`."""
    validator = attrs.validators.optional(tnframe.positive_integer)
    return attrs.field(default=default, converter=_as_sizes, validator=validator)


def size(default: int | None, least: int = 1) -> Any:
    """An option for one integer."""

    def check(_: object, field: "attrs.Attribute[Any]", value: Any) -> None:
        if value is not default and (type(value) is not int or value < least):
            raise ValueError(
                f"`{field.name}` must be an integer of at least {least}. Received: {value!r}."
            )

    return attrs.field(default=default, converter=_as_sizes, validator=check)


def flag() -> Any:
    """An option that is off by default."""
    return attrs.field(default=False, validator=attrs.validators.in_((False, True)))


def feature_order(default: str) -> Any:
    """An option for "row-major", "snake", "z-order", "hilbert", or row-major positions."""
    return attrs.field(default=default, converter=as_order)


@attrs.frozen
class OrderedArchitecture(tnframe.Architecture):
    """The options of an architecture that takes its features in a row.

    Attributes:
        bond_dim: One size for all bonds, or one for each in the order of `layer.bond_dims`.
        order: "row-major", "snake", "z-order", "hilbert", or the features' row-major positions.
        output_site: The place in that order where the output sits. Negative counts from the end.
        tied: Whether like cores share their weights.
    """

    bond_dim: BondDim | None = bond_sizes(16)
    order: Order = feature_order("row-major")
    output_site: int | None = None
    tied: bool = flag()

    def output_place(self, count: int) -> int:
        """The output's place among `count` sites, by default the middle."""
        if self.output_site is None:
            return count // 2
        if self.output_site not in range(-count, count):
            raise ValueError(
                f"`output_site` must be a place from 0 to {count - 1}. "
                f"Received: {self.output_site!r}."
            )
        return self.output_site % count


def even_parts(start: int, stop: int, count: int) -> list[tuple[int, int]]:
    """Up to `count` ranges of like length that make up `start:stop`."""
    ends = dict.fromkeys(start + (stop - start) * k // count for k in range(count + 1))
    return list(itertools.pairwise(ends))
