"""The ONNX file that takes raw values. Each kind of field is tested in tests/fields/test_encodings_agree.py."""

import importlib.metadata
import json
import pickle

import numpy as np
import onnx
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from support import assert_agree, encoded_by_onnx, kinds, mixed_table, onnx_request, predict, python, session_of

import keras_ctr as kc

CLIENT = """
import importlib.util, pickle, sys
sys.path.append("site")
import onnxruntime
assert not any(map(importlib.util.find_spec, ["keras_ctr", "onnx", "pandas", "tensorflow"]))
session = onnxruntime.InferenceSession("model.onnx")
print([session.run(["probability"], request)[0].ravel().tolist() for request in pickle.load(open("requests", "rb"))])
"""


def every_kind(rows, seed):
    X, y = mixed_table(rows, seed)
    rng = np.random.default_rng(seed)
    X["age"] = rng.integers(18, 80, rows)
    X["visits"] = (1e5 ** rng.random(rows)).astype(int)
    X["price"] = [f"${price:,.2f}" if price > 50 else "-" for price in 1e4 ** rng.random(rows)]
    X["hour"] = 14102100 + 100 * rng.integers(9, size=rows) + rng.integers(24, size=rows)
    X["title"] = [" ".join(rng.choice(["Red", "shoes,", "ÉTÉ", "中文", "not", "good!"], 7)) for _ in range(rows)]
    X["tags"] = [str(rng.choice(["a", "b, c", "it's"], rng.integers(3)).tolist()) for _ in range(rows)]
    X["taste"] = list(rng.random((rows, 3)))
    return X, y


def signature_in(session):
    return json.loads(session.get_modelmeta().custom_metadata_map["signature"])


def install(package, site):
    """Links the top folders of an installed package into `site`."""
    distribution = importlib.metadata.distribution(package)
    for name in {file.parts[0] for file in distribution.files} - {".."}:
        (site / name).symlink_to(distribution.locate_file(name))


@pytest.mark.slow
def test_every_kind_is_served_by_onnxruntime_and_numpy_alone(tmp_path):
    X, y = every_kind(600, seed=0)
    fields = kinds() | {"all": kc.fields.Cross(["user id", "价格", "a/b.c", 7]), "visits": kc.fields.Categorical()}
    encoder = kc.FieldEncoder(fields, training_only="page", statistics=True).fit(X, y)
    inferred = {"IdAndNumber", "Numeric", "Timestamp", "Text", "MultiValued", "Vector"}
    assert inferred <= set(encoder.summary()["kind"]) and encoder.statistics_
    model = kc.models.FNN(encoder, 4, (8,), stddev=0.3)
    model.export(tmp_path / "model.onnx", format="onnx", raw=True)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["model.onnx", "model.signature.json"]
    onnx.checker.check_model(tmp_path / "model.onnx", full_check=True)

    new = every_kind(40, seed=1)[0].astype(object)
    new.loc[0] = None
    new.loc[1, ["user id", "item", "价格", "age", "title", "genres"]] = ["new", " 3.0", -np.inf, "?", "🙂", " war |x"]
    inputs = signature_in(session_of(tmp_path / "model.onnx"))["inputs"]
    assert set(inputs) == set(map(str, X)) - {"page"} and "Unix seconds" in inputs["7"]["terms"]
    tables = [new, new[:1], new[5:6]]
    requests = [onnx_request(table, inputs, encoder) for table in tables]
    requests.append({name: values[:0] for name, values in requests[0].items()})
    (tmp_path / "requests").write_bytes(pickle.dumps(requests))
    (tmp_path / "site").mkdir()
    install("numpy", tmp_path / "site")
    install("onnxruntime", tmp_path / "site")
    answers = json.loads(python("-I", "-S", "-c", CLIENT, cwd=tmp_path).stdout)
    assert np.std(answers[0]) > 0.01
    for table, answer in zip([*tables, new[:0]], answers, strict=True):
        assert_allclose(answer, predict(model, table)[:, 0], atol=1e-5)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["DIN", "BST"])
