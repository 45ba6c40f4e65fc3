"""Regression and rates, in plain models and in `CTRRegressor`."""

import dataclasses
import json

import keras
import numpy as np
import pandas as pd
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn.metrics import r2_score, roc_auc_score
from support import predict, served

import keras_ctr as kc
from keras_ctr.data.moments import Moments
from keras_ctr.statistics.outcomes import Scale
from keras_ctr.tasks import Regression
from keras_ctr.tasks.base import Wording
from keras_ctr_cli import main


def ratings(rows=3000):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"user": rng.integers(40, size=rows), "item": rng.integers(20, size=rows)})
    truth = rng.normal(size=40)[X["user"]] + rng.normal(size=20)[X["item"]]
    return X.astype(str), truth + rng.normal(0, 0.5, rows), truth


def summed_log():
    rng = np.random.default_rng(0)
    X = pd.MultiIndex.from_product([range(12), range(10)], names=["site", "ad"]).to_frame(index=False)
    truth = 1 / (1 + np.exp(2 - rng.normal(size=12)[X["site"]] - rng.normal(size=10)[X["ad"]]))
    shown = rng.choice([1, 5, 400], len(X))
    return X.astype(str), rng.binomial(shown, truth), shown, truth


@given(st.lists(st.tuples(st.floats(-1e6, 1e6) | st.just(np.nan), st.integers(0, 3)), max_size=20), st.integers(0, 20))
def test_moments_of_chunks_are_those_of_the_repeated_rows(rows, cut):
    y, weights = np.array([*rows, (1.0, 1)]).T
    moments = Moments.joined([Moments.of(y[part], weights[part]) for part in (slice(cut), slice(cut, None))])
    repeated = np.repeat(y, weights.astype(int))
    repeated = repeated[~np.isnan(repeated)]
    expected = [len(repeated), repeated.mean(), repeated.var(), repeated.min(), repeated.max()]
    assert_allclose(moments, expected, rtol=1e-9, atol=1e-6)


@given(st.integers(1, 3000), st.integers(1, 3000))
def test_a_click_stays_one_trial(clicks, others):
    assert Scale.of(np.repeat([1.0, 0.0], [clicks, others])) == Scale()


@pytest.mark.slow
def test_the_scale_of_a_target_changes_nothing_but_the_unit(tmp_path):
    (X, y, truth), predictions = ratings(), []
    encoder = kc.FieldEncoder().fit(X)
    for factor, offset in ((1e-7, 0), (1e9, 1e12)):
        keras.utils.set_random_seed(0)
        fm = kc.models.FM(encoder, 4, task="regression")
        fm.fit(X, factor * y + offset, batch_size=128, epochs=4, verbose=0)
        predictions.append((predict(fm, X)[:, 0].astype(float) - offset) / factor)
    assert_allclose(*predictions, atol=0.02)

    fnn, y = kc.models.FNN(encoder, 4, (16,), task="regression"), factor * y + offset
    fnn.compile("adam", "mae", metrics=["mae"])
    fnn.fit(X, y, batch_size=64, epochs=4, verbose=0, callbacks=[kc.callbacks.FMWeightTransfer(fm)])
    expected = predict(fnn, X)
    assert r2_score(factor * truth + offset, expected) > 0.9
    mae = fnn.evaluate(X, y, verbose=0, return_dict=True)["mae"]
    assert mae == pytest.approx(np.abs(expected[:, 0] - y).mean(), rel=1e-3)
    fnn.save(tmp_path / "model.keras")
    fnn.export(tmp_path / "export")
    assert_allclose(predict(kc.load_model(tmp_path / "model.keras"), X), expected, rtol=1e-6)
    assert_allclose(served(tmp_path / "export", X), expected, rtol=1e-6)


def test_a_dataset_of_targets_needs_no_scaling_either():
    X, y, truth = ratings()
    model = kc.models.LR(kc.FieldEncoder().fit(X), task="regression", learning_rate=0.1)
    model.fit(tf.data.Dataset.from_tensor_slices((model.encoder.transform(X), 1e4 * y)).batch(100), epochs=4, verbose=0)
    assert r2_score(1e4 * truth, predict(model, X)) > 0.95


@pytest.mark.slow
def test_a_rate_gives_the_model_of_the_expanded_rows():
    X, clicks, shown, _ = summed_log()
    rows = X.loc[X.index.repeat(shown)]
    y = np.concatenate([np.arange(n) < k for k, n in zip(clicks, shown)])
    options = {"learning_rate": 0.2, "unknown_rate": 0}
    expanded = kc.models.LR(kc.FieldEncoder().fit(rows), **options)
    summed = kc.models.LR(kc.FieldEncoder().fit(X), task="rate", **options)
    expanded.fit(rows, y, batch_size=len(rows), epochs=1, steps_per_epoch=60, verbose=0)
    summed.fit(X, clicks / shown, sample_weight=shown, batch_size=len(X), epochs=1, steps_per_epoch=60, verbose=0)
    assert_allclose(predict(summed, X), predict(expanded, X), atol=2e-3)
    scores = summed.evaluate(X, clicks / shown, sample_weight=shown, verbose=0)
    assert_allclose(scores, expanded.evaluate(rows, y, verbose=0), atol=1e-3)
    assert scores[1] == pytest.approx(roc_auc_score(y, predict(summed, rows)), abs=2e-3)


