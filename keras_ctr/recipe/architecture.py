"""The user's model, with the recipe's settings wherever the user gave none."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping
from typing import Any

from keras_ctr.encoder import FieldEncoder
from keras_ctr.models import FNN, CTRModel
from keras_ctr.models.multi_task import MultiTaskModel
from keras_ctr.optimizers import RowAdam
from keras_ctr.recipe import defaults
from keras_ctr.regularization import L2
from keras_ctr.tasks import Task


class Architecture:
    """Makes the user's model for `encoder`. `params` win over every choice of ours. A row counts as `trials`."""

    def __init__(
        self, make: Callable[..., CTRModel], params: Mapping[str, Any], encoder: FieldEncoder, task: Task, trials: float
    ) -> None:
        self.make, self.params, self.encoder, self.task, self.trials = make, params, encoder, task, trials
        self.is_mlp = make is FNN or (isinstance(make, type) and issubclass(make, MultiTaskModel))
        self.is_class = isinstance(make, type) and issubclass(make, CTRModel)
        self._takes = set(inspect.signature(make).parameters) if self.is_class else set()
        self.is_shallow = self.is_class and "hidden_units" not in self._takes  # as FM and its variants are
        is_large = encoder.rows_ >= defaults.LARGE_TABLE
        self.is_normalized = is_large and "batch_norm" in self._takes and "batch_norm" not in params

    def __call__(self, unknown_rates: list[float]) -> CTRModel:
        ours = {"unknown_rate": unknown_rates} | self._settings() if self.is_class else {}
        model = self.make(self.encoder, **ours | dict(self.params))
        if not isinstance(model, CTRModel):
            raise TypeError(f"`model` must make a kc.models.CTRModel from an encoder, but made {type(model).__name__}.")
        if str(model.task) != str(self.task):
            raise ValueError(
                f"`model` made {model.name!r} for the task {model.task}, but the estimator's is {self.task}. "
                "Give the model the same `task=` or `tasks=`."
            )
        if self.is_class and not (self.is_shallow or self.is_normalized):
            model.compile(RowAdam(model.default_learning_rate, kernel_decay=defaults.WEIGHT_DECAY))
        return model

    def _settings(self) -> dict[str, Any]:
        if self.is_shallow:
            return {}
        settings: dict[str, Any] = {"dropout": defaults.DROPOUT, "embedding_dropout": defaults.EMBEDDING_DROPOUT}
        if self.make is FNN:
            settings |= defaults.FNN
        if self.is_mlp:
            rate = defaults.RATE_TIMES_FIELDS / len(self.encoder.table_fields)
            settings["learning_rate"] = min(rate, defaults.HIGHEST_RATE)
        if self.is_normalized:
            settings |= defaults.NORMALIZED | {"learning_rate": defaults.NORMALIZED_RATE}
        return {name: value for name, value in settings.items() if name != "dropout" or name in self._takes}

    @property
    def rate_decay(self) -> float:
        """The other models start at rates that need none."""
        return defaults.RATE_DECAY if self.is_mlp or self.is_normalized else 1.0

    @property
    def has_narrow_prior(self) -> bool:
        """Whether `penalty` gives the vectors `NETWORK_PRIOR`, unless the user chose the FM's L2."""
        return not (self.is_shallow or self.is_normalized or "l2" in self.params)

    def penalty(self, fm: L2, given: bool) -> L2:
        """The model's L2, from the FM's. `given` says that the user chose that."""
        rows, frequency = self.trials * self.encoder.rows_, defaults.NETWORK_FREQUENCY_SHARE * fm.frequency
        if self.is_shallow:
            ours = fm
        elif self.is_normalized:
            ours = L2(defaults.NORMALIZED_PRIOR / rows, defaults.NORMALIZED_PRIOR / rows, 0.0)
        elif given:
            ours = fm._replace(frequency=frequency)
        else:
            ours = L2(defaults.NETWORK_PRIOR / rows, defaults.NETWORK_PRIOR / rows, frequency)
        return ours.overridden(*(self.params.get(name) for name in ("linear_l2", "l2", "frequency_l2")))
