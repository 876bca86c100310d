import json
import re
from pathlib import Path

import pytest

from tnframe.probabilistic import tomita


def test_a_grammar_is_trained_scored_and_sampled(run):
    Path("t.txt").write_bytes(" \r\n".join(["", *tomita(4).sample(500, 8, 0)]).encode("utf-8-sig"))
    options = [
        "--task",
        "sequence",
        "--bond-dim",
        "4",
        "--epochs",
        "150",
        "--json",
        "-o",
        "m.keras",
    ]
    result = json.loads(run("train", "t.txt", *options))
    assert result["test_log_likelihood"] == pytest.approx(
        tomita(4).log_prob(["1" * 8])[0], abs=0.15
    )
    found = run("sample", "m.keras", "-n", "20", "--length", "12", "--regex", "00.*0").split()
    assert sum(bool(re.fullmatch("00.{9}0", line)) for line in found) == 20
    assert len(run("predict", "m.keras", "t.txt").split()) == 501
    assert json.loads(run("evaluate", "m.keras", "t.txt", "--json"))["test_rows"] == 500
    with pytest.raises(SystemExit, match="--given"):
        run("sample", "m.keras", "--given", "a=1")
    with pytest.raises(SystemExit, match="predicts targets"):
        run("report", "m.keras", "t.txt")
