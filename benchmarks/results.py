"""Finished runs, one file each, so that a benchmark can be stopped and resumed, or shared by several processes."""

import json
from pathlib import Path

import keras

from keras_ctr._system import atomic

FOLDER = Path("out", "benchmarks", keras.backend.backend())


def cached(name, run):
    """What `run()` returns, from an earlier call if there was one. Remove `out/benchmarks` to start anew."""
    path = FOLDER / f"{name}.json"
    if not path.exists():
        result = run()
        with atomic.replacing(path) as draft:
            draft.write_text(json.dumps(result))
        print(name, {key: value for key, value in result.items() if not isinstance(value, list)}, flush=True)
    return json.loads(path.read_text())
