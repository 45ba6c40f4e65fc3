"""A history within an estimator, its folder and the command line."""

import copy
import json
import pickle
import shutil

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.metrics import roc_auc_score
from support import fickle_log, served

import keras_ctr as kc
from keras_ctr.exceptions import RepeatWarning, StaleHistoryWarning
from keras_ctr_cli import main

pytestmark = pytest.mark.slow

KEYS = ["item", ("user", "item")]
X, y = fickle_log(6000)
PAST, NEXT, FUTURE = slice(0, 4500), slice(4500, 4560), slice(4500, None)
QUICK = {"model": "lr", "max_epochs": 2, "random_state": 0}


def run(line):
    return main(line.split())


def history(**options):
    return kc.History("time", KEYS, **options)


@pytest.fixture(scope="module")
def trained():
    return kc.CTRClassifier(history=history(delay="1min"), random_state=0).fit(X[PAST], y[PAST])


@pytest.fixture
def classifier(trained):
    return copy.deepcopy(trained)


@pytest.fixture(scope="module")
def saved(trained, tmp_path_factory):
    trained.save(folder := tmp_path_factory.mktemp("saved"))
    return folder


def test_serving_gives_the_model_the_columns_of_training_and_they_pay(classifier):
    with pytest.warns(StaleHistoryWarning, match="observe"):
        stale = classifier.predict_proba(X[FUTURE])[:, 1]
    columns, found = history(delay="1min").fit_transform(X, y)[FUTURE], []
    for row in range(4500, 4510):
        found.append(classifier.predict_proba(X.iloc[[row]].to_dict("records"))[0, 1])
        classifier.observe(X.iloc[row].to_dict()).observe(X.iloc[[row]], y[[row]])
    fresh = classifier.observe(X[FUTURE], y[FUTURE]).predict_proba(X[FUTURE])[:, 1]
    assert_allclose(fresh, classifier.model_.predict(columns, verbose=0)[:, 0], atol=1e-6)
    assert_allclose(found, fresh[:10], atol=1e-5)
    assert roc_auc_score(y[FUTURE], fresh) > roc_auc_score(y[FUTURE], stale) + 0.05
    assert not hasattr(classifier.history, "keys_") and list(classifier.feature_names_in_) == list(X)


def test_the_tools_take_raw_rows(classifier):
    classifier.observe(X[FUTURE], y[FUTURE])
    report = kc.report(y[FUTURE], classifier, X[FUTURE])
    assert report.metrics["auc"] == pytest.approx(roc_auc_score(y[FUTURE], classifier.predict_proba(X[FUTURE])[:, 1]))
    assert report.importance().index[0] in classifier.fitted_history_.columns_
    assert "item_lift_1h" in kc.explain.contributions(classifier, X[NEXT][:1])
    assert "item_lift_1h" in kc.drift(classifier, X[FUTURE]).index
    assert_allclose(classifier.predict_proba(X[NEXT].to_numpy()), classifier.predict_proba(X[NEXT]), atol=1e-6)
    assert classifier.calibrate(X[FUTURE], y[FUTURE]).predict_proba(X[FUTURE])[:, 1].mean() == pytest.approx(
        y[FUTURE].mean(), abs=0.005
    )


def test_a_folder_and_a_pickle_keep_it_and_the_export_takes_its_columns(trained, saved):
    expected = trained.predict_proba(X[NEXT])
    for twin in (kc.load(saved), pickle.loads(pickle.dumps(trained))):
        assert_allclose(twin.observe(X[PAST], y[PAST]).predict_proba(X[NEXT]), expected, atol=1e-6)
        assert twin.history.keys == KEYS and pd.Timedelta(twin.history.delay) == pd.Timedelta("1min")
    assert_allclose(
        served(saved / "saved_model", trained.fitted_history_.transform(X[NEXT])), expected[:, 1:], atol=1e-5
    )


def test_a_broken_or_foreign_file_is_named_and_left_alone(trained, saved, tmp_path):
    shutil.copytree(saved, tmp_path, dirs_exist_ok=True)
    (tmp_path / "history.zip").write_text("mine")
    with pytest.raises(ValueError, match=r"history\.zip is no history"):
        kc.load(tmp_path)
    with pytest.raises(FileExistsError, match=r"history\.zip"):
        trained.save(tmp_path)
    assert (tmp_path / "history.zip").read_text() == "mine"


