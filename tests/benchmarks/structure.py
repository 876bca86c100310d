"""Measures the estimators of mutual information, and `learned`, given the path of MNIST."""

import itertools
import sys
import time

import numpy as np

import tnframe
from tests.benchmarks.timing import print_row

SIDES = (5, 10, 14)
FIELDS = list(itertools.product(("neighbour", "uniform", "permuted"), ("weak", "strong")))


def timed(function, *arguments, **options):
    started = time.perf_counter()
    return function(*arguments, **options), f"{time.perf_counter() - started:.2f}"


def information(**inputs):
    return timed(tnframe.analyze, "mutual_information", **inputs)


def text(result):
    return ", ".join(f"{value:.3f}" for value in result.values)


def closed_forms(_):
    _, seconds = timed(tnframe.analyze, "rank_bounds", features=784, max_degree=5)
    print(f"Ranks of 784 features to degree 5, with imports: {seconds} s")
    covariance = tnframe.GaussianField.markov("neighbour").covariance
    for when in ("with imports", "again"):
        print(f"An exact curve of 26 sides, {when}: {information(covariance=covariance)[1]} s")


def fields(_):
    print_row(
        "Field", "Exact", "`density`", "After a monotone map", "`gaussian` after it", "Law", "s"
    )
    for case in FIELDS:
        field = tnframe.GaussianField.markov(*case)
        x = field.sample(70_000)
        ours, seconds = information(x=x, sizes=SIDES)
        bent = np.exp(x / x.std(axis=0))
        others = [information(x=bent, sizes=SIDES, estimator=e)[0] for e in ("density", "gaussian")]
        exact, _ = information(covariance=field.covariance, sizes=SIDES)
        print_row(" ".join(case), *map(text, [exact, ours, *others]), ours.law, seconds)


def logistic(_):
    print_row("Field", "Exact", "`logistic`", "s")
    for case in (FIELDS[0], FIELDS[1], FIELDS[3]):
        field = tnframe.GaussianField.markov(*case)
        ours, seconds = information(x=field.sample(70_000), sizes=10, estimator="logistic")
        exact, _ = information(covariance=field.covariance, sizes=10)
        print_row(" ".join(case), text(exact), text(ours), seconds)


def nonlinear(_):
    x = np.random.default_rng(0).normal(size=(70_000, 28, 28)).astype("float32")
    for name in ("Independent pixels", "25 outer pixels are inner ones squared, plus noise of 0.5"):
        ours, seconds = information(x=x, sizes=SIDES)
        print_row(name, text(ours), ours.errors.round(3), seconds)
        x[:, :5, :5] = x[:, 12:17, 12:17] ** 2 + 0.5 * x[:, :5, :5]


def learned(mnist):
    import keras

    data, order = np.load(mnist), np.random.default_rng(0).permutation(784)
    plain = [data[name].astype("float32") / 255 for name in ("x_train", "x_test")]
    shuffled = [x.reshape(-1, 784)[:, order].reshape(x.shape) for x in plain]
    _, seconds = timed(tnframe.architectures.create("learned").adapt, shuffled[0])
    print(f"Learning the structure: {seconds} s")
    print_row("Pixels", "Model", "Parameters", "Test accuracy", "s")
    for (x, test), name, options in [
        (plain, "ttn", {"bond_dim": 8}),
        (shuffled, "ttn", {"bond_dim": 8}),
        (shuffled, "learned", {"bond_dim": 8}),
        (shuffled, "learned", {"bond_dim": 16, "parameters": 178_304}),
    ]:
        layer = tnframe.layers.TensorNetwork(name, 10, seed=0, **options)
        model = keras.Sequential([keras.Input((28, 28)), tnframe.layers.Featurize(), layer])
        _, seconds = timed(tnframe.fit, model, x, data["y_train"], epochs=10, verbose=0)
        score = np.mean(model.predict(test, 500, verbose=0).argmax(axis=1) == data["y_test"])
        pixels = "In place" if x is plain[0] else "Shuffled"
        print_row(
            pixels, f"{name} {options}", layer.network.parameter_count, f"{score:.2%}", seconds
        )


if __name__ == "__main__":
    for part in (closed_forms, fields, nonlinear, logistic, learned):
        if part.__name__ in sys.argv or len(sys.argv) == 2:
            part(sys.argv[1])
