"""The estimator for clicks."""

import dataclasses
from collections.abc import Mapping
from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin

from keras_ctr.estimator.base import Callbacks, Estimator
from keras_ctr.io.tables import Table
from keras_ctr.tasks import Task
from keras_ctr.tasks.binary import two_classes, with_positive
from keras_ctr.tasks.probability import check_sample_rate


@dataclasses.dataclass(eq=False, repr=False, kw_only=True)
class CTRClassifier(ClassifierMixin, Estimator):
    """A calibrated click model from a raw table, in one line.

    `fit` infers the fields and their label statistics, holds out rows, trains an FM, starts the network from that FM,
    and stops at the best point. Each argument left at `None` is chosen from the data, and `choices_` says how.

    Args:
        model: A name from `kc.models` in lower case, a class, or a function that makes a model from a fitted encoder.
            All are trained alike, and the arguments that a function or a subclass passes itself are kept.
        encoder: A `FieldEncoder`, for its kinds and options. It is fitted anew, and one that was fitted before keeps
            its columns and their kinds, and so the export's signature.
        random_state: The seed.
        verbose: Whether to show a progress bar.
        model_params: Arguments for the model, such as `{"embedding_dim": 32, "hidden_units": (64,)}`.
        ignore: Columns to leave out.
        scale: Of the FM's copy in the network; 0 starts the network from random weights. By default the network
            gets the FM's vectors, and the statistics in place of its weights.
        distillation: The share of each label that is replaced by the FM's prediction, for the network to learn from.
            By default none is.
        l2: The FM's `(linear_l2, l2, frequency_l2)`, as in `kc.models.CTRModel`. A network's follows from it, unless
            `model_params` names its own.
        batch_size: Of training.
        learning_rate: Of the model named. The FM that starts a network keeps its own.
        min_count: As in `FieldEncoder`.
        max_epochs: The most passes over the rows in each trial.
        validation_fraction: The share of the rows to hold out, where `fit` is given no `validation_data`.
        split_by_time: A column of dates or numbers. The latest rows are then held out, and label statistics see only
            the past. By default it is the column of times whose order the rows are in, if any; `False` is none.
        split_by_group: A column, such as the user; whole groups are then held out.
        label_delay: How long after its time a row's label is complete, such as "28D", or a number if the times are
            numbers. Rows of the last such span are left out, and statistics see a label only that much later.
        history: A `kc.History`, whose columns the model then gets too. A copy of it is fitted, and the rows are split
            by its time. Keep it fresh with `observe`.
        memory: `partial_fit` forgets the values and the statistics that so many rows have not shown. By default that is
            as many as `fit` had, or ten times the new ones if that is more.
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
        origin_: The model's `id` and `parent`, the `rows` and the period that it has seen, and the library's version.
        fitted_history_: The fitted `History`, if there is one.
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

    negative_sample_rate: float = 1.0
    positive: Any = None

    def partial_fit(  # type: ignore[override]
        self,
        X: Any,
        y: Any = None,
        classes: Any = None,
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
            return self._fit(X, y, sample_weight, validation_data, callbacks, classes)
        if classes is not None and not np.array_equal(np.unique(classes), self.classes_):
            raise ValueError(f"`classes={classes!r}` is not the same as on the first call: {self.classes_!r}.")
        return super().partial_fit(X, y, sample_weight, validation_data, callbacks)

    def predict_proba(self, X: Any) -> np.ndarray:
        """The probability of each of `classes_`, `(rows, 2)`."""
        click = self._predictions(X).astype(float)
        is_second = self._task.recorded_classes == self.classes_.tolist()
        return np.hstack([1 - click, click] if is_second else [click, 1 - click])

    def predict(self, X: Any) -> np.ndarray:
        """The likelier class. Where clicks are rare that is seldom the click: rank with `predict_proba`."""
        likelier = self.predict_proba(X).argmax(axis=1)
        return self.classes_[likelier]

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """The accuracy, as for any classifier. It takes labels and weights as `fit` does, also by name."""
        return super().score(*self._to_score(X, y, sample_weight))

    def _task_of(self, table: Table, classes: Any) -> Task:
        return with_positive(two_classes(table.distinct_labels(), classes, table.label_source), self.positive)

    @property
    def _task(self) -> Task:
        return self.model_.task.with_classes(self.model_.classes or self.classes_.tolist())

    def _note_labels(self) -> None:
        classes = self.model_.classes
        self.classes_ = np.sort(np.array(classes, object if isinstance(classes[0], str) else None))

    def _task_arguments(self, task: Any) -> Mapping[str, Any]:
        return {}  # a user's own model need not take one

    def _check_parameters(self) -> None:
        check_sample_rate(self.negative_sample_rate)
        super()._check_parameters()

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags
