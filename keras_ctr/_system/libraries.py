"""TensorFlow, which a user of another backend may not have."""

import importlib
import importlib.util
from types import ModuleType


def has_tensorflow() -> bool:
    return importlib.util.find_spec("tensorflow") is not None


def require_tensorflow(purpose: str) -> None:
    if not has_tensorflow():
        raise ImportError(f"{purpose} needs TensorFlow, which is not installed.")


def tensorflow_for(purpose: str) -> ModuleType:
    require_tensorflow(purpose)
    return importlib.import_module("tensorflow")
