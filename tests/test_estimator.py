import pickle
import types
import warnings

import keras
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.metrics import accuracy_score, r2_score, roc_auc_score
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils.estimator_checks import parametrize_with_checks
from support import ONE_START, QUICK, served, signature_of

import keras_ctr as kc
from keras_ctr.io.tables import as_table
from keras_ctr.recipe import holdout
from keras_ctr.recipe.timeline import Timeline

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore:The FM validated better")]


def quick(model="fm", **options):
    return kc.CTRClassifier(model, **QUICK | options)


def test_the_default_beats_a_linear_model_and_shows_its_choices():
    X, y, _ = kc.datasets.make_clicks(30_000, click_rate=0.3)
    labels = np.where(y, "yes", "no")
    classifier = kc.CTRClassifier(random_state=0, max_epochs=12).fit(X[:20_000], labels[:20_000])
    linear = quick("lr").fit(X[:20_000], y[:20_000])
    p, baseline = (model.predict_proba(X[20_000:]) for model in (classifier, linear))
    assert type(classifier.model_) is kc.models.FNN and list(classifier.classes_) == ["no", "yes"]
    assert roc_auc_score(y[20_000:], p[:, 1]) > roc_auc_score(y[20_000:], baseline[:, 1]) + 0.03
    assert p[:, 1].mean() == pytest.approx(0.3, rel=0.05)
    assert {"l2", "batch_size", "learning_rate", "min_count", "scale", "distillation"} <= set(classifier.choices_)
    assert list(classifier.trials_.index) == ["FM", "network"] and list(linear.trials_.index) == ["network"]
    assert_array_equal(pickle.loads(pickle.dumps(classifier)).predict_proba(X[20_000:]), p)


def test_overrides_hold_and_a_users_function_is_the_model(clicks):
    def tiny(encoder):
        return kc.models.DNN(encoder, 3, (4,))

    classifier = quick(tiny, scale=0.5, distillation=0.2, batch_size=500, min_count=9).fit(*clicks)
    choices = classifier.choices_
    assert (choices["scale"], choices["distillation"], choices["batch_size"]) == (0.5, 0.2, 500)
    assert choices["l2"] == QUICK["l2"] and set(choices["min_count"].values()) == {9}
    assert type(classifier.model_) is kc.models.DNN and len(classifier.trials_) == 2


def test_labels_weights_and_files_in_any_form_give_the_same_model(clicks, tmp_path):
    X, y = clicks
    X.assign(y=np.where(y, "b", "a")).to_csv(tmp_path / "a.csv", index=False)
    expected = quick().fit(X, y).predict_proba(X)
    assert_array_equal(quick().fit(kc.read(tmp_path / "a.csv", label="y")).predict_proba(X), expected)
    assert_allclose(quick().fit(X, 2 * y - 1, sample_weight=np.full(len(y), 100)).predict_proba(X), expected, atol=1e-4)
    assert quick().fit(X, y, sample_weight=1 + 4 * y).predict_proba(X)[:, 1].mean() > 0.6


def test_it_is_at_home_in_scikit_learn(clicks):
    X, y = (part[:1000] for part in clicks)
    pipeline = make_pipeline(FunctionTransformer(lambda X: X[["site", "slot"]]), quick(max_epochs=1))
    search = GridSearchCV(
        pipeline, {"ctrclassifier__learning_rate": [1e-9, 0.02]}, cv=2, scoring="roc_auc", refit=False
    )
    assert search.fit(X, y).best_params_ == {"ctrclassifier__learning_rate": 0.02}
    assert CalibratedClassifierCV(quick(max_epochs=1), cv=2).fit(X, y).predict_proba(X).shape == (1000, 2)


def test_set_params_asks_for_a_history_before_it_sets_a_part_of_one():
    with pytest.raises(ValueError, match="history=kc.History"):
        quick().set_params(history__delay="1h")
    assert quick().set_params(history=kc.History("time"), history__delay="1h").history.delay == "1h"


def test_set_params_reaches_into_the_models_and_the_encoders_arguments(clicks):
    given = {"stddev": 0.1}
    classifier = quick(model_params=given).set_params(model_params__embedding_dim=8, encoder__min_count=3, max_epochs=1)
    assert classifier.model_params == {"stddev": 0.1, "embedding_dim": 8} and given == {"stddev": 0.1}
    model = clone(classifier).fit(*(part[:300] for part in clicks)).model_
    assert (model.embedding_dim, model.encoder.min_count) == (8, 3)
    assert quick().set_params(model_params__l2=0, model_params=given).model_params == {"stddev": 0.1, "l2": 0}


