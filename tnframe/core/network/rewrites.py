"""Functions from one network to another. Existing nodes keep their positions."""

import attrs

from tnframe.core.network.graph import Network, Node
from tnframe.core.network.plan import USUAL_BATCH

BATCH = "batch"


def attach_data(network: Network, batch_size: int = USUAL_BATCH) -> Network:
    """Appends a node of shape (feature size, batch) for each feature, in order."""
    data = tuple(Node(f"data of {index}", (index, BATCH)) for index in network.features)
    return Network(
        nodes=network.nodes + data,
        sizes={**network.sizes, BATCH: batch_size},
        outputs=(*network.outputs, BATCH),
        batch=BATCH,
        groups=network.groups,
    )


def open_features(network: Network) -> Network:
    """Makes outputs of the features, so that contraction gives the dense tensor."""
    return attrs.evolve(network, features=(), outputs=network.outputs + network.features)


def pad_evenly(network: Network) -> Network:
    """Gives all bonds one size and all features another, so that nodes become alike."""
    sizes = dict(network.sizes)
    for kind in (network.bonds, network.features):
        sizes.update(dict.fromkeys(kind, max((sizes[index] for index in kind), default=1)))
    return attrs.evolve(network, sizes=sizes)
