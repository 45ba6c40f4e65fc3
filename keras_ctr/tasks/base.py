"""What a task must provide."""

from __future__ import annotations

from typing import Any, ClassVar

import keras
import numpy as np
import tensorflow as tf

from keras_ctr.data.rows import Rows
from keras_ctr.fields.arrays import Arrays
from keras_ctr.io.tables import Table


class Task:
    """A kind of label: its checks, the model's head and its link, the loss, the metrics and the calibration.

    A network gives a logit. The head adds a bias, holds the calibration, and turns the logit into a prediction.
    """

    output: ClassVar[str]  # the name of the exported prediction
    loss: ClassVar[str]

    def named(self, prediction: Any) -> dict[str, Any]:
        """What the head gives, by the names of the exports' outputs."""
        return {self.output: prediction}

    def check(self, table: Table) -> None:
        """Refuses a table whose labels do not suit the task."""
        raise NotImplementedError

    def targets(self, labels: np.ndarray) -> np.ndarray:
        """Checked labels as the float32 numbers that the loss takes."""
        raise NotImplementedError

    def checked_targets(self, labels: tf.Tensor) -> tf.Tensor:
        """`check` and `targets` for a batch of a user's dataset."""
        raise NotImplementedError

    def require_variety(self, mean: float, purpose: str = "Training") -> None:
        """Refuses targets with this mean if they have nothing to teach."""
        raise NotImplementedError

    def fewest_examples(self, rows: Rows) -> int:
        """How many rows the rarest outcome has."""
        raise NotImplementedError

    def class_weights(self, class_weight: Any, rows: Rows | None) -> dict[int, float]:
        """What a user passed as `class_weight`, by target. `rows` is `None` for a dataset."""
        raise NotImplementedError

    def weigh_classes(self, rows: Rows, class_weight: Any) -> Rows:
        raise NotImplementedError

    def head(self) -> keras.Layer:
        raise NotImplementedError

    def metrics(self) -> list[keras.Metric]:
        raise NotImplementedError

    def link(self, mean: Any) -> Any:
        """The logit at which the head predicts `mean`."""
        raise NotImplementedError

    def predictions(self, logits: np.ndarray) -> np.ndarray:
        """The inverse of `link`."""
        raise NotImplementedError

    def variance(self, mean: float) -> float:
        """Of targets with this mean, which is the size of the noise in a gradient."""
        raise NotImplementedError

    def losses(self, logits: np.ndarray, targets: np.ndarray) -> np.ndarray:
        """The loss of each row."""
        raise NotImplementedError

    def calibration(self, logits: np.ndarray, rows: Arrays) -> tuple[float, float, float]:
        """The slope and the shift of the logits that give the least loss on labelled `rows`, and that loss."""
        raise NotImplementedError
