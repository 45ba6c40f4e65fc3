"""The scikit-learn face."""

from __future__ import annotations

import os
from collections.abc import Callable, Hashable, Mapping
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

from keras_ctr import calibration, models, refresh
from keras_ctr.data.rows import LABEL, WEIGHT, Rows
from keras_ctr.encoder import FieldEncoder
from keras_ctr.io.frames import as_frame, is_frame
from keras_ctr.io.tables import Table
from keras_ctr.recipe import columns, holdout, stages, update
from keras_ctr.recipe.checkpoint import Checkpoint
from keras_ctr.recipe.examples import training_rows, training_table
from keras_ctr.recipe.starts import Architecture
from keras_ctr.recipe.trial import Outcome, seeded
from keras_ctr.regularization import L2
from keras_ctr.reporting import report
from keras_ctr.tasks.binary import Binary, two_classes


class CTRClassifier(ClassifierMixin, BaseEstimator):
    """A calibrated click model from a raw table, in one line.

    `fit` infers the fields, holds out rows, finds the L2 of an FM, starts the network from that FM, and stops at the
    best point. Each argument left at `None` is chosen from the data, and `choices_` says how.

    Args:
        model: A name from `kc.models` in lower case, or a function that makes a model from a fitted encoder.
        encoder: A `FieldEncoder`, for its kinds and options. It is fitted anew, and one that was fitted before keeps
            its columns and their kinds, and so the export's signature.
        random_state: The seed.
        verbose: Whether to print a line for each trial.
        model_params: Arguments for the model, such as `{"embedding_dim": 32, "hidden_units": (64,)}`.
        scale: Of the FM's copy in the network; 0 starts the network from random weights.
        distillation: The share of each label that is replaced by the FM's prediction, for the network to learn from.
        l2: The FM's `(linear_l2, l2, frequency_l2)`, as in `kc.models.CTRModel`. A network's follows from it, unless
            `model_params` names its own.
        batch_size: Of training.
        learning_rate: Of the model named. The FM that starts a network keeps its own.
        min_count: As in `FieldEncoder`.
        max_epochs: The most passes over the rows in each trial.
        validation_fraction: The share of the rows to hold out, where `fit` is given no `validation_data`.
        split_by_time: A column of dates or numbers; the latest rows are then held out.
        split_by_group: A column, such as the user; whole groups are then held out.
        refit: Whether to end by training on the held-out rows too, with the choices that they led to.
        negative_sample_rate: The share of the negatives that the rows given, also those for validation, have kept.
            The model and its export then predict the rates of the full log.
        checkpoint: A folder in which the job keeps its state, and from which the same call resumes.

    Attributes:
        model_: The Keras model, of the architecture named.
        choices_: What was chosen, by name.
        trials_: A table of the trials, each at its best point.
        history_: A table of their validation log loss and AUC, by step.
        validation_metrics_: `kc.report`'s metrics on the validation rows, from before any training on them.
        classes_: The two labels. The second is the click.
    """

    def __init__(
        self,
        model: str | Callable[..., models.CTRModel] = "fnn",
        encoder: FieldEncoder | None = None,
        random_state: Any = None,
        verbose: int = 0,
        *,
        model_params: Mapping[str, Any] | None = None,
        scale: float | None = None,
        distillation: float | None = None,
        l2: tuple[float, float, float] | None = None,
        batch_size: int | None = None,
        learning_rate: float | None = None,
        min_count: int | None = None,
        max_epochs: int = 30,
        validation_fraction: float | None = None,
        split_by_time: Hashable = None,
        split_by_group: Hashable = None,
        refit: bool = True,
        negative_sample_rate: float = 1.0,
        checkpoint: str | os.PathLike[str] | None = None,
    ) -> None:
        self.model = model
        self.encoder = encoder
        self.random_state = random_state
        self.verbose = verbose
        self.model_params = model_params
        self.scale = scale
        self.distillation = distillation
        self.l2 = l2
        self.batch_size = batch_size
        self.learning_rate = learning_rate
        self.min_count = min_count
        self.max_epochs = max_epochs
        self.validation_fraction = validation_fraction
        self.split_by_time = split_by_time
        self.split_by_group = split_by_group
        self.refit = refit
        self.negative_sample_rate = negative_sample_rate
        self.checkpoint = checkpoint

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None, validation_data: Any = None) -> CTRClassifier:
        """Trains on a table and its labels, or on what `kc.read` returns.

        `validation_data` is `(X, y)`, `(X, y, sample_weight)` or files. It is never trained on.
        """
        return self._fit(X, y, sample_weight, validation_data)

    def _fit(self, X: Any, y: Any, sample_weight: Any, validation_data: Any, classes: Any = None) -> CTRClassifier:
        table = training_table(X, y, sample_weight)
        classes = two_classes(table.distinct_labels(), classes, table.label_source)
        task = Binary(tuple(classes.tolist()))
        self._check_parameters()
        make = models.by_name(self.model) if isinstance(self.model, str) else self.model
        encoder = self._fit_encoder(table, task)
        job = self._job(table, task, encoder, validation_data)
        if job.split.has_holdout:
            columns.warn_of_leaks(
                job.split.train.sample(holdout.MOST_VALIDATION_ROWS), job.split.validation, encoder.layout
            )
        params = dict(self.model_params or {}) | ({"learning_rate": self.learning_rate} if self.learning_rate else {})
        penalty = None if self.l2 is None else L2(*self.l2)
        trained = stages.train(job, Architecture(make, params, encoder), penalty, self.scale, self.distillation)

        self.model_, self.classes_ = trained.model, classes
        self.model_.classes = classes.tolist()
        self.n_features_in_ = len(table.columns)
        self.__dict__.pop("feature_names_in_", None)
        if isinstance(X, Table) or (
            is_frame(X) and all(isinstance(n, str) for n in getattr(X, "column_names", X.columns))
        ):
            self.feature_names_in_ = np.array(table.columns, object)
        min_counts = {field.name: field.min_count for field in encoder.fields_ if hasattr(field, "min_count")}
        self.choices_ = trained.choices | {"min_count": min_counts}
        self._record(job, trained.validation)
        return self

    def partial_fit(
        self, X: Any, y: Any = None, classes: Any = None, sample_weight: Any = None, validation_data: Any = None
    ) -> CTRClassifier:
        """Grows the vocabularies by the new values of `X`, and trains further on its rows. At first, it is `fit`."""
        if not hasattr(self, "model_"):
            return self._fit(X, y, sample_weight, validation_data, classes)
        self._check_parameters()
        if classes is not None and not np.array_equal(np.unique(classes), self.classes_):
            raise ValueError(f"`classes={classes!r}` is not the same as on the first call: {self.classes_!r}.")
        table = training_table(self._named(X), y, sample_weight)
        self._task.check(table)
        with seeded(self.random_state if isinstance(self.random_state, int) else os.urandom(8)):
            model = refresh.grow(self.model_, table)
        if self.l2 is None and not any(name.endswith("l2") for name in self.model_params or ()):
            update.relax(model, self.model_.encoder)
        job = self._job(table, self._task, model.encoder, validation_data, fresh=False)
        self._record(job, update.update(job, model, self.model_.encoder))
        self.model_ = model
        return self

    def calibrate(self, X: Any, y: Any = None, sample_weight: Any = None) -> CTRClassifier:
        """Calibrates `model_` anew, on rows that it was not trained on and that kept all their negatives."""
        table = training_table(self._named(X), y, sample_weight)
        self._task.check(table)
        calibration.calibrate(self.model_, training_rows(self.model_.encoder, table, self._task))
        return self

    def predict_proba(self, X: Any) -> np.ndarray:
        """The probability of each of `classes_`, `(rows, 2)`."""
        X = self._named(X)
        click = self.model_.predict(X, verbose=0).astype(float)
        return np.hstack([1 - click, click])

    def predict(self, X: Any) -> np.ndarray:
        """The likelier class. Where clicks are rare that is seldom the click: rank with `predict_proba`."""
        likelier = self.predict_proba(X).argmax(axis=1)
        return self.classes_[likelier]

    @property
    def _task(self) -> Binary:
        return Binary(tuple(self.classes_.tolist()))

    def _named(self, X: Any) -> Any:
        """Gives an array the names of the table in `fit`."""
        check_is_fitted(self, "model_")
        if not (is_frame(X) or isinstance(X, Mapping | Table)) and isinstance(
            (frame := as_frame(X)).columns, pd.RangeIndex
        ):
            if frame.shape[1] != (expected := len(self.model_.encoder.columns_)):
                raise ValueError(
                    f"X has {frame.shape[1]} features, but CTRClassifier is expecting {expected} features as input."
                )
            return frame.set_axis(self.model_.encoder.columns_, axis=1)
        return X

    def _check_parameters(self) -> None:
        calibration.check_sample_rate(self.negative_sample_rate)
        ranges = {"scale": (0, np.inf), "distillation": (0, 1), "learning_rate": (1e-12, np.inf)}
        for name, (low, high) in (ranges | {"batch_size": (1, np.inf), "max_epochs": (1, np.inf)}).items():
            if (value := getattr(self, name)) is not None and not (np.isreal(value) and low <= value <= high):
                raise ValueError(f"`{name}` must be a number from {low} to {high}. Received: {name}={value!r}")
        if self.l2 is not None and np.shape(self.l2) != (3,):
            raise ValueError(f"`l2` must be three numbers, (linear_l2, l2, frequency_l2). Received: l2={self.l2!r}")
        if not (isinstance(self.model, str) or callable(self.model)) or isinstance(self.model, models.CTRModel):
            raise TypeError(f"`model` must be a name, or a function that makes a model. Received: {self.model!r}")

    def _fit_encoder(self, table: Table, task: Binary) -> FieldEncoder:
        encoder = FieldEncoder() if self.encoder is None else self.encoder
        encoder = encoder.for_retraining(table)
        encoder.min_count = self.min_count or encoder.min_count
        if open_columns := encoder.open_columns(table):
            sample = table.sample([*open_columns, *table.targets])
            clicks = task.targets(table.labels_in(sample)).astype(float)
            kinds = columns.whole_number_kinds(sample, clicks, open_columns, table.untyped)
            encoder.fields = {**kinds, **(encoder.fields or {})}
        return encoder.fit(table)

    def _job(
        self, table: Table, task: Binary, encoder: FieldEncoder, validation_data: Any, fresh: bool = True
    ) -> stages.Job:
        checkpoint = Checkpoint(self.checkpoint)
        seed = checkpoint.seed(int(check_random_state(self.random_state).randint(2**31)))
        rows = training_rows(encoder, table, task)
        if validation_data is None:
            share = holdout.default_share(len(rows)) if self.validation_fraction is None else self.validation_fraction
            marks = holdout.held_out(table, rows, share, seed, self.split_by_time, self.split_by_group)
            split = holdout.Split.of(rows, marks, task, encoder.layout if fresh else None)
        else:
            X, *rest = validation_data if isinstance(validation_data, tuple | list) else [validation_data]
            validation = training_rows(encoder, training_table(X, *rest), task)
            task.require_variety(validation.mean_label, "Validation")
            split = holdout.Split(rows, validation.sample(holdout.MOST_VALIDATION_ROWS))
        if self.checkpoint is not None:
            settings = self.get_params(deep=False) | {"model": getattr(self.model, "__qualname__", self.model)}
            settings = {k: repr(v) for k, v in settings.items() if k not in ("encoder", "verbose", "checkpoint")}
            data = {"rows": rows.digest(), "validation rows": Rows([split.validation]).digest()}
            checkpoint.claim(settings | data | {"seed": seed, "fields": encoder.fingerprint()})
        return stages.Job(
            split, seed, checkpoint, self.batch_size, self.max_epochs, self.refit, self.negative_sample_rate, self._log
        )

    def _log(self, outcome: Outcome) -> None:
        if self.verbose:
            scores = "" if np.isnan(outcome.auc) else f"AUC {outcome.auc:.4f}, log loss {outcome.loss:.4f}, "
            print(
                f"{outcome.name}: {scores}{outcome.rounds * outcome.steps:,} steps, {outcome.seconds:.0f} s", flush=True
            )

    def _record(self, job: stages.Job, probabilities: np.ndarray) -> None:
        self.trials_ = pd.DataFrame(
            [(o.name, o.auc, o.loss, o.rounds * o.steps, o.seconds) for o in job.outcomes],
            columns=["trial", "auc", "log_loss", "steps", "seconds"],
        ).set_index("trial")
        self.history_ = pd.DataFrame(
            [(o.name, (n + 1) * o.steps, o.aucs[n], o.losses[n]) for o in job.outcomes for n in range(len(o.losses))],
            columns=["trial", "step", "auc", "log_loss"],
        )
        validation = job.split.validation
        metrics = report(validation[LABEL], probabilities, sample_weight=validation.get(WEIGHT)).metrics
        self.validation_metrics_ = {
            name: value for name, value in metrics.items() if name != "gauc" and job.split.has_holdout
        }

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "model_")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags
