"""Two steps, of which the second needs the first, as a purchase needs a click."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import keras
import numpy as np
from keras import KerasTensor, ops
from scipy.special import expit

from keras_ctr.backend import tensors
from keras_ctr.data.moments import Moments
from keras_ctr.layers.heads import FunnelHeads
from keras_ctr.parsing.errors import BadValueError
from keras_ctr.tasks.multi import MultiTask


@dataclasses.dataclass(frozen=True)
class Funnel(MultiTask):
    """Both labels are learned over all rows. The second logit is that of the second step, given the first.

    That logit is validated and calibrated on the rows that took the first step, so the three outputs always agree.
    """

    def __post_init__(self) -> None:
        if list(self.kinds.values()) != ["binary", "binary"]:
            raise ValueError(f"A funnel takes two binary tasks, the earlier step first. Received: {self.kinds}")

    def __str__(self) -> str:
        return f"a funnel of {list(self.tasks)}"

    @property
    def conditional(self) -> str:
        first, second = self.tasks
        return f"{second}_given_{first}"

    @property
    def _rule(self) -> str:
        first, second = self.tasks
        return f"A row has {second!r} without {first!r}, but in a funnel the second step needs the first"

    def _check_chunk(self, labels: dict[str, np.ndarray]) -> None:
        super()._check_chunk(labels)
        first, second = self.targets(labels).T
        if (skipped := second > first).any():
            raise BadValueError(f"{self._rule}. Such rows: {np.count_nonzero(skipped):,}.", int(skipped.argmax()))

    def targets(self, labels: Mapping[str, np.ndarray]) -> np.ndarray:
        """Logs leave the second label empty where the first step was not taken, and that means 0."""
        targets = super().targets(labels)
        targets[(targets[:, 0] == 0) & np.isnan(targets[:, 1]), 1] = 0
        return targets

    def checked_targets(self, labels: Any) -> KerasTensor:
        first, second = ops.unstack(super().checked_targets(labels), axis=1)
        targets = ops.stack([first, ops.where(first == 0, 0.0, second)], axis=1)
        return tensors.asserted(targets, ops.logical_not(second > first), f"{self._rule}.")

    def counted(self, targets: np.ndarray) -> np.ndarray:
        counted = super().counted(targets)
        counted[:, 1] &= targets[:, 0] > 0
        return counted

    def head(self) -> keras.Layer:
        return FunnelHeads({name: task.head() for name, task in self.tasks.items()}, self.conditional)

    def start(self, head: keras.Layer, moments: Moments) -> None:
        first, both = moments.mean
        super().start(head, moments._replace(mean=np.array([first, min(both / first, 0.99)])))

    def predictions(self, logits: np.ndarray) -> np.ndarray:
        return np.cumprod(expit(logits), axis=1)

    def outputs(self, logits: np.ndarray) -> dict[str, np.ndarray]:
        return super().outputs(logits) | {self.conditional: expit(logits[:, 1])}
