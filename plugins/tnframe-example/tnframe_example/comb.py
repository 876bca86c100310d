"""A comb: a chain for each row of the input, and a spine that joins the rows' ends."""

import attrs

import tnframe


@attrs.frozen
class Comb(tnframe.Architecture):
    """The output is at the end of the spine."""

    bond_dim: int = attrs.field(default=12, validator=tnframe.positive_integer)

    def wire(self, sites: tnframe.Sites) -> tnframe.Wiring:
        width = sites.shape[-1] if sites.shape else 1
        cores, features, tooth, spine = [], [], [], []
        for site, dim in enumerate(sites.dims, start=1):
            ends_row = site % width == 0
            arriving = tooth + spine if ends_row else tooth
            leaving = sites.units if site == len(sites) else self.bond_dim
            core = tnframe.placeholder(dim, leaving, *[self.bond_dim] * len(arriving))
            for axis, edge in enumerate(arriving, start=2):
                edge ^ core[axis]
            cores.append(core)
            features.append(core[0])
            tooth, spine = ([], [core[1]]) if ends_row else ([core[1]], spine)
        return tnframe.Wiring(cores, features, output=spine[0])
