"""We replace only what we wrote, and never an input."""

import json
import keyword
import os
import shutil
import stat
import threading
import zipfile

import keras
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_equal
from support import ROOT, predict, served

import keras_ctr as kc
from keras_ctr._system import atomic
from keras_ctr.estimator import folder
from keras_ctr.reporting import page
from keras_ctr_cli import main

X = pd.DataFrame({"a": list("xyz") * 20})
Y = [0, 1, 1, 0] * 15


def run(*arguments):
    return main([str(argument) for argument in arguments])


def contents(root):
    return {path: path.read_bytes() for path in root.rglob("*") if path.is_file()}


@pytest.fixture(scope="module")
def model():
    return kc.models.FM(kc.FieldEncoder().fit(X), 2, stddev=1.0)


@pytest.fixture
def job(model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    X.assign(y=Y).to_csv("in.csv", index=False)
    model.save("m/model.keras")
    return tmp_path


def test_saving_and_exporting_into_a_folder_keep_the_users_files(model, tmp_path):
    model.export(tmp_path / "export")
    ours = ["project/notes.txt", "project/assets/logo", "export/assets.extra/warmup", "export/variables/notes"]
    for name in ours:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(name)
    for _ in range(2):
        model.save(tmp_path / "project", zipped=False)
    model.export(tmp_path / "export")
    assert [(tmp_path / name).read_text() for name in ours] == ours and not list(tmp_path.rglob("*.partial"))
    assert_allclose(predict(keras.saving.load_model(tmp_path / "project"), X), served(tmp_path / "export", X), 1e-5)


@pytest.mark.parametrize(
    "theirs, write",
    [
        ("p/config.json", lambda model: model.save("p", zipped=False)),
        ("p/saved_model.pb", lambda model: model.export("p")),
        ("p.schema.json", lambda model: model.export("p.onnx", format="onnx")),
        ("index.html", lambda model: kc.report(Y, predict(model, X)).save("index.html")),
    ],
    ids=["config", "SavedModel", "schema", "page"],
)
def test_a_users_file_of_the_same_name_is_refused(theirs, write, model, job):
    (job / theirs).parent.mkdir(exist_ok=True)
    (job / theirs).write_text("{}")
    before = contents(job)
    with pytest.raises(FileExistsError):
        write(model)
    assert contents(job) == before


@pytest.mark.parametrize(
    "text",
    [
        '{"negative_sample_rate": 0.1, "auc": 0.7}',
        '{"runs": {"model": "fm", "classes": [0, 1], "negative_sample_rate": 1}}',
        '[{"model": "fm", "classes": [0, 1], "negative_sample_rate": 1}]',
        'Try "model": "fm", "classes": 2, "negative_sample_rate": 1',
        '{"a":' * 100_000,
    ],
    ids=["one key", "nested", "a list", "prose", "deep"],
)
def test_a_file_that_only_mentions_our_keys_is_not_ours(text, tmp_path):
    (tmp_path / "metrics.json").write_text(text)
    with pytest.raises(FileExistsError, match="metrics.json"):
        folder.prepare(tmp_path)


def test_a_model_that_only_mentions_our_keys_is_not_ours(tmp_path):
    with zipfile.ZipFile(tmp_path / "model.keras", "w") as archive:
        archive.writestr("config.json", json.dumps({"config": {"format_version": 1}}))
    with pytest.raises(FileExistsError, match="model.keras"):
        folder.prepare(tmp_path)
    with pytest.raises(ValueError, match="not a keras_ctr model"):
        kc.load(tmp_path)


@pytest.mark.parametrize("version", [1, 2])
def test_a_folder_of_any_format_version_is_ours_however_its_json_is_laid_out(version, tmp_path):
    shutil.copytree(ROOT / f"tests/saved/format_{version}/trained", tmp_path, dirs_exist_ok=True)
    facts = json.loads((tmp_path / "metrics.json").read_text())
    (tmp_path / "model.onnx").write_text("earlier")
    with pytest.raises(FileExistsError, match="model.onnx"):
        folder.prepare(tmp_path, onnx=True)
    (tmp_path / "metrics.json").write_text(json.dumps(facts | {"onnx": True}, separators=(",", ":")))
    folder.prepare(tmp_path, onnx=True)


def test_a_page_is_ours_by_its_head_and_not_by_what_it_quotes(tmp_path):
    file = tmp_path / "report.html"
    for _ in range(2):
        page.save(file, "Model report", lambda: "<p>Ours</p>")
    quoting = f"<!-- {file.read_text()} -->"
    file.write_text("<html><head><title>Click model report</title></head></html>")  # as format version 1 has it
    page.require_replaceable(file)
    file.write_text(quoting)
    with pytest.raises(FileExistsError, match="no report of ours"):
        page.require_replaceable(file)


def test_a_folder_is_put_back_if_one_file_cannot_be_moved(tmp_path):
    (tmp_path / "a").write_text("old")
    (tmp_path / "z").write_text("in the way")
    before = contents(tmp_path)
    with pytest.raises(OSError), atomic.replacing(tmp_path) as draft:
        (draft / "z").mkdir(parents=True)
        for name in ("a", "b", "z/c"):
            (draft / name).write_text("new")
    assert contents(tmp_path) == before


@pytest.mark.parametrize(
    "arguments",
    [
        "evaluate m in.csv --label y --report in.csv",
        "evaluate m in.csv --label y --report link.csv",
        "evaluate m in.csv --label y --report m/model.keras",
        "predict m in.csv --out m/model.keras",
        "predict m/model.keras in.csv --out m/../m/model.keras",
        "predict m in.csv --out metrics.json",
        "train in.csv --label y --out .",
        "train in.csv --label y --out gs://bucket/m",
        "train in.csv --label y --out new --checkpoint s3://bucket/state",
    ],
)
def test_a_command_refuses_to_write_over_an_input_or_a_strangers_file(arguments, job):
    os.link("in.csv", "link.csv")
    (job / "metrics.json").write_text('{"mine": 1}')
    before = contents(job)
    assert run(*arguments.split()) == 1
    assert contents(job) == before and not list(job.glob("*:"))


def test_scores_go_into_a_pipe_and_replace_earlier_scores(job):
    os.mkfifo("pipe")
    received = []
    reader = threading.Thread(target=lambda: received.append((job / "pipe").read_text()), daemon=True)
    reader.start()
    for out in ("pipe", "scores.csv", "scores.csv"):
        assert run("predict", "m", "in.csv", "--out", out) == 0
    reader.join(30)
    assert received == [(job / "scores.csv").read_text()] and stat.S_ISFIFO(os.stat("pipe").st_mode)


def test_a_uri_makes_no_local_folder(model, job):
    for write in (model.export, lambda uri: kc.serving.publish(model, uri), lambda uri: model.export(uri, "onnx")):
        with pytest.raises(ValueError, match="not a local path"):
            write("gs://bucket/model")
    assert not list(job.glob("gs*"))


def test_columns_named_as_keywords_are_exported(tmp_path):
    frame = pd.DataFrame(dict.fromkeys([*keyword.kwlist, "self", "args", "kwargs", "class_4", "Class"], X["a"]))
    model = kc.models.FM(kc.FieldEncoder().fit(frame), 2, stddev=0.1)
    model.export(tmp_path / "export")
    assert_allclose(served(tmp_path / "export", frame), predict(model, frame), atol=1e-5)


@pytest.mark.slow
def test_a_failed_export_leaves_the_trained_model_which_knows_its_sample_rate(job, monkeypatch, capsys):
    options = ["in.csv", "--label", "y", "--max-epochs", 1]
    with monkeypatch.context() as patch:
        patch.setattr("tensorflow.saved_model.save", lambda *_: 1 / 0)
        assert run("train", *options, "--model", "lr", "--negative-sample-rate", 0.25, "--out", "first") == 1
    assert "saved in first/model.keras" in capsys.readouterr().err
    os.rename("first/model.keras", "bare.keras")
    assert run("train", *options, "--update-from", "bare.keras", "--out", "second") == 0
    assert json.loads((job / "second" / "metrics.json").read_text())["negative_sample_rate"] == 0.25
    assert predict(kc.load_model("second/model.keras"), X).mean() == pytest.approx(0.2, abs=0.06)


def test_weights_of_another_vocabulary_are_refused_and_change_nothing(tmp_path):
    first, second, same = (
        kc.models.FNN(kc.FieldEncoder().fit({"site": ["s"] * len(users), "user": users}), 2, (4,))
        for users in (["a", "b"], ["a", "c"], ["a", "a", "b"])
    )
    first.save_weights(tmp_path / "m.weights.h5")
    first.save(tmp_path / "m.keras")
    before = second.get_weights()
    for name in ("m.weights.h5", "m.keras"):
        with pytest.raises(ValueError, match=r"another vocabulary in the fields \['user'\]"):
            second.load_weights(tmp_path / name)
    assert_equal(second.get_weights(), before)
    same.load_weights(tmp_path / "m.weights.h5")
    assert_equal(same.get_weights(), first.get_weights())
