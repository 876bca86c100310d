"""The geometry of the tensors that a tree with given bonds can hold."""

import math
from collections.abc import Mapping

import numpy as np

from tnframe import Array, trees

Vector = Mapping[int, Array]
# Singular values below this share of the norm are lost in the rounding of their squares.
_RESOLUTION = 1e-7


def norm(vector: Vector) -> float:
    return math.sqrt(sum(np.vdot(part, part) for part in vector.values()))


class Tangents:
    """The tangent space at a canonical tree.

    A vector has an array for each core, in coordinates in which its norm is that of its tensor.
    """

    def __init__(self, tree: trees.TreeTensor) -> None:
        self._tree = tree
        # The singular values across each core's upper bond, and their basis.
        self._spectra: dict[int, tuple[Array, Array]] = {}
        grams = {tree.root: np.eye(len(tree.cores[tree.root]))}
        for node in tree.order:
            core, gram = tree.cores[node], grams.pop(node)
            values, vectors = np.linalg.eigh(gram)
            self._spectra[node] = np.sqrt(values.clip(0)), vectors
            weighted = trees.transform(gram, core, 0)
            for child, axis in tree.children[node].items():
                grams[child] = trees.unfold(weighted, axis) @ trees.unfold(core, axis).T

    def project(self, gradients: Vector) -> Vector:
        """The projection of a gradient in the space of all tensors, from that to each core."""
        return self.transport(self._per_singular_value(gradients, _RESOLUTION))

    def transport(self, vector: Vector) -> Vector:
        """Takes a vector from a nearby point, without what would only turn a bond's basis."""
        moved = dict(vector)
        for node in self._tree.parents:
            basis, change = trees.unfold(self._tree.cores[node], 0), trees.unfold(vector[node], 0)
            moved[node] = (change - (change @ basis.T) @ basis).reshape(vector[node].shape)
        return moved

    def retract(self, vector: Vector) -> None:
        """Moves the tree by a vector, up to second order, and makes it canonical again.

        Each basis turns towards the vector and is made orthonormal, so that no bond doubles.
        """
        tree = self._tree
        # A direction that weighs less than the step would turn without bound.
        damping = max(_RESOLUTION, norm(vector) * math.exp(-tree.log_scale) / 2)
        for node, change in self._per_singular_value(vector, damping).items():
            tree.cores[node] = tree.cores[node] + change
        tree.canonicalise()

    def _per_singular_value(self, vector: Vector, damping: float) -> Vector:
        unit, root = math.exp(-self._tree.log_scale), self._tree.root
        divided = {root: unit * vector[root]}
        for node in self._tree.parents:
            values, basis = self._spectra[node]
            inverse = (basis * (unit * values / (values**2 + damping**2))) @ basis.T
            divided[node] = trees.transform(inverse, vector[node], 0)
        return divided
