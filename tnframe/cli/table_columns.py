"""Which columns `tnframe train` learns from, and what it says of them."""

import shlex
import warnings
from collections.abc import Sequence

import attrs
import numpy as np
import pandas as pd
from sklearn.metrics import balanced_accuracy_score, r2_score
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from tnframe.cli.output import say
from tnframe.cli.request import TableRequest
from tnframe.core.engine.arrays import Array
from tnframe.data.columns import KINDS, Column, looks_like_identifier
from tnframe.data.schema import Schema, column_of
from tnframe.data.tables import Table
from tnframe.estimators.goals import Goal

_GIVEAWAY_SCORE, _GIVEAWAY_ROWS, _FEWEST_ROWS = 0.995, 6000, 30


def choose_columns(
    table: Table, targets: Sequence[str], request: TableRequest
) -> tuple[Schema, Array, dict[str, str]]:
    """Prints how each column is read. Also gives those set aside, with the reasons."""
    frame, kinds = table.frame, {}
    for name, _, kind in (setting.rpartition("=") for setting in request.columns):
        if not name or kind not in (*KINDS, "ignore"):
            raise ValueError(
                f"--column takes NAME=KIND, with one of {', '.join(KINDS)} and ignore."
            )
        kinds[column_of(frame, name).name] = kind
    aside = {name: "you asked for that" for name, kind in kinds.items() if kind == "ignore"}
    if request.group and (group := column_of(frame, request.group).name) not in kinds:
        aside[group] = "it names the groups"
    frame = frame.drop(columns=[name for name in frame if name in aside or str(name) in targets])
    schema = Schema.infer(frame, {k: v for k, v in kinds.items() if k in frame}, table.spelling)
    codes = schema.encode(frame, table.spelling) if frame.size else np.empty((len(frame), 0))
    for column, values in zip(schema.columns, codes.T, strict=True):
        if np.isnan(values).all():
            aside[column.name] = "it is empty"
        elif column.name not in kinds and looks_like_identifier(column, values):
            aside[column.name] = "it looks like an identifier"
        else:
            say(f"  {column.name}: {_describe(column, values)}")
    for name, reason in aside.items():
        say(f"  {name}: set aside, since {reason}")
    kept = [place for place, name in enumerate(schema.names) if name not in aside]
    if not kept:
        raise ValueError("No column is left to learn from. --column NAME=KIND keeps one.")
    columns = tuple(schema.columns[place] for place in kept)
    return attrs.evolve(schema, columns=columns), codes[:, kept], aside


def _describe(column: Column, values: Array) -> str:
    text = column.kind
    if column.kind == "category":
        text += f" of {len(column.levels):,} levels"
    elif column.kind == "date" and column.span:
        text += " from {} to {}".format(*pd.to_datetime(column.span, unit="s"))
    elif column.kind == "number" and column.span:
        text += " from {:.10g} to {:.10g}".format(*column.span)
    if empty := np.isnan(values).sum():
        text += f", {empty:,} empty"
    if column.blanks:
        warnings.warn(
            f"The column {column.name!r} has other text, such as {column.blanks[0]!r}, which "
            f"counts as empty. If it holds codes, give --column "
            f"{shlex.quote(f'{column.name}=category')}.",
            stacklevel=2,
        )
    return text


def find_giveaways(schema: Schema, codes: Array, goal: Goal) -> list[str]:
    """Warns of each column from which alone a decision tree gets other rows' targets right."""
    rows = np.random.default_rng(0).permutation(len(codes))[:_GIVEAWAY_ROWS]
    ranks = pd.DataFrame(codes[rows]).rank(na_option="top").to_numpy()
    found = [
        name
        for name, own in zip(schema.names, ranks.T, strict=True)
        if len(rows) >= _FEWEST_ROWS
        and any(_predicts(own[:, None], y, bool(goal.class_counts)) for y in goal.y[rows].T)
    ]
    for name in found:
        warnings.warn(
            f"The column {name!r} gives the target away. If it is not known when you predict, "
            f"leave it out with --column {shlex.quote(f'{name}=ignore')}.",
            stacklevel=2,
        )
    return found


def _predicts(x: Array, y: Array, are_classes: bool) -> bool:
    tree = DecisionTreeClassifier if are_classes else DecisionTreeRegressor
    score = balanced_accuracy_score if are_classes else r2_score
    cut = len(y) // 3
    predicted = tree(random_state=0).fit(x[cut:], y[cut:]).predict(x[:cut])
    with warnings.catch_warnings(action="ignore"):
        return bool(np.ptp(y[:cut]) and score(y[:cut], predicted) >= _GIVEAWAY_SCORE)
