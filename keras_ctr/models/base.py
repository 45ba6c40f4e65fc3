"""The base class of the zoo."""

import dataclasses
import functools
import os
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, Self

import keras
import numpy as np

from keras_ctr._system import atomic, compat, libraries, memory, process
from keras_ctr._system.quiet import quietly
from keras_ctr.backend import cluster, exports
from keras_ctr.data.moments import Moments
from keras_ctr.data.replay import Replay
from keras_ctr.data.rows import Rows
from keras_ctr.encoder import FieldEncoder, column_list
from keras_ctr.engine.origin import Origin
from keras_ctr.engine.parts import Parts
from keras_ctr.engine.trainer import Trainer, settled, trainer_of
from keras_ctr.exceptions import ModelWarning
from keras_ctr.fields.arrays import Arrays
from keras_ctr.io.frames import is_frame
from keras_ctr.io.tables import SAMPLE_ROWS, Table
from keras_ctr.layers.dropout import VectorDropout
from keras_ctr.layers.lookup.field_embedding import FieldEmbedding
from keras_ctr.models import families
from keras_ctr.models.arguments import Arguments, taking_suggestions
from keras_ctr.monitoring import later, turns
from keras_ctr.monitoring.profile import PROFILE_ROWS, Profile
from keras_ctr.regularization import L2, L2_NAMES, rare_row_priors, rare_row_strengths
from keras_ctr.repeats.seen import Seen
from keras_ctr.serving.onnx import files as onnx
from keras_ctr.serving.saved_model import files as saved_model
from keras_ctr.tasks import Task, by_kind

# Outside training a `training_only` field is always unknown, so that row needs more examples than other fields'.
_WITHHELD_UNKNOWN_RATE = 0.1
_UNZIPPED_FILES = ("config.json", "metadata.json", "model.weights.h5")


