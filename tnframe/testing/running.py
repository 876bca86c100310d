"""Finds the checks for a plugin, and runs them."""

import functools
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import tnframe
from tnframe.testing import architectures, densities, featurizations, methods, values
from tnframe.testing.support import REGISTRIES, registry_of

type Check = Callable[[Any], None]
SHAPES = ((1,), (2, 3))


def checks_for(
    plugin: Any, shapes: Sequence[tuple[int, ...]] = SHAPES, **inputs: Any
) -> dict[str, Check]:
    """The checks of a plugin's kind, by name.

    Args:
        shapes: For an architecture, grids of features that it has to take. Keep them small.
        **inputs: For an analysis, what its `run` needs besides `model` and `x`.
    """
    checks: dict[str, Check] = {check.__name__: check for check in values.CHECKS}
    if isinstance(plugin, tnframe.Architecture):
        for shape in shapes:
            # Compiling is slow, so one shape has to do for training.
            for check in architectures.CHECKS[: None if shape == shapes[-1] else -1]:
                name = f"{check.__name__}-{'x'.join(map(str, shape))}"
                checks[name] = functools.partial(check, shape=tuple(shape))
    elif isinstance(plugin, tnframe.Featurization):
        checks |= {check.__name__: check for check in featurizations.CHECKS}
    elif isinstance(plugin, tnframe.trees.PositiveOptimizer | tnframe.trees.BornOptimizer):
        checks |= {check.__name__: check for check in densities.CHECKS}
    elif isinstance(plugin, tnframe.Optimizer):
        checks |= {check.__name__: check for check in methods.OPTIMIZER_CHECKS}
    else:
        registry_of(plugin)
        checks |= {c.__name__: functools.partial(c, **inputs) for c in methods.ANALYSIS_CHECKS}
    return checks


def check_plugin(plugin: Any, **options: Any) -> None:
    """Runs every check of `checks_for(plugin, **options)`, and raises on the first that fails."""
    for name, check in checks_for(plugin, **options).items():
        try:
            check(plugin)
        except Exception as error:
            raise AssertionError(f"{plugin!r} fails {name}: {error}") from error


def parametrize_with_checks(
    plugins: Iterable[Any] = (), *, package: str | None = None, **options: Any
) -> Any:
    """Gives a pytest function the arguments `plugin` and `check`, once for each check.

    Args:
        plugins: Plugin objects.
        package: An installed package, all of whose plugins are checked with their defaults.
        **options: As for `checks_for`.
    """
    import pytest

    plugins = [*plugins]
    for registry in REGISTRIES if package else ():
        offers = (offer for offer in registry.offers() if offer.package == package)
        plugins += [registry.create(offer.full_name) for offer in offers]
    if not plugins:
        raise ValueError(
            f"There is nothing to check. Give plugins, or install the package {package!r}."
        )
    cases = [
        pytest.param(plugin, check, id=f"{type(plugin).__name__}-{name}")
        for plugin in plugins
        for name, check in checks_for(plugin, **options).items()
    ]
    return pytest.mark.parametrize(("plugin", "check"), cases)
