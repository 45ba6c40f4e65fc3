"""Exports are TensorFlow's graphs, and a process has one backend. So a child process writes them, from a file."""

import json
import os
import pickle
import subprocess
import sys
import tempfile
import warnings
from collections.abc import Callable, Iterable
from pathlib import Path

import cloudpickle
import keras

_CHILD = f"import sys, {__name__} as exports; exports.work_in(sys.argv[1])"
_JOB, _MODEL, _OUTCOME = "job.pickle", "model.keras", "outcome.pickle"


def on_tensorflow(write: Callable[[keras.Model], None], model: keras.Model, classes: Iterable[type]) -> None:
    """The child's error and its warnings are raised here. Classes that only a notebook has travel by their code."""
    config = json.dumps(keras.saving.serialize_keras_object(model))
    registered = {name: each for name, each in keras.saving.get_custom_objects().items() if json.dumps(name) in config}
    environment = {"KERAS_BACKEND": "tensorflow", "CUDA_VISIBLE_DEVICES": "", "PYTHONPATH": os.pathsep.join(sys.path)}
    with tempfile.TemporaryDirectory() as folder:
        model.save(Path(folder, _MODEL))
        Path(folder, _JOB).write_bytes(cloudpickle.dumps((write, registered, [type(model), *classes])))
        command = [sys.executable, "-P", "-c", _CHILD, folder]
        child = subprocess.run(command, env=os.environ | environment, capture_output=True, text=True, errors="replace")
        if child.returncode:
            raise OSError(
                f"The process that exports on TensorFlow ended with {child.returncode}: {child.stderr[-2000:]}"
            )
        error, warned = pickle.loads(Path(folder, _OUTCOME).read_bytes())
    for warning in warned:
        warnings.warn_explicit(warning, type(warning), __file__, 0)
    if error:
        raise error


def work_in(folder: str) -> None:
    """The child's part."""
    write, registered, _ = pickle.loads(Path(folder, _JOB).read_bytes())
    model, error = keras.saving.load_model(Path(folder, _MODEL), registered, compile=False), None
    with warnings.catch_warnings(record=True) as warned:
        try:
            write(model)
        except (ValueError, TypeError, OSError, ImportError) as refusal:
            error = refusal
    ours = [each.message for each in warned if each.category.__module__.startswith("keras_ctr")]
    Path(folder, _OUTCOME).write_bytes(pickle.dumps((error, ours)))
