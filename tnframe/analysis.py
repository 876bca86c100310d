"""`tnframe.analyze`."""

from typing import Any

from tnframe.core.registry.contracts import Analysis
from tnframe.core.registry.registries import analyses


def analyze(analysis: str | Analysis, /, **arguments: Any) -> Any:
    """Runs an analysis. Arguments that are its options configure it, and the others are inputs.

    Returns:
        A result with `.values`, `.to_frame()` and `.plot()`.
    """
    options = {
        name: arguments.pop(name) for name in analyses.options(analysis) if name in arguments
    }
    method = analyses.create(analysis, **options)
    if "model" in arguments:
        # Analyses of data or of sizes alone should not wait for Keras.
        from tnframe.layers.inspection import network_layers

        method.check({layer.name: layer.network for layer in network_layers(arguments["model"])})
    return method.run(**arguments)
