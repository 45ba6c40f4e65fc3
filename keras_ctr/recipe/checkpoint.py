"""The state of a job on disk. Each file is replaced whole, so a job can be killed at any moment."""

import hashlib
import json
import os
import shutil
import zipfile
from typing import Any, Self

import keras
import numpy as np

from keras_ctr._system import atomic
from keras_ctr.backend import cluster
from keras_ctr.models import CTRModel

Weights = dict[str, list[np.ndarray]]
_NUMBERED = ("name", "shared_object_id")  # by how many layers and objects the process has made


class Checkpoint:
    """A folder with one file for each trial. Without a folder it keeps nothing. Only the chief writes."""

    def __init__(self, folder: str | os.PathLike[str] | None) -> None:
        self.folder, self.strategy = None if folder is None else atomic.local(folder), cluster.current()
        self.writes = self.folder is not None and cluster.is_chief(self.strategy)

    def seed(self, fresh: int) -> int:
        """The seed of the job that is being resumed, or else the chief's `fresh` one."""
        job = self._read("job")
        return int(cluster.gather(self.strategy, [job[0]["seed"] if job else fresh])[0, 0])

    def for_update(self, model: CTRModel) -> Self:
        """Each update is a job of its own, named after the model that it starts from."""
        if self.folder is None:
            return self
        hashed = hashlib.sha256()
        for weights in model.get_weights():
            hashed.update(weights.tobytes())
        return self.within(f"update of {hashed.hexdigest()[:12]}, {model.encoder.rows_} rows")

    def within(self, name: str) -> Self:
        """For a part of the job, in a subfolder."""
        return type(self)(self.folder and self.folder / name)

    def claim(self, job: dict[str, Any]) -> None:
        """Refuses a folder that holds another job's state."""
        found = self._read("job")
        if found is None:
            self.save("job", job, {})
        elif different := [key for key in job if found[0].get(key) != job[key]]:
            raise ValueError(
                f"The checkpoint {self.folder} belongs to a job that differs in its {', '.join(different)}. "
                "Remove the folder, or name another."
            )
        for draft in self.folder.glob(".*.npz.*.partial") if self.folder and self.writes else ():
            shutil.rmtree(draft)

    def save(self, name: str, facts: dict[str, Any], weights: Weights) -> None:
        if self.folder and self.writes:
            arrays: dict[str, Any] = {f"{key}_{n}": a for key, group in weights.items() for n, a in enumerate(group)}
            index = json.dumps([facts, {key: len(group) for key, group in weights.items()}])
            with atomic.replacing(self.folder / f"{name}.npz") as draft:
                np.savez(draft, index=index, **arrays)

    def load(self, name: str) -> tuple[dict[str, Any], Weights] | None:
        found = self._read(name)
        if self.folder and not cluster.agree(self.strategy, json.dumps(found and found[0])):
            raise ValueError(f"The workers see different files in {self.folder}. It must be a folder that they share.")
        return found

    def _read(self, name: str) -> tuple[dict[str, Any], Weights] | None:
        if self.folder is None or not (path := self.folder / f"{name}.npz").exists():
            return None
        try:
            with np.load(path) as file:
                facts, counts = json.loads(str(file["index"]))
                return facts, {key: [file[f"{key}_{n}"] for n in range(count)] for key, count in counts.items()}
        except (zipfile.BadZipFile, ValueError, KeyError, EOFError) as error:
            raise ValueError(f"{path} is damaged ({error}). Remove it to repeat that part of the job.") from None


def digest_of(model: CTRModel) -> str:
    """A digest of its class, arguments, layers and optimizer, whatever function made it."""
    left_out = ("encoder", "name", "seen", "is_validated_at_random", "origin", "replay")
    config = {key: value for key, value in model.get_config().items() if key not in left_out}
    config["arguments"] |= config.pop("suggested")
    layers = [(type(layer).__name__, [weight.shape for weight in layer.weights]) for layer in model.layers]
    described = [type(model).__qualname__, config, layers, keras.saving.serialize_keras_object(model.optimizer)]
    plain = json.loads(json.dumps(described, default=repr, sort_keys=True))
    return hashlib.sha256(_text(plain).encode()).hexdigest()


def _text(data: Any) -> str:
    """As `json.dumps`, with a gap for each numbered entry. Checkpoints on disk hold the digest of just this form."""
    if isinstance(data, list):
        return f"[{', '.join(map(_text, data))}]"
    if isinstance(data, dict):
        entries = ("" if key in _NUMBERED else f"{json.dumps(key)}: {_text(value)}" for key, value in data.items())
        return f"{{{', '.join(entries)}}}"
    return json.dumps(data)
