"""What repeated rows do to a fit and to an update."""

import copy
import json
import warnings

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import expit
from sklearn.metrics import r2_score, roc_auc_score

import keras_ctr as kc
from keras_ctr.exceptions import DataWarning, LeakWarning, RepeatWarning
from keras_ctr.recipe.gains import is_clearly_positive
from keras_ctr_cli import main

pytestmark = pytest.mark.slow

X, Y, _ = kc.datasets.make_clicks(30_000, click_rate=0.2)
TRAIN, NEW, TEST = np.split(np.arange(len(Y)), [6000, 9000])
CLICKS = TRAIN[Y[TRAIN] == 1]


def rows_at(rows):
    return X.iloc[rows], Y[rows]


def with_copies(copied):
    return rows_at(np.random.default_rng(0).permutation(np.append(TRAIN, copied)))


def predictions(classifier):
    return classifier.predict_proba(X.iloc[TEST])[:, 1]


def auc(classifier):
    return roc_auc_score(Y[TEST], predictions(classifier))


@pytest.fixture(scope="module")
def clean():
    with warnings.catch_warnings(action="error", category=RepeatWarning):
        return kc.CTRClassifier(random_state=0).fit(*rows_at(TRAIN))


@pytest.fixture(scope="module")
def updated(clean):
    with warnings.catch_warnings(action="error", category=RepeatWarning):
        return copy.deepcopy(clean).partial_fit(*rows_at(NEW))


@settings(max_examples=2, deadline=None, derandomize=True)
@given(times=st.integers(1, 4))
def test_repeating_all_rows_changes_little(clean, times):
    with pytest.warns(RepeatWarning, match="are copies"):
        classifier = kc.CTRClassifier(random_state=0).fit(*with_copies(np.repeat(TRAIN, times)))
    assert auc(classifier) == pytest.approx(auc(clean), abs=0.01)
    assert classifier.validation_metrics_["auc"] == pytest.approx(auc(clean), abs=0.06)


@pytest.mark.parametrize("copied, rate", [(np.repeat(CLICKS, 3), 0.25), (CLICKS[::3], 0.75)])
def test_copied_clicks_leave_the_model_and_its_validation_as_they_were(clean, copied, rate):
    with pytest.warns(RepeatWarning, match="are copies"):
        classifier = kc.CTRClassifier(negative_sample_rate=rate, random_state=0).fit(*with_copies(copied))
    assert auc(classifier) == pytest.approx(auc(clean), abs=0.015)
    assert classifier.validation_metrics_["auc"] == pytest.approx(auc(clean), abs=0.06)
    assert predictions(classifier).mean() == pytest.approx(Y.mean(), rel=0.1)


def test_a_plain_model_does_not_read_its_labels_from_copies():
    table, labels = with_copies(np.repeat(CLICKS, 3))
    with pytest.warns(RepeatWarning, match="are copies"):
        model = kc.models.DNN(kc.FieldEncoder(statistics=True).fit(table, labels))
        history = model.fit(table, labels, epochs=3, validation_split=0.2, verbose=0).history
        encoded = model.encoder.fit_transform(table, labels)
    assert roc_auc_score(Y[TEST], model.predict(X.iloc[TEST], verbose=0)) > 0.6
    assert history["val_auc"][-1] < 0.75
    assert {len(array) for array in encoded.values()} == {len(table)}


@settings(max_examples=20, deadline=None, derandomize=True)
@given(start=st.integers(0, 8900), length=st.integers(100, 9000), is_shuffled=st.booleans())
def test_replaying_any_batch_changes_nothing(updated, start, length, is_shuffled):
    rows, again = np.arange(start, min(start + length, 9000)), copy.copy(updated)
    with pytest.warns(RepeatWarning, match="stays as it is"):
        again.partial_fit(*rows_at(np.random.default_rng(0).permutation(rows) if is_shuffled else rows))
    assert again.kept_ == "earlier" and again.model_ is updated.model_


def test_only_the_new_half_of_a_window_counts(clean, updated):
    with pytest.warns(RepeatWarning, match="3,000 of these 6,000 rows before"):
        classifier = copy.deepcopy(clean).partial_fit(*rows_at(np.append(TRAIN[3000:], NEW)))
    np.testing.assert_allclose(predictions(classifier), predictions(updated), atol=1e-4)


