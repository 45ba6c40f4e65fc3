"""Several labels at once, in plain models and in `MultiTaskEstimator`."""

import pickle

import numpy as np
import pandas as pd
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose
from sklearn.metrics import log_loss, r2_score, roc_auc_score
from support import predict, signature_of, tensors

import keras_ctr as kc
from keras_ctr.io.labels import labelled
from keras_ctr.tasks import Funnel, MultiTask, inference
from keras_ctr_cli import main

TASKS = {"点击/view": "binary", "spend ($)": "regression"}


def funnel(rows):
    """Rows, their labels, and the true rates. Tastes drive both steps, so clicked rows are a biased sample."""
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"user": rng.integers(300, size=rows), "item": rng.integers(30, size=rows)})
    taste = rng.normal(size=300)[X["user"]] + rng.normal(size=30)[X["item"]]
    truth = pd.DataFrame({"click": 1 / (1 + np.exp(2 - taste)), "buy_given_click": 1 / (1 + np.exp(1.5 - taste))})
    click = rng.random(rows) < truth["click"]
    Y = pd.DataFrame({"click": click, "buy": click & (rng.random(rows) < truth["buy_given_click"])}).astype(int)
    return X.astype(str), Y, truth.assign(taste=taste)


@pytest.mark.slow
def test_tasks_go_by_name_and_a_missing_label_leaves_its_row_out_of_that_task_only(tmp_path, xla):
    X, Y, truth = funnel(6000)
    click, spend = TASKS
    Y = pd.DataFrame({spend: 1e6 * truth["taste"], "other": 0, click: Y["click"].astype("Int64")})
    Y.loc[::2, spend], Y.loc[1::4, click] = np.nan, None
    model = kc.models.MMoE(kc.FieldEncoder().fit(X), TASKS, 4, (8,), (8,), learning_rate=0.02, task_weights={spend: 2})
    history = model.fit(X, Y, batch_size=128, epochs=3, verbose=0, validation_split=0.1).history
    assert {"val_点击/view_auc", "spend ($)_rmse", "spend ($)_loss"} <= set(history)

    predictions, scores = predict(model, X), model.evaluate(X, Y, verbose=0, batch_size=6000, return_dict=True)
    has_click, errors = Y[click].notna(), (predictions[spend][:, 0] - Y[spend]).dropna()
    clicks = Y[click][has_click].astype(int), predictions[click][has_click]
    assert r2_score(1e6 * truth["taste"], predictions[spend]) > 0.8 and roc_auc_score(*clicks) > 0.75
    assert scores["点击/view_auc"] == pytest.approx(roc_auc_score(*clicks), abs=1e-3)
    assert scores["spend ($)_rmse"] == pytest.approx(np.sqrt((errors**2).mean()), rel=1e-3)
    squared = (errors**2).sum() / (2 * Y[spend][:5400].var(ddof=0))
    assert scores["loss"] == pytest.approx((log_loss(*clicks, normalize=False) + 2 * squared) / 6000, rel=1e-3)

    model.save(tmp_path / "model.keras")
    loaded = kc.load_model(tmp_path / "model.keras")
    assert loaded.evaluate(X, Y, verbose=0, batch_size=6000, return_dict=True) == pytest.approx(scores)


@pytest.mark.slow
def test_losses_and_metrics_of_ones_own_and_a_dataset_go_by_name_too():
    X, Y, truth = funnel(2000)
    labels = {"click": Y["click"], "spend": np.where(Y["click"], 1e4 * truth["taste"], np.nan)}
    model = kc.models.SharedBottom(kc.FieldEncoder().fit(X), {"click": "binary", "spend": "regression"}, 4, (8,), ())
    model.compile("adam", loss={"spend": "huber"}, metrics={"spend": ["mae"]})
    model.fit(tf.data.Dataset.from_tensor_slices((model.encoder.transform(X), labels)).batch(500), verbose=0)
    expected = np.nanmean(np.abs(predict(model, X)["spend"][:, 0] - labels["spend"]))
    assert model.evaluate(X, labels, verbose=0, return_dict=True)["spend_mae"] == pytest.approx(expected, rel=1e-4)
    with pytest.raises(ValueError, match="`loss` names 'spent'"):
        model.compile(loss={"spent": "huber"})


@pytest.mark.slow
def test_esmm_knows_the_conversion_rate_of_all_impressions_better_than_a_model_of_the_clicked_rows():
    X, Y, truth = funnel(12_000)
    clicked = Y["click"] == 1
    logged = Y.assign(buy=Y["buy"].where(clicked))  # as logs have it
    options = {"random_state": 0}
    estimator = kc.MultiTaskEstimator("esmm", **options).fit(X, logged)
    predictions, fresh = estimator.predict(X), estimator.predict(X.assign(item=X["item"].to_numpy()[::-1]))
    alone = kc.CTRClassifier(**options).fit(X[clicked], Y["buy"][clicked]).predict_proba(X)[:, 1]
    errors = [np.abs(rates - truth["buy_given_click"]).mean() for rates in (predictions["buy_given_click"], alone)]
    assert errors[0] < errors[1], errors
    assert_allclose(predictions["buy"], predictions["click"] * predictions["buy_given_click"], rtol=1e-5)
    assert_allclose(fresh[["click", "buy"]].mean(), Y.mean(), rtol=0.07)


