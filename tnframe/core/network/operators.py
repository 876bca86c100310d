"""Matrices as chains of cores."""

import math
from collections.abc import Sequence

from tnframe.core.network.graph import Network, Node


def even_factors(size: int, count: int) -> list[int]:
    """`count` factors of like size, whose product is `size` or a little more."""
    if count == 1:
        return [size]
    root = math.ceil(size ** (1 / count) - 1e-9)
    options = (
        [first, *even_factors(-(-size // first), count - 1)] for first in range(root, 2 * root)
    )
    # Padding costs more than unevenness, but not at any price.
    return min(options, key=lambda factors: math.prod(factors) * max(factors) ** 0.1)


def operator_network(
    inputs: Sequence[int], outputs: Sequence[int], bonds: Sequence[int]
) -> Network:
    """Cores with the axes (left, input, output, right). No bond exceeds what its sides can use."""
    pairs = [rows * columns for rows, columns in zip(inputs, outputs, strict=True)]
    sizes = {f"input {k}": size for k, size in enumerate(inputs)}
    sizes |= {f"output {k}": size for k, size in enumerate(outputs)}
    for k, bond in enumerate(bonds, start=1):
        sizes[f"bond {k}"] = min(bond, math.prod(pairs[:k]), math.prod(pairs[k:]))
    places = range(len(pairs))
    legs = ((f"bond {k}", f"input {k}", f"output {k}", f"bond {k + 1}") for k in places)
    return Network(
        nodes=tuple(Node(f"core {k}", filter(sizes.get, own)) for k, own in enumerate(legs)),
        sizes=sizes,
        features=[f"input {k}" for k in places],
        outputs=[f"output {k}" for k in places],
    )