@pytest.mark.parametrize("make, metric", [(kc.CTRClassifier, accuracy_score), (kc.CTRRegressor, r2_score)])
def test_score_takes_labels_and_weights_as_fit_does(make, metric, clicks, tmp_path):
    X, y = (part[:400] for part in clicks)
    y, weights = np.array(["no", "yes"])[y] if metric is accuracy_score else 10.5 * y, 1 + np.arange(400) % 3
    table = X.assign(label=y, weight=weights)
    table.to_csv(tmp_path / "rows.csv", index=False)
    estimator = make("lr", max_epochs=1).fit(X, y)
    expected = pytest.approx(metric(y, estimator.predict(X), sample_weight=weights))
    assert estimator.score(X, y, weights) == expected
    assert estimator.score(table, "label", "weight") == expected
    assert estimator.score(kc.read(tmp_path / "rows.csv", label="label", weight="weight")) == expected
    with pytest.raises(ValueError, match="'lable'"):
        estimator.score(table, "lable")


CANNOT_APPLY = {
    "check_sample_weight_equivalence_on_dense_data": "batches are drawn at random, so a weight is not a repeated row",
    "check_methods_sample_order_invariance": "it asks for 1e-7, and float32 rounds by a row's place in its batch",
}


CHECKED = [each("fm", **QUICK | {"max_epochs": 3, "refit": False}) for each in (kc.CTRClassifier, kc.CTRRegressor)]


@parametrize_with_checks(CHECKED, expected_failed_checks=lambda _: CANNOT_APPLY)
def test_scikit_learns_checks(estimator, check):
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*gives the label away")
        check(estimator)


@pytest.mark.parametrize(
    "options, y, message",
    [
        ({}, [1, 2, 3, 5], "1, 2, 3, 5.*CTRRegressor"),
        ({}, [1, 1, 1, 1], "one class"),
        ({}, [0, 1, None, 1], "missing"),
        ({"model": "fmm"}, [0, 1, 0, 1], "no model 'fmm'.*deepfm"),
        ({"split_by_time": "day"}, [0, 1, 0, 1], "no column 'day'"),
        ({"negative_sample_rate": 10}, [0, 1, 0, 1], "negative_sample_rate"),
    ],
)
def test_mistakes_name_their_cause(options, y, message):
    with pytest.raises(ValueError, match=message):
        kc.CTRClassifier(**options).fit(pd.DataFrame({"a": list("abab")}), y)


def test_it_warns_of_a_leak_and_of_a_better_fm(clicks):
    X, y = clicks
    with pytest.warns(UserWarning) as caught:
        quick("fnn", **ONE_START, learning_rate=1e-9).fit(X.assign(dwell=y * np.random.rand(len(y))), y)
    messages = " ".join(str(warning.message) for warning in caught)
    assert "'dwell' alone gives the label away" in messages and "The FM validated better" in messages
    assert "'user'" not in messages


def test_holding_out_by_time_and_by_group():
    days = pd.date_range("2024-01-01", periods=50).repeat(4)
    X = pd.DataFrame({"day": days, "text": days.astype(str), "n": np.arange(200), "user": np.arange(200) % 23}).sample(
        frac=1
    )
    for column in ("day", "text", "n"):
        assert_array_equal(holdout.held_out(as_table(X), 0.1, 0, Timeline(column)), X["n"] >= 180)
    marks = holdout.held_out(as_table(X), 0.2, 0, group="user")
    assert not set(X["user"][marks]) & set(X["user"][~marks]) and 40 <= marks.sum() < 50


def test_new_users_at_validation_train_the_unknown_row(clicks):
    rates = quick(split_by_group="user", refit=False).fit(*clicks).choices_["unknown_rate"]
    assert rates[0] > 0.2 and max(rates[1:]) < 0.05


def test_a_user_whose_attributes_are_columns_is_seldom_hidden(clicks):
    X = clicks[0].assign(job=pd.factorize(clicks[0]["user"])[0] % 5)
    assert quick(split_by_group="user", refit=False, max_epochs=1).fit(X, clicks[1]).choices_["unknown_rate"][0] < 0.05


def test_a_fitted_encoder_keeps_the_serving_signature(tmp_path):
    y = np.arange(64) % 2
    first = quick(max_epochs=1).fit(pd.DataFrame({"id": np.arange(64) % 5, "price": np.random.rand(64)}), y)
    later = pd.DataFrame({"id": np.resize([1, 7, np.nan], 64), "price": np.arange(64), "extra": "x"})
    second = quick(max_epochs=1, encoder=first.model_.encoder).fit(later, y)
    for name, classifier in (("first", first), ("second", second)):
        classifier.model_.export(tmp_path / name)
    assert signature_of(tmp_path / "first") == signature_of(tmp_path / "second")


def test_sampled_negatives_are_corrected_in_python_and_in_the_export(tmp_path):
    X, y, truth = kc.datasets.make_clicks(600_000, click_rate=0.01)
    kept = (y == 1) | (np.random.rand(len(y)) < 0.1)
    kept[500_000:] = False
    classifier = quick("fnn", **ONE_START, negative_sample_rate=0.1).fit(X[kept], y[kept])
    classifier.model_.export(tmp_path / "export")
    for p in (classifier.predict_proba(X[500_000:])[:, 1], served(tmp_path / "export", X[500_000:])):
        assert p.mean() == pytest.approx(truth[500_000:].mean(), rel=0.05)