@pytest.mark.slow
def test_the_command_line_and_the_estimator_open_each_others_folders(tmp_path):
    X, Y, truth = funnel(6000)
    Y = pd.DataFrame({"click": Y["click"].map({0: "no", 1: "yes"}), "spend": 50 * truth["taste"].where(Y["click"] > 0)})
    later, X, Y = (X[4000:], Y[4000:]), X[:4000], Y[:4000]
    X.join(Y).to_csv(log := str(tmp_path / "log.csv"), index=False)
    out, scores = str(tmp_path / "model"), str(tmp_path / "scores.csv")
    options = ["--label", "click", "--label", "spend", "--max-epochs", "2", "--checkpoint", str(tmp_path / "job")]
    assert main(["train", log, "--out", out, "--seed", "0", "--model", "sharedbottom", *options]) == 0
    estimator = kc.load(out)
    expected = estimator.predict(X)
    assert roc_auc_score(Y["click"] == "yes", expected["click"]) > 0.75
    assert {"click_auc", "spend_rmse"} <= set(estimator.validation_metrics_)
    has_spend = Y["spend"].notna()
    by_task = (
        roc_auc_score(Y["click"], expected["click"]),
        r2_score(Y["spend"][has_spend], expected["spend"][has_spend]),
    )
    assert estimator.score(X, Y) == pytest.approx(np.mean(by_task), abs=1e-3)
    served = tf.saved_model.load(f"{out}/saved_model").serve(tensors(X, signature_of(f"{out}/saved_model")))
    assert_allclose(np.hstack([served[name] for name in expected]), expected, atol=1e-3)

    estimator.set_params(max_epochs=1).partial_fit(*later).save(out)
    for _ in range(2):  # the second run replaces the first's file
        assert main(["predict", out, log, "--out", scores]) == 0
    assert_allclose(pd.read_csv(scores), pickle.loads(pickle.dumps(estimator)).predict(X), atol=1e-3)
    Y.assign(click=1).to_csv(scores, index=False)
    assert main(["predict", out, log, "--out", scores]) == 1


@pytest.mark.parametrize(
    "model, Y, message",
    [
        ("esmm", {"click": [0, 1, 0], "buy": [1, 1, 0]}, "'buy' without 'click'"),
        ("esmm", {"click": [0, 1, 0], "buy": [0, 2.5, 0]}, "two binary tasks"),
        ("mmoe", {"click": [0, 1, 0], "price": [1, 2, 3]}, "'price' is a label and also among the features"),
        ("mmoe", {"click": [0, 1, 0], "spend": [1, np.inf, 3]}, "'spend'.*finite number.*inf"),
        ("mmoe", {"click": [0, 1, 0], "buy": [None] * 3}, "'buy', but all are missing"),
        ("mmoe", {"click": [0, 1, 0]}, "two or more labels"),
        ("fnn", {"click": [0, 1, 0], "buy": [0, 1, 0]}, "cannot train FNN"),
    ],
)
def test_bad_labels_are_named(model, Y, message):
    with pytest.raises(ValueError, match=message):
        kc.MultiTaskEstimator(model).fit({"user": ["a", "b", "a"], "price": [1.5, 2.5, 3.5]}, Y)


@pytest.mark.parametrize(
    "click, buy, message",
    [
        ([0, 1], [1, 1], "second step needs the first"),
        ([2, 1], [0, 1], "must be binary"),
        ([1, 1], [np.nan, 3], "binary"),
    ],
)
def test_a_dataset_is_held_to_the_rules_of_a_table(click, buy, message):
    X = {"user": ["a", "b"]}
    model = kc.models.ESMM(kc.FieldEncoder().fit(X), ["click", "buy"], 2, (2,))
    batches = tf.data.Dataset.from_tensors((model.encoder.transform(X), {"click": click, "buy": buy}))
    with pytest.raises(tf.errors.InvalidArgumentError, match=message):
        model.evaluate(batches, verbose=0)


def test_a_batch_gets_the_targets_of_a_table():
    labels = {"buy": np.array([np.nan, 1, np.nan, -1, 1]), "click": np.array([-1, 1, 1, 1, np.nan])}
    expected = [[0, 0], [1, 1], [1, np.nan], [1, 0], [np.nan, 1]]
    task = Funnel.of(["click", "buy"])
    assert_allclose(task.checked_targets(labels), expected)
    assert_allclose(task.targets(labels), expected)


def test_the_columns_of_an_array_take_the_names_of_the_tasks():
    table = labelled({"user": list("abc")}, np.array([["no", 1.5], ["yes", 2], ["no", None]], object))
    task = inference.of_labels(table, MultiTask, {"click": "binary", "spend": "regression"}, None)
    task.check(table)
    assert_allclose(task.targets(table.all_labels()), [[0, 1.5], [1, 2], [0, np.nan]])
    assert task.recorded_classes == [["no", "yes"], None] and task.output_names == ["click", "spend"]


@pytest.mark.slow
def test_statistics_of_an_unnamed_label_are_refused():
    X, Y, _ = funnel(300)
    with pytest.raises(ValueError, match="Fit it on the table of all labels"):
        kc.models.ESMM(kc.FieldEncoder(statistics=True).fit(X, Y["buy"]), list(Y)).fit(X, Y)
    model = kc.models.ESMM(kc.FieldEncoder(statistics=True).fit(X, Y[["buy", "click"]]), list(Y), 4, (4,))
    assert np.isfinite(model.fit(X, Y, verbose=0).history["loss"]).all()
