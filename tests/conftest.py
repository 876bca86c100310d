import os

import numpy as np
import pytest
from hypothesis import HealthCheck, settings

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
# Nearly all of a test's time is compilation, which this halves.
os.environ.setdefault("XLA_FLAGS", "--xla_backend_optimization_level=0")

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def optimised():
    """An environment in which a child process gets fully optimised code, to train at length."""
    return os.environ | {"XLA_FLAGS": ""}


def pytest_runtest_setup(item):
    if item.get_closest_marker("tensorflow") and os.environ.get("KERAS_BACKEND") == "jax":
        pytest.skip("needs the TensorFlow back end")
