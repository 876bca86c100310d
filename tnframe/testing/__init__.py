"""Conformance checks for plugins, in the manner of scikit-learn's.

Each check takes a plugin object, and raises `AssertionError` with the rule that it breaks.
"""

from tnframe.testing.running import check_plugin, checks_for, parametrize_with_checks

__all__ = ["check_plugin", "checks_for", "parametrize_with_checks"]
