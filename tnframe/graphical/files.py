"""Reading and writing models and evidence, in the format that a file's name says."""

import os
import re
from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np

from tnframe.core.files import replacing
from tnframe.core.limits import check_memory
from tnframe.core.network.elimination import eliminate
from tnframe.graphical.bif import bif_lines, is_bayesian, read_bif
from tnframe.graphical.evidence import allowed_states
from tnframe.graphical.model import Factor, GraphicalModel
from tnframe.graphical.passes import join_logs, log
from tnframe.graphical.tokens import Tokens
from tnframe.graphical.uai import read_numbered_evidence, read_uai, uai_lines

type File = str | os.PathLike[str]


def _is_bif(path: File, endings: str) -> bool:
    if not (match := re.search(rf"\.(bif|uai){endings}$", str(path).lower())):
        raise ValueError(f"A graphical model's file name ends in .bif or .uai. Received: {path}")
    return match[1] == "bif"


def read(path: File) -> GraphicalModel:
    """A .bif or .uai file, perhaps gzipped. In the second, variables and states are 0, 1, ..."""
    return (read_bif if _is_bif(path, r"(\.gz)?") else read_uai)(Path(path))


def read_evidence(path: File, model: GraphicalModel) -> dict[Any, Any]:
    """A UAI evidence file, or one with VARIABLE=STATE on each line."""
    lines = Tokens(Path(path), r"#[^\n]*|([^\s#][^\n#]*)")
    if not any("=" in line for line in lines.items):
        return read_numbered_evidence(Path(path), model)
    evidence: dict[Any, Any] = {}
    while lines.peek():
        name, _, state = map(str.strip, lines.take("").partition("="))
        if not state or evidence.setdefault(name, state) != state:
            lines.fail("each line is VARIABLE=STATE, with one state for a variable")
        try:
            allowed_states({name: state}, model.states)
        except ValueError as error:
            lines.fail(str(error).rstrip("."))
    return evidence


def write(model: GraphicalModel, path: File) -> None:
    """For .bif, a model that is no Bayesian network is made into one of the same distribution."""
    is_bif, is_directed = _is_bif(path, ""), is_bayesian(model)
    if any(factor.table.min() < 0 for factor in model.factors):
        raise ValueError("These formats hold probabilities, and a factor has negative entries.")
    lines = uai_lines(model, "BAYES" if is_directed else "MARKOV")
    if is_bif:
        lines = bif_lines(model if is_directed else as_bayesian(model))
    with replacing(path) as draft, draft.open("w", encoding="utf-8") as file:
        file.writelines(f"{line}\n" for line in lines)


def as_bayesian(model: GraphicalModel) -> GraphicalModel:
    """Each variable's parents are those that it meets when it is summed out."""
    order, variables = eliminate(model.network), {str(name): name for name in model.states}
    check_memory(60 * order.entries, "This model as a Bayesian network", "Write a .uai file")
    model.log_partition()
    tables = [
        (log(f.table[..., None].astype(float)), tuple(map(str, f.variables))) for f in model.factors
    ]
    turns = {clique[0]: turn for turn, clique in enumerate(order.cliques)}
    factors, waiting = [], defaultdict[str | None, list[Any]](list)
    for table in tables:
        waiting[min(table[1], key=turns.__getitem__, default=None)].append(table)
    for child, *parents in order.cliques:
        joint = join_logs(waiting.pop(child), (*parents, child), "log")
        message = np.logaddexp.reduce(joint, axis=-2)
        waiting[min(parents, key=turns.__getitem__, default=None)].append((message, tuple(parents)))
        is_possible = message > -np.inf
        shares = np.exp(joint[..., 0] - np.where(is_possible, message, 0))
        table = np.where(is_possible, shares, 1 / joint.shape[-2])
        factors.append(Factor(map(variables.get, (*parents, child)), table))
    return GraphicalModel(factors[::-1], model.states)
