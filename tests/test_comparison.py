import json

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.dummy import DummyClassifier
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestRegressor
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.metrics import log_loss, roc_auc_score, root_mean_squared_error
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from support import QUICK

import keras_ctr as kc
from keras_ctr.exceptions import ModelWarning
from keras_ctr_cli import main

BRIEF = QUICK | {"max_epochs": 2, "refit": False}
LATE = slice(800, None)  # the rows of the last day, which are those that a split by time holds out


@pytest.fixture(scope="module")
def log():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"shop": rng.choice(list("abcd"), 1000), "x": rng.normal(size=1000)})
    frame["day"], logit = np.arange(1000) // 200, frame["x"] + 2 * (frame["shop"] == "a")
    return frame.assign(click=rng.logistic(size=1000) < logit, spend=50 + 10 * logit + rng.normal(size=1000))


def test_other_libraries_get_the_same_rows_and_columns_and_all_models_come_back(log):
    frame = log.assign(click=np.where(log["click"], "buy", "leave"))
    models = {"lr": "lr", "trees": HistGradientBoostingClassifier(max_iter=10), "prior": DummyClassifier()}
    with pytest.warns(ModelWarning, match="'trees' refused the raw table"):
        table, fitted = kc.compare(
            frame, "click", models, split_by_time="day", positive="buy", ignore="spend", return_models=True, **BRIEF
        )
    X, y = log[["shop", "x", "day"]][LATE], log["click"][LATE]
    for name, model in fitted.items():
        p = model.predict_proba(X)[:, 0]
        assert table.loc[name, ["auc", "log_loss"]].tolist() == pytest.approx([roc_auc_score(y, p), log_loss(y, p)])
    assert fitted["prior"].class_prior_[0] == pytest.approx(log["click"][:800].mean())
    assert list(fitted["trees"].feature_names_in_) == list(X) and not hasattr(models["prior"], "classes_")
    assert table.index[-1] == "prior" and table.loc["prior", "behind_low"] > 0
    assert kc.report(frame["click"][LATE], fitted, X).metrics["auc"] == pytest.approx(table["auc"].to_dict())


def test_any_kind_of_table_gives_another_library_the_same_result(log, tmp_path):
    frame = log[["x", "day", "click"]].assign(w=1 + log["day"])
    frame = frame.sample(frac=1, random_state=0)  # no log, since an array could not name its days
    frame.to_csv(tmp_path / "log.csv", index=False)
    calls = [
        (frame, "click", "w"),
        (pl.from_pandas(frame), "click", "w"),
        (frame[["x", "day"]].to_numpy(), frame["click"], frame["w"]),
        (kc.read(tmp_path / "log.csv", label="click", weight="w"), None, None),
    ]
    results = [kc.compare(X, y, [LogisticRegression()], sample_weight=w, return_models=True) for X, y, w in calls]
    assert np.ptp([table["log_loss"]["LogisticRegression"] for table, _ in results]) < 1e-6
    unweighted = kc.compare(frame.drop(columns="w"), "click", [LogisticRegression], return_models=True)[1]
    assert not np.allclose(results[0][1]["LogisticRegression"].coef_, unweighted["LogisticRegression"].coef_)


def test_what_another_library_cannot_do_is_said(log):
    with pytest.raises(ValueError, match="NaN") as caught:
        kc.compare(log[["x"]].mask(log["x"] > 2), log["click"], {"linear": LogisticRegression(), "fnn": "fnn"})
    assert "'linear'" in caught.value.__notes__[0]
    with pytest.warns(ModelWarning, match="takes no `sample_weight`"):
        kc.compare(log[["x"]], log["click"], [KNeighborsClassifier()], sample_weight=1 + log["day"])


def test_a_regressor_makes_it_a_regression_ranked_by_rmse(log):
    models = {"shops": make_pipeline(OneHotEncoder(handle_unknown="ignore"), LinearRegression()), "lr": "lr"}
    X = log[["shop", "x", "day"]]
    table, fitted = kc.compare(X, log["spend"], models, split_by_time="day", return_models=True, **BRIEF)
    expected = {name: root_mean_squared_error(log["spend"][LATE], m.predict(X[LATE])) for name, m in fitted.items()}
    assert table["rmse"].to_dict() == pytest.approx(expected, rel=1e-5) and table["rmse"].is_monotonic_increasing
    assert table["behind"].iloc[1] == pytest.approx(np.ptp(table["rmse"]))


@pytest.mark.slow
def test_several_labels_get_columns_each(log):
    X, Y = log[["x", "day"]], log[["click", "spend"]].astype(float).assign(spend=log["spend"].where(log["click"]))
    models = {"forest": RandomForestRegressor(5), "ours": kc.MultiTaskEstimator("sharedbottom", scale=0)}
    table, fitted = kc.compare(X, Y, models, split_by_time="day", return_models=True, **BRIEF)
    p, late = fitted["ours"].predict(X[LATE]), Y[LATE]
    assert table.loc["ours", "click_auc"] == pytest.approx(roc_auc_score(late["click"], p["click"]))
    assert table.loc["ours", "spend_rmse"] == pytest.approx(np.sqrt(np.nanmean((late["spend"] - p["spend"]) ** 2)))
    assert fitted["ours"].max_epochs == 2 and table.loc["forest", "spend_r2"] > 0


@pytest.mark.slow
def test_the_commands_take_rates_and_several_labels(log, tmp_path, capsys):
    frame = log.assign(buy=(log["click"] & (log["x"] > 0.5)).astype(int).where(log["click"]), shown=5 + log["day"])
    frame = frame.assign(rate=np.random.binomial(frame["shown"], 1 / (1 + np.exp(-log["x"]))) / frame["shown"])
    frame.to_csv(path := tmp_path / "log.csv", index=False)
    options = ["--label", "rate", "--task", "rate", "--weight", "shown", "--ignore", "click,buy,spend"]
    assert main(["compare", str(path), *options, "--models", "lr", "--max-epochs", "1"]) == 0
    assert "auc_low" in capsys.readouterr().out

    model = kc.models.ESMM(kc.FieldEncoder().fit(log[["shop", "x"]]), tasks=["click", "buy"])
    model.fit(frame, ["click", "buy"], verbose=0)
    model.save(saved := tmp_path / "model.keras")
    labels = ["--label", "click", "--label", "buy"]
    assert main(["evaluate", str(saved), str(path), *labels, "--report", str(tmp_path / "report.html")]) == 0
    p = model.predict(log, verbose=0)["buy"]
    assert json.loads(capsys.readouterr().out)["buy_auc"] == pytest.approx(roc_auc_score(frame["buy"].fillna(0), p))
    assert "Verdict on buy" in (tmp_path / "report.html").read_text(encoding="utf-8")
    assert main(["drift", str(saved), str(path)]) == 0 and "(scores of buy)" in capsys.readouterr().out
