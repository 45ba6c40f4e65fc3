"""A process has one backend, so the tests on JAX and on PyTorch run in processes of their own."""

import os
import site
from pathlib import Path

import pytest
from support import ROOT, python

pytestmark = [pytest.mark.slow, pytest.mark.tensorflow, pytest.mark.parametrize("backend", ["jax", "torch"])]

# Compiling takes most of JAX's time in tests. TensorFlow's XLA does not know the second flag, and would abort on it.
QUICKLY = {"XLA_FLAGS": "--xla_backend_optimization_level=0 --xla_cpu_use_fusion_emitters=false"}


def test_the_layers_the_optimizer_and_the_contract(backend):
    tests = ["tests/layers", "tests/optimizers", "tests/backends/contract.py"]
    environment = os.environ | QUICKLY | {"KERAS_BACKEND": backend}
    python("-m", "pytest", "--quiet", "--tb=short", "--disable-warnings", *tests, env=environment, cwd=ROOT)


def test_an_environment_without_tensorflow(backend, tmp_path):
    packages = tmp_path / "packages"
    packages.mkdir()
    for path in Path(site.getsitepackages()[0]).iterdir():
        if not path.name.startswith(("tensorflow", "tf2onnx")):
            (packages / path.name).symlink_to(path)
    environment = os.environ | QUICKLY | {"KERAS_BACKEND": backend, "PYTHONPATH": f"{ROOT}{os.pathsep}{packages}"}
    python("-S", ROOT / "tests" / "backends" / "without_tensorflow.py", env=environment, cwd=tmp_path)
