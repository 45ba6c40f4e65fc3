"""The gate, `publish`, and what a model says of its origin."""

import copy
import json
import pickle
import shutil

import numpy as np
import onnx
import pandas as pd
import pytest
import simulated
from scipy.special import expit
from support import ROOT, fickle_log, mixed_table, new_rows

import keras_ctr as kc
from keras_ctr.exceptions import ModelWarning
from keras_ctr.serving.gate.evidence import LabelledRows
from keras_ctr.tasks import Binary
from keras_ctr_cli import main

X, y = simulated.campaigns(3, rows=4000)
FIRST, SECOND, LATER = slice(0, 4000), slice(4000, 9000), slice(9000, None)
CENTS = X.assign(price=100 * X["price"])


def trained(X=X[:9000], y=y[:9000], **options):
    return kc.CTRClassifier("lr", **{"max_epochs": 8, "refit": False, "random_state": 0} | options).fit(X, y)


@pytest.fixture(scope="module")
def old():
    return trained(X[FIRST], y[FIRST])


@pytest.fixture(scope="module")
def new(old):
    return copy.copy(old).partial_fit(X[SECOND], y[SECOND])


@pytest.fixture(scope="module")
def bad():
    return trained(y=np.random.default_rng(0).permutation(y[:9000]))


@pytest.fixture(scope="module")
def saved(new, tmp_path_factory):
    new.save(folder := tmp_path_factory.mktemp("gate") / "new", onnx=True)
    return folder


def said(decision):
    return " ".join(decision.reasons)


@pytest.mark.parametrize("rows, requests", [(500, 500), (50_000, 50_000), (5000, 100)])
def test_over_many_nights_an_equal_model_passes_and_a_bad_one_does_not(rows, requests):
    """Each model has its own errors, which the rows of a request share, and each night its own click rate."""
    rng, passes = np.random.default_rng(0), []
    for _ in range(60):
        groups = np.arange(rows) % requests
        logits, night = rng.normal(-1.5, 1, rows), rng.normal(0, 0.05)
        night_rows = LabelledRows(Binary(), 1.0 * (rng.logistic(size=rows) < logits + night), np.ones(rows), groups)
        before, equal = (expit(logits + rng.normal(0, rng.uniform(0.2, 0.3), requests)[groups]) for _ in range(2))
        models = equal, rng.permutation(equal), expit(logits + np.log(4))
        passes.append([all(finding.is_fine for finding in night_rows.findings(p, before)) for p in models])
    equal, shuffled, uncorrected = np.mean(passes, axis=0)
    assert equal >= 0.9 and shuffled == uncorrected == 0


