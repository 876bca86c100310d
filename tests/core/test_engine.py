import math
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given, settings

import tnframe
from tests.graphs import einsum, networks, random_arrays
from tnframe.core.engine.arrays import NUMPY
from tnframe.core.engine.kernels import run_forward, run_reverse
from tnframe.core.engine.lowering import lower
from tnframe.core.network.bridge import read_wiring
from tnframe.core.network.rewrites import open_features


def built_in(name, features, bond_dim=3, **options):
    architecture = tnframe.architectures.create(name, bond_dim=bond_dim, **options)
    return read_wiring(architecture.wire(tnframe.Sites((features,), (2,) * features, 3)))


def stacked(program, arrays):
    return [
        np.stack([arrays[n].transpose(axes) for n, axes in zip(s.nodes, s.axes, strict=True)])[
            :, None
        ]
        for s in program.inputs
    ]


def assert_close(found, expected):
    np.testing.assert_allclose(found, expected, rtol=1e-8, atol=1e-10 * np.abs(expected).max())


def check_kernels(network, weave=False):
    program = lower(tnframe.plan_contraction(tnframe.attach_data(network), not weave), weave)
    network = tnframe.attach_data(network, 5)
    arrays, directions = random_arrays(network), random_arrays(network, 1)
    value, exponent, trace = run_forward(NUMPY, program, stacked(program, arrays), record=True)
    assert_close(np.ldexp(value, exponent)[0], einsum(network, arrays))

    weights = np.random.default_rng(2).normal(size=value.shape)
    found = run_reverse(NUMPY, program, trace, np.ldexp(weights, exponent))
    # A complex step gives the directional derivative to full precision.
    moved = einsum(network, [a + 1e-30j * d for a, d in zip(arrays, directions, strict=True)])
    slope = sum(map(np.vdot, found, stacked(program, directions)))
    assert slope == pytest.approx(np.sum(weights * moved.imag) * 1e30, rel=1e-7)


@settings(max_examples=150)
@given(networks())
def test_executor_equals_einsum(network):
    for version in (tnframe.attach_data(network, 3), open_features(network)):
        arrays = random_arrays(version)
        value, log_scale = tnframe.contract(tnframe.plan_contraction(version), arrays)
        assert_close(value * np.exp(log_scale), einsum(version, arrays))


@settings(max_examples=300)
@given(networks(most_nodes=14))
def test_kernels_and_their_reverse_equal_einsum(network):
    check_kernels(network)
    check_kernels(network, weave=True)


@pytest.mark.parametrize("name", ["stn", "cayley", "ttn", "mps", "mera", "peps", "cp"])
@pytest.mark.parametrize("shape", [(1, 1), (2, 3), (5, 4), (3, 7)])
def test_kernels_on_grids(name, shape):
    for weave in (False, True):
        check_kernels(tnframe.wire(name, shape, 2, bond_dim=3), weave)


@pytest.mark.parametrize("name", ["mps", "tr", "ttn"])
@pytest.mark.parametrize("features", [1, 2, 13, 37, 64])
@pytest.mark.parametrize("output_site", [None, 0])
def test_kernels_on_the_built_in_graphs(name, features, output_site):
    check_kernels(built_in(name, features, 6, output_site=output_site))


def test_max_product_equals_enumeration():
    network = tnframe.Network(
        tuple(tnframe.Node(name, name) for name in ("ab", "bc", "cda", "d")),
        dict(zip("abcd", (2, 3, 4, 2), strict=True)),
        outputs=["b"],
    )
    arrays = [np.abs(array) for array in random_arrays(network)]
    value, log_scale = tnframe.contract(tnframe.plan_contraction(network), arrays, semiring="max")
    expected = np.einsum("ab,bc,cda,d->bacd", *arrays).max(axis=(1, 2, 3))
    assert_close(value * np.exp(log_scale), expected)


def test_scale_holds_what_a_float_cannot():
    network = tnframe.attach_data(built_in("mps", 2000), 2)
    arrays = [np.ones(network.shape(position)) for position in range(len(network.nodes))]
    value, log_scale = tnframe.contract(tnframe.plan_contraction(network), arrays)
    assert_close(np.log(value) + log_scale, 1999 * math.log(3) + 2000 * math.log(2))


@pytest.mark.parametrize("name", ["mps", "tr", "ttn"])
def test_stages_do_not_grow_with_the_features(name):
    plan = tnframe.plan_contraction(tnframe.attach_data(built_in(name, 2000, 20)))
    assert len(lower(plan).stages) < 45


def test_a_chain_is_found_whatever_the_order_of_its_nodes(rng):
    chain = built_in("mps", 101, 20)
    shuffled = tnframe.Network(
        tuple(chain.nodes[k] for k in rng.permutation(101)),
        chain.sizes,
        chain.features,
        chain.outputs,
    )
    stages = lower(tnframe.plan_contraction(tnframe.attach_data(shuffled))).stages
    assert sum(len(stage.values) for stage in stages if stage.carry is not None) > 90


def test_the_executor_imports_no_keras():
    code = (
        "import sys, tnframe; tnframe.contract; print({'keras', 'tensorflow'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
