"""From an architecture and the shape of an input to a checked network."""

import math
import reprlib
from collections.abc import Sequence
from typing import Any

from tnframe.core.limits import check_size
from tnframe.core.network.bridge import read_wiring
from tnframe.core.network.graph import Network
from tnframe.core.registry.contracts import Architecture, Sites
from tnframe.core.registry.registries import architectures


def wire(
    architecture: str | Architecture,
    shape: Sequence[int],
    units: int = 1,
    dim: int = 2,
    **options: Any,
) -> Network:
    """The network that a layer would have for a grid of vectors of size `dim`, without weights."""
    for name, size in (("units", units), ("dim", dim), *(("shape", side) for side in shape)):
        check_size(name, size)
    sites = Sites(tuple(shape), (dim,) * math.prod(shape), units)
    network = read_wiring(architectures.create(architecture, **options).wire(sites))
    check_fit(network, sites)
    return network


def check_fit(network: Network, sites: Sites) -> None:
    """Refuses a network that does not join these features to this output."""
    found = [network.sizes[index] for index in network.features]
    if found != list(sites.dims):
        raise ValueError(
            f"The network needs an edge for each of {len(sites)} features, with the sizes "
            f"{reprlib.repr(list(sites.dims))}. It has {len(found)}, with {reprlib.repr(found)}."
        )
    if (units := network.volume(network.outputs)) != sites.units:
        raise ValueError(
            f"The network's output edge has the size {units}, and `units` is {sites.units}."
        )
    if any(len(network.holders[index]) > 1 for index in network.features):
        raise ValueError("Each feature must enter the network at one core, not at a CopyNode.")
    if len(network.bonds_to_output()) < len(network.nodes):
        raise ValueError("Every core needs a path to the output. Connect the network's parts.")
