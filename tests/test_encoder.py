import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal, assert_equal
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import make_pipeline
from sklearn.utils import get_tags
from support import kinds, mixed_table, new_rows

import keras_ctr as kc
from keras_ctr.fields.tally import Tally
from keras_ctr.parsing.tokens import factorize


def column(values, dtype=object):
    return pd.DataFrame({"x": pd.Series(values, dtype=dtype)})


def ids(encoder, values, dtype=object):
    return encoder.transform(column(values, dtype))["ids"][:, 0].tolist()


def test_all_ways_to_be_missing_share_a_row_that_is_not_the_unknown_one():
    encoder = kc.FieldEncoder().fit(column(["a", None]))
    assert ids(encoder, [None, np.nan, pd.NA, "", "new", "a"]) == [1, 1, 1, 1, 0, 2]


def test_missing_is_unknown_where_training_saw_none():
    assert ids(kc.FieldEncoder().fit(column(["a"])), [None, "new"]) == [0, 0]


SPELLINGS = [([1, 2], dtype) for dtype in ("int64", "Int64", "uint8", "category", object, "float64", "int64[pyarrow]")]
SPELLINGS += [(["1", "2.0"], dtype) for dtype in (object, "string", "string[pyarrow]", "category")]
SPELLINGS += [([1.0, " 2"], object)]


@pytest.mark.parametrize("fitted", SPELLINGS)
def test_one_id_in_any_spelling(fitted):
    encoder = kc.FieldEncoder().fit(column(*fitted))
    assert all(ids(encoder, *spelling) == [2, 3] for spelling in SPELLINGS)
    assert ids(encoder, [2, np.nan], "float64") == [3, 0]


@pytest.mark.parametrize(
    "values, dtype",
    [
        (["007", "7"], object),
        ([2**24, 2**24 + 1], "int64"),
        ([2**53, 2**53 + 1, None], "Int64"),
        ([2**63, 2**63 + 1], "uint64"),
        ([2**64, 2**64 + 1, -1, 1], object),
    ],
)
def test_near_ids_stay_different(values, dtype):
    assert len(set(ids(kc.FieldEncoder().fit(column(values, dtype)), values, dtype)) - {0}) == len(values)


def test_min_count_and_max_size():
    values = list("aaabbc")
    assert ids(kc.FieldEncoder(min_count=2).fit(column(values)), list("abc")) == [2, 3, 0]
    assert ids(kc.FieldEncoder({"x": kc.fields.Categorical(max_size=1)}).fit(column(values)), list("abc")) == [2, 0, 0]


def test_a_rare_whole_number_gets_the_bin_of_its_size():
    encoder = kc.FieldEncoder().fit(column((1e6 ** np.linspace(0, 1, 3000)).astype(int), int))
    one, two, large, as_large, larger = ids(encoder, [1, 2, 50_001, 50_002, 900_001])
    assert large == as_large and len({0, one, two, large, larger}) == 5


def test_numbers_keep_their_order_at_any_scale():
    values = [-np.inf, -1e12, -1.5, 1.0, 1.0 + 1e-12, 1e12, np.inf]
    positions = kc.FieldEncoder().fit(column(values, float)).transform(column(values, float))["numbers"][:, 0]
    assert np.isfinite(positions).all() and (np.diff(positions[1:-1]) > 0).all()


def test_dates_become_hour_weekday_position_and_day():
    times = pd.date_range("2024-01-01", periods=5000, freq="137s")
    encoder = kc.FieldEncoder().fit({"x": times})
    assert encoder.summary().loc["x", "size"] == 2 + 24 + 7 + 5 + 8
    assert_equal(encoder.transform({"x": times.astype(str)}), encoder.transform({"x": times.tz_localize("UTC")}))


@pytest.mark.parametrize("values", [["01/02/2024", "03/02/2024"], pd.to_timedelta([1, 2], "s")])
def test_times_that_cannot_be_read_say_what_to_do(values):
    with pytest.raises(ValueError, match="'x'.*(pd.to_datetime|Turn them into numbers)"):
        kc.FieldEncoder().fit({"x": values})


def test_the_summary_names_useless_columns_and_escapes_names():
    encoder = kc.FieldEncoder().fit({"<b>id</b>": range(500), "one": ["a"] * 500, "none": [None] * 500})
    assert all(words in repr(encoder) for words in ("row id", "constant", "all missing", "Categorical"))
    assert "&lt;b&gt;id" in encoder._repr_html_()


def test_list_cells_of_any_type_pool_over_real_values():
    cells = [["a", "b"], ("a", "b"), np.array(["a", "b"]), ["a", None, "b", ""], "a|b"]
    encoder = kc.FieldEncoder({"x": kc.fields.MultiValued(separator="|")}).fit(column([*cells, [], None]))
    assert_equal(list(encoder.transform(column(cells)).values()), [[[2, 3]] * 5, [[0.5, 0.5]] * 5])
    assert_equal(list(encoder.transform(column([[], None])).values()), [[[1]] * 2, [[1.0]] * 2])


def test_a_set_keeps_its_first_values_and_a_history_its_last():
    fields = {"set": kc.fields.MultiValued(max_length=2), "seen": kc.fields.Sequence("item", max_length=2)}
    X = {"item": list("abc"), "set": [list("abc"), list("bc"), list("ca")], "seen": [list("abc")] * 3}
    encoder = kc.FieldEncoder(fields).fit(X)
    arrays = encoder.transform(X)
    tokens = encoder.fields_[1].tokens.to_pylist()
    assert [tokens[id_ - 2] for id_ in arrays["bag_1_ids"][0]] == ["a", "b"]
    assert_array_equal(arrays["bag_2_ids"][0], arrays["ids"][1:, 0])