class CTRModel(Trainer):
    """A compiled functional model that carries its encoder, so that it takes raw tables and exports itself.

    A model is a lookup, a network on the lookup's output, and the task's head: `model.parts` has them by those names.
    An architecture subclasses it, and passes the network as a function from `(w, v)` to a logit. The arguments of the
    subclass are recorded, so it saves and loads with no more code. In that function, `self.lookup.field("user", v)` is
    the vector of one column.

    Args:
        encoder: A fitted `FieldEncoder`. The model keeps a copy, as `model.encoder`.
        logit: From `FieldEmbedding`'s symbolic outputs to `(B, 1)`. The task's head adds the bias and the link.
        embedding_dim: K, the length of each value's vector.
        task: What the labels are: "binary"; "rate", from 0 to 1 with the impressions as `sample_weight`; or
            "regression", of any scale.
        field_bias: Whether each value has a weight `w`.
        field_aware: Whether each value has one vector for each field, side by side.
        return_histories: As in `FieldEmbedding`.
        learning_rate: Of the optimizer that the model comes compiled with.
        l2: Adds `l2 · |v|²` to the mean loss, for every row of the table.
        frequency_l2: Adds `frequency_l2 · f · |v|²` for a row that a share `f` of the examples use.
        linear_l2: Adds `linear_l2 · w²` for every row. By default, all three follow the data.
        embedding_dropout: The dropout rate of the vectors. Most models have none by default.
        unknown_rate: As in `FieldEmbedding`.
        stddev: As in `FieldEmbedding`.
    """

    family = families.DEEP  # by which an estimator plans its training
    multiplies_vectors = True  # whether products of vectors reach the logit, so that their size matters at the start
    shrinks_rare_rows = False  # whether the default L2 keeps it from learning rare values by heart
    pairs_fields = False  # whether the architecture's own part works on pairs of fields, and is idle with one
    default_embedding_dropout = 0.0
    # What an estimator knew of the labels. They are saved with the model, for training it further.
    classes: Any = None
    negative_sample_rate: float | None = None
    profile: Profile | None = None  # of the rows of the latest training, for `kc.drift`
    is_validated_at_random = False  # by an estimator, so that its scores say little about later rows
    _has_warned_of_later_rows = _has_warned_of_slots = False
    seen = Seen()  # the rows that an estimator has given it, so that none is taken in twice
    replay = Replay()  # some of those rows, for its updates
    _arguments: Arguments
    lookup: FieldEmbedding  # only while `logit` runs; afterwards it is `parts.lookup`

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        keras.saving.register_keras_serializable(cls.__module__.split(".")[0])(cls)
        if "__init__" in vars(cls):
            inherited = [base.__init__ for base in cls.__mro__[1:] if issubclass(base, CTRModel)]
            cls.__init__ = taking_suggestions(cls.__init__, inherited)  # type: ignore[method-assign]

    def __new__(cls, *args: Any, **kwargs: Any) -> Any:
        model = super().__new__(cls)
        object.__setattr__(model, "_arguments", Arguments.of_call(cls, args, kwargs))
        return model

    @taking_suggestions
    def __init__(
        self,
        encoder: FieldEncoder,
        logit: Callable[..., keras.KerasTensor],
        embedding_dim: int,
        *,
        task: str | Task = "binary",
        field_bias: bool = True,
        field_aware: bool = False,
        return_histories: bool = False,
        learning_rate: float | None = None,
        l2: float | None = None,
        frequency_l2: float | None = None,
        linear_l2: float | None = None,
        embedding_dropout: float | None = None,
        unknown_rate: float | Sequence[float] = 0.01,
        stddev: float = 0.01,
        name: str | None = None,
        trainable: bool = True,
    ) -> None:
        if not isinstance(encoder, FieldEncoder):
            raise TypeError(f"`encoder` must be a fitted kc.FieldEncoder. Received: {type(encoder).__name__}")
        if not isinstance(embedding_dim, int | np.integer):
            raise ValueError(
                f"`embedding_dim` must be one whole number, since all fields share a table. Received: {embedding_dim!r}"
            )
        process.require_unforked()
        encoder = encoder.copy()
        layout = encoder.layout
        if self.pairs_fields and [slot.form for slot in layout.slots] == ["bag"]:
            warnings.warn(
                f"{type(self).__name__} models pairs of fields, but its only field is the list "
                f"{layout.slots[0].name!r}, so it learns no more of them than an FM. Give the entries fields, as "
                "`field_map=` does for libFM files.",
                ModelWarning,
                stacklevel=5,
            )
        if np.ndim(unknown_rate):  # a user gives one for each column, and none for the statistics
            unknown_rate = np.pad(unknown_rate, (0, max(len(layout.slots) - np.size(unknown_rate), 0))).tolist()
        of_fields = [field.least_unknown_rate if np.any(unknown_rate) else 0.0 for field in encoder.table_fields]
        least_rates = np.where([slot.training_only for slot in layout.slots], _WITHHELD_UNKNOWN_RATE, of_fields)
        if any(least_rates):
            unknown_rate = np.maximum(unknown_rate, least_rates).tolist()
        settings: dict[str, Any] = dict(zip(L2_NAMES, (linear_l2, l2, frequency_l2), strict=True))
        settings |= {
            "unknown_rate": np.asarray(unknown_rate, np.float32).tolist(),
            "embedding_dropout": self.default_embedding_dropout if embedding_dropout is None else embedding_dropout,
        }
        settings["follows_labels"] = frequency_l2 is None  # until the first `fit` has seen their mean
        if self.shrinks_rare_rows and (linear_l2, l2, frequency_l2) == (None, None, None):
            settings["rare_rows"] = "by evidence"  # which the first `fit` replaces with a number for each field
        settings = self._arguments.settings = settings | self._arguments.settings  # a saved model brings its own

        task = task if isinstance(task, Task) else by_kind(task)
        width = embedding_dim * (len(layout.slots) if field_aware else 1)
        lookup = FieldEmbedding(
            encoder, width, field_bias, settings["unknown_rate"], stddev, return_histories, field_aware
        )
        self.__dict__.setdefault("lookup", lookup)  # for `logit`, unless a subclass has its own use for the name
        inputs = layout.inputs()
        looked_up = lookup(inputs)
        network = _network(logit, looked_up, settings["embedding_dropout"])
        if self.lookup is lookup:  # Keras would look for its weights under this name too
            del self.__dict__["lookup"]
        head = task.head()
        # The network's layers become the model's own, so that `summary` and weight files have one flat list.
        inlined = keras.Function(network.inputs, network.outputs[0]).call(keras.tree.flatten(looked_up))
        super().__init__(inputs, head(inlined), name=name or type(self).__name__.lower())
        if not trainable:
            self.trainable = False

        self.encoder, self.embedding_dim, self.origin = encoder, embedding_dim, Origin(encoder.rows_)
        self.task, self.parts = task, Parts(lookup, network, head)
        self.distributed = cluster.is_in_scope()
        self.regularize(L2.default(encoder).overridden(*(settings[name] for name in L2_NAMES)), chosen=False)
        self.default_learning_rate = learning_rate or self.default_learning_rate
        self.compile()
        self._arguments.optimizer = self.optimizer
        memory.release()

    def get_origin(self) -> dict[str, Any]:
        """As in `Trainer`, with the share of the negatives that its rows had kept."""
        return super().get_origin() | {"negative_sample_rate": self.negative_sample_rate or 1.0}

    def given_arguments(self) -> dict[str, Any]:
        """What the code that made the model chose itself, with the "optimizer" if it compiled the model anew."""
        given = self._arguments.given | {"embedding_dim": self.embedding_dim}
        return given if self.optimizer is self._arguments.optimizer else given | {"optimizer": self.optimizer}

    @settled
    def regularize(self, penalty: L2, chosen: bool = True) -> None:
        """Sets the table's L2, for all but its frozen vectors. The first `fit` leaves a `chosen` one as it is."""
        lookup = self.parts.lookup
        strengths = penalty.strengths(self.encoder)
        if isinstance(priors := self._arguments.settings.get("rare_rows"), list):
            further = rare_row_strengths(self.encoder, priors, self._arguments.settings.get("trials") or 1)
            strengths[: len(further)] += further[:, None]
        if not self.multiplies_vectors:
            # Every example trains the few rows of the statistics, so they need no L2. Batch normalization undoes
            # shrinking, though, and would let them drown the rows that have some.
            is_normalized = bool(compat.layers_of(self, keras.layers.BatchNormalization))
            strengths[sum(field.size for field in self.encoder.fields_) :] = penalty.vector if is_normalized else 0
        for field in np.flatnonzero(lookup.frozen.numpy()):
            strengths[lookup.layout.span(field), 1] = 0
        lookup.l2.assign(strengths)
        if chosen:
            self._arguments.settings["follows_labels"] = False
        self._arguments.settings.update(zip(L2_NAMES, map(float, penalty), strict=True))

    @property
    def penalty(self) -> L2:
        return L2(*(self._arguments.settings[name] for name in L2_NAMES))

    def rebuilt(self, encoder: FieldEncoder) -> Self:
        """An untrained model of the same architecture, for `encoder`."""
        return self._from_architecture(encoder, self._architecture())

    @functools.wraps(Trainer.fit)
    def fit(self, x: Any = None, *args: Any, **kwargs: Any) -> keras.callbacks.History:
        x = self.encoder.table(x) if is_frame(x) else x  # a stream of batches can be read only once
        self.profile = None
        try:
            history = super().fit(x, *args, **kwargs)
        finally:
            rows, self.rows_in_training, self.rows_in_validation = self.rows_in_training, None, None
        if rows is not None and not isinstance(x, Rows):  # an estimator records one profile, after all its trials
            is_encoded = isinstance(x, Mapping) and x.keys() == self.encoder.layout.specs().keys()
            self.record_profile(None if is_encoded else self.encoder.table(x), rows.sample(PROFILE_ROWS))
        return history

    def _rows_to_score(self, x: Any) -> Rows:
        rows = super()._rows_to_score(x)
        self.warn_of_later_rows(rows)
        if self.encoder.training_only and not self._has_warned_of_slots:
            self.warn_of_slots(x.keys() if isinstance(x, Mapping) else getattr(x, "columns", ()))
        return rows

    def warn_of_slots(self, columns: Iterable[Any]) -> None:
        """Once, if these columns of the rows to score have one that is `training_only`."""
        if given := sorted(set(column_list(self.encoder.training_only)).intersection(map(str, columns))):
            self._has_warned_of_slots = True
            warnings.warn(
                f"Column {given[0]!r} is `training_only`, so its values are not read. Each row is scored as if it "
                "stood in a slot drawn at random from those of training. To bid on one slot, `calibrate` on held-out "
                "rows of that slot. To silence this, leave the column out.",
                ModelWarning,
                stacklevel=5,
            )

    def warn_of_later_rows(self, rows: Iterable[Arrays]) -> None:
        """Once, if the model was validated at random."""
        is_due = self.is_validated_at_random and not self._has_warned_of_later_rows
        if is_due and (column := later.later_column(self.encoder, self.parts.lookup.layout, rows)) is not None:
            self._has_warned_of_later_rows = True
            later.warn(column)

    def record_profile(self, table: Table | None, unfamiliar: Arrays, earlier: "CTRModel | None" = None) -> None:
        """`earlier` is the model that this one is an update of."""
        self.profile = Profile.of(self.encoder, self.network_outputs, table, unfamiliar)
        if table is not None:
            self.profile = dataclasses.replace(self.profile, turnover=turns.turnover_of(self, table, earlier))

    def _start_at(self, rows: Rows) -> None:
        """Suits a new model's L2 and head to its labels."""
        by_worker = cluster.gather(self.distribute_strategy, np.ravel(rows.moments).tolist())
        moments = Moments.joined(by_worker.reshape(len(by_worker), *np.shape(rows.moments)))
        self._start_head(moments)
        if self._arguments.settings["follows_labels"] and not self.parts.lookup.trained.numpy():
            self._suit_l2(rows, self.task.variance(moments), np.mean(moments.weight) / len(by_worker))

    def _suit_l2(self, rows: Rows, variance: float, total_weight: float) -> None:
        """Replaces the strengths that the user left open."""
        settings = self._arguments.settings
        impressions = max(float(total_weight) / self.encoder.rows_, 1) if self.task.weights_are_trials else None
        if settings.get("rare_rows") == "by evidence":
            priors = rare_row_priors(self.encoder, rows.sample(SAMPLE_ROWS), variance, impressions)
            chiefs = cluster.gather(self.distribute_strategy, priors.tolist())[0]
            settings |= {"rare_rows": chiefs.tolist(), "trials": impressions}
        blind, suited = L2.default(self.encoder), L2.default(self.encoder, variance, impressions or 1)
        given = [None if ours == default else ours for ours, default in zip(self.penalty, blind, strict=True)]
        self.regularize(suited.overridden(*given[:2], None))

    def save(self, filepath: Any, overwrite: bool = True, **kwargs: Any) -> None:
        """As in Keras, but an earlier local file stays intact unless the new one is written whole."""
        if not overwrite or "://" in str(filepath) or not isinstance(filepath, str | os.PathLike):
            return super().save(filepath, overwrite, **kwargs)
        if kwargs.get("zipped") is False and any(Path(filepath, name).exists() for name in _UNZIPPED_FILES):
            atomic.require_ours(filepath, _is_unzipped_model, "saved model, but has a file of the same name")
        with atomic.replacing(filepath) as draft:
            return super().save(draft, **kwargs)

    def load_weights(self, filepath: Any, *args: Any, **kwargs: Any) -> None:
        """As in Keras, but weights of another vocabulary are refused, and a failure leaves the model as it was."""
        self.build_optimizer()
        variables = self.weights + (self.optimizer.variables if self.optimizer else [])
        before = self.read_variables(variables)
        try:
            super().load_weights(filepath, *args, **kwargs)
        except Exception:
            self.write_variables(variables, before)
            raise

    @settled
    def export(self, filepath: Any, format: str = "tf_saved_model", verbose: Any = None, **options: Any) -> None:
        """Writes a SavedModel that takes raw values or, with `format="onnx"`, an ONNX model."""
        exporters = {"tf_saved_model": saved_model.export, "onnx": onnx.export}
        if format not in exporters:
            raise ValueError(f"`format` must be 'tf_saved_model' or 'onnx'. Received: format={format!r}")
        libraries.require_tensorflow("Exporting a model")
        write = functools.partial(exporters[format], path=os.fspath(filepath), **options)
        with quietly():
            exports.on_tensorflow(write, self, map(type, self.encoder.fields_))

    def _architecture(self) -> dict[str, Any]:
        frozen = [index for index, layer in enumerate(self.layers) if not layer.trainable]
        labels = {"classes": self.classes and list(self.classes), "negative_sample_rate": self.negative_sample_rate}
        return self._arguments.get_config() | {"name": self.name, "frozen": frozen, "labels": labels}

    @classmethod
    def _from_architecture(cls, encoder: FieldEncoder, config: dict[str, Any]) -> Self:
        saved = Arguments.from_config(cls, config)
        model = cls.__new__(cls, encoder, *saved.positional, **saved.named)
        model._arguments.settings, model._arguments.suggested = saved.settings, saved.suggested
        model._arguments.suggest = None
        cls.__init__(model, encoder, *saved.positional, **saved.named)
        model.name = config["name"]
        labels = config.get("labels", {})
        model.classes, model.negative_sample_rate = labels.get("classes"), labels.get("negative_sample_rate")
        for index in config["frozen"]:
            model.layers[index].trainable = False
        return model

    def get_config(self) -> dict[str, Any]:
        of_rows: dict[str, Any] = {"profile": self.profile and self.profile.dumps(), "seen": self.seen.dumps()}
        of_rows |= {"is_validated_at_random": self.is_validated_at_random, "origin": dataclasses.asdict(self.origin)}
        of_rows["replay"] = self.replay.dumps() if self.replay.arrays else None
        return {"encoder": self.encoder.get_config()} | of_rows | self._architecture()

    @classmethod
    def from_config(cls, config: dict[str, Any], custom_objects: Any = None) -> Self:
        model = cls._from_architecture(FieldEncoder.from_config(config["encoder"]), config)
        model.profile, model.seen = Profile.loads(config.get("profile")), Seen.loads(config.get("seen"))
        model.is_validated_at_random = config.get("is_validated_at_random", False)
        model.replay = Replay.loads(config.get("replay"))
        model.origin = Origin.from_data(config.get("origin", {"rows": model.encoder.rows_, "version": None}))
        model.optimizer, model.compiled = None, False  # Keras compiles it as it was saved, unless told not to
        return model


def _is_unzipped_model(folder: Path) -> bool:
    return atomic.has_keys(folder / "metadata.json", "keras_version")


def _network(logit: Callable[..., keras.KerasTensor], looked_up: Any, embedding_dropout: float) -> keras.Model:
    """The function `logit` as a model that takes the lookup's outputs."""
    w, v, *histories = inputs = keras.tree.map_structure(
        lambda output: keras.Input(batch_shape=output.shape, dtype=output.dtype), looked_up
    )
    for tensor in keras.tree.flatten(inputs):  # Keras 3.12 refuses an input that nothing reads, as `w` may be
        keras.ops.copy(tensor)
    if embedding_dropout:
        w, v = VectorDropout(embedding_dropout)([w, v])
    return keras.Model(keras.tree.flatten(inputs), logit(w, v, *histories), name="network")


model_of: Callable[[Any], CTRModel] = trainer_of
