import copy

import numpy as np
import pandas as pd
import pytest
import tasks
from numpy.testing import assert_array_equal
from sklearn.metrics import roc_auc_score
from support import ONE_START, PLAIN, QUICK, kinds, mixed_table, new_rows, predict

import keras_ctr as kc
from keras_ctr.data.replay import MOST_BYTES, Replay
from keras_ctr.io.tables import as_table
from keras_ctr.statistics.fitting import with_clicks

pytestmark = pytest.mark.slow


def test_growing_changes_no_prediction_and_leaves_the_old_model(mixed_fnn):
    X = pd.concat([mixed_table()[0], new_rows(), new_rows()] + [new_rows()[:3]] * 4)
    before, summary = predict(mixed_fnn, X), repr(mixed_fnn.encoder)
    grown = kc.refresh.grow(mixed_fnn, X)
    assert_array_equal(predict(grown, X), before)
    assert 99 in kc.embeddings.get(grown, "item").index and "new" in kc.embeddings.get(grown, "genres").index
    assert (
        repr(mixed_fnn.encoder) == summary
        and grown.optimizer.iterations.numpy() == mixed_fnn.optimizer.iterations.numpy()
    )


def test_unseen_shares():
    encoder = kc.FieldEncoder().fit({"a": ["x", "y"], "tags": [["p"], ["q"]], "price": [0.5, 1.5]})
    new = {"a": ["x", "new", None], "tags": [["p", "q", "new"], [], ["p"]], "price": [9.5] * 3}
    assert kc.refresh.unseen(encoder, new).to_dict() == {"a": 0.5, "tags": 0.25}


def daily_logs(days, rows=15_000):
    """Each day brings 25 new items, which take most of its traffic."""
    rng = np.random.default_rng(0)
    users, items = rng.normal(size=(200, 3)), rng.normal(size=(100 + 25 * days, 3))
    for day in range(days):
        known = 100 + 25 * day
        user = rng.integers(200, size=rows)
        item = np.where(rng.random(rows) < 0.4, rng.integers(known - 25, known, rows), rng.integers(known, size=rows))
        logit = 0.5 * users[user, 0] + items[item, 0] + 0.6 * (users[user, 1:] * items[item, 1:]).sum(axis=1) - 1
        yield pd.DataFrame({"user": user, "item": item}).astype(str), rng.logistic(size=rows) < logit


@pytest.mark.filterwarnings("ignore:The FM validated better")
def test_refreshing_comes_close_to_retraining():
    options = ONE_START | {"model_params": PLAIN, "random_state": 0}
    *days, (X, y) = daily_logs(4)
    days.append((X[:9000], y[:9000]))
    refreshed = kc.CTRClassifier(batch_size=256, **options)
    stale = refreshed.partial_fit(*days[0]).predict_proba(X[9000:])
    for day in days[1:]:
        refreshed.partial_fit(*day)
    retrained = kc.CTRClassifier(**options)
    retrained.fit(pd.concat(X for X, _ in days), np.concatenate([y for _, y in days]))
    fresh, best = (model.predict_proba(X[9000:]) for model in (refreshed, retrained))
    stale, fresh, best = (roc_auc_score(y[9000:], p[:, 1]) for p in (stale, fresh, best))
    assert stale + 0.05 < fresh and fresh > best - 0.005, (stale, fresh, best)
    with pytest.raises(ValueError, match="found 0, 2"):
        refreshed.partial_fit(X[:2], [0, 2])


def test_refreshing_follows_a_change_in_taste_in_a_table_of_all_kinds():
    (X, y), encoder = mixed_table(2000), kc.FieldEncoder(kinds(), training_only=["a/b.c"])
    classifier = kc.CTRClassifier("fm", encoder, **QUICK, learning_rate=0.02).fit(X, y)
    classifier.partial_fit(X.assign(item=X["item"].replace(0, 50)), 1 - y, sample_weight=np.random.rand(len(y)))
    assert roc_auc_score(1 - y, classifier.predict_proba(X)[:, 1]) > 0.7 and classifier.kept_ == "updated"


def counted(classifier):
    """The rows that the label statistics hold."""
    statistics = classifier.model_.encoder.statistics_
    return statistics.cells.counts.sum() / len(statistics.keys)


def test_a_change_in_taste_drops_the_earlier_statistics():
    (X, y), (X_new, y_new), (X_later, y_later) = (mixed_table(2000, seed) for seed in range(3))
    classifier = kc.CTRClassifier("fm", kc.FieldEncoder(kinds()), **QUICK).fit(X, y).partial_fit(X_new, 1 - y_new)
    assert roc_auc_score(1 - y_later, classifier.predict_proba(X_later)[:, 1]) > 0.7
    assert counted(classifier) == len(X_new)