def test_columns_go_by_name_and_rows_by_position():
    encoder, X = kc.FieldEncoder(kinds()).fit(mixed_table()[0]), new_rows()
    moved = X[X.columns[::-1]].assign(extra=1).set_axis([5] * len(X))
    assert_equal(encoder.transform(moved), encoder.transform(X))
    assert_equal(kc.FieldEncoder.from_config(encoder.get_config()).transform(X), encoder.transform(X))
    assert not hasattr(clone(encoder), "fields_")


@pytest.mark.parametrize(
    "table, message",
    [
        (pd.DataFrame({"a": ["x"]}), "no column 'b'"),
        (pd.DataFrame([["x", 1.5, 2.5]], columns=["a", "b", "b"]), "more than one column named 'b'"),
        (pd.DataFrame({"a": ["x"], "b": ["1,5"]}), "'b' has the value '1,5'"),
        (pd.DataFrame({"a": [["x"]], "b": [1.5]}), "'a'.*one value a row"),
        (np.zeros((1, 3)), "3 columns"),
    ],
)
def test_bad_tables_name_the_cause(table, message):
    with pytest.raises(ValueError, match=message):
        kc.FieldEncoder().fit({"a": ["x"], "b": [1.5]}).transform(table)


def test_an_unfitted_encoder_is_refused():
    with pytest.raises(NotFittedError, match="encoder.fit"):
        kc.models.FM(kc.FieldEncoder())


def test_it_tells_scikit_learn_its_columns_and_what_it_takes():
    X = pd.DataFrame({"user": ["a", "b"], "price": [0.5, None], "request": [1, 2]})
    encoder = kc.FieldEncoder(ignore=["request"])
    assert not hasattr(encoder, "n_features_in_") and not hasattr(encoder, "feature_names_in_")
    for fitted in (make_pipeline(encoder).fit(X), kc.FieldEncoder.from_config(encoder.get_config())):
        assert (fitted.n_features_in_, fitted.feature_names_in_.tolist()) == (3, list(X))
    assert not hasattr(kc.FieldEncoder().fit(X.to_numpy()), "feature_names_in_")
    tags = get_tags(encoder)
    assert tags.input_tags.allow_nan and tags.input_tags.string and not tags.target_tags.required
    assert get_tags(kc.FieldEncoder(statistics=True)).target_tags.required


def test_the_example_of_a_number_is_a_value_of_the_table():
    (field,) = kc.FieldEncoder({"code": kc.fields.Numeric()}).fit({"code": [80193, 80194]}).fields_
    assert float(field.example()["code"]) in (80193, 80194)


def test_limits():
    with pytest.raises(ValueError, match="10,001 columns; the limit is 10,000"):
        kc.FieldEncoder().fit(np.zeros((1, 10_001)))
    with pytest.raises(ValueError, match="'x' has a list of 100,001 values"):
        kc.FieldEncoder().fit(column([[1] * 100_001]))


def test_a_bounded_tally_keeps_the_frequent_tokens():
    tally = Tally(capacity=100)
    for chunk in range(8):
        tally.add(*factorize(pd.Series([*range(-5, 0)] * 3 + [*range(chunk * 60_000, (chunk + 1) * 60_000)])))
        assert sum(map(len, tally._parts)) < 61_000
    tokens, counts, _ = tally.result()
    assert set(tokens[:5].to_pylist()) == set(map(str, range(-5, 0))) and set(counts[:5]) == {24}


@given(st.lists(st.tuples(st.sampled_from(["a", "b_c", "d", None]), st.sampled_from(["x", "y"])), max_size=9))
def test_from_one_hot_undoes_get_dummies(rows):
    frame = pd.DataFrame([("a", "x"), ("d", "y"), *rows], columns=["user_id", "user_city"]).assign(
        is_new=[1, 0, *[1] * len(rows)]
    )
    for dtype in (bool, int):
        back = kc.from_one_hot(pd.get_dummies(frame, dtype=dtype))
        assert back.fillna("").to_dict("list") == frame.fillna("").to_dict("list")


def test_from_one_hot_refuses_two_values_in_a_named_field():
    with pytest.raises(ValueError, match="Row 0 has more than one value of 'a'"):
        kc.from_one_hot(pd.DataFrame({"a_x": [1], "a_y": [1]}), prefixes=["a"])


def test_accents_stored_apart_are_found_and_lookalikes_are_pointed_out():
    encoder = kc.FieldEncoder().fit({"city": ["Zürich", "Sa\u0303o Paulo", "New York", "O'Hare"]})
    ids = encoder.transform({"city": ["Zürich", "Zu\u0308rich", "São Paulo", "Sa\u0303o Paulo", "Zurich"]})["ids"][:, 0]
    assert ids[0] == ids[1] and ids[2] == ids[3] and len(set(ids)) == 3
    for value, known in (("New\u00a0York", "New York"), ("O’Hare", "O'Hare")):
        with pytest.warns(UserWarning, match=f"'city'.*counts as unseen.*{known}"):
            assert encoder.transform({"city": [value]})["ids"] == ids[4]
