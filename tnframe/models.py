"""Ready Keras models made of tnframe's layers."""

from collections.abc import Sequence
from typing import Any

import keras

from tnframe import layers


def LoTeNet(  # noqa: N802
    input_shape: Sequence[int],
    units: int,
    *,
    patches: Sequence[int] = (4, 4),
    width: int = 8,
    architecture: str = "mps",
    shared: bool = False,
    seed: int | None = None,
    **options: Any,
) -> keras.Sequential:
    """The locally orderless tensor network of Selvan and Dam (2020), for large images.

    Each stage turns every patch into one site with `width` channels, and normalises those over the
    batch. A last network takes all the sites that remain, and gives raw scores.

    Args:
        input_shape: `(rows, columns)` or `(rows, columns, channels)`. A volume needs its channels.
        patches: The side of the patches in each stage.
        shared: Whether the patches of a stage have the same weights.
        **options: For every network, such as `bond_dim`, which is 5 here by default.
    """
    options = {"bond_dim": 5, **options}
    stack = [keras.Input(tuple(input_shape))]
    stack.append(layers.Featurize(channel_axis=-1 if len(input_shape) > 2 else None))
    seeds = [None if seed is None else seed + stage for stage in range(len(patches) + 1)]
    for patch, own in zip(patches, seeds, strict=False):
        stack += [
            layers.Patchwise(architecture, width, patch=patch, shared=shared, seed=own, **options),
            # A new network's outputs vary little, and the default epsilon would hide that.
            keras.layers.BatchNormalization(momentum=0.9, epsilon=1e-6),
            keras.layers.Rescaling(0.125, 0.5),
            layers.Featurize(channel_axis=-1),
        ]
    last = layers.TensorNetwork(architecture, units, seed=seeds[-1], **options)
    return keras.Sequential([*stack, last], name="lotenet")
