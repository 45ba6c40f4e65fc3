"""Scoring a request in Python. Each kind of field is tested in tests/fields/test_encodings_agree.py."""

import copy
import dataclasses
import datetime
import decimal
import pickle
import uuid
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from support import assert_quick_agrees, mixed_table, new_rows, predict

import keras_ctr as kc
from keras_ctr.parsing import vocabulary
from keras_ctr.parsing.integer_index import IntegerIndex


def called(model, X):
    """By the ordinary encoder and eager layers, which share no cache with `predict`."""
    return model(model.encoder.transform(X)).numpy()


@pytest.fixture(scope="module")
def shop():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(
        {
            "user": rng.choice(["u1", "u2", "u3"], 60),
            "item": rng.integers(5, size=60),
            "seen": [rng.integers(5, size=rng.integers(4)).tolist() for _ in range(60)],
            "taste": list(rng.random((60, 3))),
            "genres": rng.choice(["war", "drama", "war|drama"], 60),
        }
    )
    fields = {"seen": kc.fields.Sequence("item"), "genres": kc.fields.MultiValued(separator="|")}
    return kc.models.FM(kc.FieldEncoder(fields).fit(X), 4, stddev=0.5)


ROW = {"user": "u1", "item": 2, "seen": [4, 1, 0], "taste": [0.1, 0.9, 0.5], "genres": "war"}


@pytest.mark.parametrize(
    "sent, meant",
    [
        ({}, [{}]),
        ({"seen": [], "taste": None, "note": [1, 2]}, [{"seen": [], "taste": None}]),
        ({"genres": ["war", "drama"]}, [{"genres": "war|drama"}]),
        ({"item": [0, 1, 9]}, [{"item": 0}, {"item": 1}, {"item": 9}]),
        ({"item": np.array([0, 1]), "taste": np.array(ROW["taste"])}, [{"item": 0}, {"item": 1}]),
        ({"taste": np.eye(3)[:2]}, [{"taste": [1.0, 0.0, 0.0]}, {"taste": [0.0, 1.0, 0.0]}]),
        ({"seen": [[1], None]}, [{"seen": [1]}, {"seen": None}]),
        ({"item": [0, 1], "genres": ["drama", "war"]}, [{"item": 0, "genres": "drama"}, {"item": 1}]),
        ({"item": pd.Series([0, 1], [7, 3])}, [{"item": 0}, {"item": 1}]),
        ({"item": pd.Index([0, 1])}, [{"item": 0}, {"item": 1}]),
    ],
)
def test_a_dict_with_scalars_is_a_row_or_a_context(shop, sent, meant):
    expected = called(shop, pd.DataFrame([ROW | changes for changes in meant]))
    assert_allclose(predict(shop, ROW | sent), expected, atol=1e-6)
    assert_allclose(called(shop, ROW | sent), expected, atol=1e-6)


def test_no_candidates_give_no_scores(shop):
    assert predict(shop, ROW | {"item": []}).shape == (0, 1)


@pytest.mark.parametrize(
    "row, message",
    [
        (ROW | {"user": ["u1", "u2"], "item": [1, 2, 3]}, "'item' has 3 values, but 'user' has 2"),
        ({name: ROW[name] for name in ROW if name != "item"}, "no column 'item'"),
        (ROW | {"taste": [0.1, 0.2]}, "'taste'.*have 3 numbers"),
        (ROW | {"item": [[1], [2]]}, "'item'.*one value a row"),
    ],
)
def test_a_bad_request_is_named(shop, row, message):
    with pytest.raises(ValueError, match=message):
        predict(shop, row)


def test_every_type_of_column_is_read_as_the_ordinary_encoder_reads_it(monkeypatch):
    monkeypatch.setattr(vocabulary, "_COMMON", 2)
    numbers = pd.Series([1, 2, 2**60 + 1, None, 2**60, 0] * 20, dtype="Int64")
    text = pd.Series(["1.0", " 2", "é", None, "true", "e\u0301"] * 20)
    moments = pd.Series(pd.to_datetime(["2024-03-31 01:30", None, "1969-12-31 23:59"] * 40))
    typed = [numbers.astype(dtype) for dtype in ("Int64", "float32", "Float64", "category", "int64[pyarrow]", object)]
    typed += [numbers.fillna(7).astype(dtype) for dtype in ("int64", "uint64", "Sparse[int64]", bool)]
    typed += [text.astype(dtype) for dtype in ("string", "category", pd.ArrowDtype(pa.string()), object)]
    rare = [decimal.Decimal("2.0"), uuid.UUID(int=1), b"1", np.float32(0.1), True, 1]
    cases = [(kc.fields.Categorical(), column) for column in [*typed, pd.Series(rare * 20)]]
    cases += [(kc.fields.Numeric(), column) for column in typed[:10]]
    cases += [(kc.fields.Numeric(money=True), pd.Series(["$1,200.50", "3", "-", None] * 30))]
    dates = [moments, moments.dt.tz_localize("UTC"), moments.astype("timestamp[ms][pyarrow]"), moments.dt.date]
    cases += [(kc.fields.Timestamp(timezone="Europe/Paris"), column) for column in dates]
    for field, column in cases:
        frame = column.to_frame("x")
        encoder = kc.FieldEncoder({"x": field}).fit(frame[:5])
        records = frame[:6].to_dict("records")
        assert_quick_agrees(encoder, frame, frame[:6], frame.to_numpy(), {"x": column.to_numpy()}, records, records[0])


