import uuid

import numpy as np
import pandas as pd
import polars
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from sklearn.exceptions import NotFittedError
from support import served

import keras_ctr as kc
from keras_ctr.exceptions import DataWarning, ModelWarning

EVENTS = pd.DataFrame({"user": list("aaabbbccd"), "item": [1, 2, 3, 1, 2, 4, 1, 2, 5], "time": range(9)})


def plain(events=EVENTS, users=None, items=None, **options):
    return kc.Recommender(ranker=None, **options).fit(events, users, items)


def items_of(lists):
    return lists["item"].tolist()


@pytest.mark.slow
def test_the_ranker_beats_its_candidates_on_later_events(fitted, shop):
    earlier, later, _ = shop
    lists = fitted.recommend(later["user"], k=5)
    assert list(lists) == ["user", "item", "rank", "score"] and lists["rank"].tolist() == [1, 2, 3, 4, 5] * len(later)
    assert lists.groupby("user")["score"].is_monotonic_decreasing.all() and lists.merge(earlier).empty
    metrics = fitted.evaluate(later, k=5)
    assert list(metrics) == ["recall", "ndcg", "mrr", "coverage"]
    assert metrics["recall"] == pytest.approx(len(lists.merge(later)) / len(later))
    assert fitted.ranked_by_ == "ranker" and isinstance(fitted.model_, kc.models.FNN)
    assert fitted.model_.parts.lookup.pretrained.numpy()
    assert metrics["ndcg"] > plain(earlier, time="time").evaluate(later, k=5)["ndcg"]


@pytest.mark.slow
def test_the_exported_ranker_scores_the_candidates_as_recommend_does(fitted, tmp_path):
    fitted.model_.export(tmp_path / "export")
    candidates = fitted.candidates("user_3")
    candidates["score"] = served(tmp_path / "export", candidates)
    best, lists = candidates.nlargest(10, "score"), fitted.recommend("user_3")
    assert items_of(best) == items_of(lists)
    assert_allclose(best["score"], lists["score"], atol=1e-5)


@pytest.mark.slow
def test_a_visitor_gets_popular_items_or_those_of_a_user_with_the_same_history(fitted, shop):
    counts = shop[0]["item"].value_counts()
    assert counts[items_of(fitted.recommend("visitor"))].tolist() == counts.head(10).tolist()
    history = shop[0].query("user == 'user_3'")["item"]
    for lists in (fitted.recommend("visitor", history=history), fitted.recommend(history={"visitor": history})):
        assert_frame_equal(lists.assign(user="user_3"), fitted.recommend("user_3"), atol=1e-5)
    assert fitted.recommend([]).shape == (0, 4) and fitted.recommend("user_3", allowed=[]).empty


@pytest.mark.slow
def test_a_new_item_goes_to_the_users_of_its_shelf(fitted, shop):
    earlier, _, items = shop
    homes = earlier.merge(items).groupby("user")["shelf"].agg(lambda shelves: shelves.mode()[0])
    takers = fitted.recommend().query("item == 'new'")["user"]
    assert len(takers) > 10 and (homes[takers] == "shelf_0").mean() > 0.9
    assert set(items.set_index("item")["shelf"][fitted.similar("new", 5)["similar_item"]]) == {"shelf_0"}


@pytest.mark.slow
def test_a_ranker_that_is_no_better_is_set_aside_with_a_warning(shop):
    idle = kc.CTRClassifier("dnn", scale=0, learning_rate=1e-9, max_epochs=1, model_params={"hidden_units": ()})
    with pytest.warns(ModelWarning, match="validated no better.*candidates keep their own order"):
        recommender = kc.Recommender(ranker=idle, random_state=0).fit(shop[0])
    assert recommender.ranked_by_ == "candidates" and not hasattr(idle, "model_")
    assert_frame_equal(recommender.recommend(), plain(shop[0]).recommend())


