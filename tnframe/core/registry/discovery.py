"""Finds the components that installed packages offer, without importing their classes."""

import functools
import importlib.metadata
import pkgutil
import warnings
from collections.abc import Iterable

import attrs
import pluggy

KINDS = ("architecture", "featurization", "optimizer", "analysis")

# Goes up when a change to the base classes or to the public names would break plugins.
CONTRACT_VERSION = 1

hookimpl = pluggy.HookimplMarker("tnframe")


class PluginError(ValueError):
    """A plugin is missing, ambiguous or broken."""


@attrs.frozen
class Component:
    """A class that a package offers under a name.

    Attributes:
        kind: "architecture", "featurization", "optimizer" or "analysis".
        name: What users call it.
        target: `"module:Class"`, imported on first use.
        summary: One line for `tnframe plugins`.
        contract: The `tnframe.CONTRACT_VERSION` that the class was written for, as a number.
    """

    kind: str = attrs.field(validator=attrs.validators.in_(KINDS))
    name: str = attrs.field(validator=attrs.validators.matches_re(r"[\w.-]+"))
    target: str | type
    summary: str = ""
    contract: int = 1


@attrs.frozen
class Offer:
    """A component and the package that it comes from."""

    component: Component
    package: str
    version: str

    @property
    def full_name(self) -> str:
        return f"{self.package}/{self.component.name}"

    @property
    def mismatch(self) -> str | None:
        """Why this tnframe cannot use the component, if it is for another contract."""
        if self.component.contract == CONTRACT_VERSION:
            return None
        older = "tnframe" if self.component.contract > CONTRACT_VERSION else self.package
        return (
            f"The {self.component.kind} {self.full_name!r} was written for version "
            f"{self.component.contract} of the plugin contract, and this tnframe has version "
            f"{CONTRACT_VERSION}. Update the package {older}."
        )

    def load(self) -> type:
        if self.mismatch:
            raise PluginError(self.mismatch)
        target = self.component.target
        try:
            return pkgutil.resolve_name(target) if isinstance(target, str) else target
        except Exception as error:
            raise PluginError(
                f"The {self.component.kind} {self.full_name!r} could not be imported ({error!r}). "
                f"Reinstall or update the package {self.package}."
            ) from error


class Hooks:
    @pluggy.HookspecMarker("tnframe")
    def tnframe_components(self) -> Iterable[Component]:
        """Returns the components that the plugin offers."""
        raise NotImplementedError


@functools.cache
def installed_offers() -> tuple[Offer, ...]:
    """Asks each entry point of the group `tnframe` on its own, so that a broken one harms none."""
    offers: list[Offer] = []
    for entry in importlib.metadata.entry_points(group="tnframe"):
        package, version = (entry.dist.name, entry.dist.version) if entry.dist else (entry.name, "")
        try:
            offers += [Offer(component, package, version) for component in _ask(entry.load())]
        except Exception as error:
            warnings.warn(f"Skipped the broken tnframe plugin {package}: {error!r}", stacklevel=2)
    return tuple(offers)


def _ask(plugin: object) -> list[Component]:
    manager = pluggy.PluginManager("tnframe")
    manager.add_hookspecs(Hooks)
    manager.register(plugin)
    manager.check_pending()
    answers = manager.hook.tnframe_components()
    if not answers:
        raise PluginError("it has no function tnframe_components marked with @tnframe.hookimpl")
    components = [component for answer in answers for component in answer]
    if not all(isinstance(component, Component) for component in components):
        raise PluginError("tnframe_components must return tnframe.Component records")
    return components
