"""The call that made a model, recorded so that a subclass saves and loads with no `get_config` of its own."""

from __future__ import annotations

import dataclasses
import inspect
from collections.abc import Mapping, Sequence
from typing import Any

import keras

# What `CTRModel` settles itself. It is saved apart from the call, since a subclass may have changed it on the way.
SETTINGS = ("unknown_rate", "embedding_dropout", "linear_l2", "l2", "frequency_l2")


@dataclasses.dataclass
class Arguments:
    """A constructor's arguments after the encoder, as the caller gave them, and what the base class made of them."""

    positional: list[Any]
    named: dict[str, Any]
    settings: dict[str, Any] = dataclasses.field(default_factory=dict)

    @classmethod
    def of_call(cls, model_class: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Arguments:
        """Defaults are recorded too: a saved model must not change when a later release tunes them."""
        _, encoder, *parameters = inspect.signature(model_class.__init__).parameters.values()
        positional = list(args[1:])
        named = {name: value for name, value in kwargs.items() if name not in (encoder.name, "encoder")}
        only_by_name = all(p.kind not in (p.VAR_POSITIONAL, p.POSITIONAL_ONLY) for p in (encoder, *parameters))
        by_position = [p.name for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
        given = dict(zip(by_position, positional, strict=False))
        defaults = {p.name: p.default for p in parameters if p.default is not p.empty and p.name not in given}
        if only_by_name:
            positional, named = [], given | named
        # The constructor may change a list in place, so the containers are copied.
        return cls(*keras.tree.map_structure(lambda leaf: leaf, [positional, defaults | named]))

    def get_config(self) -> dict[str, Any]:
        serialize = keras.saving.serialize_keras_object
        return {
            "positional": [serialize(value) for value in self.positional],
            "arguments": {name: serialize(value) for name, value in self.named.items()},
            "settings": dict(self.settings),
        }

    @classmethod
    def from_config(cls, model_class: Any, config: Mapping[str, Any]) -> Arguments:
        deserialize = keras.saving.deserialize_keras_object
        named = {name: deserialize(value) for name, value in config["arguments"].items()}
        if "settings" in config:
            return cls([deserialize(value) for value in config["positional"]], named, dict(config["settings"]))
        # Release 1 mixed the settings into the arguments, and kept a `**kwargs` that had another name.
        parameters = inspect.signature(model_class.__init__).parameters
        left_out = {name for name in SETTINGS if name not in parameters}
        left_out |= {p.name for p in parameters.values() if p.kind is p.VAR_KEYWORD}
        settings = {name: named[name] for name in SETTINGS} | {"follows_labels": False}
        return cls([], {name: value for name, value in named.items() if name not in left_out}, settings)
