"""Settings for the tests and for the examples in docstrings."""

import gc
import os

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")

import hypothesis
import keras
import pytest

# Tracing makes millions of objects, which the collector would otherwise walk again and again.
gc.set_threshold(100_000)

hypothesis.settings.register_profile("quick", derandomize=True, deadline=None, max_examples=30, database=None)
hypothesis.settings.load_profile("quick")


@pytest.fixture(autouse=True)
def seeded():
    keras.utils.set_random_seed(0)
