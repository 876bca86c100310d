import numpy as np
import pytest

import tnframe
from tests.models import sequential
from tnframe_plugins.architectures.orders import visiting_order


def visit(order, shape):
    return visiting_order(order, tnframe.Sites(shape, (2,) * np.prod(shape), 1))


@pytest.mark.parametrize("order", ["row-major", "snake", "z-order", "hilbert"])
@pytest.mark.parametrize("shape", [(1,), (7,), (3, 5), (1, 4), (2, 3, 4)])
def test_an_order_visits_each_feature_once(order, shape):
    assert sorted(visit(order, shape)) == list(range(np.prod(shape)))


@pytest.mark.parametrize(
    ("order", "shape"),
    [("snake", (3, 5)), ("snake", (3, 3, 2)), ("hilbert", (8, 8)), ("hilbert", (4, 4, 4))],
)
def test_curves_step_to_a_neighbour(order, shape):
    points = np.transpose(np.unravel_index(visit(order, shape), shape))
    assert (np.abs(np.diff(points, axis=0)).sum(axis=1) == 1).all()


def test_z_order_is_mortons():
    assert visit("z-order", (4, 4))[:8] == [0, 1, 4, 5, 2, 3, 6, 7]


def test_an_explicit_order_must_be_a_permutation():
    with pytest.raises(ValueError, match="each of the positions 0 to 2 once"):
        sequential(shape=(3,), order=[0, 0, 1])


@pytest.mark.parametrize(("name", "count"), [("tr", 55_200), ("ttn", 246_560)])
def test_parameter_counts_are_those_of_the_thesis(name, count):
    layer = sequential(name, (8, 8), 10, bond_dim=20).layers[-1]
    assert sum(np.prod(weight.shape) for weight in layer.trainable_weights) == count


@pytest.mark.parametrize(("name", "bonds"), [("mps", 5), ("tr", 7), ("ttn", 4)])
def test_each_bond_can_have_its_own_size(name, bonds):
    sizes = list(range(2, 2 + bonds))
    assert list(sequential(name, bond_dim=sizes).layers[-1].bond_dims.values()) == sizes
    with pytest.raises(ValueError, match=f"each of the network's {bonds} bonds"):
        sequential(name, bond_dim=[2, 2])


@pytest.mark.parametrize("name", ["mps", "ttn"])
def test_the_output_sits_where_it_is_put(name):
    network = sequential(name, output_site=-1).layers[-1].network
    assert network.holders["output"] == network.holders["feature 5"]


@pytest.mark.parametrize("value", [0, -1, 2.5, "big", True])
def test_a_bond_size_is_a_positive_integer(value):
    with pytest.raises(ValueError, match="`bond_dim` must be an integer of at least 1"):
        tnframe.architectures.create("mps", bond_dim=value)