@given(st.lists(st.integers(-(2**63), 2**63 - 1) | st.integers(-9, 9), min_size=1, max_size=50), st.integers(1, 2**40))
def test_the_hash_table_finds_what_a_dict_finds(numbers, step):
    keys = np.unique([*numbers[::2], *range(0, 300 * step, step)])
    places = {key: place for place, key in enumerate(keys.tolist())}
    wanted = [*numbers, *keys.tolist(), *range(300)]
    assert IntegerIndex(keys)(np.array(wanted)).tolist() == [places.get(number, -1) for number in wanted]


def test_many_candidates_with_integer_ids_and_statistics():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"ad": (1e4 ** rng.random(1500)).astype(int) - 5, "new": rng.random(1500) < 0.5})
    encoder = kc.FieldEncoder({"ad": kc.fields.Categorical()}, statistics=True).fit(X[:1000], X["ad"][:1000] % 2)
    assert_quick_agrees(encoder, X, X.astype("int32"), {"ad": X["ad"].to_numpy(), "new": 1})


def test_a_gap_in_a_list_does_not_merge_long_ids():
    encoder = kc.FieldEncoder().fit({"id": [2**60, 2**60 + 1, None]})
    assert encoder.transform([{"id": 2**60 + 1}, {"id": 2**60}, {}])["ids"].tolist() == [[3], [2], [1]]


def test_other_libraries_tables_and_columns_that_only_training_has():
    X = {"site": ["a", "b", "a"], "day": [datetime.date(2024, 1, 5)] * 3, "place": [1, 2, 3]}
    encoder = kc.FieldEncoder(training_only="place").fit(X)
    assert_quick_agrees(encoder, pl.DataFrame(X).lazy(), pa.table(X), pd.DataFrame(X).drop(columns="place"))


def test_a_lookalike_is_still_pointed_out():
    model = kc.models.LR(kc.FieldEncoder().fit({"shop": ["Ann's", "Bob's"]}))
    with pytest.warns(UserWarning, match="differs from it only"):
        predict(model, {"shop": "Ann’s"})


def test_a_subclass_of_a_kind_or_a_model_is_scored_by_its_own_code():
    @dataclasses.dataclass(eq=False)
    class Initial(kc.fields.Categorical):
        def factorize(self, frame):
            return super().factorize(frame[self.name].str[0].to_frame())

    class Halved(kc.models.FM):
        def call(self, inputs, training=None, mask=None):
            return super().call(inputs, training) / 2

    encoder = kc.FieldEncoder({"name": Initial()}).fit({"name": ["ann", "bob"]})
    assert_quick_agrees(encoder, {"name": ["al", "bea"]})
    assert_allclose(predict(Halved(encoder), {"name": "al"}), [[0.25]])


@pytest.mark.slow
def test_it_follows_training_and_calibration_and_survives_copying(mixed_fm):
    model, X = copy.deepcopy(mixed_fm), new_rows()
    seen = [predict(model, X)]
    changes = [
        lambda: model.train_on_batch(model.encoder.transform(X), np.arange(len(X)) % 2),
        lambda: kc.calibration.calibrate(model, *mixed_table(seed=2)),
    ]
    for change in changes:
        change()
        seen.append(predict(model, X))
        assert np.abs(seen[-1] - seen[-2]).max() > 1e-4
        assert_allclose(seen[-1], called(model, X), atol=1e-6)
    assert_allclose(predict(pickle.loads(pickle.dumps(model)), X), seen[-1], atol=1e-6)


def test_threads_score_any_number_of_rows_with_one_graph(mixed_fnn, monkeypatch):
    X = mixed_table(300, seed=3)[0]
    expected = called(mixed_fnn, X)
    predict(mixed_fnn, X[:1])
    monkeypatch.setattr(type(mixed_fnn.parts), "predict", None)  # another trace would call it
    sizes = [*range(1, 30), 200, 300] * 2
    with ThreadPoolExecutor(8) as pool:
        for size, scores in zip(sizes, pool.map(lambda size: predict(mixed_fnn, X[-size:]), sizes)):
            assert_allclose(scores, expected[-size:], atol=1e-6)
