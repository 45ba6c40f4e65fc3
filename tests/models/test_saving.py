import json
import pickle
import zipfile

import keras
import numpy as np
import pandas as pd
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose, assert_equal
from support import encoded_by_tensorflow, new_rows, predict, python, request, served, signature_of, tensors

import keras_ctr as kc


@pytest.fixture(scope="module")
def saved(mixed_fnn, tmp_path_factory):
    folder = tmp_path_factory.mktemp("saved")
    mixed_fnn.save(folder / "model.keras")
    mixed_fnn.export(folder / "export")
    return folder


def test_a_reloaded_model_predicts_alike_and_keeps_its_optimizer(mixed_fnn, saved):
    for loaded in (keras.saving.load_model(saved / "model.keras"), pickle.loads(pickle.dumps(mixed_fnn))):
        assert_allclose(predict(loaded, new_rows()), predict(mixed_fnn, new_rows()), atol=1e-7)
        assert_equal(*([v.numpy() for v in model.optimizer.variables] for model in (loaded, mixed_fnn)))
        assert repr(loaded.encoder) == repr(mixed_fnn.encoder)


CLIENT = """
import gc, json, sys, tensorflow as tf
export, columns = sys.argv[1], json.load(sys.stdin)
signature = json.load(open(export + "/signature.json", encoding="utf-8"))
columns = {name: tf.constant(values, signature[name]["dtype"]) for name, values in columns.items()}
serve, loaded = tf.saved_model.load(export).serve, tf.saved_model.load(export)
gc.collect()
named = loaded.signatures["serving_default"](**{signature[name]["input"]: t for name, t in columns.items()})
assert "keras_ctr" not in sys.modules
print(json.dumps([serve(columns).numpy().tolist(), named["probability"].numpy().tolist()]))
"""


@pytest.mark.slow
def test_the_export_serves_raw_values_with_tensorflow_alone(mixed_fnn, saved):
    columns = json.dumps(request(new_rows(), signature_of(saved / "export")))
    for probabilities in json.loads(python("-c", CLIENT, saved / "export", input=columns).stdout):
        assert_allclose(probabilities, predict(mixed_fnn, new_rows()), atol=1e-5)


def test_the_signature_follows_the_dtypes_at_fit(saved):
    types = {name: (spec["dtype"], len(spec["shape"])) for name, spec in signature_of(saved / "export").items()}
    assert types == dict.fromkeys(["user id", "item", "A/B.C", "7", "page", "genres"], ("string", 1)) | {
        "价格": ("float64", 1),
        "a/b.c": ("float64", 1),
        "history": ("string", 2),
        "words": ("string", 2),
        "scores": ("float64", 2),
    }


def test_wholly_empty_lists_are_served(mixed_fnn, saved):
    X = new_rows()[:2].assign(history=[[], None], words=[[], []], scores=[[], []], genres="")
    assert_allclose(served(saved / "export", X), predict(mixed_fnn, X), atol=1e-5)


def test_the_export_suits_tensorflow_serving(saved):
    from tensorflow.core.protobuf.saved_model_pb2 import SavedModel

    (graph,) = SavedModel.FromString((saved / "export" / "saved_model.pb").read_bytes()).meta_graphs
    operations = {node.op for function in graph.graph_def.library.function for node in function.node_def}
    assert "MatMul" in operations and not [op for op in operations if "PyFunc" in op or op.startswith("Xla")]

    sample = json.loads((saved / "export" / "sample_request.json").read_text(encoding="utf-8"))
    inputs = graph.signature_def[sample["signature_name"]].inputs
    assert set(inputs) == set(sample["inputs"])
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:  # as the server loads and runs it
        output = (
            tf.compat.v1.saved_model.load(session, ["serve"], str(saved / "export"))
            .signature_def["serving_default"]
            .outputs
        )
        probability = session.run(output["probability"].name, {inputs[k].name: v for k, v in sample["inputs"].items()})
    assert probability.shape == (1, 1) and 0 < probability[0, 0] < 1


