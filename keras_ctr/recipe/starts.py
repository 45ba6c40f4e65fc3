"""The ways to start a network from an FM, and the settings of each. docs/starts.md gives the reasons."""

from __future__ import annotations

import inspect
import math
from collections.abc import Callable, Iterator, Mapping
from typing import Any, Literal, NamedTuple

from keras_ctr.encoder import FieldEncoder
from keras_ctr.models import FNN, CTRModel
from keras_ctr.regularization import L2

Form = Literal["plain", "dropout", "normalized"]

RATE_DECAY: dict[Form, float] = {"plain": 1.0, "dropout": 0.85, "normalized": 0.9}  # from one round to the next


class Start(NamedTuple):
    """One way to train the network."""

    scale: float  # of the FM's copy; 0 is a random start
    distillation: float  # the share of each label that the FM's prediction replaces
    form: Form = "plain"

    @property
    def name(self) -> str:
        return f"network, scale {self.scale:.2g}, distillation {self.distillation:.2g}, {self.form}"

    def overridden(self, scale: float | None, distillation: float | None) -> Start:
        """With the user's values in place of ours. A random start gets nothing from the FM unless they say so."""
        if distillation is None:
            distillation = 0.0 if scale == 0 else self.distillation
        return Start(self.scale if scale is None else scale, distillation, self.form)


class Architecture:
    """Makes the user's model in each form. `params` win over every choice of ours."""

    def __init__(self, make: Callable[..., CTRModel], params: Mapping[str, Any], encoder: FieldEncoder) -> None:
        self.make, self.params, self.encoder = make, params, encoder
        self.is_class = isinstance(make, type) and issubclass(make, CTRModel)
        takes = set(inspect.signature(make).parameters) if self.is_class else set()
        self._shallow = self.is_class and "hidden_units" not in takes  # as FM and its variants are
        self._open = set() if self._shallow else takes - set(params)  # the arguments that a form may set
        self._size = max(encoder.rows_ / 100_000, 1)  # beyond that many rows, the normalized form is held back less

    def __call__(self, unknown_rates: list[float], form: Form = "plain") -> CTRModel:
        ours = {"unknown_rate": unknown_rates} | self._settings(form) if self.is_class else {}
        model = self.make(self.encoder, **ours | dict(self.params))
        if not isinstance(model, CTRModel):
            raise TypeError(f"`model` must make a kc.models.CTRModel from an encoder, but made {type(model).__name__}.")
        return model

    def _settings(self, form: Form) -> dict[str, Any]:
        if self._shallow:
            return {}
        settings: dict[str, Any] = {"embedding_dropout": 0.15 if form == "plain" else 0.0}
        if self.make is FNN:
            activation = "relu" if form == "dropout" else "silu"
            settings |= {"hidden_units": (256, 128), "activation": activation, "learning_rate": 4e-3}
        if form != "plain" and "dropout" in self._open:
            settings |= {"dropout": 0.3 if form == "dropout" else 0.2}
        if form == "normalized":
            settings |= {"batch_norm": True, "learning_rate": 1e-3 * min(math.sqrt(self._size), 2)}
        return settings

    def starts(self, gain: Callable[[], float]) -> Iterator[Start]:
        """`gain` is the share of the FM's loss that the best network so far has surely taken off."""
        yield Start(1.0, 0.3)
        if gain() < 0.002:  # the copy may have brought the FM's noise along
            yield Start(0.1, 0.7, "dropout" if "dropout" in self._open else "plain")
        if "batch_norm" in self._open:
            distillation = 0.25 / math.sqrt(self._size) if gain() < 0.01 else 0.0
            yield Start(min(0.03 * self._size**0.75, 1.0), distillation, "normalized")
        elif gain() >= 0.01:  # the FM's predictions may hold the network back
            yield Start(1.0, 0.0)

    def network_penalty(self, fm: L2, form: Form) -> L2:
        """Batch normalization undoes shrinking, so it needs a far stronger L2. Other networks need a narrower prior
        than an FM's widest, and their dropout does some of the work of L2 by frequency."""
        if self._shallow:
            return self.penalty(fm)
        if form == "normalized":
            return self.penalty(L2(0.025, 0.025, 0).times(self._size**-1.5))
        least = 3 / self.encoder.rows_
        return self.penalty(L2(max(fm.linear, least), max(fm.vector, least), 0.7 * fm.frequency))

    def penalty(self, found: L2) -> L2:
        return found.overridden(*(self.params.get(name) for name in ("linear_l2", "l2", "frequency_l2")))
