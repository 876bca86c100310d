import io
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import tnframe
from tests.tables import mixed_table
from tnframe.cli.tables import Split
from tnframe.data.cells import Spelling
from tnframe.data.tables import Table

QUICK = ["--epochs", "60", "--set", "members=2", "--json", "-o", "m.keras"]
SERVE = """
import json, sys, numpy as np, tensorflow as tf
sys.modules["tnframe"] = sys.modules["keras"] = None
table = {name: np.array(values) for name, values in json.load(sys.stdin).items()}
model = tf.saved_model.load("served")
found = model.serve(table)
chances, labels = found["probabilities"].numpy(), found["prediction"].numpy()
print(json.dumps([chances.tolist(), labels[0].decode()]))
"""


def table(text):
    return pd.read_csv(io.StringIO(text), dtype={"id": str, "prediction": str})


@pytest.fixture
def sales(run):
    frame, y = mixed_table()
    frame = frame.assign(id=[f"{k:05}" for k in range(400)], big=np.where(y > 1.5, "=Big", "small"))
    frame.loc[:4, "big"] = None
    frame.to_csv("sales.csv", index=False)
    return frame, y


@pytest.mark.slow
def test_a_classifier_from_training_to_export(run, sales):
    result = json.loads(run("train", "sales.csv", "--target", "BIG", "--report", "r.html", *QUICK))
    assert (result["training_rows"], result["test_rows"]) == (316, 79)
    assert list(result["set_aside"]) == ["id"]
    assert result["test_log_loss"] < 0.6 * result["baseline_log_loss"]
    assert result["test_auroc"] > 0.9
    page = Path("r.html").read_text("utf-8")
    assert "<th>member</th>" in page
    assert "do not apply" not in page
    again = json.loads(run("evaluate", "m.keras", "sales.csv", "--json"))
    assert again == {key: result[key] for key in again}
    assert run("analyze", "shapley", "m.keras", "sales.csv").startswith("feature,small\n")
    assert run("analyze", "mutual_information", "sales.csv").startswith("feature,other,nats\n")

    frame = sales[0][:6].drop(columns="big").astype({"member": str, "day": str})
    frame.loc[0, ["town", "size", "day"]] = "Lima", 1e9, "2024-02-29T13:30:00+02:00"
    frame.loc[1, ["town", "size", "day"]] = " KÖLN", np.nan, ""
    frame.iloc[::-1, ::-1].to_csv("new.tsv", sep="\t", index=False)
    found = table(run("predict", "m.keras", "new.tsv", "--probabilities", "--keep", "id"))[::-1]
    assert list(found) == ["prediction", "probability_=Big", "probability_small", "id"]
    assert found["id"].tolist() == frame["id"].tolist()
    assert set(found["prediction"]) == {"'=Big", "small"}

    for _ in range(2):
        assert "day: string" in run("export", "m.keras", "served")
    rows = json.dumps(frame.drop(columns="id").to_dict("list"))
    chances, first = json.loads(
        subprocess.check_output([sys.executable, "-c", SERVE], input=rows, text=True)
    )
    np.testing.assert_allclose(chances, found.iloc[:, 1:3], atol=1e-9)
    assert first == found["prediction"].iloc[0].lstrip("'")
    with pytest.raises(SystemExit, match="is no SavedModel"):
        run("export", "m.keras", ".")


def test_a_regression_warns_counts_and_ignores_its_test_rows(run, sales, monkeypatch):
    said = []
    monkeypatch.setattr("tnframe.cli.tables.say", said.append)
    frame = sales[0].drop(columns="big").assign(price=sales[1], cents=100 * sales[1])
    weights = []
    for size in (1e9, "broken"):
        spoilt = frame.astype({"size": object})
        spoilt.loc[frame["day"] > "2024-09-01", ["size", "town", "price"]] = size, "Lima", 0
        spoilt.to_csv("d.csv", index=False)
        with pytest.warns(UserWarning, match="'cents' gives the target away"):
            result = json.loads(run("train", "d.csv", "--target", "price", "--time", "day", *QUICK))
        weights.append(tnframe.load_model("m.keras").get_weights())
    assert (result["task"], result["giveaways"]) == ("regression", ["cents"])
    assert all(map(np.array_equal, *weights))
    late = np.sum(frame["day"] > "2024-09-01")
    assert f"Categories that training did not see: {late} in town" in said
    assert any(
        line.startswith(f"Values clipped to the range of training: {late} in size") for line in said
    )


def test_test_rows_from_a_file(run, sales):
    frame, y = mixed_table(50, 1)
    frame.assign(big=np.where(y > 1.5, "=BIG", "Small")).to_parquet("test.parquet")
    result = json.loads(
        run("train", "sales.csv", "--target", "big", "--test", "test.parquet", *QUICK)
    )
    assert (result["training_rows"], result["test_rows"]) == (395, 50)
    assert result["test_accuracy"] > 0.8
    sales[0][::-1].to_csv("again.csv")
    with pytest.warns(UserWarning, match="100% of the training rows"):
        run("evaluate", "m.keras", "again.csv")


def test_splits_keep_groups_whole_and_test_on_the_latest(rng):
    frame = pd.DataFrame({"who": rng.integers(40, size=500), "when": rng.integers(50, size=500)})
    for group, time in [("who", None), (None, "when")]:
        is_test = Split(0.3, group, time, 0)(Table(frame, Spelling()), np.zeros((500, 1)))
        column = frame[group or time]
        assert abs(is_test.mean() - 0.3) < 0.03
        assert not set(column[is_test]) & set(column[~is_test])
    assert column[is_test].min() > column[~is_test].max()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["sales.csv"], "with --target"),
        (["sales.csv", "--target", "cost"], "one column 'cost'.*size, town"),
        (["one.csv", "--target", "y"], "only one class"),
        (["empty.csv", "--target", "y"], "no rows"),
        (["sales.csv", "--target", "id"], "400 classes"),
        (["sales.csv", "--target", "big", "--size", "8"], "--size is for arrays"),
        (["sales.csv", "--target", "big", "--column", "id=text"], "NAME=KIND"),
        (["sales.csv", "--target", "big", "--time", "town"], "a date or a number"),
        (["digits", "--target", "big"], "--target is for tables"),
    ],
)
def test_a_wrong_request_is_worded(run, sales, arguments, message):
    Path("one.csv").write_text("x,y\n" + "1,a\n" * 20)
    Path("empty.csv").touch()
    with pytest.raises(SystemExit, match=message):
        run("train", *arguments)
