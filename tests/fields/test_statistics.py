"""Label statistics and crosses: what they hold, that no row sees its own label, and that they reach the export."""

import dataclasses

import numpy as np
import onnxruntime
import pandas as pd
import pytest
import tensorflow as tf
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_equal
from scipy.special import logit
from sklearn.metrics import log_loss, roc_auc_score
from support import QUICK, assert_agree, kinds, mixed_table, new_rows, predict, served

import keras_ctr as kc
from keras_ctr.engine.encoding import encode
from keras_ctr.statistics import cells, orders
from keras_ctr.statistics.in_time import InTime
from keras_ctr.tasks import Binary


def routes(rows=6000, seed=0):
    """The label follows the pair of `origin` and `carrier`, and neither alone."""
    rng = np.random.default_rng(seed)
    origin, carrier, noise = rng.integers(10, size=(3, rows))
    X = pd.DataFrame({"origin": origin, "carrier": carrier, "noise": noise}).map("v{}".format)
    return X, (rng.random(rows) < np.where((origin + carrier) % 2, 0.8, 0.2)).astype(int)


def test_a_rate_is_the_shrunken_mean_of_a_found_cross():
    X, y = routes()
    encoder = kc.FieldEncoder(statistics=True).fit(X, y)
    statistics = encoder.statistics_
    assert [name for name in statistics.names if "×" in name] == ["origin × carrier"] and "×" in repr(encoder)
    key = statistics.names.index("origin × carrier")
    groups, prior = pd.Series(y).groupby([X["origin"], X["carrier"]]), statistics.priors[key]
    expected = logit((groups.transform("sum") + prior * y.mean()) / (groups.transform("size") + prior)) - logit(
        y.mean()
    )
    assert_allclose(encoder.transform(X)["statistics"][:, key], expected, atol=1e-5)
    assert prior < 5 and statistics.priors[statistics.names.index("noise")] > 200


def test_whole_numbers_are_ids_quantities_or_both_by_the_labels():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"count": (1e5 ** rng.random(20_000)).astype(int), "id": rng.integers(300, size=20_000)})
    X["both"], X["row"] = rng.integers(200, size=20_000), np.arange(20_000)
    effects = rng.normal(size=(2, 300))
    score = np.log(X["count"]) / 5 + effects[0, X["id"]] + effects[1, X["both"]] / 2 - X["both"] / 80
    encoder = kc.FieldEncoder(statistics=True).fit(X, rng.logistic(size=20_000) < score)
    assert encoder.summary()["kind"].tolist() == ["Numeric", "Categorical", "IdAndNumber", "Categorical"]
    assert_agree(encoder, X[:50].astype(object).mask(np.eye(50, 4) > 0).replace({X["both"][9]: 10**6}))


def test_a_value_seen_once_still_has_its_rate():
    X = pd.DataFrame({"id": [*np.arange(200).repeat(5), 900, 901]}).map("u{}".format)
    encoder = kc.FieldEncoder(statistics=True).fit(X, [*(np.arange(200) % 2).repeat(5), 1, 0])
    found = encoder.transform({"id": ["u900", "u901", "new"]})
    assert not found["ids"].any() and found["statistics"][0, 0] > 0 > found["statistics"][1, 0]
    assert found["statistics"][2, 0] == pytest.approx(0, abs=1e-6)


@settings(max_examples=8)
@given(st.integers(0, 299))
def test_no_row_sees_its_own_label_and_by_time_none_sees_a_later_one(row):
    X, y = routes(300)
    times, encoder = np.random.default_rng(1).integers(20, size=300), kc.FieldEncoder(statistics=True).fit(X, y)
    statistics, drawn, timed = encoder.statistics_, [], []
    for labels in (y, np.where(np.arange(300) == row, 1 - y, y)):
        rows = encode(encoder, X, labels, task=Binary()).map(lambda arrays: arrays | {"row": np.arange(300)})
        (block,) = orders.LeakFree(statistics, rows).for_training(True).blocks(np.random.default_rng(0))
        drawn.append(block["statistics"][block["row"] == row])
        (block,) = InTime(statistics, rows, times=times).for_training(True)
        timed.append(block["statistics"][np.argsort(block["row"])])
    assert_equal(*drawn)
    changed = (timed[0] != timed[1]).any(axis=1)
    assert not changed[times <= times[row]].any() and (changed.any() or times[row] >= 18)
    assert not timed[0][times == 0, : len(statistics.keys)].round(5).any()


def noise(rows=6000):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({name: rng.integers(size, size=rows) for name, size in zip("abcd", (3000, 1500, 300, 9))})
    return X.map("v{}".format), (rng.random(rows) < 0.3).astype(int)


