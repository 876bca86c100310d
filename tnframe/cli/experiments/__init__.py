"""`tnframe reproduce`."""

import importlib
from collections.abc import Sequence
from pathlib import Path

# The module and function of each, which wait for Keras only when they run.
EXPERIMENTS = {
    "table-4.3": ("chapter4", "table", "Accuracy of baselines, full and low-degree networks"),
    "figure-4.1": ("chapter4", "magnitudes", "The size of each degree in full networks"),
    "figure-4.2": ("chapter4", "accuracies", "The accuracy of those degrees, alone and summed"),
    "figure-4.3": ("chapter4", "low_degrees", "Networks trained on degrees up to j, or on j alone"),
}


def run(
    name: str | None, paths: Sequence[Path], setup: str, only: str, epochs: int | None, folder: Path
) -> None:
    if name is None:
        for known, (*_, summary) in EXPERIMENTS.items():
            print(f"{known:<11} {summary}")
        return
    if name.lower() not in EXPERIMENTS:
        raise ValueError(f"Unknown experiment {name!r}. Choose from: {', '.join(EXPERIMENTS)}.")
    from tnframe.cli.experiments.bench import Bench

    module, function, _ = EXPERIMENTS[name.lower()]
    experiment = getattr(importlib.import_module(f"{__name__}.{module}"), function)
    frame = experiment(Bench(paths, setup, only, epochs, folder))
    if frame.empty:
        raise ValueError(f"No model of {name} has {only!r} in its name. Change --only.")
    print(frame.to_string(index=False, na_rep="", float_format="{:.2f}".format))