def test_publish_numbers_the_versions(tmp_path):
    model = kc.models.LR(kc.FieldEncoder().fit({"a": ["x"]}))
    (tmp_path / "9").mkdir()
    assert kc.serving.publish(model, tmp_path) == tmp_path / "10"
    assert sorted(path.name for path in tmp_path.iterdir()) == ["10", "9"]
    with pytest.raises(FileExistsError, match="no SavedModel"):
        model.export(tmp_path)


def test_a_training_only_column_is_no_input(tmp_path):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"ad": rng.integers(2, size=8192), "position": rng.integers(2, size=8192), "t": rng.random(8192)})
    y = rng.random(8192) < 0.1 + 0.2 * X["ad"] + 0.4 * X["position"]
    model = kc.models.LR(kc.FieldEncoder(training_only=["position", "t"]).fit(X))
    model.fit(X, y, epochs=4, verbose=0)
    model.export(tmp_path / "export")
    assert list(signature_of(tmp_path / "export")) == ["ad"]
    assert_allclose(predict(model, X[["ad"]]), predict(model, X))
    assert_allclose(served(tmp_path / "export", X), predict(model, X), atol=1e-6)
    assert predict(model, X).mean() == pytest.approx(y.mean(), abs=0.03)


def test_a_failed_save_or_export_leaves_the_earlier_one(mixed_fnn, saved, monkeypatch):
    def snapshot():
        return {path: path.read_bytes() for path in saved.rglob("*") if path.is_file()}

    def full_disk(*_):
        raise OSError(28, "No space left on device")

    before = snapshot()
    monkeypatch.setattr("os.fsync", full_disk)
    for write, name in ((mixed_fnn.save, "model.keras"), (mixed_fnn.export, "export")):
        with pytest.raises(OSError, match="No space"):
            write(saved / name)
    assert snapshot() == before


def test_bad_model_files_say_which_kind_they_are(saved, tmp_path):
    whole = (saved / "model.keras").read_bytes()
    (tmp_path / "cut.keras").write_bytes(whole[: len(whole) // 2])
    (tmp_path / "text.keras").write_text("user,item\n")
    keras.Sequential([keras.Input((1,)), keras.layers.Dense(1)]).save(tmp_path / "foreign.keras")
    with zipfile.ZipFile(saved / "model.keras") as old, zipfile.ZipFile(tmp_path / "newer.keras", "w") as new:
        for name in old.namelist():
            new.writestr(name, old.read(name).replace(b'"format_version": 2', b'"format_version": 99'))
    messages = {"cut": "cut off", "text": "not a Keras model", "foreign": "not a keras_ctr", "newer": "version 99"}
    for name, message in messages.items():
        with pytest.raises(ValueError, match=f"{name}.keras.*{message}"):
            kc.load_model(tmp_path / f"{name}.keras")
    with pytest.raises((ValueError, TypeError), match="version 99"):
        keras.saving.load_model(tmp_path / "newer.keras")


def test_keras_loads_the_export_as_a_layer(mixed_fnn, saved):
    layer = keras.layers.TFSMLayer(str(saved / "export"), dtype="float64")
    assert_allclose(
        layer(tensors(new_rows(), signature_of(saved / "export"))), predict(mixed_fnn, new_rows()), atol=1e-5
    )


def test_the_sample_request_survives_the_padding_of_tensorflow_serving(saved):
    """With `pad_variable_length_inputs`, it pads with a tensor's first element (tensorflow/serving#1279)."""
    sample = json.loads((saved / "export" / "sample_request.json").read_text(encoding="utf-8"))["inputs"]
    padded = {name: [[*v[0], v[0][0], v[0][0]]] if np.ndim(v) == 2 else v for name, v in sample.items()}
    loaded = tf.saved_model.load(str(saved / "export"))
    plain, longer = (
        loaded.signatures["serving_default"](**{name: tf.constant(np.array(v)) for name, v in inputs.items()})
        for inputs in (sample, padded)
    )
    assert padded != sample and plain["probability"] == longer["probability"]


def test_the_export_cuts_a_long_list_before_it_pads_the_others(mixed_fnn):
    X = new_rows().assign(genres=["war|" * 50_000] + ["war"] * 23)
    assert max(tensor.shape[1] for tensor in encoded_by_tensorflow(mixed_fnn.encoder, X).values()) <= 257
