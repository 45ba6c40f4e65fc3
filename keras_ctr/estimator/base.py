"""What the estimators share: their arguments, and the way from a raw table to a trained model."""

import dataclasses
import functools
import os
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Self

import keras
import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

from keras_ctr import calibration, models, refresh
from keras_ctr._system import atomic
from keras_ctr.data.rows import LABEL, WEIGHT
from keras_ctr.encoder import FieldEncoder, column_list
from keras_ctr.engine.encoding import draws_of, require_no_label
from keras_ctr.engine.origin import Origin
from keras_ctr.estimator import facts, folder
from keras_ctr.fields.arrays import Arrays
from keras_ctr.history.transformer import History
from keras_ctr.io.frames import as_frame, has_names, is_frame, is_records
from keras_ctr.io.labels import labelled
from keras_ctr.io.tables import Table, check_columns
from keras_ctr.models.families import Family
from keras_ctr.models.multi_task import MultiTaskModel
from keras_ctr.monitoring.later import later_column
from keras_ctr.recipe import holdout, intake, observed, stages, update
from keras_ctr.recipe.checkpoint import Checkpoint
from keras_ctr.recipe.clock import Clock
from keras_ctr.recipe.examples import training_rows, training_table, validation_table
from keras_ctr.recipe.job import Job
from keras_ctr.recipe.plan import Plan, Wishes, memory_of, wants_statistics
from keras_ctr.recipe.timeline import Timeline, timeline_of
from keras_ctr.recipe.trial import seeded
from keras_ctr.regularization import L2
from keras_ctr.repeats.draws import Draws
from keras_ctr.reporting import report
from keras_ctr.statistics.witnesses import Witnesses
from keras_ctr.tasks import Task

Callbacks = Sequence[keras.callbacks.Callback] | None

_MOST_COLUMNS = 4000  # with more, TensorFlow takes longer to set up a step than in proportion to them

# These change how a job runs, but not what it computes.
_NO_PART_OF_A_JOB = ("model", "encoder", "verbose", "checkpoint", "time_limit")
_NEWER_THAN_CHECKPOINTS = ("label_delay", "history", "memory")  # those of version 0.1.0 do not name them


