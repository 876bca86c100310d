"""An example of a package that extends tnframe."""

import tnframe


@tnframe.hookimpl
def tnframe_components() -> list[tnframe.Component]:
    return [
        tnframe.Component(
            "architecture",
            "comb",
            "tnframe_example.comb:Comb",
            "A chain for each row, on a spine",
            contract=1,
        ),
        tnframe.Component(
            "featurization",
            "legendre",
            "tnframe_example.legendre:Legendre",
            "Orthonormal polynomials",
            contract=1,
        ),
        tnframe.Component(
            "optimizer",
            "steepest",
            "tnframe_example.steepest:Steepest",
            "One step down the gradient at each core in turn",
            contract=1,
        ),
        tnframe.Component(
            "analysis",
            "saliency",
            "tnframe_example.saliency:Saliency",
            "How far the outputs move with each feature",
            contract=1,
        ),
    ]