@pytest.mark.parametrize("events", [EVENTS, EVENTS[:1], EVENTS.assign(time=0), EVENTS.assign(item=1)])
@pytest.mark.parametrize("time", [None, "time"])
def test_a_log_too_small_for_a_ranker_still_recommends(events, time):
    with pytest.warns(ModelWarning, match="Too few events"):
        recommender = kc.Recommender(time=time).fit(events)
    assert len(recommender.recommend("visitor")) == events["item"].nunique() and recommender.model_ is None


def test_unordered_events_beat_popularity(shop):
    earlier, later, _ = shop
    popular = earlier["item"].value_counts().index[:10]
    assert plain(earlier.drop(columns="time")).evaluate(later)["recall"] > 2 * later["item"].isin(popular).mean()


def test_seen_and_allowed_items():
    recommender = plain(time="time")
    assert items_of(recommender.recommend("c")) == [3, 4, 5]
    assert sorted(items_of(recommender.recommend("c", include_seen=True))) == [1, 2, 3, 4, 5]
    with pytest.warns(DataWarning, match="1 of the items in `allowed`, such as 99, are unknown"):
        assert items_of(recommender.recommend("c", allowed={1, 5, 99})) == [5]
    assert len(plain(n_candidates=1).recommend("d", k=4)) == 4


@pytest.mark.parametrize("time", [None, "time"])
def test_weights_and_repeats_count(time):
    for heavy in (3, 4):
        events = EVENTS.assign(plays=np.where(EVENTS["item"] == heavy, 50, 1))
        assert items_of(plain(events, time=time, weight="plays").recommend("c", 1)) == [heavy]
        again = pd.concat([EVENTS, *[EVENTS[EVENTS["item"] == heavy]] * 3])
        assert items_of(plain(again, time=time).recommend("c", 1)) == [heavy]
    ignored = plain(EVENTS.assign(plays=(EVENTS["item"] != 3) * 1), time=time, weight="plays")
    assert items_of(ignored.recommend("c")) == [4, 5, 3] and 3 not in items_of(ignored.recommend("a"))


@pytest.mark.parametrize(
    "ids",
    [
        pd.Series(["007", "7", "=1+1", "名\n", "NA"]),
        pd.Series(2**63 + np.arange(5, dtype=np.uint64)),
        pd.Series([-1, 0, 2**53, 2**53 + 1, 5], dtype="Int64"),
        pd.Series([0.5, 1.0, 2.0, 3.0, 4.0]),
        pd.Series(list("edcba"), dtype="category"),
        pd.Series([1, "b", 2**70, ("x", 1), b"\xff"]),
        pd.Series([uuid.UUID(int=n) for n in range(5)]),
        pd.Series(pd.date_range("2024-01-01", periods=5)),
    ],
    ids=lambda ids: str(ids.dtype),
)
def test_ids_come_back_as_they_went_in_also_after_saving(ids, tmp_path):
    users = ids.take(pd.factorize(EVENTS["user"])[0]).array
    recommender = plain(pd.DataFrame({"用户 id": users, 0: ids.take(EVENTS["item"] - 1).array}), user="用户 id", item=0)
    recommender.save(tmp_path)
    for source in (recommender, kc.Recommender.load(tmp_path)):
        lists = source.recommend([ids[2]])
        assert lists["用户 id"].tolist() == [ids[2]] * 3 and lists[0].tolist() == ids[2:].tolist()
        assert str(lists[0].dtype) == str(ids.dtype)


def test_other_kinds_of_table_and_any_order_of_rows_give_the_same_lists(tmp_path):
    events = EVENTS.assign(time=pd.date_range("2024-05-25", periods=9).strftime("%m/%d/%Y"))
    events.to_csv(tmp_path / "events.csv")
    expected = plain(time="time").recommend("d", 2)
    for table in (
        polars.from_pandas(events),
        kc.read(tmp_path / "events.csv"),
        events.iloc[[0, 8, 5, 7, 2, 4, 1, 6, 3]],
    ):
        assert list(map(int, items_of(plain(table, time="time").recommend("d", 2)))) == items_of(expected)