@pytest.mark.slow
class TestWithModels:
    def test_a_refreshed_model_passes_and_neither_model_changes(self, new, old):
        before = new.origin_, old.origin_
        decision = kc.gate(new, old, X[LATER], y[LATER])
        assert decision and "better than the old" in said(decision) and "Python's scores" in said(decision)
        assert before == (new.origin_, old.origin_)

    def test_shuffled_labels_are_stopped_with_or_without_an_old_model(self, bad, old):
        assert "worse than the old one" in said(kc.gate(bad, old, X[LATER], y[LATER]))
        assert not kc.gate(bad, None, X[LATER], y[LATER])

    def test_another_unit_is_stopped_even_if_the_rows_have_it_too(self, old):
        bad = copy.copy(old).partial_fit(CENTS[SECOND], y[SECOND])
        for rows in (X, CENTS):
            decision = kc.gate(bad, old, rows[LATER], y[LATER])
            assert not decision and "'price' seems to have changed its unit" in said(decision)
        assert "unit" not in said(kc.gate(bad, old, CENTS[LATER], y[LATER], ignore="price"))

    def test_a_lost_sampling_correction_is_stopped_on_whole_rows_and_on_sampled_ones(self):
        kept = (y == 1) | (np.random.default_rng(0).random(len(y)) < 0.25)
        past, later = kept & (X.index < 9000), kept & (X.index >= 9000)
        right, lost = (trained(X[past], y[past], negative_sample_rate=rate) for rate in (0.25, 1.0))
        for rows in (X.index >= 9000, later):
            assert "not calibrated" in said(decision := kc.gate(lost, right, X[rows], y[rows])) and not decision
        assert "look sampled" in said(decision := kc.gate(right, right, X[later], y[later])) and decision

    def test_rows_that_either_model_has_trained_on_are_no_evidence(self, new, old, saved):
        for pair in [(new, old), (old, new), (old, saved)]:
            decision = kc.gate(*pair, X[SECOND][:-50], y[SECOND][:-50])
            assert not decision and "All of the 4,950 rows are no evidence" in said(decision)
        partly, clean = (kc.gate(new, old, X[start:], y[start:], export=saved) for start in (8000, 9000))
        assert partly.reasons[:-1] == clean.reasons and partly.reasons[-1].startswith("1,000 of the 4,000 rows")
        assert "too few" in said(kc.gate(new, old, X[-15:], y[-15:])) and not kc.gate(new, old, X[:0], y[:0])

    def test_other_inputs_are_stopped(self, old):
        other = X.drop(columns="site").assign(price=X["price"].astype(int))
        decision = kc.gate(kc.models.LR(kc.FieldEncoder().fit(other)), old, X[LATER], y[LATER])
        assert not decision and len(decision.reasons) == 2 and "'site' is not read in the new" in said(decision)

    def test_the_command_checks_the_exports_in_the_folder(self, new, old, saved, tmp_path, capsys):
        X[LATER].assign(clicked=y).to_csv(tmp_path / "today.csv", index=False)
        old.save(tmp_path / "old")
        shutil.copytree(saved, tmp_path / "new")
        command = ["gate", *(str(tmp_path / name) for name in ("new", "old", "today.csv")), "--label", "clicked"]
        assert main(command) == 0 and "ONNX export gives Python's scores" in capsys.readouterr().out
        shutil.copytree(tmp_path / "old" / "saved_model", tmp_path / "new" / "saved_model", dirs_exist_ok=True)
        assert main(command) == 3 and "SavedModel export does not give" in capsys.readouterr().out

    def test_publish_adds_only_what_passes_against_the_latest_version_and_only_once(self, new, bad, tmp_path):
        assert kc.serving.publish(new, tmp_path, X[LATER], y[LATER]) == tmp_path / "1"
        assert kc.serving.publish(pickle.loads(pickle.dumps(new)), tmp_path, X[LATER], y[LATER]) == tmp_path / "1"
        with pytest.raises(ValueError, match="not published. The new model is worse"):
            kc.serving.publish(bad, tmp_path, X[LATER], y[LATER])
        assert [path.name for path in tmp_path.iterdir()] == ["1"]

    def test_a_history_is_fresh_for_the_gate_and_stays_as_it_is(self):
        log, clicks = fickle_log(6000)
        model = trained(log[:4000], clicks[:4000], history=kc.History("time", ["item"]))
        before = model.fitted_history_.to_bytes()
        assert kc.gate(model, None, log[4000:], clicks[4000:])
        assert len(model.fitted_history_.to_bytes()) == len(before)

    def test_every_kind_of_column_reaches_the_export_as_python_reads_it(self, mixed_fnn):
        rows, clicks = mixed_table(600, seed=7)
        rows, clicks = pd.concat([new_rows(), rows[24:500]]), clicks[:500]
        decision = kc.gate(mixed_fnn, mixed_fnn, rows, clicks)
        assert "Python's scores" in said(decision) and decision and "does not remember" in said(decision)

    def test_the_folder_the_exports_and_the_report_give_the_origin(self, new, old, saved):
        origin, period = new.origin_, [X["time"][row].isoformat() for row in (0, 8999)]
        assert [origin[key] for key in ("rows", "parent", "version")] == [9000, old.origin_["id"], kc.__version__]
        assert [origin["first"], origin["last"]] == period and old.origin_["parent"] is None

        metadata = {entry.key: json.loads(entry.value) for entry in onnx.load(saved / "model.onnx").metadata_props}
        beside = json.loads((saved / "model.signature.json").read_text())
        assert beside == metadata["signature"] | {"origin": origin} and metadata["origin"] == origin
        assert json.loads((saved / "metrics.json").read_text())["origin"] == origin == kc.load(saved).origin_
        assert json.loads((saved / "saved_model" / "origin.json").read_text()) == origin
        report = kc.report(y[LATER], new, X[LATER], resamples=2)
        for text in (repr(report), report._repr_html_()):
            assert all(part in text for part in [*period, "9,000 rows", origin["parent"], kc.__version__])

    def test_a_users_own_signature_file_is_left_alone(self, new, tmp_path):
        (tmp_path / "clicks.signature.json").write_text('{"inputs": {}}')
        with pytest.warns(ModelWarning, match="not replaced"):
            new.model_.export(tmp_path / "clicks.onnx", format="onnx", raw=True)
        assert (tmp_path / "clicks.signature.json").read_text() == '{"inputs": {}}'


def test_a_released_model_says_what_it_knows():
    origin = kc.load(ROOT / "tests" / "saved" / "format_2" / "trained").origin_
    assert origin["rows"] > 0 and origin["version"] is origin["parent"] is origin["last"] is None


@pytest.mark.parametrize("ignore", [(), ["time"]])
def test_times_are_read_in_the_format_that_was_given(ignore):
    written = X.assign(time=X["time"].dt.strftime("%H:%M:%S on %d/%m/%Y"))
    encoder = kc.FieldEncoder({"time": kc.fields.Timestamp(format="%H:%M:%S on %d/%m/%Y")}, ignore)
    model = trained(written[SECOND], y[SECOND], encoder=encoder, split_by_time="time", max_epochs=1)
    assert "All of the 3,000 rows are no evidence" in said(kc.gate(model, None, written[:3000], y[:3000]))
