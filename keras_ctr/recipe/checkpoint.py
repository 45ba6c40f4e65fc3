"""The state of a job on disk. Each file is replaced whole, so a job can be killed at any moment."""

from __future__ import annotations

import json
import os
import shutil
import zipfile
from typing import Any

import numpy as np

from keras_ctr._system import atomic
from keras_ctr.backend import cluster

Weights = dict[str, list[np.ndarray]]


class Checkpoint:
    """A folder with one file for each trial. Without a folder it keeps nothing. Only the chief writes."""

    def __init__(self, folder: str | os.PathLike[str] | None) -> None:
        self.folder, self.strategy = None if folder is None else atomic.local(folder), cluster.current()
        self.writes = self.folder is not None and cluster.is_chief(self.strategy)

    def seed(self, fresh: int) -> int:
        """The seed of the job that is being resumed, or else the chief's `fresh` one."""
        job = self._read("job")
        return int(cluster.gather(self.strategy, [job[0]["seed"] if job else fresh])[0, 0])

    def within(self, name: str) -> Checkpoint:
        """For a further job that follows this one."""
        return Checkpoint(self.folder and self.folder / name)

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
