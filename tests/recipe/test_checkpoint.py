import copy
import json
import random
import time

import numpy as np
import pytest
from cluster import finish, output, started
from numpy.testing import assert_allclose
from support import ONE_START, QUICK, ROOT

import keras_ctr as kc
from keras_ctr.recipe.checkpoint import Checkpoint
from keras_ctr_cli import main

pytestmark = pytest.mark.slow


def test_an_interrupted_fit_goes_on_from_its_stage_and_round(clicks, tmp_path, monkeypatch):
    classifier, save, saved = kc.CTRClassifier(**QUICK | ONE_START, checkpoint=tmp_path), Checkpoint.save, []

    def save_then_fail(self, name, facts, weights):
        save(self, name, facts, weights)
        saved.append((name[:7], len(facts.get("losses", ()))))
        if saved[-1] == ("network", 2) and saved.count(saved[-1]) == 1:
            raise KeyboardInterrupt

    monkeypatch.setattr(Checkpoint, "save", save_then_fail)
    with pytest.raises(KeyboardInterrupt):
        classifier.fit(*clicks)
    (path,) = tmp_path.glob("network*")
    before = len(saved)
    expected = classifier.fit(*clicks).predict_proba(clicks[0])
    assert saved[before] == ("network", 3)

    before = len(saved)
    assert_allclose(classifier.fit(*clicks).predict_proba(clicks[0]), expected, atol=1e-6)
    assert len(saved) == before
    with pytest.raises(ValueError, match="differs in its .*rows"):
        classifier.fit(clicks[0][1:], clicks[1][1:])
    path.write_bytes(path.read_bytes()[:-99])
    with pytest.raises(ValueError, match="network.*damaged"):
        classifier.fit(*clicks)


def test_a_checkpoint_is_resumed_only_by_its_own_job_and_an_update_may_follow(tmp_path, monkeypatch):
    X, y, _ = kc.datasets.make_clicks(11_500)
    X = X[["device", "slot"]]

    def fit(labels=y[:10_000], field_bias=True, **options):
        encoder = kc.FieldEncoder(statistics=False, **options)
        settings = QUICK | {"max_epochs": 1, "scale": 0, "checkpoint": tmp_path}
        classifier = kc.CTRClassifier(lambda e: kc.models.FNN(e, 2, (2,), field_bias=field_bias), encoder, **settings)
        return classifier.fit(X[:10_000], labels, validation_data=(X[11_000:], y[11_000:]))

    fit()
    changes = {"rows": {"labels": np.append(y[:9000], y[9000:10_000][::-1])}, "model": {"field_bias": False}}
    for name, change in (changes | {"training_only": {"training_only": ["slot"]}}).items():
        with pytest.raises(ValueError, match=f"differs in its .*{name}"):
            fit(**change)
    classifier = fit()
    resumed, refused = copy.copy(classifier), copy.copy(classifier)
    batches = slice(10_000, 10_500), slice(10_500, 11_000)
    for rows in batches:
        classifier.partial_fit(X[rows], y[rows])
    assert len(list(tmp_path.glob("update of */update, rehearsing.npz"))) == 2

    monkeypatch.setattr(kc.models.FNN, "fit", lambda *_, **__: pytest.fail("A finished update was trained again."))
    for rows in batches:
        resumed.partial_fit(X[rows], y[rows])
    assert resumed.history_.equals(classifier.history_) and resumed.model_.encoder.rows_ == 11_000
    assert_allclose(resumed.predict_proba(X), classifier.predict_proba(X), atol=1e-6)
    with pytest.raises(ValueError, match="differs in its .*rows"):
        refused.partial_fit(X[batches[1]], y[batches[1]])


def kill_during(commands, folder, files):
    """Kills the last process at a random moment after `folder` has got this many files."""
    with started(*commands) as processes:
        while len(list(folder.glob("*.npz"))) < files:
            assert all(process.poll() is None for process in processes), output(processes[-1])[-3000:]
            time.sleep(0.01)
        time.sleep(random.uniform(0, 0.3))
        assert processes[-1].poll() is None
        processes[-1].kill()


def test_jobs_that_are_killed_end_like_an_undisturbed_one(tmp_path):
    X, y, _ = kc.datasets.make_clicks(30_000, click_rate=0.3)
    X.assign(y=y).drop(columns=["user", "item"]).to_csv(tmp_path / "log.csv", index=False)

    def arguments(name, out):
        options = ["--label", "y", "--model", "fm", "--seed", 0, "--max-epochs", 5, "--checkpoint", tmp_path / name]
        return [str(argument) for argument in ["train", tmp_path / "log.csv", "--out", tmp_path / out, *options]]

    def auc(out):
        return json.loads((tmp_path / out / "metrics.json").read_text())["auc"]

    assert main(arguments("calm", "calm_out")) == 0
    for name, outs in (("single", ["single_out"]), ("pair", ["chief_out", "other_out"])):
        commands = [[ROOT / "keras_ctr_cli.py", *arguments(name, out)] for out in outs]
        kill_during(commands, tmp_path / name, files=2)
        assert not list((tmp_path / outs[0]).iterdir())
        finish(*commands)
        assert auc(outs[0]) == pytest.approx(auc("calm_out"), abs=0.003)
    assert not (tmp_path / "other_out").exists()
