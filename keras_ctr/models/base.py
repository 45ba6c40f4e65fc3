"""The base class of the zoo."""

from __future__ import annotations

import inspect
import os
from collections.abc import Callable, Sequence
from typing import Any

import keras
import numpy as np
import scipy.special

from keras_ctr import atomic, distribute, labels, memory, onnx_export, serving
from keras_ctr.encoder import FieldEncoder
from keras_ctr.layers.click_probability import ClickProbability
from keras_ctr.layers.dropout import Dropout
from keras_ctr.layers.field_embedding import FieldEmbedding, embedding_of
from keras_ctr.layers.layout import Layout
from keras_ctr.models.trainer import Trainer
from keras_ctr.quiet import quietly
from keras_ctr.regularization import L2


class CTRModel(Trainer):
    """A compiled functional model that carries its encoder, so that it takes raw tables and exports itself.

    An architecture subclasses it, and passes the function that turns `(w, v)` into a logit. The arguments of the
    subclass are recorded, so it saves and loads with no more code.

    Args:
        encoder: A fitted `FieldEncoder`. The model keeps a copy, as `model.encoder`.
        logit: From `FieldEmbedding`'s symbolic outputs to `(B, 1)`. The model adds the bias and the sigmoid.
        embedding_dim: K, the length of each value's vector.
        field_bias: Whether each value has a weight `w`.
        field_aware: Whether each value has one vector for each field, side by side.
        return_histories: As in `FieldEmbedding`.
        learning_rate: Of the optimizer that the model comes compiled with.
        l2: Adds `l2 · |v|²` to the mean loss, for every row of the table.
        frequency_l2: Adds `frequency_l2 · f · |v|²` for a row that a share `f` of the examples use.
        linear_l2: Adds `linear_l2 · w²` for every row. By default, all three follow the data.
        embedding_dropout: The dropout rate of the vectors.
        unknown_rate: As in `FieldEmbedding`.
        stddev: As in `FieldEmbedding`.
    """

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        keras.saving.register_keras_serializable(cls.__module__.split(".")[0])(cls)

    def __new__(cls, *args: Any, **kwargs: Any) -> Any:
        model = super().__new__(cls)
        # Defaults are recorded too: a saved model must not change when a later release tunes them.
        call = inspect.signature(cls.__init__).bind_partial(model, *args, **kwargs)
        call.apply_defaults()
        arguments = dict(list(call.arguments.items())[2:]) | kwargs
        for name in ("kwargs", "encoder"):
            arguments.pop(name, None)
        object.__setattr__(model, "_arguments", arguments)
        return model

    def __init__(
        self,
        encoder: FieldEncoder,
        logit: Callable[..., keras.KerasTensor],
        embedding_dim: int,
        *,
        field_bias: bool = True,
        field_aware: bool = False,
        return_histories: bool = False,
        learning_rate: float | None = None,
        l2: float | None = None,
        frequency_l2: float | None = None,
        linear_l2: float | None = None,
        embedding_dropout: float = 0.0,
        unknown_rate: float | Sequence[float] = 0.01,
        stddev: float = 0.01,
        name: str | None = None,
        trainable: bool = True,
    ) -> None:
        if not isinstance(encoder, FieldEncoder):
            raise TypeError(f"`encoder` must be a fitted kc.FieldEncoder. Received: {type(encoder).__name__}")
        encoder = encoder.copy()
        inputs = Layout.of(encoder).inputs()
        vectors = len(encoder.fields_) if field_aware else 1
        # Outside training such a field is always unknown, so that row needs more examples than other fields'.
        withheld = np.array([field not in encoder.served_fields for field in encoder.fields_])
        if withheld.any():
            unknown_rate = np.maximum(unknown_rate, 0.1 * withheld).tolist()
        embedding = FieldEmbedding(encoder, vectors * embedding_dim, field_bias, unknown_rate, stddev, return_histories)
        w, v, *histories = embedding(inputs)
        if embedding_dropout:
            v = Dropout(embedding_dropout)(v)
        probability = ClickProbability()(logit(w, v, *histories))
        super().__init__(inputs, probability, name=name or type(self).__name__.lower())
        if not trainable:
            self.trainable = False

        self.encoder, self.embedding_dim = encoder, embedding_dim
        given = {"linear": linear_l2, "vector": l2, "frequency": frequency_l2}
        self.regularize(L2.default(encoder)._replace(**{key: v for key, v in given.items() if v is not None}))
        self._follows_click_rate = frequency_l2 is None
        self._arguments.update(unknown_rate=embedding.unknown_rate.tolist(), embedding_dropout=embedding_dropout)
        self.default_learning_rate = learning_rate or self.default_learning_rate
        self.compile()
        memory.release()

    def regularize(self, penalty: L2) -> None:
        """Sets the table's L2, for all but its frozen vectors."""
        embedding, strengths = embedding_of(self), penalty.strengths(self.encoder)
        for field in np.flatnonzero(embedding.frozen.numpy()):
            strengths[embedding.layout.span(field), 1] = 0
        self.settle()
        embedding.l2.assign(strengths)
        self._follows_click_rate = False
        self._arguments.update(zip(("linear_l2", "l2", "frequency_l2"), map(float, penalty), strict=True))

    @property
    def penalty(self) -> L2:
        return L2(*(self._arguments[name] for name in ("linear_l2", "l2", "frequency_l2")))

    def rebuilt(self, encoder: FieldEncoder) -> CTRModel:
        """An untrained model of the same architecture, for `encoder`."""
        return self._from_architecture(encoder, self._architecture())

    def _start_at(self, click_rate: float) -> None:
        """Suits a new model's L2 to the click rate, and starts its bias there, which steps would be slow to find."""
        embedding = embedding_of(self)
        if embedding.trained.numpy():
            return
        click_rate = distribute.gather(self.distribute_strategy, [click_rate]).mean()
        labels.require_both_classes(click_rate)
        if self._follows_click_rate:
            self.regularize(self.penalty._replace(frequency=L2.default(self.encoder, click_rate).frequency))
        if not embedding.pretrained.numpy():
            self.layers[-1].bias.assign([scipy.special.logit(click_rate)])

    def save(self, filepath: Any, overwrite: bool = True, **kwargs: Any) -> None:
        """As in Keras, but an earlier local file stays intact unless the new one is written whole."""
        if not overwrite or "://" in str(filepath) or not isinstance(filepath, str | os.PathLike):
            return super().save(filepath, overwrite, **kwargs)
        with atomic.replacing(filepath) as draft:
            return super().save(draft, **kwargs)

    def export(self, filepath: Any, format: str = "tf_saved_model", verbose: Any = None) -> None:
        """Writes a SavedModel that takes raw values or, with `format="onnx"`, an ONNX model that takes ids."""
        self.settle()
        exporters = {"tf_saved_model": serving.export, "onnx": onnx_export.export}
        if format not in exporters:
            raise ValueError(f"`format` must be 'tf_saved_model' or 'onnx'. Received: format={format!r}")
        with quietly():
            exporters[format](self, filepath)

    def _architecture(self) -> dict[str, Any]:
        frozen = [index for index, layer in enumerate(self.layers) if not layer.trainable]
        return {"arguments": keras.saving.serialize_keras_object(self._arguments), "name": self.name, "frozen": frozen}

    @classmethod
    def _from_architecture(cls, encoder: FieldEncoder, config: dict[str, Any]) -> CTRModel:
        arguments = {name: keras.saving.deserialize_keras_object(v) for name, v in config["arguments"].items()}
        model = cls(encoder, **arguments | {"name": config["name"]})
        for index in config["frozen"]:
            model.layers[index].trainable = False
        return model

    def get_config(self) -> dict[str, Any]:
        return {"encoder": self.encoder.get_config()} | self._architecture()

    @classmethod
    def from_config(cls, config: dict[str, Any], custom_objects: Any = None) -> CTRModel:
        model = cls._from_architecture(FieldEncoder.from_config(config["encoder"]), config)
        model.optimizer, model.compiled = None, False  # Keras compiles it as it was saved, unless told not to
        return model


def model_of(source: Any) -> CTRModel:
    """`source`, or its Keras model if it is a fitted `CTRClassifier`."""
    model = getattr(source, "model_", source)
    if not isinstance(model, CTRModel):
        raise TypeError(f"Expected a model of kc.models or a fitted CTRClassifier. Received: {type(source).__name__}")
    return model
