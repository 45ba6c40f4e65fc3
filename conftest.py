"""Settings for the tests and for the examples in docstrings."""

import os

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
if "PYTEST_XDIST_WORKER" in os.environ:  # the workers already fill the cores
    os.environ.update(TF_NUM_INTRAOP_THREADS="1", OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")

import hypothesis
import keras
import pytest

hypothesis.settings.register_profile("quick", derandomize=True, deadline=None, max_examples=30, database=None)
hypothesis.settings.load_profile("quick")


@pytest.fixture(autouse=True)
def seeded():
    keras.utils.set_random_seed(0)