@pytest.mark.slow
def test_the_statistics_of_a_rate_count_its_impressions():
    X, clicks, shown, truth = summed_log()
    frame = X.assign(rate=clicks / shown, shown=shown)
    regressor = kc.CTRRegressor("fm", task="rate", random_state=0, max_epochs=10).fit(
        frame, "rate", sample_weight="shown"
    )
    statistics = regressor.model_.encoder.statistics_
    totals = statistics.cells.counts.sum(), statistics.cells.sums.sum()
    assert_allclose(np.divide(totals, len(statistics.keys)), [shown.sum(), clicks.sum()], rtol=1e-4)
    assert list(regressor.feature_names_in_) == ["site", "ad"]
    assert r2_score(truth, regressor.predict(X), sample_weight=shown) > 0.85


@pytest.mark.slow
def test_a_spend_that_is_mostly_zero_goes_from_a_file_to_scores_and_an_update(tmp_path, capsys):
    X, _, truth = ratings(8000)
    rng, chance = np.random.default_rng(1), 1 / (1 + np.exp(3 - truth))
    spend = (rng.random(len(X)) < chance) * rng.gamma(4, 2500, len(X))
    X.assign(spend=spend).to_csv(log := str(tmp_path / "log.csv"), index=False)
    out = str(tmp_path / "model")
    assert main(["train", log, "--label", "spend", "--out", out]) == 1
    assert "CTRRegressor" in capsys.readouterr().err
    assert main(["train", log, "--label", "spend", "--task", "regression", "--out", out, "--max-epochs", "3"]) == 0
    assert main(["predict", out, log, "--out", str(tmp_path / "scores.csv")]) == 0
    scores, regressor = pd.read_csv(tmp_path / "scores.csv")["prediction"], kc.load(out)
    assert_allclose(regressor.predict(X), scores, rtol=1e-4, atol=1e-2)
    assert scores.min() >= 0 and scores.mean() == pytest.approx(spend.mean(), rel=0.1)
    assert r2_score(10_000 * chance, scores) > 0.8
    assert main(["train", log, "--update-from", out, "--out", out, "--max-epochs", "1"]) == 0
    assert json.loads((tmp_path / "model" / "metrics.json").read_text())["rmse"] < spend.std()


@dataclasses.dataclass(frozen=True)
class Count(Regression):
    kind = "count"
    rule = "A count must be a whole number from 0 up"
    words = Wording("Count report", "squared error", "mean count", "the usual count")

    def accepts(self, labels):
        return (labels >= 0) & (labels % 1 == 0)


def test_a_new_kind_of_label_is_one_task(tmp_path):
    X, y, _ = ratings(300)
    counts = np.round(np.abs(y))
    model = kc.models.LR(kc.FieldEncoder().fit(X), task=Count())
    model.fit(X, counts, verbose=0)
    report = kc.report(counts, model, X, resamples=5)
    assert report.metrics["r2"] == pytest.approx(r2_score(counts, predict(model, X)))
    assert "the usual count" in report.verdict and "the mean count is" in report.verdict
    with pytest.raises(ValueError, match=Count.rule):
        model.fit(X, y)
    with pytest.raises(ValueError, match=Count.rule):
        kc.report(y, model, X)
    with pytest.raises(tf.errors.InvalidArgumentError, match=Count.rule):
        model.evaluate(tf.data.Dataset.from_tensors((model.encoder.transform(X), y)), verbose=0)


def test_the_labels_of_files_are_checked_once(tmp_path, monkeypatch):
    X, y, _ = ratings(100)
    X.assign(y=y).to_csv(tmp_path / "log.csv", index=False)
    checked = []
    monkeypatch.setattr(Regression, "check_labels", lambda task, labels, source: checked.extend(labels))
    kc.CTRRegressor("lr", max_epochs=1, refit=False, validation_fraction=0.01).fit(kc.read(tmp_path / "log.csv", "y"))
    assert_allclose(checked, y)


def test_the_ratings_of_a_libfm_file_are_read_as_written(tmp_path):
    (tmp_path / "ratings.libfm").write_text("4.5 0:1 2:1\n-2 1:1 2:1\n3 0:1 3:1\n")
    files = kc.read(tmp_path / "ratings.libfm")
    model = kc.models.LR(kc.FieldEncoder().fit(files), task="regression")
    model.fit(files, epochs=0, verbose=0)
    assert_allclose(predict(model, files), 5.5 / 3, rtol=1e-5)


@pytest.mark.parametrize(
    "task, y, message",
    [
        ("rate", [0.1, 1.5, 0.2], "between 0 and 1.*1.5"),
        ("regression", [1, np.inf, 2], "finite number.*inf"),
        ("regression", [1, "high", 2], "finite number.*high"),
        ("regression", [1, None, 2], "missing.*row 1"),
        ("regression", [2, 2, 2], "every target is 2"),
        ("regression", "price", "'price' is a label and also among the features"),
        ("regression", pd.Series([1.5, 2.5, 3.5], name="price"), "'price' is a label and also among the features"),
        ("regression", {"a": [1, 2, 3], "b": [1, 2, 3]}, "MultiTaskEstimator"),
        ("binary", [1, 3, 5], "task='regression'"),
        ("ratings", [1, 3, 5], "'binary', 'rate' or 'regression'"),
    ],
)
def test_bad_targets_are_named(task, y, message):
    X = pd.DataFrame({"user": ["a", "b", "a"], "price": [1.5, 2.5, 3.5]})
    with pytest.raises(ValueError, match=message):
        kc.models.LR(kc.FieldEncoder().fit(X), task=task).fit(X, y, verbose=0)
