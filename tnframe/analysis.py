"""`tnframe.analyze`."""

import inspect
from typing import Any

from tnframe.core.registry.contracts import Analysis
from tnframe.core.registry.registries import analyses


def analyze(analysis: str | Analysis, /, **arguments: Any) -> Any:
    """Runs an analysis. Arguments that are its options configure it, and the others are inputs.

    `model` may be a fitted estimator. `x` and `y` are then read as it reads them.

    Returns:
        A result with `.values`, `.to_frame()` and `.plot()`.
    """
    options = {
        name: arguments.pop(name) for name in analyses.options(analysis) if name in arguments
    }
    method = analyses.create(analysis, **options)
    if "model" in arguments:
        # Analyses of data or of sizes alone should not wait for Keras.
        from tnframe import tabular
        from tnframe.layers.inspection import network_layers

        model = arguments["model"] = tabular.keras_model(arguments["model"])
        method.check({layer.name: layer.network for layer in network_layers(model)})
        if schema := tabular.schema_of(model):
            readers = {"x": schema.typed, "y": lambda y: tabular.class_numbers_of(model, y)}
            arguments |= {
                k: read(arguments[k]) for k, read in readers.items() if arguments.get(k) is not None
            }
            inputs = inspect.signature(method.run).parameters
            if "model" not in inputs and "x" in inputs:
                del arguments["model"]
    return method.run(**arguments)
