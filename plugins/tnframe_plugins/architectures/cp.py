"""The canonical polyadic decomposition."""

import attrs
import tensornetwork as tn

import tnframe
from tnframe_plugins.architectures import options


@attrs.frozen
class Polyadic(tnframe.Architecture):
    """A sum of `bond_dim` products, each with a factor for every feature: one hyper-index.

    Attributes:
        tied: Whether the features share their factors, which makes the function symmetric.
    """

    bond_dim: int = options.size(256)
    tied: bool = options.flag()

    def wire(self, sites: tnframe.Sites) -> tnframe.Wiring:
        factors = [
            tnframe.placeholder(dim, self.bond_dim, name=f"site {site}")
            for site, dim in enumerate(sites.dims)
        ]
        output = tnframe.placeholder(sites.units, self.bond_dim, name="output core")
        hub = tn.CopyNode(len(sites) + 1, self.bond_dim, backend="numpy")
        for axis, core in enumerate([*factors, output]):
            tn.connect(core[1], hub[axis])
        ties = [[f for f in factors if f.shape[0] == dim] for dim in set(sites.dims) if self.tied]
        return tnframe.Wiring(
            [*factors, output], [factor[0] for factor in factors], output[0], ties
        )
