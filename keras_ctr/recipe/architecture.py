"""The user's model, with the recipe's settings wherever the user gave none."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping
from typing import Any

from keras_ctr.encoder import FieldEncoder
from keras_ctr.models import FNN, CTRModel
from keras_ctr.optimizers import RowAdam
from keras_ctr.recipe import defaults
from keras_ctr.regularization import L2


class Architecture:
    """Makes the user's model. `params` win over every choice of ours."""

    def __init__(self, make: Callable[..., CTRModel], params: Mapping[str, Any]) -> None:
        self.make, self.params = make, params
        self.is_class = isinstance(make, type) and issubclass(make, CTRModel)
        self._takes = set(inspect.signature(make).parameters) if self.is_class else set()
        self.is_shallow = self.is_class and "hidden_units" not in self._takes  # as FM and its variants are

    def __call__(self, encoder: FieldEncoder, unknown_rates: list[float]) -> CTRModel:
        ours = {"unknown_rate": unknown_rates} | self._settings(encoder) if self.is_class else {}
        model = self.make(encoder, **ours | dict(self.params))
        if not isinstance(model, CTRModel):
            raise TypeError(f"`model` must make a kc.models.CTRModel from an encoder, but made {type(model).__name__}.")
        if self.is_class and not self.is_shallow:
            model.compile(RowAdam(model.default_learning_rate, kernel_decay=defaults.WEIGHT_DECAY))
        return model

    def _settings(self, encoder: FieldEncoder) -> dict[str, Any]:
        if self.is_shallow:
            return {}
        settings: dict[str, Any] = {"embedding_dropout": defaults.EMBEDDING_DROPOUT}
        if "dropout" in self._takes:
            settings["dropout"] = defaults.DROPOUT
        if self.make is FNN:
            rate = min(defaults.RATE_TIMES_FIELDS / len(encoder.table_fields), defaults.HIGHEST_RATE)
            settings |= defaults.FNN | {"learning_rate": rate}
        return settings

    def penalty(self, fm: L2, rows: int, given: bool) -> L2:
        """The model's L2, from the FM's. `given` says that the user chose that."""
        if not self.is_shallow:
            prior = [max(strength, 3 / rows) if given else defaults.NETWORK_PRIOR / rows for strength in fm[:2]]
            fm = L2(*prior, defaults.NETWORK_FREQUENCY_SHARE * fm.frequency)  # type: ignore[call-arg]
        return fm.overridden(*(self.params.get(name) for name in ("linear_l2", "l2", "frequency_l2")))