@pytest.mark.parametrize("time", [None, "time"])
def test_an_update_equals_a_fit_on_everything(time, shop):
    earlier, later, _ = shop
    later = pd.concat([later, later[:3].assign(user="newcomer", item=["item_1", "unheard of", "item_2"])])
    updated = plain(earlier, time=time).update(later)
    whole = plain(pd.concat([earlier, later]), time=time)
    users = later["user"][-20:]
    assert_frame_equal(updated.recommend(users), whole.recommend(users))
    assert updated.recommend(users).merge(later).empty


def test_an_update_replaces_attributes_and_keeps_the_type_of_ids():
    shelves = pd.DataFrame({"item": [1, 2, 3, 4, 5], "shelf": pd.Categorical(list("xxyyy")), "price": range(5)})
    recommender = plain(items=shelves).update(items={"item": ["5", "6"], "shelf": ["z", "z"], "price": [0.5, None]})
    found = recommender.candidates("a").set_index("item").sort_index()
    assert found["shelf"].to_dict() == {4: "y", 5: "z", 6: "z"} and found["price"][5] == 0.5
    with pytest.raises(ValueError, match="'price' held double in `fit`"):
        recommender.update(items={"item": [7], "shelf": ["z"], "price": ["dear"]})
    with pytest.raises(ValueError, match="'time' held numbers"):
        plain(time="time").update(EVENTS.assign(time="2024-01-01"))


def test_every_kind_of_attribute_places_a_new_item(shop):
    earlier, _, items = shop
    shelf = pd.factorize(items["shelf"])[0]
    kinds = {
        "number": shelf + 0.5,
        "tags": [[f"tag {n}", "any", 7] for n in shelf],
        "text": [f"A fine thing of the kind k{n}, number {row}" for row, n in enumerate(shelf)],
        "vector": list(np.eye(6)[shelf] + 0.1),
    }
    for name, values in kinds.items():
        like = plain(earlier, items=items[["item"]].assign(**{name: values})).similar("new", 3)
        assert set(items.set_index("item")["shelf"][like["similar_item"]]) == {"shelf_0"}, name


def test_similar_items_share_a_shelf_that_it_was_not_told(shop):
    like = plain(shop[0], time="time").similar(["item_3", "item_25"], k=4)
    assert list(like) == ["item", "similar_item", "rank", "score"] and like["rank"].tolist() == [1, 2, 3, 4] * 2
    shelves = shop[2].set_index("item")["shelf"]
    assert shelves[like["item"]].tolist() == shelves[like["similar_item"]].tolist()
    assert (like["item"] != like["similar_item"]).all()


@pytest.mark.parametrize(
    "call, message",
    [
        (lambda: plain(time="when"), "no column 'when'"),
        (lambda: plain(item="user"), "no column serves twice"),
        (lambda: plain(EVENTS[:0]), "no events"),
        (lambda: plain().recommend([None]), "'users' has the value.*must not be missing"),
        (lambda: plain(EVENTS.replace(8, np.nan), time="time"), "'time' has the value 'nan'"),
        (lambda: plain(EVENTS.assign(time="soon"), time="time"), "'time' has the value 'soon'"),
        (lambda: plain(EVENTS.assign(w="many"), weight="w"), "'w' has the value 'many'"),
        (lambda: plain(items={"item": [1, 1], "shelf": ["a", "b"]}), "'item' has the value '1', for the second time"),
        (lambda: plain(items={"id": [1]}), "no column 'item'"),
        (lambda: plain(fields={"price": kc.fields.Numeric()}), "'price', which is no attribute"),
        (lambda: plain(EVENTS.rename(columns={"item": "score"}), item="score"), "'score' itself"),
        (lambda: kc.Recommender(ranker="fmm").fit(EVENTS), "no model 'fmm'"),
        (lambda: plain().recommend("a", k=0), "`k` must be"),
        (lambda: plain().recommend("a", history={"b": [1]}), "'b', who is not among"),
        (lambda: plain().similar(99), "'99', which is in none"),
        (lambda: plain().evaluate(EVENTS[:0]), "no events to evaluate"),
    ],
)
def test_a_mistake_is_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_it_must_be_fitted_first():
    with pytest.raises(NotFittedError):
        kc.Recommender().recommend("a")