def test_calibrating_on_other_rows_matches_their_rate_and_keeps_the_order(clicks):
    X, y = clicks
    classifier = quick().fit(X[:3000], y[:3000], sample_weight=1 + 3 * y[:3000])
    before = classifier.predict_proba(X[3000:])[:, 1]
    after = classifier.calibrate(X[3000:], y[3000:]).predict_proba(X[3000:])[:, 1]
    assert before.mean() > 0.5 and after.mean() == pytest.approx(y[3000:].mean(), abs=1e-3)
    assert roc_auc_score(y[3000:], after) == pytest.approx(roc_auc_score(y[3000:], before), abs=1e-5)


def test_compare_ranks_models_on_one_split():
    X = pd.DataFrame(np.random.randint(6, size=(4000, 3)), columns=["a", "b", "day"])
    y = (X["a"] + X["b"] + (np.random.rand(4000) < 0.1)) % 2
    table = kc.compare(X, y, ["lr", "fm"], split_by_time="day", l2=QUICK["l2"], max_epochs=4)
    assert list(table.index) == ["fm", "lr"] and table.loc["lr", "behind_low"] > 0.2
    assert (table["auc_low"] < table["auc"]).all() and (table["auc"] < table["auc_high"]).all()
    assert table.loc["fm", "parameters"] > 10 * table.loc["lr", "parameters"]


def test_a_clone_keeps_a_fitted_encoders_kinds_and_min_count_still_counts():
    X, y = pd.DataFrame({"n": np.arange(200) % 20, "extra": "x"}), np.arange(200) % 2
    encoder = kc.FieldEncoder().fit(X[["n"]] + 0.0)
    classifier = quick("lr", encoder=encoder, min_count=11, max_epochs=1)
    for each in (classifier, clone(clone(classifier)), quick("lr", min_count=11).set_params(encoder=clone(encoder))):
        (field,) = each.fit(X, y).model_.encoder.fields_
        assert (field.dtype, field.min_count, len(field.tokens)) == ("float64", 11, 0)


def test_positive_names_the_click_while_the_classes_stay_sorted(clicks, tmp_path):
    X, y = clicks[0][:2000], np.where(clicks[1][:2000], "click", "no_click")
    with pytest.warns(UserWarning, match="taken to be 'no_click'.*positive='click'"):
        quick("lr", max_epochs=1).fit(X, y)
    with pytest.raises(ValueError, match="positive='tap'"):
        quick("lr", positive="tap").fit(X, y)
    classifier = quick(positive="click").fit(pl.from_pandas(X), pl.Series(y))
    expected = quick().fit(X, y == "click").predict_proba(X)
    assert list(classifier.classes_) == ["click", "no_click"] and list(classifier.feature_names_in_) == list(X)
    assert_allclose(classifier.predict_proba(X), expected[:, ::-1], atol=1e-6)
    classifier.model_.export(tmp_path / "export")
    assert_allclose(served(tmp_path / "export", X), expected[:, 1:], atol=1e-5)


def test_callbacks_see_each_round_and_can_stop_and_one_bar_shows(clicks, capsys):
    seen = []

    def end(index, logs):
        seen.append(logs["val_auc"])
        callback.model.stop_training = index == 1

    callback = keras.callbacks.LambdaCallback(on_epoch_end=end)
    classifier = quick(verbose=1, max_epochs=9).fit(*clicks, callbacks=[callback])
    assert seen == classifier.history_["auc"].tolist() and len(seen) == 2
    assert capsys.readouterr().err.count("\n") == 1


def test_a_time_limit_returns_the_best_model_so_far(clicks, monkeypatch):
    now = types.SimpleNamespace(seconds=0)  # a clock on which each round takes ten seconds
    for module in ("clock", "trial"):
        monkeypatch.setattr(f"keras_ctr.recipe.{module}.time", types.SimpleNamespace(perf_counter=lambda: now.seconds))
    tick = keras.callbacks.LambdaCallback(on_epoch_end=lambda *_: setattr(now, "seconds", now.seconds + 10))
    X, y = clicks
    classifier = quick(max_epochs=30, time_limit=15).fit(X[:4000], y[:4000], None, (X[4000:], y[4000:]), [tick])
    assert len(classifier.history_) == 3  # the third round ends after its first step
    found = roc_auc_score(y[4000:], classifier.predict_proba(X[4000:])[:, 1])
    assert found == pytest.approx(classifier.trials_["auc"].iloc[0], abs=1e-4) and found > 0.6
    assert found == pytest.approx(classifier.history_.sort_values("log_loss")["auc"].iloc[0], abs=1e-4)


def test_more_columns_than_a_fit_scales_to_are_refused_before_any_is_read():
    X = pd.DataFrame(np.full((4, 4002), 1j))  # no field takes complex numbers
    with pytest.raises(ValueError, match="4,001 columns; the limit is 4,000"):
        kc.CTRClassifier(ignore=[0]).fit(X, [0, 1, 0, 1])
