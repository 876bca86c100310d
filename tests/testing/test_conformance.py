"""Every built-in plugin passes the checks, and each wrong one fails the check that is for it."""

import itertools

import attrs
import keras
import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

import tnframe
from tnframe.testing import check_plugin, checks_for, parametrize_with_checks
from tnframe_plugins.architectures.mps import Chain
from tnframe_plugins.featurizations.affine import Affine
from tnframe_plugins.optimizers.sgd import StochasticGradient

BUILT_IN = [
    registry.create(offer.full_name)
    for registry in (
        tnframe.architectures,
        tnframe.featurizations,
        tnframe.optimizers,
        tnframe.analyses,
    )
    for offer in registry.offers()
    if offer.package == "tnframe" and offer.component.name != "graph"
]
LOOP = [*itertools.pairwise(range(6)), (5, "inner"), ("inner", 1), ("inner", 3)]


@parametrize_with_checks(BUILT_IN)
def test_built_in_plugins(plugin, check):
    check(plugin)


@parametrize_with_checks([tnframe.architectures.create("graph", edges=LOOP)], shapes=[(6,)])
def test_a_graph(plugin, check):
    check(plugin)


@attrs.frozen
class Result:
    values: np.ndarray

    def to_frame(self):
        return pd.DataFrame(self.values)

    def plot(self):
        return Figure()


@attrs.frozen
class Outputs(tnframe.Analysis):
    def run(self, model, x):
        return Result(np.asarray(model(x)))


def test_a_sound_analysis_passes():
    check_plugin(Outputs())


def wrong(base, **members):
    return attrs.frozen(type("Wrong", (base,), members))()


def rewired(change):
    return wrong(Chain, wire=lambda self, sites: change(Chain.wire(self, sites)))


def refit(**changes):
    def fit(self, model, job):
        return StochasticGradient.fit(
            self, model, attrs.evolve(job, **{k: f(job) for k, f in changes.items()})
        )

    return wrong(StochasticGradient, fit=fit)


def zeros(self, network, rng):
    return [np.zeros(network.shape(position)) for position in range(len(network.nodes))]


def meddle(self, model, x):
    model.set_weights([2 * weight for weight in model.get_weights()])
    return Result(x)


@attrs.define
class Mutable(Affine.__base__):
    features = Affine.features


COUNTER = itertools.count(2)
WRONG = [
    (Mutable(), "check_is_frozen_value", "attrs.frozen"),
    (
        wrong(Affine, act=attrs.field(default=np.sin)),
        "check_options_survive_saving",
        "Options must be",
    ),
    (
        rewired(lambda w: attrs.evolve(w, features=w.features[::-1])),
        "check_wiring_fits-2x3",
        "an edge for each",
    ),
    (
        rewired(lambda w: attrs.evolve(w, nodes=w.nodes[1:])),
        "check_wiring_fits-2x3",
        "list every core",
    ),
    (
        wrong(Chain, wire=lambda _, sites: Chain(next(COUNTER)).wire(sites)),
        "check_wiring_fits-2x3",
        "same graph",
    ),
    (wrong(Chain, start=lambda *_: [np.ones(3)]), "check_start_and_adapt-1", "shape of each node"),
    (wrong(Chain, adapt=lambda *_: None), "check_start_and_adapt-1", "must return an architecture"),
    (wrong(Chain, start=zeros), "check_trains-2x3", "must learn"),
    (
        wrong(Affine, features=lambda _, xp, x: xp.stack([x, x - xp.mean(x)], axis=-1)),
        "check_maps_each_number_alone",
        "own number alone",
    ),
    (
        wrong(Affine, features=lambda _, xp, x: xp.stack([x, xp.log(x)], axis=-1), dim=2),
        "check_domain",
        "finite on the domain",
    ),
    (wrong(Affine, constant=np.array([0.0, 1.0])), "check_constant_and_gram", "give 1 for every x"),
    (
        wrong(Affine, features=lambda _, xp, x: xp.stack([x, x], axis=-1)),
        "check_tells_inputs_apart",
        "one direction",
    ),
    (wrong(Affine, gram=np.eye(2)), "check_constant_and_gram", "integral"),
    (wrong(Affine, adapt=lambda *_: None), "check_adapt", "must return a featurization"),
    (
        wrong(Affine, features=lambda _, xp, x: xp.stack([x, x + (xp.module is np)], axis=-1)),
        "check_layer_equals_numpy",
        "same with NumPy and Keras",
    ),
    (
        wrong(StochasticGradient, fit=lambda *_: keras.callbacks.History()),
        "check_trains_the_model_in_place",
        "must train",
    ),
    (refit(callbacks=lambda job: []), "check_obeys_callbacks_and_repeats", "must call"),
    (
        refit(rng=lambda job: np.random.default_rng(next(COUNTER))),
        "check_obeys_callbacks_and_repeats",
        "job.rng",
    ),
    (
        refit(rows=lambda job: attrs.evolve(job.rows, data=job.rows.data[:2])),
        "check_obeys_sample_weights",
        "weight 0",
    ),
    (wrong(Outputs, run=lambda self, x: x), "check_result", "needs `.values`"),
    (wrong(Outputs, run=meddle), "check_result", "leave the model"),
    (
        wrong(Outputs, run=lambda self: Result(np.array([next(COUNTER)]))),
        "check_repeats",
        "must repeat",
    ),
]


@pytest.mark.parametrize(("plugin", "name", "rule"), WRONG, ids=[f"{n}-{r}" for _, n, r in WRONG])
def test_a_wrong_plugin_is_caught(plugin, name, rule):
    with pytest.raises((AssertionError, ValueError), match=rule):
        checks_for(plugin)[name](plugin)


def test_check_plugin_names_the_check():
    with pytest.raises(AssertionError, match="fails check_constant_and_gram"):
        check_plugin(wrong(Affine, gram=np.eye(2)))


def test_a_package_with_no_plugins_cannot_pass_unchecked():
    with pytest.raises(ValueError, match="nothing to check"):
        parametrize_with_checks(package="not-installed")
