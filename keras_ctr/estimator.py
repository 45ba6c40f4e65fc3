"""The scikit-learn face."""

from __future__ import annotations

import os
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

from keras_ctr import calibration, models, refresh
from keras_ctr.data.rows import LABEL, WEIGHT, Rows
from keras_ctr.encoder import FieldEncoder
from keras_ctr.io.frames import as_frame, has_names, is_frame, is_records
from keras_ctr.io.label_statistics import clicks_by
from keras_ctr.io.tables import Table
from keras_ctr.recipe import defaults, holdout, identity, leaks, stages, update
from keras_ctr.recipe.architecture import Architecture
from keras_ctr.recipe.checkpoint import Checkpoint
from keras_ctr.recipe.clock import Clock
from keras_ctr.recipe.examples import all_targets, training_rows, training_table
from keras_ctr.recipe.job import Job
from keras_ctr.recipe.split import Split
from keras_ctr.recipe.trial import seeded
from keras_ctr.regularization import L2
from keras_ctr.reporting import report
from keras_ctr.tasks.binary import Binary, two_classes, with_positive

# These change how a job runs, but not what it computes.
_NO_PART_OF_A_JOB = ("model", "encoder", "verbose", "checkpoint", "time_limit")


class CTRClassifier(ClassifierMixin, BaseEstimator):
    """A calibrated click model from a raw table, in one line.

    `fit` infers the fields and their label statistics, holds out rows, trains an FM, starts the network from that FM,
    and stops at the best point. Each argument left at `None` is chosen from the data, and `choices_` says how.

    Args:
        model: A name from `kc.models` in lower case, or a function that makes a model from a fitted encoder.
        encoder: A `FieldEncoder`, for its kinds and options. It is fitted anew, and one that was fitted before keeps
            its columns and their kinds, and so the export's signature.
        random_state: The seed.
        verbose: Whether to show a progress bar.
        model_params: Arguments for the model, such as `{"embedding_dim": 32, "hidden_units": (64,)}`.
        scale: Of the FM's copy in the network; 0 starts the network from random weights. By default the network
            gets the FM's vectors, and the statistics in place of its weights.
        distillation: The share of each label that is replaced by the FM's prediction, for the network to learn from.
            By default none is, except in a large table.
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
        positive: The label that means a click. By default it is the second of `classes_`.
        time_limit: Seconds after which `fit` returns the best model so far. It may run over by the few seconds that
            reading the table and compiling take.

    Attributes:
        model_: The Keras model, of the architecture named.
        choices_: What was chosen, by name.
        trials_: A table of the trials, each at its best point.
        history_: A table of their validation log loss and AUC, by step.
        validation_metrics_: `kc.report`'s metrics on the validation rows, from before any training on them.
        classes_: The two labels, sorted.
        kept_: After `partial_fit`: "updated" if the further training is kept, and "earlier" if it was no better.

    Example:
        >>> from keras_ctr.datasets import make_clicks
        >>> X, y, _ = make_clicks(500)
        >>> CTRClassifier("lr", max_epochs=1).fit(X, y).predict_proba(X).shape
        (500, 2)
    """

    positive: Any = None  # for the pickles of release 1, like the next
    time_limit: float | None = None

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
        positive: Any = None,
        time_limit: float | None = None,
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
        self.positive = positive
        self.time_limit = time_limit

    def fit(
        self,
        X: Any,
        y: Any = None,
        sample_weight: Any = None,
        validation_data: Any = None,
        callbacks: Sequence[Any] | None = None,
    ) -> CTRClassifier:
        """Trains on a table and its labels, or on what `kc.read` returns.

        Args:
            X: The table.
            y: Its labels, of any two classes.
            sample_weight: Its rows' weights.
            validation_data: `(X, y)`, `(X, y, sample_weight)` or files. It is never trained on.
            callbacks: Keras callbacks, for the trial of the model named. A round is their epoch, and its logs have
                `val_loss` and `val_auc`.
        """
        return self._fit(X, y, sample_weight, validation_data, callbacks)

    def _fit(
        self, X: Any, y: Any, sample_weight: Any, validation_data: Any, callbacks: Any, classes: Any = None
    ) -> CTRClassifier:
        self._check_parameters()
        make = models.by_name(self.model) if isinstance(self.model, str) else self.model
        params = dict(self.model_params or {}) | ({"learning_rate": self.learning_rate} if self.learning_rate else {})
        checkpoint = Checkpoint(self.checkpoint)
        with Clock(self.time_limit, bool(self.verbose)) as clock:
            table = training_table(X, y, sample_weight)
            classes = two_classes(table.distinct_labels(), classes, table.label_source)
            task = with_positive(classes, self.positive)
            seed = self._seed(checkpoint)
            marks, times = self._hold_out(table, task, seed, validation_data)

            encoder = self._unfitted_encoder(table, is_baseline=make is models.LR)
            encoder.fit_table(table, clicks_by(task.targets), None if marks is None else table.select(~marks))
            given = self._validation_rows(validation_data, encoder, task)
            split = Split(encoder, training_rows(encoder, table, task), marks, given, times)
            job = self._job(split, task, seed, checkpoint, clock, callbacks)
            if split.has_holdout:
                leaks.warn_of_leaks(split.train_sample, split.validation, encoder.layout)
            penalty = None if self.l2 is None else L2(*self.l2)
            trained = stages.train(job, Architecture(make, params, encoder), penalty, self.scale, self.distillation)

        self.model_, self.classes_ = trained.model, classes
        self.model_.classes = list(task.classes or ())
        self.n_features_in_ = len(table.columns)
        for stale in ("feature_names_in_", "kept_"):
            self.__dict__.pop(stale, None)
        if isinstance(X, Table) or has_names(X):
            self.feature_names_in_ = np.array(table.columns, object)
        min_counts = {field.name: field.min_count for field in encoder.fields_ if hasattr(field, "min_count")}
        self.choices_ = trained.choices | {"min_count": min_counts}
        self._record(job, trained.validation)
        return self

    def partial_fit(
        self,
        X: Any,
        y: Any = None,
        classes: Any = None,
        sample_weight: Any = None,
        validation_data: Any = None,
        callbacks: Sequence[Any] | None = None,
    ) -> CTRClassifier:
        """Takes in new rows. At first, it is `fit`.

        The vocabularies and the label statistics always grow by them. The model is trained further too, and keeps
        that only if held-out new rows show it to be better; `kept_` says which.
        """
        if not hasattr(self, "model_"):
            return self._fit(X, y, sample_weight, validation_data, callbacks, classes)
        self._check_parameters()
        if classes is not None and not np.array_equal(np.unique(classes), self.classes_):
            raise ValueError(f"`classes={classes!r}` is not the same as on the first call: {self.classes_!r}.")
        earlier, task = self.model_, self._task
        checkpoint = Checkpoint(self.checkpoint)
        if self.checkpoint is not None:  # each update is a job of its own, named after the model that it starts from
            checkpoint = checkpoint.within(
                f"update of {identity.of_weights(earlier)[:12]}, {earlier.encoder.rows_} rows"
            )
        with Clock(self.time_limit, bool(self.verbose)) as clock:
            table = training_table(self._named(X), y, sample_weight)
            task.check(table)
            seed = self._seed(checkpoint)
            marks, times = self._hold_out(table, task, seed, validation_data)

            encoder, sources = earlier.encoder.grown(table, clicks_by(task.targets))
            with seeded(seed):
                model = refresh.moved(earlier, encoder, sources)
            if self.l2 is None and not any(name.endswith("l2") for name in self.model_params or ()):
                update.relax(model, earlier.encoder)
            given = self._validation_rows(validation_data, encoder, task)
            split = Split(encoder, training_rows(encoder, table, task), marks, given, times, is_new=False)
            job = self._job(split, task, seed, checkpoint, clock, callbacks)
            is_updated, probabilities = update.update(job, model, earlier.encoder)
        self.model_, self.kept_ = model, "updated" if is_updated else "earlier"
        self._record(job, probabilities)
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
        is_second = self._task.classes == tuple(self.classes_.tolist())
        return np.hstack([1 - click, click] if is_second else [click, 1 - click])

    def predict(self, X: Any) -> np.ndarray:
        """The likelier class. Where clicks are rare that is seldom the click: rank with `predict_proba`."""
        likelier = self.predict_proba(X).argmax(axis=1)
        return self.classes_[likelier]

    @property
    def _task(self) -> Binary:
        return Binary(tuple(self.model_.classes or self.classes_.tolist()))

    def _named(self, X: Any) -> Any:
        """Gives an array the names of the table in `fit`."""
        check_is_fitted(self, "model_")
        is_named = isinstance(X, Mapping | Table) or is_records(X) or is_frame(X)
        if not is_named and isinstance((frame := as_frame(X)).columns, pd.RangeIndex):
            if frame.shape[1] != (expected := len(self.model_.encoder.columns_)):
                raise ValueError(
                    f"X has {frame.shape[1]} features, but CTRClassifier is expecting {expected} features as input."
                )
            return frame.set_axis(self.model_.encoder.columns_, axis=1)
        return X

    def _check_parameters(self) -> None:
        calibration.check_sample_rate(self.negative_sample_rate)
        ranges = {"scale": (0, np.inf), "distillation": (0, 1), "learning_rate": (1e-12, np.inf)}
        for name, (low, high) in (
            ranges | {"time_limit": (0, np.inf), "batch_size": (1, np.inf), "max_epochs": (1, np.inf)}
        ).items():
            if (value := getattr(self, name)) is not None and not (np.isreal(value) and low <= value <= high):
                raise ValueError(f"`{name}` must be a number from {low} to {high}. Received: {name}={value!r}")
        if self.l2 is not None and np.shape(self.l2) != (3,):
            raise ValueError(f"`l2` must be three numbers, (linear_l2, l2, frequency_l2). Received: l2={self.l2!r}")
        if not (isinstance(self.model, str) or callable(self.model)) or isinstance(self.model, models.CTRModel):
            raise TypeError(f"`model` must be a name, or a function that makes a model. Received: {self.model!r}")

    def _seed(self, checkpoint: Checkpoint) -> int:
        return checkpoint.seed(int(check_random_state(self.random_state).randint(2**31)))

    def _hold_out(self, table: Table, task: Binary, seed: int, validation_data: Any) -> tuple[Any, Any]:
        """Marks the rows to hold out, unless there are validation rows; and each row's time, if it splits them."""
        times = None
        if self.split_by_time is not None:
            kinds = {str(name): field for name, field in (getattr(self.encoder, "fields", None) or {}).items()}
            times = holdout.moments(table, self.split_by_time, kinds.get(str(self.split_by_time)))
        if validation_data is not None:
            return None, times
        share = holdout.default_share(len(table)) if self.validation_fraction is None else self.validation_fraction
        ways = self.split_by_time, self.split_by_group
        return holdout.held_out(table, share, seed, *ways, labels=all_targets(table, task), times=times), times

    def _unfitted_encoder(self, table: Table, is_baseline: bool) -> FieldEncoder:
        encoder = (FieldEncoder() if self.encoder is None else self.encoder).for_retraining(table)
        encoder.min_count = self.min_count or encoder.min_count
        if encoder.statistics is None:  # with crosses, logistic regression would be no baseline
            encoder.statistics = not is_baseline and len(table) < defaults.LARGE_TABLE
        return encoder

    @staticmethod
    def _validation_rows(validation_data: Any, encoder: FieldEncoder, task: Binary) -> Rows | None:
        if validation_data is None:
            return None
        parts = validation_data if isinstance(validation_data, tuple | list) else [validation_data]
        rows = training_rows(encoder, training_table(*parts), task)
        task.require_variety(rows.mean_label, "Validation")
        return rows

    def _job(self, split: Split, task: Binary, seed: int, checkpoint: Checkpoint, clock: Clock, callbacks: Any) -> Job:
        split.drop_useless_holdout(task)
        settings = {
            name: repr(value) for name, value in self.get_params(False).items() if name not in _NO_PART_OF_A_JOB
        }
        options = self.batch_size, self.max_epochs, self.refit, self.negative_sample_rate
        return Job(split, seed, checkpoint, clock, *options, list(callbacks or ()), settings)

    def _record(self, job: Job, probabilities: np.ndarray) -> None:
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