def test_the_folder_remembers_the_rows_and_its_exports_do_not(clean, tmp_path, capsys):
    clean.save(tmp_path / "old", onnx=True)
    memory = clean.model_.seen
    for file in [tmp_path / "old/model.onnx", *(tmp_path / "old/saved_model").rglob("*.*")]:
        assert not any(
            trace in file.read_bytes() for trace in (memory.rows[:9].tobytes(), memory.dumps()[:50].encode())
        )

    X.assign(click=Y).iloc[TRAIN].to_csv(tmp_path / "log.csv", index=False)
    paths = [tmp_path / "log.csv", "--update-from", tmp_path / "old", "--out", tmp_path / "new"]
    assert main(["train", "--label", "click", *map(str, paths)]) == 0
    assert "all of these 6,000 rows before" in capsys.readouterr().err
    assert json.loads((tmp_path / "new/metrics.json").read_text())["kept"] == "earlier"
    np.testing.assert_allclose(predictions(kc.load(tmp_path / "new")), predictions(clean), atol=1e-6)


def test_validation_rows_that_are_also_given_to_train_on_do_not_flatter_the_model(clean):
    with pytest.warns(RepeatWarning, match="1,500 of the 6,000 training rows are also among the validation rows"):
        classifier = kc.CTRClassifier(random_state=0).fit(*rows_at(TRAIN), validation_data=rows_at(TRAIN[:1500]))
    assert classifier.validation_metrics_["auc"] == pytest.approx(auc(classifier), abs=0.05)


def test_an_update_whose_validation_score_jumps_is_not_kept(clean):
    table, labels = rows_at(NEW)
    leaking = table.assign(device=np.where(labels, "device_0", "device_1"))
    with pytest.warns(LeakWarning, match="jumped"):
        classifier = copy.deepcopy(clean).partial_fit(leaking, labels)
    assert classifier.kept_ == "earlier" and classifier.validation_metrics_ == clean.validation_metrics_
    np.testing.assert_allclose(predictions(classifier), predictions(clean), atol=1e-6)


@pytest.mark.parametrize("count", [1, 2, 5, 30])
def test_the_luck_of_groups_seldom_passes_for_a_gain(count):
    rng, groups = np.random.default_rng(0), np.repeat(np.arange(count), 100)
    verdicts = [
        is_clearly_positive(rng.normal(size=count)[groups] + rng.normal(size=len(groups)), groups) for _ in range(400)
    ]
    assert np.mean(verdicts) < 0.05


@pytest.fixture(scope="module")
def ads():
    """A log of 300 ads, and each row's true rate."""
    rng = np.random.default_rng(0)
    ad = rng.integers(300, size=15_000)
    truth = expit(rng.normal(-1.5, 1, 300))[ad]
    return pd.DataFrame({"ad": np.char.add("ad", ad.astype(str)), "click": rng.binomial(1, truth)}), truth


def test_a_counted_log_in_a_file_gives_the_rates_of_its_ids(ads, tmp_path):
    log, truth = ads
    log.value_counts().to_csv(tmp_path / "counts.csv")
    with pytest.warns(RepeatWarning, match="15,000 counted rows"):
        classifier = kc.CTRClassifier(random_state=0).fit(kc.read(tmp_path / "counts.csv", "click", "count"))
    assert r2_score(truth, classifier.predict_proba(log)[:, 1]) > 0.85
    assert classifier.validation_metrics_["auc"] == pytest.approx(roc_auc_score(log["click"], truth), abs=0.04)


def test_counted_ratings_give_the_means_of_their_ids(ads):
    log, truth = ads
    ratings = log[["ad"]].assign(rating=1 + np.random.default_rng(0).binomial(4, truth))
    with pytest.warns(RepeatWarning, match="15,000 counted rows"):
        regressor = kc.CTRRegressor(random_state=0).fit(ratings.value_counts().reset_index(), "rating", "count")
    assert r2_score(1 + 4 * truth, regressor.predict(log)) > 0.93


def test_an_id_with_one_row_of_rates_is_validated(ads):
    log, truth = ads
    summed = log.groupby("ad", as_index=False)["click"].agg(["mean", "size"])
    regressor = kc.CTRRegressor(task="rate", random_state=0).fit(summed, "mean", "size")
    assert r2_score(truth, regressor.predict(log)) > 0.85
    assert regressor.validation_metrics_["auc"] == pytest.approx(roc_auc_score(log["click"], truth), abs=0.04)


def test_calibrating_on_sampled_rows_keeps_the_correction_or_warns():
    sampled = np.flatnonzero(Y | (np.arange(len(Y)) % 4 == 0))
    classifier = kc.CTRClassifier("lr", negative_sample_rate=0.25, random_state=0).fit(*rows_at(sampled[:4000]))
    with warnings.catch_warnings(action="error", category=DataWarning):
        classifier.calibrate(*rows_at(TEST[10_000:]))
        classifier.calibrate(*rows_at(sampled[4000:]), negative_sample_rate=0.25)
    assert predictions(classifier).mean() == pytest.approx(Y.mean(), rel=0.05)
    with pytest.warns(DataWarning, match="cancels that correction"):
        classifier.calibrate(*rows_at(sampled[4000:]))
