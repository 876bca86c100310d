"""`speed` and `anomalies`, or `likelihood` and `imputation` with the folder of the data."""

import sys
import time
from pathlib import Path

import keras
import numpy as np
import pandas as pd
from sklearn.impute import KNNImputer

import tnframe
from tests.benchmarks.ours import EpochClock
from tests.benchmarks.timing import in_own_process, median_ms, print_row
from tnframe.estimators import TNDensity
from tnframe.layers import Anomaly, Density, Featurize, TensorNetwork

SHAPES = [("mps", 784, 20, 128), ("mps", 64, 20, 64), ("ttn", 64, 12, 64)]
KINDS = [
    ("positive", False),
    ("born", False),
    ("born", True),
    ("purified", False),
    ("purified", True),
]
# Sites, feature size and spacing: the paper's images, and its glass and satellite sets.
DETECTORS = [(196, 2, 8), (9, 16, 2), (36, 4, 2)]
# Members, bond and the optimizer's options. The validation rows choose among them.
CANDIDATES = [
    (4, None, {}),
    (6, 64, {"prior": 20, "dropout": 0.15}),
    (8, 32, {"prior": 30, "dropout": 0.3}),
]


def step_ms(layers, x, batch, y=None):
    model, clock = keras.Sequential([keras.Input(x.shape[1:]), *layers]), EpochClock()
    tnframe.fit(model, x, y, epochs=4, batch_size=batch, callbacks=[clock], verbose=0)
    return model, 1000 * min(clock.seconds[1:]) * batch / len(x)


def speed():
    rng = np.random.default_rng(0)
    print_row("Network", "Kind", "Step, ms", "Times the supervised step", "Times its FLOPs")
    for name, sites, bond, batch in SHAPES:
        x = rng.integers(2, size=(batch * (8 if sites > 99 else 64), sites)).astype("float32")
        network = TensorNetwork(name, 10, bond_dim=bond)
        supervised, base = step_ms([Featurize(), network], x, batch, np.arange(len(x)) % 10)
        for kind, is_complex in KINDS:
            # The costly kinds get fewer rows, for the same time.
            rows = x[: len(x) // (8 if kind == "purified" else 1)]
            layer = Density(name, kind, bond_dim=bond, complex=is_complex)
            _, own = step_ms([layer], rows, batch)
            implied = layer.cost(batch).flops / tnframe.cost(network.network, batch).flops
            title = "complex " * is_complex + kind
            print_row(f"{name} {sites}", title, *(f"{v:.1f}" for v in (own, own / base, implied)))
            if sites == 784 and not is_complex:
                images = rng.integers(2, size=(1000, sites)).astype("float32")
                inference = median_ms(lambda m=supervised, i=images: m.predict_on_batch(i), 1, 2)
                kept = layer.distribution()
                # A distribution makes its cores canonical at its first draw.
                for title, own in (("first", layer.distribution), ("later", lambda k=kept: k)):
                    ms = median_ms(lambda own=own: own().sample(1000), 2, 2)
                    ratio = f"{ms / inference:.1f} inferences"
                    print_row("", f"1,000 samples, {title} call", f"{ms:.0f}", ratio)


def anomalies(*alone):
    print_row("Sites, size, spacing", "Ours, ms", "tn4ml, ms", "Ratio")
    for sites, dim, spacing in DETECTORS:
        trig = tnframe.featurizations.create("trig", frequencies=dim // 2)
        x = np.random.default_rng(0).random((32 * 64, sites), "float32")
        _, ours = step_ms([Anomaly(featurization=trig, spacing=spacing)], x, 32)
        peer = (
            np.nan
            if alone
            else in_own_process("tests.benchmarks.peer_anomalies", sites, dim, spacing)
        )
        print_row((sites, dim, spacing), f"{ours:.2f}", f"{peer:.1f}", f"{peer / ours:.1f}")


def likelihood(folder):
    print_row("Set", "Default: test", "Seconds", "Chosen", "Validation", "Test")
    for path in sorted(Path(folder, "density").glob("*.npz")):
        data, fits = np.load(path), []
        for members, bond, options in CANDIDATES:
            started = time.perf_counter()
            model = TNDensity(random_state=0)
            if options:
                em = tnframe.optimizers.create("em", **options)
                model.set_params(members=members, bond_dim=bond, optimizer=em)
            model.fit(data["train"])
            fits.append((time.perf_counter() - started, model.score(data["valid"]), model))
        best = max(range(len(fits)), key=lambda k: fits[k][1])
        default, chosen = (f"{fits[k][2].score(data['test']):.3f}" for k in (0, best))
        print_row(
            path.stem,
            default,
            f"{fits[0][0]:.0f}",
            CANDIDATES[best],
            f"{fits[best][1]:.3f}",
            chosen,
        )


def imputation(folder):
    """The error is the RMSE in standard units for numbers, and the share wrong for categories."""
    print_row("Set", "Cells", "Ours", "Mean or mode", "Nearest neighbours")
    for name in ("penguins", "mushrooms"):
        whole = pd.read_csv(Path(folder, "tabular", f"{name}.csv"), na_values="?")
        holed = whole.mask(np.random.default_rng(0).random(whole.shape) < 0.2)
        numbers = list(whole.select_dtypes("number"))
        plain = holed.fillna({**holed.mode().iloc[0], **holed[numbers].mean()})
        found = [
            TNDensity(random_state=0).fit(holed).impute(holed),
            plain,
            neighbours(holed, numbers),
        ]
        scored, texts = holed.isna() & whole.notna(), whole.columns.difference(numbers)
        wrong = [(f[texts] != whole[texts]).to_numpy()[scored[texts]].mean() for f in found]
        print_row(name, "categories", *(f"{share:.3f}" for share in wrong))
        if numbers:
            errors = [
                ((f[numbers] - whole[numbers]) / whole[numbers].std()).to_numpy() for f in found
            ]
            print_row(
                name, "numbers", *(f"{np.mean(e[scored[numbers]] ** 2) ** 0.5:.3f}" for e in errors)
            )


def neighbours(frame, numbers):
    """scikit-learn's, on standard units and one-hot columns."""
    parts = {
        name: ((own - own.mean()) / own.std()).to_frame()
        if name in numbers
        else pd.get_dummies(own, dtype=float).where(own.notna())
        for name, own in frame.items()
    }
    joined = pd.concat(parts, axis=1)
    joined[:] = KNNImputer().fit_transform(joined.to_numpy())
    return pd.DataFrame(
        {
            name: joined[name][name] * own.std() + own.mean()
            if name in numbers
            else joined[name].idxmax(axis=1)
            for name, own in frame.items()
        }
    )


if __name__ == "__main__":
    {own.__name__: own for own in (speed, anomalies, likelihood, imputation)}[sys.argv[1]](
        *sys.argv[2:]
    )
