"""Times D-degree models, the decomposition and Shapley values. Run it on an idle machine."""

import json
import sys
import time

from tests.benchmarks.timing import UNITS, in_own_process, median_ms, print_row

MODULE = "tests.benchmarks.analyses"


def trained(architecture, side=8, rows=10_000):
    import numpy as np

    import tnframe
    from tests.benchmarks.optimizers import build

    rng = np.random.default_rng(0)
    x = rng.random((max(rows, 500), side, side), dtype="float32") - 0.5
    model = build((side, side), architecture, UNITS, 20)
    tnframe.fit(model, x[:500], rng.integers(UNITS, size=500), epochs=1, verbose=0)
    return model, x[:rows]


def seconds(name, **inputs):
    """Those of a first call and of a second."""
    import tnframe

    times = [time.perf_counter()]
    for _ in range(2):
        tnframe.analyze(name, **inputs)
        times.append(time.perf_counter())
    return times[1] - times[0], times[2] - times[1]


def run_step(architecture, top):
    from tests.benchmarks.ours import measure

    return measure(architecture, 64, 20, 64, 2, degrees=range(int(top) + 1))


def run_degrees(architecture, side, rows):
    model, x = trained(architecture, int(side), int(rows))
    plain = min(
        median_ms(
            lambda b=b: [model.predict_on_batch(x[k : k + b]) for k in range(0, len(x), b)], 1, 3
        )
        for b in (100, 500, 2000)
    )
    return [plain / 1000, seconds("interactions", model=model, x=x)[0]]


def run_shapley(architecture, side, rows):
    import shap

    model, x = trained(architecture, int(side), int(rows))
    origin, flat = 0 * x[:1], x.reshape(len(x), -1)
    ours = seconds("shapley", model=model, x=x, baseline=origin)
    if int(side) > 8:
        return [*ours, float("nan")]
    kernel = shap.KernelExplainer(
        lambda rows: model.predict_on_batch(rows.reshape(-1, *x.shape[1:])), origin.reshape(1, -1)
    )
    kernel.shap_values(flat[:2], silent=True)
    started = time.perf_counter()
    kernel.shap_values(flat, silent=True)
    return [*ours, time.perf_counter() - started]


def steps():
    print_row("Architecture", "Degrees", "Step, ms", "Peer's plain step, ms", "Ratio", "Start, s")
    for architecture, top in (("mps", 10), ("ttn", 8), ("tr", 10)):
        ours = in_own_process(MODULE, "step", architecture, top)
        theirs = in_own_process("tests.benchmarks.peer", architecture, 64, 20, 64, 2)["train"]["ms"]
        figures = ours["train"], theirs, ours["train"] / theirs, ours["start"]
        print_row(architecture, f"0 to {top}", *(f"{figure:.1f}" for figure in figures))


def degrees():
    print_row("Architecture", "Side", "Images", "Plain inference, s", "All degrees, s", "Ratio")
    for case in (("mps", 8, 10_000), ("ttn", 8, 10_000), ("mps", 28, 100), ("ttn", 28, 100)):
        plain, whole = in_own_process(MODULE, "degrees", *case)
        print_row(*case, f"{plain:.3f}", f"{whole:.2f}", f"{whole / plain:.0f}")


def shapley():
    print_row("Architecture", "Side", "Images", "First call, s", "Second, s", "shap, s", "Ratio")
    for case in (("mps", 8, 100), ("ttn", 8, 100), ("mps", 28, 10)):
        figures = in_own_process(MODULE, "shapley", *case)
        print_row(*case, *(f"{figure:.2f}" for figure in (*figures, figures[2] / figures[1])))


if __name__ == "__main__":
    if sys.argv[-1].isdigit():
        print(json.dumps(globals()[f"run_{sys.argv[1]}"](*sys.argv[2:])))
    else:
        for part in (steps, degrees, shapley):
            if part.__name__ in sys.argv or len(sys.argv) == 1:
                part()