def test_fit_transform_and_a_plain_fit_keep_the_labels_out_where_transform_does_not():
    X, y = noise()
    encoder = kc.FieldEncoder(statistics=True, min_count=10**6)
    assert roc_auc_score(y, encoder.fit_transform(X, y)["statistics"][:, 0]) == pytest.approx(0.5, abs=0.03)
    assert roc_auc_score(y, encoder.transform(X)["statistics"][:, 0]) > 0.8
    encoder.set_statistics(dataclasses.replace(encoder.statistics_, priors=np.ones(len(encoder.statistics_.keys))))
    history = kc.models.LR(encoder).fit(X, y, epochs=3, validation_split=0.3, verbose=0).history
    assert max(history["auc"] + history["val_auc"]) < 0.54


@pytest.mark.slow
def test_on_noise_with_rare_ids_the_classifier_stays_at_the_base_rate():
    X, y = noise(12_000)
    p = kc.CTRClassifier(random_state=0, max_epochs=5).fit(X[:6000], y[:6000]).predict_proba(X[6000:])[:, 1]
    assert roc_auc_score(y[6000:], p) == pytest.approx(0.5, abs=0.025)
    assert log_loss(y[6000:], p) < log_loss(y[6000:], np.full(6000, 0.3)) + 0.003


@pytest.mark.slow
def test_statistics_and_a_named_cross_of_any_kinds_are_the_same_everywhere(tmp_path):
    X, y = mixed_table()
    fields = kinds() | {"mine": kc.fields.Cross(["user id", "价格", 7, "a/b.c", "A/B.C"])}
    encoder = kc.FieldEncoder(fields, ignore=["A/B.C"], statistics=True).fit(X, y)
    assert "mine" in encoder.statistics_.names
    assert_agree(encoder, pd.concat([X[:40], new_rows()]))
    model = kc.models.DeepFM(encoder, 4, (8,), stddev=0.2)
    model.fit(X, y, batch_size=256, verbose=0)
    model.save(tmp_path / "model.keras")
    model.export(tmp_path / "export")
    model.export(tmp_path / "model.onnx", format="onnx")
    expected, session = predict(model, new_rows()), onnxruntime.InferenceSession(tmp_path / "model.onnx")
    assert_allclose(predict(kc.load_model(tmp_path / "model.keras"), new_rows()), expected, atol=1e-6)
    assert_allclose(served(tmp_path / "export", new_rows()), expected, atol=1e-5)
    assert_allclose(session.run(None, encoder.transform(new_rows()))[0], expected, atol=1e-5)


def test_a_named_cross_lets_a_linear_model_learn_the_pair():
    X, y = routes()
    model = kc.models.LR(kc.FieldEncoder({"route": kc.fields.Cross(["origin", "carrier"])}).fit(X))
    model.fit(X, y, epochs=2, verbose=0)
    assert roc_auc_score(routes(seed=1)[1], predict(model, routes(seed=1)[0])) > 0.77
    with pytest.raises(ValueError, match="no column 'airline'"):
        kc.FieldEncoder({"route": kc.fields.Cross(["origin", "airline"])}).fit(X)


def test_hiding_a_value_gives_the_statistics_of_a_new_one():
    X, y = routes()
    encoder = kc.FieldEncoder(statistics=True).fit(X, y)
    hidden = np.broadcast_to(np.arange(len(encoder.layout.slots)) == 0, (9, len(encoder.layout.slots)))
    found = encoder.layout.drop_ids(
        {k: tf.constant(v) for k, v in encoder.transform(X[:9]).items()}, tf.constant(hidden)
    )
    for key, expected in encoder.transform(X[:9].assign(origin="new")).items():
        assert_allclose(found[key], expected, atol=1e-5)


def test_files_give_the_same_statistics_and_their_cells_are_bounded(tmp_path, monkeypatch):
    X, y = routes()
    X.assign(y=y).to_csv(tmp_path / "a.csv", index=False)
    monkeypatch.setattr("keras_ctr.io.delimited.MAX_LINE_BYTES", 4096)
    monkeypatch.setattr("keras_ctr.io.files.CHUNK_BYTES", 8192)
    files = kc.read(tmp_path / "a.csv", label="y")
    assert_equal(*(kc.FieldEncoder(statistics=True).fit(*data).transform(X) for data in ([files], [X, y])))
    monkeypatch.setattr(cells, "MOST_CELLS", 40)
    kept = kc.FieldEncoder(statistics=True).fit(files).statistics_.cells
    assert len(kept.codes) == 41 and kept.counts.max() == X.apply(lambda column: column.value_counts().max()).max()


@pytest.mark.slow
def test_partial_fit_adds_its_rows_to_the_statistics():
    (X, y), (later, labels) = routes(2000), routes(12, seed=1)
    classifier = kc.CTRClassifier("fm", **QUICK | {"max_epochs": 1}).fit(X, y)
    before = classifier.model_.encoder.statistics_.cells
    after = classifier.partial_fit(later.assign(origin="new"), labels).model_.encoder.statistics_
    assert after.cells.counts.sum() - before.counts.sum() == 12 * len(after.keys)
    assert after.cells.sums.sum() - before.sums.sum() == labels.sum() * len(after.keys)
    assert classifier.kept_ == "earlier"