def test_a_model_of_histories_is_served_and_knows_their_order(name, tmp_path):
    seen = [list("ab"), list("abc"), list("cadb"), list("abcdec"), ["a", None, "new", "b"], ["e"], []]
    X = pd.DataFrame({"item": list("abcdeab"), "seen": seen, "shelf": list("xyzxyxy")})
    X["shelves"] = [list("xyzzyx"[: len(history)]) for history in seen]
    fields = {"seen": kc.fields.Sequence("item", max_length=4), "shelves": kc.fields.Sequence("shelf", max_length=4)}
    encoder = kc.FieldEncoder(fields).fit(X)
    model = getattr(kc.models, name)(encoder, 4, (8,), side_fields={"seen": ["shelves"]})
    for weight in model.trainable_weights:  # parts that start at zero would hide a mistake
        weight.assign(np.random.normal(0, 0.5, weight.shape))
    model.export(tmp_path / "model.onnx", format="onnx", raw=True)
    session = session_of(tmp_path / "model.onnx")

    backwards = X.assign(**{column: [history[::-1] for history in X[column]] for column in fields})
    answers = []
    for table in (X, backwards, X[:1], X[-1:]):
        answers += session.run(["probability"], onnx_request(table, signature_in(session)["inputs"], encoder))
        assert_allclose(answers[-1], predict(model, table), atol=1e-5)
    assert (abs(answers[0] - answers[1]).ravel() > 1e-4).tolist() == [len(history) > 1 for history in seen]


@pytest.mark.parametrize("columns", [slice(None), ["few"]], ids=["every feature", "no key"])
def test_statistics_are_served(columns):
    X, y, _ = kc.datasets.make_clicks(1500)
    X = X.assign(few=np.arange(1500) % 5 + 0.5).loc[:, columns]
    encoder = kc.FieldEncoder(statistics=True).fit(X[:1200], y[:1200])
    assert encoder.statistics_.width and bool(encoder.statistics_.keys) == (X.shape[1] > 1)
    assert_agree(encoder, X[1000:])


def test_inputs_and_outputs_keep_their_names_where_onnx_allows_it(tmp_path, monkeypatch):
    X = pd.DataFrame({name: ["a", "b", "a"] for name in ["ids", "", "_", "~0", "~network/ids", "点击 率"]})
    model = kc.models.FM(kc.FieldEncoder().fit(X), 4, stddev=0.5)
    monkeypatch.setattr(type(model.task), "named", lambda task, p: {"点击 率": p, "not/it": 1 - p})
    model.export(tmp_path / "model.onnx", format="onnx", raw=True)
    session = session_of(tmp_path / "model.onnx")
    signature = signature_in(session)
    assert [given.name for given in session.get_inputs()] == ["ids", "__", "_", "~0", "~network/ids", "点击 率"]
    assert signature["outputs"] == {"点击 率": "点击 率_", "not/it": "not/it"}
    click, other = session.run(["点击 率_", "not/it"], onnx_request(X, signature["inputs"], model.encoder))
    assert_allclose(np.hstack([click, 1 - other]), np.tile(predict(model, X), 2), atol=1e-6)
    assert {node.domain for node in onnx.load(tmp_path / "model.onnx").graph.node} == {"", "ai.onnx.ml"}


def test_a_hashed_column_is_refused_by_name_and_no_other_file_is_replaced(tmp_path):
    model = kc.models.LR(kc.FieldEncoder({"url": kc.fields.Hashed(8)}).fit({"url": ["/a", "/b"]}))
    with pytest.raises(ValueError, match="'url' is Hashed"):
        model.export(tmp_path / "model.onnx", format="onnx", raw=True)
    assert not list(tmp_path.iterdir())
    (tmp_path / "notes.onnx").write_text("my notes")
    with pytest.raises(FileExistsError, match="notes.onnx"):
        model.export(tmp_path / "notes.onnx", format="onnx", raw=True)


@pytest.mark.parametrize(
    "field, good, changes, message",
    [
        (None, [f"{n}.5" for n in range(20)], {"x": ["cheap"]}, "'x' has a value that is no number"),
        (kc.fields.Timestamp(), ["2024-01-31"], {"x": [1.7e12]}, "'x' has a value that is not a Unix time in seconds"),
        (kc.fields.Timestamp("%Y%m%d"), [20240131], {"x": ["20240231"]}, "'x' has a value that is not a time"),
        (kc.fields.Vector(), [[0.5, 1.0]], {"x": [[np.nan, 1.0]]}, "'x' has a NaN"),
        (kc.fields.MultiValued(weights="w"), [["a"]], {"x": [["a", "b"]]}, "'w' must hold one finite weight"),
        (None, ["a"], {"site": ["a", "b", "c"]}, "differ in length"),
    ],
)
def test_a_bad_value_fails_with_the_name_of_its_column(field, good, changes, message):
    X = pd.DataFrame({"x": good, "site": "a", "w": [[1.0]] * len(good)})
    encoder = kc.FieldEncoder(field and {"x": field}, ignore=[] if getattr(field, "weights", None) else "w").fit(X)
    assert_agree(encoder, X)
    with pytest.raises(Exception, match=message):
        encoded_by_onnx(encoder, X[:1], changes)
