"""The four registries: from names to configured plugins, and back."""

import difflib
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

import attrs

from tnframe.core.registry.discovery import (
    CONTRACT_VERSION,
    Component,
    Offer,
    PluginError,
    installed_offers,
)

if TYPE_CHECKING:
    from tnframe.core.registry.contracts import Analysis, Architecture, Featurization, Optimizer


class Registry[Plugin]:
    """The installed plugins of one kind."""

    def __init__(self, kind: str) -> None:
        self.kind = kind
        self._registered: dict[str, Offer] = {}

    def offers(self) -> list[Offer]:
        installed = [offer for offer in installed_offers() if offer.component.kind == self.kind]
        return installed + list(self._registered.values())

    def by_name(self) -> dict[str, Offer]:
        """What each name stands for. One that two packages claim comes as `package/name`."""
        claims = Counter(offer.component.name for offer in self.offers())
        named = {
            offer.component.name if claims[offer.component.name] == 1 else offer.full_name: offer
            for offer in self.offers()
        }
        return dict(sorted(named.items()))

    def names(self) -> list[str]:
        """Every name that `create` takes."""
        return list(self.by_name())

    def register(self, name: str, cls: type[Plugin], summary: str = "") -> None:
        """Offers a class from a script or notebook. Registering a name again replaces it."""
        self._check_class(cls, cls)
        component = Component(self.kind, name, cls, summary, CONTRACT_VERSION)
        self._registered[name] = Offer(component, "local", "")

    def unregister(self, name: str) -> None:
        """Undoes `register`, if it was called with this name."""
        self._registered.pop(name, None)

    def options(self, plugin: str | Plugin) -> list[str]:
        """The names of a plugin's options."""
        return list(_options(self._class_of(plugin)))

    def create(self, plugin: str | Plugin, /, **options: Any) -> Plugin:
        """Makes a plugin from its name, or a copy of a plugin object, with these options."""
        cls = self._class_of(plugin)
        known = _options(cls)
        for option in (option for option in options if option not in known):
            raise ValueError(
                f"The {self.kind} {plugin!r} has no option {option!r}.{_hint(option, known)} "
                f"Its options are: {', '.join(known) or 'none'}."
            )
        given = {} if isinstance(plugin, str) else {o: getattr(plugin, a) for o, a in known.items()}
        return cls(**given | options) if options or isinstance(plugin, str) else plugin

    def describe(self, plugin: Plugin) -> dict[str, Any]:
        """A plugin's name, package, version and every option, as plain data for `restore`.

        An option declared with `eq=False` is no part of the plugin's value, and is left out.
        """
        offer = self.name_of(plugin)
        fields = [field for field in attrs.fields(offer.load()) if field.init and field.eq]
        return {
            "name": offer.component.name,
            "package": offer.package,
            "version": offer.version,
            "options": {field.alias: _plain(getattr(plugin, field.name)) for field in fields},
        }

    def name_of(self, plugin: Plugin) -> Offer:
        """The offer that a plugin object's class stands under."""
        cls = type(plugin)
        for offer in self.offers():
            target = offer.component.target
            if target is cls or (
                str(target).endswith(f":{cls.__name__}") and _loads_as(offer, cls)
            ):
                return offer
        raise PluginError(
            f"A model is saved by its plugins' names, and the {self.kind} {cls.__name__} has none. "
            f"Give it one with its registry's `register(name, {cls.__name__})`."
        )

    def restore(self, record: Mapping[str, Any]) -> Plugin:
        name, package = record["name"], record["package"]
        claims = [offer for offer in self.offers() if offer.component.name == name]
        # A plugin may move, as from a notebook into a package. The saved probe checks the result.
        claims = [offer for offer in claims if offer.package == package] or claims
        if len(claims) != 1:
            raise PluginError(
                f"The model needs the {self.kind} {name!r}, which is not installed. "
                + (
                    "Call `register` for it before loading, as the program that saved it did."
                    if package == "local"
                    else f"Install the package {package} (it was saved with {record['version']})."
                )
            )
        options = {option: _frozen(value) for option, value in record["options"].items()}
        return self.create(claims[0].full_name, **options)

    def _class_of(self, plugin: str | Plugin) -> type[Any]:
        cls = self._find(plugin).load() if isinstance(plugin, str) else type(plugin)
        self._check_class(cls, plugin)
        return cls

    def _check_class(self, cls: Any, received: object) -> None:
        # The contracts import NumPy, which listing plugins must not wait for.
        from tnframe.core.registry import contracts

        base = getattr(contracts, self.kind.capitalize())
        if not (isinstance(cls, type) and issubclass(cls, base) and attrs.has(cls)):
            raise TypeError(
                f"Each {self.kind} is an instance of an attrs subclass of tnframe.{base.__name__}, "
                f"given by name or as an object. Received: {received!r}."
            )

    def _find(self, name: str) -> Offer:
        claims = [o for o in self.offers() if name in (o.component.name, o.full_name)]
        if not claims:
            raise PluginError(
                f"Unknown {self.kind} {name!r}.{_hint(name, self.names())} "
                f"Installed: {', '.join(self.names()) or 'none'}."
            )
        if len(claims) > 1:
            raise PluginError(
                f"Several packages offer the {self.kind} {name!r}. "
                f"Choose one of: {', '.join(offer.full_name for offer in claims)}."
            )
        return claims[0]


def _loads_as(offer: Offer, cls: type) -> bool:
    try:
        return offer.load() is cls
    except PluginError:
        return False


def _options(cls: type) -> dict[str, str]:
    """The attribute behind each option."""
    return {field.alias: field.name for field in attrs.fields(cls) if field.init}


def _hint(word: str, known: Iterable[str]) -> str:
    close = difflib.get_close_matches(word.lower(), list(known), n=1)
    return f" Did you mean {close[0]!r}?" if close else ""


def _plain(value: Any) -> Any:
    value = value.tolist() if hasattr(value, "tolist") else value
    return [_plain(item) for item in value] if isinstance(value, list | tuple) else value


def _frozen(value: Any) -> Any:
    return tuple(map(_frozen, value)) if isinstance(value, list | tuple) else value


architectures: "Registry[Architecture]" = Registry("architecture")
featurizations: "Registry[Featurization]" = Registry("featurization")
optimizers: "Registry[Optimizer]" = Registry("optimizer")
analyses: "Registry[Analysis]" = Registry("analysis")
