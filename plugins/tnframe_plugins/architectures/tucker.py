"""The Tucker decomposition."""

import attrs

import tnframe
from tnframe_plugins.architectures import options
from tnframe_plugins.architectures.edge_list import EdgeList

_MOST_FEATURES = 24


@attrs.frozen
class Tucker(tnframe.Architecture):
    """A matrix for each feature, around one core that has an axis for each. For few features."""

    way_out = "The core grows exponentially with the features, so use `cp` or `ttn`"

    bond_dim: options.BondDim = options.bond_sizes(2)

    def wire(self, sites: tnframe.Sites) -> tnframe.Wiring:
        if len(sites) > _MOST_FEATURES:
            raise ValueError(
                f"`tucker` takes at most {_MOST_FEATURES} features. Received {len(sites)}, whose "
                f"core would need memory for 2^{len(sites)} entries or more. {self.way_out}."
            )
        factors = {f"site {site}": [site] for site in range(len(sites))}
        bonds = [(name, "core") for name in factors]
        return EdgeList(factors | {"core": []}, bonds, "core").wire(sites, self.bond_dim)
