"""Checks for every kind of plugin."""

import json
from typing import Any

import attrs

from tnframe.testing.support import named, require


def check_is_frozen_value(plugin: Any) -> None:
    rule = "A plugin's class must be decorated with @attrs.frozen, and its options hashable."
    require("__attrs_attrs__" in vars(type(plugin)), rule)
    try:
        copy = attrs.evolve(plugin)
        require(copy == plugin and hash(copy) == hash(plugin), rule)
    except TypeError as error:
        raise AssertionError(f"{rule} ({error})") from error


def check_options_survive_saving(plugin: Any) -> None:
    rule = "Options must be numbers, strings, None or tuples of those, and come back equal."
    with named(plugin) as registry:
        try:
            text = json.dumps(registry.describe(plugin))
        except TypeError as error:
            raise AssertionError(f"{rule} ({error})") from error
        require(registry.restore(json.loads(text)) == plugin, rule)


CHECKS = (check_is_frozen_value, check_options_survive_saving)
