from . import layers
from .analysis import analyze
from .core.engine.arrays import Array, Namespace
from .core.engine.executor import contract
from .core.network.bridge import Wiring, placeholder
from .core.network.graph import Network, Node
from .core.network.planner import plan_contraction
from .core.network.rewrites import attach_data
from .core.registry.contracts import (
    TREE,
    Analysis,
    Architecture,
    Featurization,
    Optimizer,
    Requirement,
    Sites,
    positive_integer,
)
from .core.registry.discovery import Component, PluginError, hookimpl
from .core.registry.registries import (
    analyses,
    architectures,
    featurizations,
    optimizers,
)
from .layers.calibration import calibrate
from .layers.inspection import network_layers
from .layers.saving import load_model, save_model
from .training.dispatch import fit
from .training.job import Job

__all__ = [
    "TREE",
    "Analysis",
    "Architecture",
    "Array",
    "Component",
    "Featurization",
    "Job",
    "Namespace",
    "Network",
    "Node",
    "Optimizer",
    "PluginError",
    "Requirement",
    "Sites",
    "Wiring",
    "analyses",
    "analyze",
    "architectures",
    "attach_data",
    "calibrate",
    "contract",
    "featurizations",
    "fit",
    "hookimpl",
    "layers",
    "load_model",
    "network_layers",
    "optimizers",
    "placeholder",
    "plan_contraction",
    "positive_integer",
    "save_model",
]
