import csv
import io
import json
import signal
import subprocess
import sys

import keras
import numpy as np
import pytest
from PIL import Image
from sklearn.datasets import load_digits

import tnframe
from tests.models import toy_rows

COMMAND = [sys.executable, "-m", "tnframe"]
SMALL = ["--architecture", "mps", "--bond-dim", "4"]


def table(text):
    return list(csv.DictReader(io.StringIO(text)))


@pytest.mark.slow
def test_digits_with_no_options(run, optimised):
    command = [*COMMAND, "train", "digits", "-o", "m.keras", "--json"]
    trained = json.loads(subprocess.check_output(command, env=optimised))
    assert trained["test_accuracy"] >= 0.975
    scored = json.loads(run("evaluate", "m.keras", "digits", "--json"))
    assert scored == {"test_accuracy": trained["test_accuracy"], "test_rows": 360}

    digits = load_digits()
    predicted = [int(row["prediction"]) for row in table(run("predict", "m.keras", "digits"))]
    assert np.mean(predicted == digits.target) > 0.99
    assert np.argmax(tnframe.load_model("m.keras")(digits.images), axis=1).tolist() == predicted

    for arrays, message in [
        ({"x": digits.images / 16}, "units of the training data"),
        ({"x": digits.images[:, 1:]}, r"rows of shape \(8, 8\)"),
        ({"x": digits.images * np.nan}, "row 0 holds nan"),
        ({"x": digits.data[:9], "y": digits.target[:9] + 2}, "label '10' is out of range"),
    ]:
        np.savez("other.npz", **{"y": digits.target} | arrays)
        with pytest.raises(SystemExit, match=message):
            run("evaluate", "m.keras", "other.npz")


@pytest.mark.slow
def test_test_rows_influence_nothing(run, rng):
    digits = load_digits()
    x, y, weights = digits.images, digits.target, []
    for x_test, y_test in [(x[300:400], y[300:400]), (rng.normal(0, 20, (50, 8, 8)), y[:50] * 0)]:
        np.savez("d.npz", x_train=x[:300], y_train=y[:300], x_test=x_test, y_test=y_test)
        run(
            "train", "d.npz", *SMALL, "--size", "4", "--crop", "6", "--epochs", "3", "-o", "m.keras"
        )
        weights.append(tnframe.load_model("m.keras").get_weights())
    np.testing.assert_equal(*weights)
    assert len(table(run("predict", "m.keras", "d.npz"))) == 50


@pytest.mark.slow
def test_colour_images_keep_their_class_names(run, tmp_path, rng):
    names = ["=1+1", "blé, dur"]
    for channel, name in enumerate(names):
        (tmp_path / "photos" / name).mkdir(parents=True)
        for number in range(25):
            pixels = rng.integers(100, size=(9 + number % 2, 12, 3), dtype="uint8")
            pixels[..., channel] += 120
            Image.fromarray(pixels).save(tmp_path / "photos" / name / f"{number}.png")
    assert "100.00% on 10 rows" in run("train", "photos", *SMALL, "--size", "3", "-o", "m.keras")
    rows = table(run("predict", "m.keras", "photos"))
    assert [row["prediction"] for row in rows] == ["'=1+1"] * 25 + ["blé, dur"] * 25
    assert table(run("predict", "m.keras", rows[-1]["file"])) == rows[-1:]


@pytest.mark.slow
def test_a_series_is_not_taken_for_a_picture(run, rng):
    x = np.cumsum(rng.normal(size=(60, 40, 36)), axis=1) * np.r_[1000, np.ones(35)]
    np.savez("d.npz", x=x, y=x[:, -1, 1] > 0)
    run("train", "d.npz", *SMALL, "--epochs", "1", "-o", "m.keras")
    assert tnframe.load_model("m.keras").layers[-1].sites == (40, 36)