@pytest.mark.parametrize("rows, batch_size", [(150, None), (600, None), (600, 16)])
def test_a_small_update_is_no_worse_than_none(rows, batch_size, ads):
    classifier, X, y = ads
    before = roc_auc_score(y[8000:], classifier.predict_proba(X[8000:])[:, 1])
    updated = copy.copy(classifier).set_params(batch_size=batch_size)
    updated.partial_fit(X[7000 : 7000 + rows], y[7000 : 7000 + rows])
    assert roc_auc_score(y[8000:], updated.predict_proba(X[8000:])[:, 1]) > before - 0.002
    assert updated.kept_ == "earlier" and counted(updated) == 7000 + rows
    assert updated.model_.optimizer.learning_rate.numpy() == pytest.approx(classifier.choices_["learning_rate"])


@pytest.fixture(scope="module")
def ads(data):
    X, y = tasks.criteo().train
    X = X.iloc[:, ::3]
    return kc.CTRClassifier(random_state=0, max_epochs=3).fit(X[:7000], y[:7000]), X, y


def test_an_update_follows_a_change_in_the_click_rate():
    X = pd.DataFrame({"site": np.random.randint(3, size=4000)})
    classifier = kc.CTRClassifier("lr", **QUICK).fit(X, np.random.rand(4000) < 0.1)
    classifier.partial_fit(X, np.random.rand(4000) < 0.3)
    assert classifier.predict_proba(X)[:, 1].mean() == pytest.approx(0.3, abs=0.03)


def campaign_nights(nights):
    """Each night has ten campaigns of its own. The first of them are clicked and the others not, but by turns."""
    rng = np.random.default_rng(0)
    for night in range(nights):
        campaign, site = rng.integers(10, size=400), rng.integers(3, size=400)
        X = pd.DataFrame({"campaign": [f"{night}.{number}" for number in campaign], "site": site.astype(str)})
        yield X, rng.random(400) < np.where((campaign < 5) == night % 2, 0.8, 0.2)


def test_a_forgotten_value_gives_up_its_row_and_its_statistics_and_no_other_does():
    """Against an encoder that has only ever seen the nights that are remembered."""
    nights, kinds = list(campaign_nights(8)), {"both": kc.fields.Cross(["campaign", "site"])}
    encoder, sizes = kc.FieldEncoder(kinds, statistics=True).fit(*nights[0]), []
    for X, y in nights[1:]:
        before = encoder
        encoder, sources = before.grown(*with_clicks(as_table(X), y), memory=800)
        encoder = kc.FieldEncoder.from_config(encoder.get_config())
        sizes.append((encoder.layout.rows, len(encoder.statistics_.cells.codes)))
        rows = [each.transform(X)["ids"] + each.layout.offsets[:3] for each in (before, encoder)]
        assert_array_equal(sources[rows[1]], rows[0])
    assert len(set(sizes[1:])) == 1

    statistics = encoder.statistics_
    for night, (X, y) in enumerate(nights):
        cells = encoder.encode(X, np.ones((len(X), 2)))["cells"][:, statistics.names.index("campaign")]
        clicks = pd.Series(y).groupby(X["campaign"]).transform("sum") * (night >= 5)
        assert_array_equal(statistics.cells.sums[cells], clicks)
        assert kc.refresh.unseen(encoder, X)["campaign"] == (night < 5)


def test_a_model_that_is_refreshed_stays_level_and_replays_the_same_once_it_is_saved(tmp_path):
    classifier, sizes = kc.CTRClassifier("lr", memory=400, max_epochs=1, refit=False, random_state=0), []
    for X, y in campaign_nights(4):
        sizes.append((classifier.partial_fit(X, y).model_.count_params(), len(classifier.model_.replay.arrays["age"])))
    assert sizes[0] < sizes[1] == sizes[2] == sizes[3]
    classifier.model_.save(tmp_path / "model.keras")
    loaded = kc.load_model(tmp_path / "model.keras")
    np.testing.assert_equal(loaded.replay.arrays, classifier.model_.replay.arrays)


def test_the_rows_to_replay_are_a_fair_sample_of_bounded_size():
    replay = Replay()
    for batch, (sampled, rows) in enumerate([(20_000, 60_000), (20_000, 20_000), (20_000, 20_000)]):
        sample = {"batch": np.full(sampled, batch), "wide": np.zeros((sampled, 100), np.float32)}
        replay = replay.with_rows(sample, rows, seed=batch)
    assert sum(array.nbytes for array in replay.arrays.values()) <= MOST_BYTES
    assert np.bincount(replay.arrays["batch"]) / len(replay.arrays["batch"]) == pytest.approx([0.6, 0.2, 0.2], abs=0.02)