@dataclasses.dataclass(eq=False, repr=False)
class Estimator(BaseEstimator):
    """A subclass finds the task in the labels, and predicts. `CTRClassifier` describes the arguments."""

    model: str | Callable[..., models.CTRModel] = "fnn"
    encoder: FieldEncoder | None = None
    random_state: Any = None
    verbose: int = 0
    _: dataclasses.KW_ONLY
    model_params: Mapping[str, Any] | None = None
    ignore: Hashable | Iterable[Hashable] = ()
    scale: float | None = None
    distillation: float | None = None
    l2: tuple[float, float, float] | None = None
    batch_size: int | None = None
    learning_rate: float | None = None
    min_count: int | None = None
    max_epochs: int = 30
    validation_fraction: float | None = None
    split_by_time: Hashable = None
    split_by_group: Hashable = None
    label_delay: Any = None
    history: History | None = None
    memory: float | None = None
    refit: bool = True
    checkpoint: str | os.PathLike[str] | None = None
    time_limit: float | None = None

    _has_several_labels = False
    if TYPE_CHECKING:
        model_: models.CTRModel = dataclasses.field(init=False)

    def fit(
        self,
        X: Any,
        y: Any = None,
        sample_weight: Any = None,
        validation_data: Any = None,
        callbacks: Callbacks = None,
    ) -> Self:
        """Trains on a table and its labels, or on what `kc.read` returns.

        Args:
            X: The table.
            y: Its labels, or the name of the column that holds them, which is then no feature.
            sample_weight: Its rows' weights, or the name of their column.
            validation_data: `(X, y)`, `(X, y, sample_weight)` or files. It is never trained on.
            callbacks: Keras callbacks, for the trial of the model named. A round is their epoch, and its logs have
                `val_loss` and `val_auc`, or `val_r2` for a regression and `val_score` for several tasks.
        """
        return self._fit(X, y, sample_weight, validation_data, callbacks)

    def _fit(
        self, X: Any, y: Any, sample_weight: Any, validation_data: Any, callbacks: Callbacks, classes: Any = None
    ) -> Self:
        self._check_parameters()
        checkpoint, clock = Checkpoint(self.checkpoint), Clock(self.time_limit, bool(self.verbose))
        with clock.running():
            table = training_table(X, y, sample_weight)
            task = self._task_of(table, classes)
            validation = validation_table(validation_data, y, sample_weight)
            raw, history = table, None
            encoder = functools.partial(self._unfitted_encoder, raw, task)
            served = encoder(False).columns_to_serve(raw)
            check_columns(served, f"{raw.source}, without what is ignored,", _MOST_COLUMNS)
            timeline = self._timeline(table, validation)
            if self.history is not None:
                history, table, validation = observed.started(self.history, raw, validation, task, timeline, served)
            table, validation, pending = timeline.complete(table, validation) if timeline else (table, validation, None)
            draws = draws_of(table, served, task)
            job = self._job(draws, validation, timeline, task, checkpoint, clock, callbacks)
            model, plan = self._planned(job, encoder, pending, getattr(self._make, "family", models.CTRModel.family))
            choices, predictions = stages.train(job, model, plan)

        model.classes, model.seen = task.recorded_classes, model.seen.with_rows(draws)
        model.encoder.history = history
        model.origin = Origin.of(table, model.encoder, timeline.column if timeline else None)
        self._adopt(model, has_names=isinstance(X, Table) or has_names(X))
        min_counts = {field.name: field.min_count for field in model.encoder.fields_ if hasattr(field, "min_count")}
        self.choices_ = choices | {"min_count": min_counts, "split_by_time": timeline and timeline.column}
        if history:
            self.choices_["history"] = {"keys": history.keys_, "half_lives": history.half_lives_}
        is_later = later_column(model.encoder, model.encoder.layout, [job.split.validation]) is not None
        model.is_validated_at_random = timeline is None and not is_later
        self._record(job, predictions, table, y)
        return self

    def _planned(
        self, job: Job, unfitted: Callable[[bool], FieldEncoder], pending: Table | None, family: Family
    ) -> tuple[models.CTRModel, Plan]:
        """Fits the encoder as that family needs it, and makes the model. A function's family shows only then."""
        table, task, wishes = job.table, job.task, self._wishes(job.task)
        encoder = unfitted(wants_statistics(family, wishes))
        encoder.fit_table(table, task.clicks(encoder), Witnesses(table, job.times, job.marks))
        if pending:
            encoder.count_pending(pending)
        for field in encoder.fields_:
            if job.timeline and field.name == job.timeline.column:
                field.reason = f"{field.reason or 'given'}; the rows are split by this time"
        job.encode(encoder, is_new=True)
        model, plan = stages.planned_model(functools.partial(self._make, **wishes.model_params), job, wishes)
        if wants_statistics(model.family, wishes) != encoder.statistics:
            return self._planned(job, unfitted, pending, model.family)
        return model, plan

    def partial_fit(
        self,
        X: Any,
        y: Any = None,
        sample_weight: Any = None,
        validation_data: Any = None,
        callbacks: Callbacks = None,
    ) -> Self:
        """Takes in new rows. At first, it is `fit`.

        The vocabularies and the label statistics always take them in. The model is trained further too, and keeps
        that only if held-out new rows show it to be better; `kept_` says which. Rows that it has taken in before
        are left out, with a warning.
        """
        if not hasattr(self, "model_"):
            return self._fit(X, y, sample_weight, validation_data, callbacks)
        self._check_parameters()
        earlier, task = self.model_, self._task
        checkpoint, clock = Checkpoint(self.checkpoint).for_update(earlier), Clock(self.time_limit, bool(self.verbose))
        with clock.running():
            table = training_table(self._named(X), y, sample_weight)
            if (validation := validation_table(validation_data, y, sample_weight)) is not None:
                validation = earlier.encoder.raw_table(validation)
            timeline = self._timeline(table, validation)
            if history := earlier.encoder.history:
                table, validation = observed.continued(history, table, validation, task, timeline)
            table, validation, pending = timeline.complete(table, validation) if timeline else (table, validation, None)
            columns = earlier.encoder.requested_columns
            draws = intake.new_rows(draws_of(earlier.encoder.table(table), columns, task), earlier.seen)
            if draws is None:
                self.kept_ = "earlier"
                return self
            job = self._job(draws, validation, timeline, task, checkpoint, clock, callbacks, is_update=True)
            memory = memory_of(earlier.encoder.fitted_rows, len(job.table), self.memory)
            encoder, sources = earlier.encoder.grown(job.table, job.task.clicks(earlier.encoder), memory)
            if pending:
                encoder.count_pending(pending)
            with seeded(job.seed):
                model = refresh.moved(earlier, encoder, sources)
            job.encode(encoder, is_new=False)
            is_normalized = getattr(self, "choices_", {}).get("form") == "normalized"
            past = update.Past(earlier.encoder, is_normalized, self._validation_score, memory)
            is_updated, predictions = update.update(job, model, past, self._wishes(task))
        if predictions is None:
            self.kept_ = "earlier"
            return self
        model.seen = earlier.seen.with_rows(draws)
        split_by, parent = timeline.column if timeline else None, earlier.get_origin()["id"]
        model.origin = earlier.origin.updated(draws.table, model.encoder, split_by, parent)
        self.model_, self.kept_ = model, "updated" if is_updated else "earlier"
        self._record(job, predictions, table, y, earlier)
        return self

    def observe(self, X: Any, y: Any = None) -> Self:
        """Gives rows to the history, with their labels or before those have come. It trains nothing.

        Each row and each label counts once, at its own time. Other threads may go on scoring meanwhile.
        """
        X = self._named(X)
        if (history := self.model_.encoder.history) is None:
            raise ValueError("The model was trained without a history (`history=`, --history), so it cannot observe.")
        table, labels = self.model_.encoder.raw_table(X), None
        if y is not None or table.label_names:
            table = labelled(table, y, gaps=True)
            labels = observed.numbers_of(table, self._task)
        history.update_table(table, labels)
        return self

    def calibrate(
        self, X: Any, y: Any = None, sample_weight: Any = None, negative_sample_rate: float | None = None
    ) -> Self:
        """Calibrates `model_` anew, on rows that it was not trained on. `kc.calibrate` describes the arguments."""
        table = training_table(self._named(X), y, sample_weight)
        rows = training_rows(self.model_.encoder, table, self._task)
        calibration.calibrate(self.model_, rows, negative_sample_rate=negative_sample_rate)
        return self

    def save(self, path: str | os.PathLike[str], onnx: bool = False) -> None:
        """Writes the folder that `kc.load` and the command line open. It holds no pickle.

        Args:
            path: The folder. It gets `model.keras`, `metrics.json` and the export `saved_model/`.
            onnx: Whether it also gets `model.onnx`, which takes raw values. One that it has is always renewed.
        """
        check_is_fitted(self, "model_")
        folder.write(atomic.local(path), self.model_, facts.of_estimator(self), onnx)

    def set_params(self, **params: Any) -> Self:
        """As in scikit-learn. A name such as `model_params__embedding_dim` or `encoder__min_count` sets that part."""
        prefix = "model_params__"
        of_model = {name.removeprefix(prefix): params.pop(name) for name in list(params) if name.startswith(prefix)}
        if self.encoder is None and any(name.startswith("encoder__") for name in params):
            params.setdefault("encoder", FieldEncoder())
        if params.get("history", self.history) is None and any(name.startswith("history__") for name in params):
            raise ValueError("To set an argument of the history, first give the estimator `history=kc.History(...)`.")
        if of_model:
            params["model_params"] = {**(params.get("model_params", self.model_params) or {}), **of_model}
        return super().set_params(**params)

    @property
    def origin_(self) -> dict[str, Any]:
        """Where the model came from, as its folder and its exports say too."""
        check_is_fitted(self, "model_")
        return self.model_.get_origin()

    @classmethod
    def restored(cls, model: models.CTRModel, known: Mapping[str, Any]) -> Self:
        """The estimator that `save` wrote, from what `folder.read` returns."""
        estimator = cls(**facts.parameters(known, model, cls().get_params(False)))
        estimator._adopt(model, known.get("has_names", True))
        estimator.__dict__.update(facts.attributes(known))
        return estimator

    def _task_of(self, table: Table, classes: Any) -> Task:
        """The task that suits the labels of `table`, which it has checked."""
        raise NotImplementedError

    def _task_arguments(self, task: Any) -> Mapping[str, Any]:
        """What tells a model of the zoo its task."""
        return {"task": task.kind}

    def _note_labels(self) -> None:
        """Sets the attributes that describe the labels of a new `model_`."""

    @property
    def _task(self) -> Task:
        """The model's task, reading the labels as `fit` did."""
        return self.model_.task.with_classes(self.model_.classes)

    @property
    def _sample_rate(self) -> float:
        return getattr(self, "negative_sample_rate", 1.0)

    @property
    def _make(self) -> Callable[..., models.CTRModel]:
        return models.by_name(self.model) if isinstance(self.model, str) else self.model

    def _wishes(self, task: Task) -> Wishes:
        of_task = self._task_arguments(task) if isinstance(self._make, type) else {}
        rate = {"learning_rate": self.learning_rate} if self.learning_rate else {}
        return Wishes(
            model_params={**of_task, **(self.model_params or {}), **rate},
            statistics=None if self.encoder is None else self.encoder.statistics,
            l2=None if self.l2 is None else L2(*self.l2),
            scale=self.scale,
            distillation=self.distillation,
            batch_size=self.batch_size,
            max_epochs=self.max_epochs,
        )

    def _adopt(self, model: models.CTRModel, has_names: bool) -> None:
        for stale in ("feature_names_in_", "kept_", "fitted_history_"):
            self.__dict__.pop(stale, None)
        self.model_ = model
        if model.encoder.history:
            self.fitted_history_ = model.encoder.history
        self.n_features_in_ = len(model.encoder.raw_columns)
        if has_names:
            self.feature_names_in_ = np.array(model.encoder.raw_columns, object)
        self._note_labels()

    def _predictions(self, X: Any) -> Any:
        X = self._named(X)  # which first says so if there is no model yet
        return self.model_.predict(X, verbose=0)

    def _to_score(self, X: Any, y: Any, sample_weight: Any) -> tuple[Any, Any, Any]:
        """The arguments of scikit-learn's `score`, from any that `fit` takes."""
        table = training_table(self._named(X), y, sample_weight)
        table.require_one_label()
        return table, self._task.read(table.all_labels(), table), table.all_weights()

    def _named(self, X: Any) -> Any:
        """Gives an array the names of the table in `fit`."""
        check_is_fitted(self, "model_")
        is_named = isinstance(X, Mapping | Table) or is_records(X) or is_frame(X)
        if not is_named and isinstance((frame := as_frame(X)).columns, pd.RangeIndex):
            if frame.shape[1] != (expected := len(self.model_.encoder.raw_columns)):
                raise ValueError(
                    f"X has {frame.shape[1]} features, but {type(self).__name__} is expecting {expected} features "
                    "as input."
                )
            return frame.set_axis(self.model_.encoder.raw_columns, axis=1)
        return X

    def _check_parameters(self) -> None:
        ranges = {"scale": (0, np.inf), "distillation": (0, 1), "learning_rate": (1e-12, np.inf)}
        ranges |= {"time_limit": (0, np.inf), "batch_size": (1, np.inf), "max_epochs": (1, np.inf)}
        ranges["memory"] = (1, np.inf)
        for name, (low, high) in ranges.items():
            if (value := getattr(self, name)) is not None and not (np.isreal(value) and low <= value <= high):
                raise ValueError(f"`{name}` must be a number from {low} to {high}. Received: {name}={value!r}")
        if self.l2 is not None and np.shape(self.l2) != (3,):
            raise ValueError(f"`l2` must be three numbers, (linear_l2, l2, frequency_l2). Received: l2={self.l2!r}")
        if not isinstance(self.history, History | None):
            raise TypeError(f"`history` must be like kc.History(time='time'). Received: history={self.history!r}")
        if not (isinstance(self.model, str) or callable(self.model)) or isinstance(self.model, models.CTRModel):
            raise TypeError(f"`model` must be a name, or a function that makes a model. Received: {self.model!r}")
        if isinstance(self._make, type) and issubclass(self._make, MultiTaskModel) != self._has_several_labels:
            raise ValueError(
                f"{type(self).__name__} cannot train {self._make.__name__}. SharedBottom, MMoE, PLE and ESMM predict "
                "several labels, for MultiTaskEstimator; the other models predict one."
            )

    def _timeline(self, table: Table, validation: Table | None) -> Timeline | None:
        fields = getattr(self.encoder, "fields", None)
        is_open = self.split_by_time is None and self.split_by_group is None
        column = self.history.time if is_open and isinstance(self.history, History) else self.split_by_time
        return timeline_of(table, validation, fields, column, self.split_by_group, self.label_delay)

    def _job(
        self,
        draws: Draws,
        validation: Table | None,
        timeline: Timeline | None,
        task: Task,
        checkpoint: Checkpoint,
        clock: Clock,
        callbacks: Callbacks,
        is_update: bool = False,
    ) -> Job:
        seed = checkpoint.seed(int(check_random_state(self.random_state).randint(2**31)))
        if timeline:
            timeline.warn_of_late_labels(draws.table, draws.targets)
        table, validation, task = intake.intake(draws, validation, task, seed)
        marks = None
        if validation is None:
            share = holdout.default_share(len(table)) if self.validation_fraction is None else self.validation_fraction
            labels = task.targets(table.all_labels())
            is_one_day = is_update and timeline and not np.ptp(timeline.times(table))  # as a night's new rows may be
            marks = holdout.held_out(table, share, seed, None if is_one_day else timeline, self.split_by_group, labels)
        settings = {k: repr(v) for k, v in self.get_params(False).items() if k not in _NO_PART_OF_A_JOB}
        settings = {k: v for k, v in settings.items() if k not in _NEWER_THAN_CHECKPOINTS or v != "None"}
        options = self.refit, self._sample_rate, list(callbacks or ()), settings, self.split_by_group
        return Job(table, validation, marks, timeline, task, seed, checkpoint, clock, *options)

    def _unfitted_encoder(self, table: Table, task: Task, statistics: bool) -> FieldEncoder:
        encoder = (FieldEncoder() if self.encoder is None else self.encoder).for_retraining(table)
        ignored = [*column_list(encoder.ignore), *column_list(() if self.ignore is None else self.ignore)]
        encoder.ignore = [name for name in ignored if name in table.columns or name not in table.label_names]
        require_no_label(table, set(table.columns) - set(ignored))
        # One row of a summed log may stand for thousands of impressions.
        encoder.min_count = self.min_count or encoder.min_count or (1 if task.weights_are_trials else None)
        encoder.statistics = statistics
        return encoder

    def _record(self, job: Job, predictions: np.ndarray, table: Table, y: Any, earlier: Any = None) -> None:
        task, trials = job.task, job.trials
        self.model_.record_profile(job.table, job.split.validation, earlier)
        self.trials_ = pd.DataFrame(
            [(t.name, t.score, t.loss, t.rounds * t.pace.steps, t.seconds) for t in trials],
            columns=["trial", task.score_name, task.loss_name, "steps", "seconds"],
        ).set_index("trial")
        self.history_ = pd.DataFrame(
            [(t.name, (n + 1) * t.pace.steps, t.scores[n], t.losses[n]) for t in trials for n in range(len(t.losses))],
            columns=["trial", "step", task.score_name, task.loss_name],
        )
        rows = job.split.validation
        self.validation_metrics_ = self._scores(task, rows, predictions) if job.split.has_holdout else {}
        self._about_table = facts.of_table(table, y)

    @property
    def _validation_score(self) -> float:
        """The AUC or R², or the mean of the tasks'. It is NaN if nothing was validated."""
        metrics = getattr(self, "validation_metrics_", {})
        return pd.Series([value for name, value in metrics.items() if name.endswith(("auc", "r2"))], dtype=float).mean()

    def _scores(self, task: Any, rows: Arrays, predictions: np.ndarray) -> dict[str, float]:
        metrics = report(rows[LABEL], predictions, sample_weight=rows.get(WEIGHT), task=task.kind).metrics
        return {name: value for name, value in metrics.items() if name != "gauc"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if "fitted_history_" in state:  # a model's own file has none
            self.model_.encoder.history = self.fitted_history_

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "model_")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags
