"""The recommender's face."""

import dataclasses
import warnings
from collections.abc import Callable, Hashable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

from keras_ctr import models
from keras_ctr._system.atomic import PathLike
from keras_ctr.estimator import CTRClassifier
from keras_ctr.exceptions import ModelWarning
from keras_ctr.fields.base import Field, require_count
from keras_ctr.io.tables import as_table, matching
from keras_ctr.recommender import defaults, folder, requests, targets
from keras_ctr.recommender.candidates import Shortlist
from keras_ctr.recommender.events import Columns, Events
from keras_ctr.recommender.ids import IdIndex, as_column
from keras_ctr.recommender.knowledge import Knowledge
from keras_ctr.recommender.metrics import ranking_metrics
from keras_ctr.recommender.ranker import UNTRAINED, Trained, logits, name_of, train
from keras_ctr.recommender.similar import most_similar


@dataclasses.dataclass(eq=False, repr=False)
class Recommender(BaseEstimator):
    """The best items for each user, from a log of what users clicked or bought.

    Cheap scores pick candidates from the whole catalogue, and a model of the zoo ranks them. `fit` validates that
    ranker on the users' latest events, and keeps the candidates' own order, with a warning, if it is no better.

    Args:
        user: The events' column of users.
        item: Their column of items.
        time: Their column of dates or numbers. Without it, the order of the events means nothing.
        weight: Their column of strengths from 0 up, such as play counts. An event of weight 0 only marks its item as
            seen.
        ranker: A name from `kc.models` in lower case, a function that makes a model from an encoder, or a
            `CTRClassifier` with your settings, whose `encoder` is replaced. With `None`, the candidates keep their
            own order.
        n_candidates: How many items the ranker scores for each user, unless more are asked for.
        include_seen: Whether users are recommended items that they have had, as in a grocery. The ranker then learns
            what they come back to.
        fields: The kind of each attribute that should not be inferred, as in `FieldEncoder`. A `Timestamp` for the
            column of times names the `format` of its dates.
        random_state: The seed.
        verbose: Whether to show the ranker's progress.

    Attributes:
        model_: The ranker, a Keras model that reads the table of `candidates`. It is `None` if none was trained.
        validation_: Recall, NDCG and MRR at 10 of the "candidates" in their own order, and of the "ranker".
        ranked_by_: Which of those two orders `recommend` uses.
        users_: The ids of all known users.
        items_: The ids of all known items.

    Example:
        >>> events = {"user": ["ann", "ann", "bob", "bob", "cy"], "item": ["tea", "cup", "tea", "cup", "tea"]}
        >>> Recommender(ranker=None).fit(events).recommend(["cy"], k=1)
          user item  rank  score
        0   cy  cup     1    1.0
    """

    user: Hashable = "user"
    item: Hashable = "item"
    time: Hashable = None
    weight: Hashable = None
    _: dataclasses.KW_ONLY
    ranker: str | Callable[..., models.CTRModel] | CTRClassifier | None = "fnn"
    n_candidates: int = 100
    include_seen: bool = False
    fields: Mapping[Any, Field] | None = None
    random_state: Any = None
    verbose: int = 0

    if TYPE_CHECKING:
        _knowledge: Knowledge = dataclasses.field(init=False)

    def fit(self, events: Any, users: Any = None, items: Any = None) -> Self:
        """Learns from a table of events, or from what `kc.read` returns.

        Args:
            events: A row for each time that a user had an item. Other columns than those named are ignored.
            users: A table with the user column and attributes, a row for each user.
            items: The same for items. It may list items that have no events yet.
        """
        self._check_parameters()
        columns = Columns(self.user, self.item, self.time, self.weight)
        kinds = {str(name): field for name, field in (self.fields or {}).items()}
        knowledge, trained = Knowledge.of(columns, kinds, events, users, items), UNTRAINED
        if self.ranker is not None:
            seed = int(check_random_state(self.random_state).randint(2**31))
            examples = targets.examples(knowledge, self.n_candidates, self.include_seen, np.random.default_rng(seed))
            trained = train(self.ranker, knowledge, examples, self.include_seen, seed, self.verbose)
            if not trained.is_better:
                message = f"{trained.shortfall}, so the candidates keep their own order."
                warnings.warn(message, ModelWarning, stacklevel=2)
        return self._adopt(knowledge, trained)

    def update(self, events: Any = None, users: Any = None, items: Any = None) -> Self:
        """Takes in new events, and new or changed rows of the users' and items' tables. The ranker stays as it is."""
        check_is_fitted(self)
        self._knowledge = self._knowledge.updated(events, users, items)
        return self

    def recommend(
        self,
        users: Any = None,
        k: int = 10,
        *,
        history: Any = None,
        allowed: Any = None,
        exclude: Any = None,
        include_seen: bool | None = None,
    ) -> pd.DataFrame:
        """The best `k` items for each user. One who has no history gets the most popular items.

        Args:
            users: An id or a list of ids; by default all known users.
            k: How many items each gets, if there are so many.
            history: Items that came after the known events, oldest first: a list, or a dict of lists by user. They
                count for this call only.
            allowed: The items that may be recommended; by default all. It is a list, a dict of lists by user, or a
                table with the user and item columns. A user whom those do not name may get any item.
            exclude: The items that may not be, in the same forms.
            include_seen: Whether the user's own items may be; by default as in the constructor.

        Returns:
            A table with the user and item columns, `rank` from 1, and a `score` that compares one user's items.
        """
        require_count("k", k)
        parts = []
        for who, codes, shortlist in self._shortlists(users, k, history, allowed, exclude, include_seen):
            scores = self._scores(shortlist, codes)
            best = shortlist.best_first(scores)[shortlist.ranks <= k]
            ranking = {"rank": shortlist.ranks[shortlist.ranks <= k], "score": scores[best]}
            parts.append(self._pairs(who, shortlist.select(best)).assign(**ranking))
        return pd.concat(parts, ignore_index=True)

    def candidates(
        self,
        users: Any = None,
        *,
        history: Any = None,
        allowed: Any = None,
        exclude: Any = None,
        include_seen: bool | None = None,
    ) -> pd.DataFrame:
        """Each user's candidates in their own order, with the columns that `model_` and its export read.

        The arguments are those of `recommend`.
        """
        parts = []
        for who, codes, shortlist in self._shortlists(users, 1, history, allowed, exclude, include_seen):
            inputs = self._knowledge.table(shortlist, codes).iloc[:, 1:]
            parts.append(pd.concat([self._pairs(who, shortlist), inputs], axis=1))
        return pd.concat(parts, ignore_index=True)

    def similar(self, items: Any, k: int = 10) -> pd.DataFrame:
        """The `k` items most like each of `items`, by who had them and when, and by their attributes.

        Returns:
            A table with the item column, that name after "similar_", `rank` from 1, and a cosine as the `score`.
        """
        check_is_fitted(self)
        require_count("k", k)
        known, name = self._knowledge.items.ids, self._knowledge.columns.item
        asked = IdIndex(as_column(items, str(name)))
        rows, found, ranks, scores = most_similar(self._knowledge.candidates.vectors, known.required(asked.values), k)
        pairs = {name: asked.take(rows), f"similar_{name}": known.take(found)}
        return pd.DataFrame(pairs | {"rank": ranks, "score": scores})

    def evaluate(self, events: Any, k: int = 10, *, intervals: bool = False, **options: Any) -> Any:
        """How well `recommend` finds later `events` in the whole catalogue.

        Args:
            events: A table with the user and item columns, which `fit` and `update` have not seen.
            k: How many recommendations count.
            intervals: Whether to return the table of `ranking_metrics`, which has intervals over users.
            **options: For `recommend`.

        Returns:
            A dict with "recall", "ndcg", "mrr" and "coverage".
        """
        check_is_fitted(self)
        user, item, _, weight = self._knowledge.columns
        table = as_table(events)
        has_weights = matching(str(weight), table.columns) in table.columns
        later = Events.read(table, Columns(user, item, weight=weight if has_weights else None))
        for known, ids in ((self._knowledge.users, later.users), (self._knowledge.items, later.items)):
            known.ids.warn_of_strangers(ids, "the events to evaluate on", expects_some=True)
        wanted = pd.DataFrame({user: later.users, item: later.items})[later.weights > 0]
        lists = self.recommend(wanted[user], k, **options)
        metrics = ranking_metrics(lists, wanted, k, user=user, item=item, catalogue=self.items_)
        return metrics if intervals else metrics["value"].to_dict()

    def save(self, path: PathLike) -> None:
        """Writes a folder with the ranker and all events and tables. It replaces only a saved recommender."""
        check_is_fitted(self)
        name = self.ranker if isinstance(self.ranker, str | None) else name_of(self.model_)
        seed = int(self.random_state) if isinstance(self.random_state, int | np.integer) else None
        settings = {"n_candidates": int(self.n_candidates), "include_seen": bool(self.include_seen)}
        settings |= {"ranker": name, "random_state": seed}  # type: ignore[dict-item]
        folder.write(path, settings, self._knowledge, Trained(self.model_, self.validation_))

    @classmethod
    def load(cls, path: PathLike) -> Self:
        """Opens what `save` wrote. It runs no code from the files."""
        settings, knowledge, trained = folder.read(path)
        return cls(*knowledge.columns, fields=dict(knowledge.kinds) or None, **settings)._adopt(knowledge, trained)

    @property
    def users_(self) -> pd.Series:
        return self._knowledge.users.as_given.rename(self._knowledge.columns.user)

    @property
    def items_(self) -> pd.Series:
        return self._knowledge.items.as_given.rename(self._knowledge.columns.item)

    def _check_parameters(self) -> None:
        require_count("n_candidates", self.n_candidates)
        if isinstance(self.ranker, str):
            models.by_name(self.ranker)
        elif not (self.ranker is None or callable(self.ranker) or isinstance(self.ranker, CTRClassifier)):
            raise TypeError(f"`ranker` must be a name, a function, a CTRClassifier or None. Received: {self.ranker!r}")
        for name in (self.user, self.item):
            if name in defaults.OWN_COLUMNS:
                raise ValueError(f"The recommender makes a column named {name!r} itself, so rename yours.")

    def _adopt(self, knowledge: Knowledge, trained: Trained) -> Self:
        self._knowledge, self.model_, self.validation_ = knowledge, trained.model, trained.validation
        self.ranked_by_ = "ranker" if trained.is_better else "candidates"
        return self

    def _shortlists(
        self, users: Any, k: int, history: Any, allowed: Any, exclude: Any, include_seen: bool | None
    ) -> Iterator[tuple[pd.Series, np.ndarray, Shortlist]]:
        """For a few users at a time: their ids, their numbers and their candidates."""
        check_is_fitted(self)
        knowledge, count = self._knowledge, max(self.n_candidates, k)
        include_seen = self.include_seen if include_seen is None else include_seen
        at_once = int(np.clip(defaults.PAIRS_AT_ONCE // min(count, len(knowledge.items)), 1, defaults.USERS_AT_ONCE))
        for batch in requests.batches(knowledge, users, history, allowed, exclude, include_seen, at_once):
            yield batch.ids, batch.codes, knowledge.shortlist(batch.histories, batch.codes, count, batch.limits)

    def _scores(self, shortlist: Shortlist, users: np.ndarray) -> np.ndarray:
        """The ranker's predictions, or 1 / rank where the candidates keep their own order."""
        scores = 1 / shortlist.ranks
        if self.model_ is not None and self.ranked_by_ == "ranker":
            has_history = shortlist.scores["history_popularity"].to_numpy() > 0
            table = self._knowledge.table(shortlist.select(has_history), users)
            scores[has_history] = self.model_.task.predictions(logits(self.model_, table))
        return scores

    def _pairs(self, users: pd.Series, shortlist: Shortlist) -> pd.DataFrame:
        user, item, *_ = self._knowledge.columns
        items = self._knowledge.items.ids.take(shortlist.items)
        return pd.DataFrame({user: users.take(shortlist.rows).reset_index(drop=True), item: items})

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "ranked_by_")