def test_partial_fit_observes_and_knows_rows_that_it_has_trained_on(classifier):
    classifier.observe(X[NEXT]).set_params(max_epochs=1).partial_fit(X[FUTURE], y[FUTURE])
    expected = history(delay="1min").fit_transform(X, y)
    pd.testing.assert_frame_equal(classifier.fitted_history_.transform(X), expected)
    assert classifier.model_.encoder.history is classifier.fitted_history_
    classifier.observe(X[FUTURE].assign(site=9), y[FUTURE])  # which changes the columns of those rows
    with pytest.warns(RepeatWarning, match="all of these"):
        classifier.partial_fit(X[FUTURE], y[FUTURE])


def test_it_takes_the_label_delay_and_no_label_that_is_incomplete():
    is_pending = X["time"][PAST] > X["time"][PAST].max() - pd.Timedelta("2h")
    shuffled = X[PAST].assign(y=np.where(is_pending, 0, y[PAST]), request=range(4500)).sample(frac=1, random_state=0)
    classifier = kc.CTRClassifier(history=history(), label_delay="2h", ignore="request", **QUICK).fit(shuffled, "y")
    classifier.observe(X[FUTURE])
    expected = history(delay="2h").fit_transform(X, np.append(np.where(is_pending, np.nan, y[PAST]), [np.nan] * 1500))
    pd.testing.assert_frame_equal(classifier.fitted_history_.transform(X), expected)
    assert classifier.choices_["split_by_time"] == "time"


def test_amounts_several_labels_and_validation_rows_reach_it():
    spend, expected = 30.0 * y, history().fit_transform(X, 30.0 * y)
    regressor = kc.CTRRegressor(history=history(), **QUICK).fit(X[PAST], spend[PAST], None, (X[FUTURE], spend[FUTURE]))
    labels = pd.DataFrame({"spend": spend, "click": y})
    both = kc.MultiTaskEstimator("sharedbottom", history=history(), max_epochs=1, scale=0).fit(X[PAST], labels[PAST])
    for estimator in (regressor, both.observe(X[FUTURE], labels[FUTURE])):
        pd.testing.assert_frame_equal(estimator.fitted_history_.transform(X), expected)
        assert len(estimator.predict(X[NEXT])) == 60


@pytest.mark.filterwarnings("error::keras_ctr.exceptions.StaleHistoryWarning")
def test_compare_keeps_it_fresh_over_the_test_rows():
    models = {"with": kc.CTRClassifier("lr", history=history()), "without": "lr"}
    scores, fitted = kc.compare(X, y, models, return_models=True)
    assert scores["auc"]["with"] > scores["auc"]["without"] + 0.05
    with pytest.raises(ValueError, match="trained without a history"):
        fitted["without"].observe(X)


def test_the_command_line_picks_keys_observes_and_scores(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    log = X.assign(y=np.where(y, "yes", "no"))
    log[PAST].to_csv("past.csv", index=False)
    log[FUTURE].to_csv("future.csv", index=False)
    X[FUTURE].to_csv("rows.csv", index=False)
    assert not run("train past.csv --label y --out model --model lr --history time --history-delay 1min")
    assert "item" in json.loads((tmp_path / "model/metrics.json").read_text())["choices"]["history"]["keys"]
    assert not run("observe model rows.csv --no-labels") and not run("observe model future.csv")
    assert not run("predict model rows.csv --out scores.csv")

    loaded = kc.load("model")
    whole = kc.History("time", loaded.fitted_history_.keys_, "1min", half_lives=loaded.fitted_history_.half_lives_)
    expected = loaded.predict_proba(whole.fit_transform(X, y)[FUTURE])[:, 1]
    assert_allclose(pd.read_csv("scores.csv")["probability"], expected, atol=1e-5)
    capsys.readouterr()
    assert not run("evaluate model future.csv")
    assert json.loads(capsys.readouterr().out)["auc"] == pytest.approx(roc_auc_score(y[FUTURE], expected), abs=1e-4)
