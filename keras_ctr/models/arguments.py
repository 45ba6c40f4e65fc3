"""The call that made a model.

It is recorded, so that a subclass saves and loads with no `get_config` of its own. An estimator can also suggest values
for the arguments that it leaves out, whichever function or subclass makes the call.
"""

import contextlib
import contextvars
import dataclasses
import functools
import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, Self, TypeVar, cast

import keras

from keras_ctr._legacy import formats as legacy
from keras_ctr.models.families import Family

Constructor = TypeVar("Constructor", bound=Callable[..., None])
Suggest = Callable[[Family, Mapping[str, Any]], Mapping[str, Any]]  # values for a model, from those that it was given

_SUGGEST = contextvars.ContextVar[Suggest | None]("suggest", default=None)


@dataclasses.dataclass
class Arguments:
    """A constructor's arguments after the encoder, as the caller gave them, and what became of them.

    Attributes:
        positional: Those that cannot be named.
        named: The others.
        settings: What `CTRModel` settles itself, since a subclass may have changed it on the way.
        suggested: The suggestions that were taken.
        given: The optional arguments that a caller chose, also if that was a subclass.
        suggest: Where further suggestions come from. A model that is made from a config takes none.
        optimizer: The one that the model came compiled with.
    """

    positional: list[Any]
    named: dict[str, Any]
    settings: dict[str, Any] = dataclasses.field(default_factory=dict)
    suggested: dict[str, Any] = dataclasses.field(default_factory=dict)
    given: dict[str, Any] = dataclasses.field(default_factory=dict)
    suggest: Suggest | None = None
    optimizer: keras.optimizers.Optimizer | None = None

    @classmethod
    def of_call(cls, model_class: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Self:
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
        positional, named = keras.tree.map_structure(lambda leaf: leaf, [positional, defaults | named])
        return cls(positional, named, suggest=_SUGGEST.get())

    def get_config(self) -> dict[str, Any]:
        serialize = keras.saving.serialize_keras_object
        return {
            "positional": [serialize(value) for value in self.positional],
            "arguments": {name: serialize(value) for name, value in self.named.items()},
            "suggested": {name: serialize(value) for name, value in self.suggested.items()},
            "settings": dict(self.settings),
        }

    @classmethod
    def from_config(cls, model_class: type, config: Mapping[str, Any]) -> Self:
        deserialize = keras.saving.deserialize_keras_object
        config = legacy.upgraded_arguments(model_class, config)
        return cls(
            [deserialize(value) for value in config["positional"]],
            {name: deserialize(value) for name, value in config["arguments"].items()},
            dict(config["settings"]),
            {name: deserialize(value) for name, value in config["suggested"].items()},
        )


@contextlib.contextmanager
def suggesting(suggest: Suggest) -> Iterator[None]:
    """Models that are made in this block take what `suggest` returns in place of their defaults."""
    token = _SUGGEST.set(suggest)
    try:
        yield
    finally:
        _SUGGEST.reset(token)


def taking_suggestions(constructor: Constructor, inherited: Sequence[Callable[..., None]] = ()) -> Constructor:
    """Lets suggestions replace the defaults of a model's constructor.

    An argument that one of the `inherited` constructors also has is left to that one, so what a subclass passes on
    counts as given.
    """
    signature = inspect.signature(constructor)
    theirs = {name for other in inherited for name in inspect.signature(other).parameters}
    defaults = {p.name: p.default for p in signature.parameters.values() if p.default is not p.empty}
    defaults = {name: default for name, default in defaults.items() if name not in theirs}

    @functools.wraps(constructor)
    def construct(model: Any, /, *args: Any, **kwargs: Any) -> None:
        call, record = signature.bind(model, *args, **kwargs), model._arguments
        for name, value in call.arguments.items():
            if name in defaults and not (value is None and defaults[name] is None):
                record.given[name] = value
        suggestions = record.suggest(model.family, record.given) if record.suggest else record.suggested
        taken = {name: value for name, value in suggestions.items() if name in defaults}
        record.suggested |= taken
        if type(model).__init__ is construct:
            record.named |= taken
        call.apply_defaults()
        call.arguments |= taken
        constructor(*call.args, **call.kwargs)

    construct.__signature__ = signature  # type: ignore[attr-defined]  # Keras reads it without unwrapping
    return cast(Constructor, construct)
