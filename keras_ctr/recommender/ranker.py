"""The second stage: training a zoo model on the candidates, and checking that it orders them better."""

import dataclasses
import inspect
import warnings
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.base import clone

from keras_ctr import models
from keras_ctr.data.replay import Replay
from keras_ctr.encoder import FieldEncoder
from keras_ctr.engine.batches import default_batch_size
from keras_ctr.estimator import CTRClassifier
from keras_ctr.exceptions import BetterModelWarning, LeakWarning
from keras_ctr.models import CTRModel
from keras_ctr.recipe.defaults import FEWEST_OF_A_CLASS
from keras_ctr.recommender import defaults
from keras_ctr.recommender.knowledge import Knowledge
from keras_ctr.recommender.metrics import scores_by_user
from keras_ctr.recommender.targets import Examples


class Trained(NamedTuple):
    """The ranker, unless there was too little to train it on, and how it and the candidates' order validated."""

    model: CTRModel | None
    validation: pd.DataFrame

    @property
    def is_better(self) -> bool:
        return self.model is not None and self.validation["ndcg"]["ranker"] > self.validation["ndcg"]["candidates"]

    @property
    def shortfall(self) -> str:
        if self.model is None:
            return "Too few events have a history to train a ranker"
        ndcg = self.validation["ndcg"]
        return f"The ranker validated no better (NDCG {ndcg['ranker']:.4f} against {ndcg['candidates']:.4f})"


UNTRAINED = Trained(None, pd.DataFrame(columns=["recall", "ndcg", "mrr"], dtype=float))


class Sample(NamedTuple):
    examples: Examples
    weights: np.ndarray  # how many candidates each stands for


def name_of(model: CTRModel | None) -> str:
    """The `ranker` that makes a model of the same architecture, or else the default one."""
    return type(model).__name__.lower() if type(model).__name__ in models.__all__ else "fnn"


def train(
    ranker: Any, knowledge: Knowledge, examples: Iterable[Examples], include_seen: bool, seed: int, verbose: int
) -> Trained:
    """Trains the `ranker` that the user named on the earlier examples, and validates it on the latest."""
    rng = np.random.default_rng(seed)
    training, validation = list[Sample](), list[Examples]()
    for part in examples:
        histories = part.shortlist.histories.latest(defaults.RECENT_EVENTS)  # all that is still needed of them
        part = part._replace(shortlist=dataclasses.replace(part.shortlist, histories=histories))
        if part.validates:
            validation.append(part)
        else:
            training.append(_thinned(part, rng))
    stopping = [_thinned(part, rng) for part in validation]
    if not (_has_both_labels(training) and _has_both_labels(stopping)):
        return UNTRAINED

    fields = knowledge.fields(training[0].examples.shortlist.scores.columns)
    encoder = FieldEncoder(fields, ignore=[] if include_seen else ["had"], statistics=False)
    table, labels, weights = _table(knowledge, training)
    classifier = _classifier(ranker, len(table), seed, verbose).set_params(encoder=encoder)
    with warnings.catch_warnings():  # they speak of a table that the user never made
        warnings.simplefilter("ignore", BetterModelWarning)
        warnings.simplefilter("ignore", LeakWarning)
        classifier.fit(table, labels, weights, validation_data=_table(knowledge, stopping))

    model = classifier.model_
    model.replay = Replay()  # a ranker is never updated, so it need not carry rows
    orders = {
        "candidates": [-part.shortlist.ranks for part in validation],
        "ranker": [logits(model, knowledge.table(part.shortlist, part.users)) for part in validation],
    }
    scores = {name: pd.concat(map(_scores, validation, order)).mean() for name, order in orders.items()}
    return Trained(model, pd.DataFrame(scores).T)


def logits(model: CTRModel, table: pd.DataFrame) -> np.ndarray:
    return model.predict_logits(model.encoder.transform(table), calibrated=True) if len(table) else np.empty(0)


def _classifier(ranker: Any, rows: int, seed: int, verbose: int) -> CTRClassifier:
    if isinstance(ranker, CTRClassifier):
        return clone(ranker).set_params(random_state=seed if ranker.random_state is None else ranker.random_state)
    return CTRClassifier(
        ranker,
        random_state=seed,
        verbose=verbose,
        model_params=_model_params(ranker),
        l2=(defaults.PRIOR / rows, defaults.PRIOR / rows, 0.0),
        batch_size=min(default_batch_size(rows), defaults.LARGEST_BATCH),
        max_epochs=defaults.MOST_EPOCHS,
    )


def _model_params(ranker: Any) -> dict[str, Any]:
    """A function of the user's need not take any."""
    if str(ranker).lower() == "fnn":
        return defaults.FNN
    takes_size = isinstance(ranker, str) or any(
        parameter.name == "embedding_dim" or parameter.kind is parameter.VAR_KEYWORD
        for parameter in inspect.signature(ranker).parameters.values()
    )
    return {"embedding_dim": defaults.EMBEDDING_DIM} if takes_size else {}


def _thinned(examples: Examples, rng: np.random.Generator) -> Sample:
    """With a sample of the wrong candidates, most of them from the top, where the order matters."""
    chances = np.where(examples.labels, 1, np.minimum(defaults.SURE_NEGATIVES / examples.shortlist.ranks, 1))
    is_kept = rng.random(len(chances)) < chances
    return Sample(examples.select(is_kept), 1 / chances[is_kept])


def _has_both_labels(samples: Sequence[Sample]) -> bool:
    return bool(np.min(sum(np.bincount(part.labels, minlength=2) for part, _ in samples)) >= FEWEST_OF_A_CLASS)


def _table(knowledge: Knowledge, samples: Sequence[Sample]) -> tuple[pd.DataFrame, np.ndarray, np.ndarray]:
    """The ranker's rows, their labels and their weights."""
    tables = [knowledge.table(part.shortlist, part.users) for part, _ in samples if len(part.labels)]
    labels = np.concatenate([part.labels for part, _ in samples]).astype(int)
    return pd.concat(tables, ignore_index=True), labels, np.concatenate([sample.weights for sample in samples])


def _scores(examples: Examples, order: np.ndarray) -> pd.DataFrame:
    """Each history's metrics, with its candidates sorted by falling `order`."""
    shortlist = examples.shortlist
    is_hit = examples.labels[shortlist.best_first(order)]
    return scores_by_user(shortlist.rows[is_hit], shortlist.ranks[is_hit], examples.relevant, defaults.VALIDATION_K)
