"""The commands for a text file with one string a line."""

import itertools
import time
from pathlib import Path
from typing import Any

import attrs
import numpy as np

from tnframe.cli.interruption import StopOnSignal
from tnframe.cli.output import say, write_csv
from tnframe.cli.request import TableRequest, parse_setting
from tnframe.data.examples import TEST_SHARE
from tnframe.data.tables import read_text
from tnframe.probabilistic import UniformMPS


def _lines(source: str, as_words: bool) -> list[Any]:
    """Empty lines are no strings, and blanks at a line's end are no symbols."""
    if not Path(source).is_file():
        raise FileNotFoundError(f"Sequences come as a text file, and {source} is no file.")
    text = read_text(Path(source)).replace("\r\n", "\n").replace("\r", "\n")
    lines = [
        line.split() if as_words else line.rstrip() for line in text.split("\n") if line.strip()
    ]
    if not lines:
        raise ValueError(f"{source} is empty. It needs one string on each line.")
    return lines


@attrs.frozen(kw_only=True)
class _Settings:
    bond_dim: int = 16
    epochs: int | None = None
    batch_size: int = 128
    learning_rate: float = 0.02
    words: bool = attrs.field(default=False, converter=attrs.converters.to_bool)


def train(source: str, output: Path | None, request: TableRequest) -> dict[str, Any]:
    started, known = time.monotonic(), attrs.fields_dict(_Settings)
    given = {name: value for name, value in request.recipe.items() if value is not None}
    given |= dict(map(parse_setting, request.settings))
    for key in given.keys() - known.keys():
        raise ValueError(f"There is no setting {key!r} here. Choose from: {', '.join(known)}.")
    options = attrs.asdict(_Settings(**given))
    lines = _lines(source, as_words := options.pop("words"))
    order = np.random.default_rng(request.seed).permutation(len(lines))
    test, training = (
        [lines[k] for k in part] for part in np.split(order, [int(TEST_SHARE * len(lines))])
    )
    symbols = sorted(set().union(*lines))
    say(
        f"Training on {len(training):,} strings of {len(symbols)} symbols, "
        f"with {len(test):,} for testing."
    )
    model = UniformMPS(
        options.pop("bond_dim"), symbols if as_words else "".join(symbols), seed=request.seed
    )
    with StopOnSignal() as stop:
        stop.save(model.fit(training, callbacks=[stop], **options), output)
    return {
        **(_score(model, test) if test else {}),
        "task": "sequence",
        "training_rows": len(training),
        "seconds": round(time.monotonic() - started, 1),
        "model": output and str(output),
    }


def _score(model: UniformMPS, strings: list[Any]) -> dict[str, Any]:
    return {"test_rows": len(strings), "test_log_likelihood": float(model.log_prob(strings).mean())}


def _lines_for(model: UniformMPS, source: str) -> list[Any]:
    return _lines(source, not isinstance(model.alphabet, str))


def evaluate(model: UniformMPS, source: str) -> dict[str, Any]:
    say("Every line is scored, also any that the model was trained on.")
    return _score(model, _lines_for(model, source))


def write_scores(model: UniformMPS, source: str) -> None:
    scores = model.log_prob(_lines_for(model, source))
    write_csv(itertools.chain([["prediction"]], scores[:, None].tolist()))


def sample(
    model: UniformMPS, count: int, length: int | None, regex: str | None, seed: int | None
) -> None:
    for text in model.sample(count, length, regex, seed):
        print(text if isinstance(text, str) else " ".join(map(str, text)))
