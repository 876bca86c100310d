import io
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.io

from tests.tables import mixed_table

DENSITY = ["--task", "density", "--epochs", "5", "--set", "members=1", "--json", "-o", "m.keras"]


def table(text):
    return pd.read_csv(io.StringIO(text), dtype=str, keep_default_na=False)


def test_a_density_scores_samples_and_imputes(run):
    frame = mixed_table()[0].assign(id=range(400), rate=[f"{k % 40},5%" for k in range(400)])
    frame.loc[::7, ["town", "rate"]] = None
    frame.to_csv("t.csv", sep=";", decimal=",", index=False)
    trained = json.loads(run("train", "t.csv", *DENSITY))
    assert json.loads(run("evaluate", "m.keras", "t.csv", "--json")).items() <= trained.items()
    scores = table(run("predict", "m.keras", "t.csv", "--keep", "id"))
    assert list(scores) == ["prediction", "id"]
    assert scores["prediction"].astype(float).mean() == pytest.approx(
        trained["test_log_likelihood"], abs=2
    )

    Path("s.csv").write_text(
        run("sample", "m.keras", "-n", "50", "--given", "town=oslo", "--seed", "0")
    )
    samples = table(Path("s.csv").read_text())
    assert set(samples["town"]) == {"Oslo"}
    assert set(samples["code"]) == {"007", "07", "120"}
    assert table(run("predict", "m.keras", "s.csv"))["prediction"].astype(float).min() > -60

    filled, before = (
        table(run("impute", "m.keras", "t.csv", "--uncertainty")),
        table(frame.to_csv(decimal=",", index=False)),
    )
    assert (filled != "").all(axis=None)
    pd.testing.assert_frame_equal(filled[before.columns].mask(before == "", ""), before)
    assert filled["rate"].str.fullmatch(r"\d+(,\d+)?%").all()
    assert ((filled["uncertainty_town"] == "0") == (before["town"] != "")).all()
    for command in (["report", "m.keras", "t.csv"], ["export", "m.keras", "served"]):
        with pytest.raises(SystemExit, match="for the task 'density'"):
            run(*command)


def test_a_density_of_images_draws_its_samples(run, rng):
    x = rng.integers(2, size=(200, 1, 4)).repeat(3, axis=1)
    np.savez("bars.npz", train=x[:150], test=x[150:])
    result = json.loads(run("train", "bars.npz", *DENSITY, "--epochs", "40"))
    assert result["test_rows"] == 50
    assert result["test_log_likelihood"] > -5
    run("sample", "m.keras", "-o", "s.png")
    assert Path("s.png").read_bytes().startswith(b"\x89PNG")


def test_anomalies_are_left_out_of_training_and_explained(run, rng):
    frame = pd.DataFrame(rng.normal(size=(500, 3)), columns=["a", "b", "c"])
    frame["state"] = np.where(np.arange(500) % 10, "fine", "broken")
    frame.loc[::10, "b"] += 7
    frame.to_csv("t.csv", index=False)
    options = [
        "--task",
        "anomaly",
        "--target",
        "state",
        "--epochs",
        "15",
        "--json",
        "-o",
        "m.keras",
    ]
    assert json.loads(run("train", "t.csv", *options))["test_auroc"] > 0.98
    found = table(run("predict", "m.keras", "t.csv"))
    assert found[::10][["anomaly", "reason"]].drop_duplicates().to_numpy().tolist() == [
        ["true", "b"]
    ]
    with pytest.raises(SystemExit, match="--task density"):
        run("sample", "m.keras")


@pytest.mark.slow
def test_the_anomaly_table_is_reproduced(run, rng, monkeypatch):
    monkeypatch.setattr("tnframe.cli.experiments.generative._SEEDS", 2)
    y = np.arange(200) >= 180
    scipy.io.savemat("wine.mat", {"X": rng.normal(size=(200, 2)) + 4 * y[:, None], "y": y * 1})
    found = run("reproduce", "anomalies", "--data", ".", "--epochs", "30")
    name, ours, _, published = found.splitlines()[1].split()
    assert (name, published) == ("wine", "97.30")
    assert float(ours) > 95
