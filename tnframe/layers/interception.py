"""The switch that lets a model run on a few rows without compiling its layers."""

from collections.abc import Callable
from contextvars import ContextVar
from typing import Any

from tnframe.core.engine.arrays import Array

# While set, layers that hold a network hand their vectors to this function and return its answer.
INTERCEPT: ContextVar[Callable[[Any, Array], Array] | None] = ContextVar("intercept", default=None)