@pytest.mark.slow
def test_regression_in_the_targets_own_units(run):
    x, _ = toy_rows(500)
    y = 5000 + 300 * x[:, 0] * x[:, 1]
    np.savez("d.npz", x=x * [1, 60, 1, 1, 0.001, 1] + [0, 1.7e9, 0, 0, 0, 0], y=y)
    result = run("train", "d.npz", *SMALL, "--set", "learning_rate=0.02", "-o", "m.keras", "--json")
    assert json.loads(result)["test_r2"] > 0.98
    predicted = [float(row["prediction"]) for row in table(run("predict", "m.keras", "d.npz"))]
    assert np.abs(predicted - y).mean() < 10


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("train absent.npz", "absent.npz does not exist"),
        ("train digits -o absent/m.keras", "folder for absent/m.keras does not exist"),
        ("train digits -o m.h5", "must end in .keras"),
        ("train digits --architecture tree", "Unknown architecture 'tree'"),
        ("train digits --set bond=3", "architecture.bond_dim"),
        ("train digits --crop 20", "^Error: `crop` cannot exceed the images, which are 8 by 8"),
        ("train digits --bond-dim 3000", "GB of memory"),
        ("predict absent.keras digits", "absent.keras"),
    ],
)
def test_bad_input_gets_a_message(run, arguments, message):
    with pytest.raises(SystemExit, match=message):
        run(*arguments.split())


@pytest.mark.parametrize("arguments", ["--help", "plugins", "train --help"])
def test_quick_commands_import_no_numerics(arguments):
    command = [sys.executable, "-X", "importtime", "-m", "tnframe", *arguments.split()]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "ttn" in done.stdout or "train" in done.stdout
    assert "numpy" not in done.stderr


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
@pytest.mark.slow
def test_a_signal_keeps_the_best_model_and_the_earlier_file(number, tmp_path):
    (tmp_path / "m.keras").write_text("earlier")
    command = [*COMMAND, "train", "digits", *SMALL, "--epochs", "100000", "-o", "m.keras"]
    with subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.PIPE, text=True) as process:
        next(line for line in process.stderr if line.startswith("Epoch"))
        process.send_signal(number)
        rest = process.stderr.read()
    assert (process.returncode, "Traceback" in rest) == (128 + number, False)
    assert (tmp_path / "m.keras").read_text() == "earlier"
    assert tnframe.load_model(tmp_path / "m.interrupted.keras").output_shape == (None, 10)


def test_show_prints_the_cost_and_draws(run, tmp_path):
    printed = run("show", "graph", "3", "--set", "edges=[(0,1,4),(1,2,5)]", "-o", "graph.png")
    assert printed.startswith(f"{2 * 4 + 2 * 4 * 5 * 10 + 2 * 5} parameters")
    assert Image.open(tmp_path / "graph.png").width > 100


@pytest.mark.parametrize("name", ["../up", "class", "json", "two words"])
def test_a_new_package_needs_a_usable_name(run, name, tmp_path):
    with pytest.raises(SystemExit, match="name"):
        run("plugins", "new", name)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("optimizer", ["sweep", "riemannian"])
def test_other_optimizers_and_compression(run, optimizer):
    options = ["--optimizer", optimizer, "--bond-dim", "8", "--epochs", "4", "--json"]
    trained = json.loads(run("train", "digits", "-o", "m.keras", *options))
    assert trained["test_accuracy"] > 0.9
    cut = json.loads(
        run("compress", "m.keras", "digits", "-o", "s.keras", "--max-bond", "6", "--json")
    )
    assert cut["original_test_accuracy"] == trained["test_accuracy"]
    assert cut["parameters"] < cut["original_parameters"] == trained["parameters"]
    assert 0 < cut["output_change"] < 1
    assert f"{cut['test_accuracy']:.2%}" in run("evaluate", "s.keras", "digits")
    with pytest.raises(SystemExit, match="must not replace"):
        run("compress", "m.keras", "-o", "m.keras", "--tolerance", "0.1")


@pytest.mark.parametrize(
    ("loss", "activation"),
    [("mse", "linear"), ("binary_crossentropy", "sigmoid"), ("crossentropy", "linear")],
)
def test_one_output_is_cut_where_its_loss_means(run, loss, activation):
    model = keras.Sequential([keras.Input((1,)), keras.layers.Dense(1, activation)])
    model.set_weights([np.ones((1, 1)), np.full(1, 0.0 if loss == "mse" else -0.5)])
    loss = tnframe.layers.Crossentropy() if loss == "crossentropy" else loss
    model.compile(loss=loss, metrics=["accuracy"])
    model.save("m.keras")
    np.savez("d.npz", x=[[0.1], [0.4], [0.6], [0.9]], y=[0, 0, 1, 1])
    assert run("predict", "m.keras", "d.npz").split() == ["prediction", "0", "0", "1", "1"]
    assert "100.00%" in run("evaluate", "m.keras", "d.npz")
