"""Whenever a process dies while it writes over a folder, that folder is wholly the old one or wholly the new one."""

import os
import shutil
from pathlib import Path

import keras
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from support import predict, session_of

import keras_ctr as kc
from keras_ctr._system import atomic, exchange
from keras_ctr.estimator import folder
from keras_ctr_cli import main

X = pd.DataFrame({"a": list("xyz") * 20})
EVENTS = pd.DataFrame({"user": list("aabbc"), "item": [1, 2, 1, 2, 1]})
FACTS = {"model": "fm", "classes": [0, 1], "negative_sample_rate": 1.0}


def fm():
    return kc.models.FNN(kc.FieldEncoder().fit(X), 2, (4,), stddev=1.0)


def contents(root):
    files = (path for path in root.rglob("*") if path.is_file() and ".partial" not in str(path))
    return {str(path.relative_to(root)): path.read_bytes() for path in files}


def states_of(path, write, monkeypatch):
    """What a kill would leave at `path`, after each renaming or removal."""
    states = [contents(path)]

    def watched(change):
        return lambda *arguments, **options: (change(*arguments, **options), states.append(contents(path)))[0]

    with monkeypatch.context() as patch:
        for owner, name in [(os, "replace"), (os, "rename"), (os, "unlink"), (exchange, "_exchange")]:
            patch.setattr(owner, name, watched(getattr(owner, name)))
        write()
    return states


WRITERS = {
    "recommender": lambda path, n: kc.Recommender(ranker=None).fit(EVENTS[n:]).save(path),
    "export": lambda path, n: fm().export(path),
    "estimator": lambda path, n: folder.write(path, fm(), FACTS | {"number": n}),
}


@pytest.mark.parametrize("writer", WRITERS)
def test_a_folder_changes_in_one_step(writer, tmp_path, monkeypatch):
    path = tmp_path / "saved"
    WRITERS[writer](path, 0)
    (path / "notes.txt").write_text("mine")
    inode = path.stat().st_ino
    states = states_of(path, lambda: WRITERS[writer](path, 1), monkeypatch)
    old, new = states[0], contents(path)
    assert len(states) > 5 and old != new and all(state in (old, new) for state in states)
    assert new["notes.txt"] == b"mine" and path.stat().st_ino == inode and os.listdir(tmp_path) == ["saved"]


def test_a_folder_that_cannot_be_exchanged_is_written_all_the_same(tmp_path, monkeypatch):
    monkeypatch.setattr(exchange, "_exchange", lambda *_: os.rename("no such folder", "x"))
    for number in (0, 1):
        WRITERS["recommender"](tmp_path / "saved", number)
    assert len(kc.load(tmp_path / "saved").recommend("a")) == 1 and os.listdir(tmp_path) == ["saved"]


@pytest.mark.slow
@pytest.mark.parametrize("raw", [True, False])
def test_an_onnx_file_that_was_exported_into_the_folder_is_renewed(raw, tmp_path):
    old, new = fm(), fm()
    folder.write(tmp_path, old, FACTS)
    old.export(tmp_path / "model.onnx", format="onnx", raw=raw)
    folder.write(tmp_path, new, FACTS)
    inputs = {"a": X["a"].to_numpy(object)} if raw else new.encoder.transform(X)
    assert_allclose(session_of(tmp_path / "model.onnx").run(None, inputs)[0], predict(new, X), atol=1e-6)


@pytest.mark.slow
def test_a_failed_export_keeps_the_model_and_names_each_stale_file(tmp_path, monkeypatch):
    old, new = fm(), fm()
    folder.write(tmp_path, old, FACTS, onnx=True)
    monkeypatch.setattr(type(new), "export", lambda *_: os.listdir("no such folder"))
    with pytest.raises(OSError, match="saved_model is still the earlier.*model.onnx is still the earlier"):
        folder.write(tmp_path, new, FACTS)
    assert_allclose(predict(kc.load_model(tmp_path / "model.keras"), X), predict(new, X), atol=1e-6)


def test_a_model_is_not_saved_over_a_recommender(tmp_path):
    WRITERS["recommender"](tmp_path, 0)
    with pytest.raises(FileExistsError, match="holds a recommender"):
        folder.prepare(tmp_path)


def test_a_users_file_beside_a_recommender_stays(tmp_path):
    WRITERS["recommender"](tmp_path, 0)
    np.save(tmp_path / "content.npy", [7])
    WRITERS["recommender"](tmp_path, 1)
    with pytest.raises(FileExistsError, match="content.npy"):
        kc.Recommender(ranker=None).fit(EVENTS, items={"item": [1, 2], "shelf": "x"}).save(tmp_path)
    assert np.load(tmp_path / "content.npy").tolist() == [7] and kc.load(tmp_path).users_.tolist() == list("abc")


def test_only_our_own_scores_are_replaced(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    X.to_csv("in.csv", index=False)
    fm().save("m.keras")

    def succeeds(out):
        return main(["predict", "m.keras", "in.csv", "--keep", "a", "--out", out]) == 0

    assert succeeds("ours.csv") and succeeds(shutil.copyfile("ours.csv", "unsigned.csv"))
    theirs = [
        "a,probability\nx,0.5\n",
        "a,probability\nx,0.1234567890123\n",
        "deal,owner,probability\nx,y,0.12345678\n",
    ]
    for text in [*theirs, Path("ours.csv").read_text() + "by hand,0.5\n"]:
        path = Path("ours.csv" if "by hand" in text else "theirs.csv")
        path.write_text(text)
        assert not succeeds(str(path)) and path.read_text() == text
    assert atomic.is_signed(Path("unsigned.csv"))


def test_a_keras_model_of_the_users_is_not_published(tmp_path):
    with pytest.raises(TypeError, match="Expected a model of kc.models"):
        kc.serving.publish(keras.Sequential([keras.Input((1,)), keras.layers.Dense(1)]), tmp_path)
    assert not os.listdir(tmp_path)
