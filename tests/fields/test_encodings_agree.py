"""For every kind, the quick encoder and the exports encode as pandas does."""

import datetime
import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import assert_agree

import keras_ctr as kc

text = st.text(st.characters(exclude_categories=["Cs"], exclude_characters="\0"), max_size=3) | st.sampled_from(
    ["1", "1.0", " 1", "01", "-0", "1e2", "true", "NA", "a\nb", " ", "9007199254740993", "é", "e\u0301", "ée\u0301"]
)
tokens = st.none() | text | st.integers(-3, 12) | st.integers(-(2**70), 2**70)
numbers = st.floats() | st.integers(-3, 12).map(float)
zones = st.integers(-12 * 60, 12 * 60).map(lambda minutes: datetime.timezone(datetime.timedelta(minutes=minutes)))
moments = st.datetimes(datetime.datetime(1900, 1, 1), datetime.datetime(2200, 1, 1), timezones=st.none() | zones)
lists = st.none() | st.lists(tokens, max_size=5)
words = text | st.sampled_from(["a", "A!", "a", "中文", "İ", "ΑΣ", "\t", "😀"])
quoted = st.none() | st.sampled_from(["a, b", "it's", '"q"', "a/b", "c\\", "[x]", " 7.0"])
FORMAT = "%a %d %B %y, %I:%M:%S.%f %p"

CASES = {
    "categorical": (kc.fields.Categorical(), tokens, object),
    "capped": (kc.fields.Categorical(min_count=2, max_size=2), tokens, object),
    "floats": (None, numbers, float),
    "numeric": (kc.fields.Numeric(), numbers, float),
    "hashed": (kc.fields.Hashed(7), tokens, object),
    "timestamp": (
        kc.fields.Timestamp(),
        st.none()
        | (moments | st.dates(datetime.date(1900, 1, 1), datetime.date(2200, 1, 1))).map(lambda m: m.isoformat()),
        object,
    ),
    "zoned": (kc.fields.Timestamp(timezone="Australia/Lord_Howe"), moments.map(lambda m: m.isoformat()), object),
    "format": (kc.fields.Timestamp(FORMAT), st.none() | moments.map(lambda m: m.strftime(FORMAT)), object),
    "digits": (kc.fields.Timestamp("%y%m%d%H"), st.none() | moments.map(lambda m: m.strftime("%y%m%d%H")), object),
    "unit": (
        kc.fields.Timestamp(unit="ms", timezone="Asia/Tehran"),
        st.none() | st.integers(-(10**12), 4 * 10**12),
        object,
    ),
    "text": (kc.fields.Text(max_length=9), st.none() | st.lists(words, max_size=15).map(" ".join), object),
    "vector": (kc.fields.Vector(), st.lists(st.floats(-1e6, 1e6), min_size=2, max_size=2), object),
    "brackets": (kc.fields.MultiValued(), st.lists(tokens, max_size=4).map(str), object),
    "quoted": (kc.fields.MultiValued(), st.lists(quoted, max_size=4).map(json.dumps), object),
    "mean": (kc.fields.MultiValued(max_length=3), lists, object),
    "sum": (kc.fields.MultiValued(pooling="sum"), lists, object),
    "split": (kc.fields.MultiValued(separator="|"), st.lists(text, max_size=4).map("|".join), object),
}


@pytest.mark.parametrize("case", CASES)
@given(st.data())
@pytest.mark.slow
def test_each_kind(case, drawn):
    field, values, dtype = CASES[case]
    train, new = (drawn.draw(st.lists(values, min_size=1, max_size=12)) for _ in range(2))
    encoder = kc.FieldEncoder(field and {"x": field}).fit(pd.DataFrame({"x": pd.Series(train, dtype=dtype)}))
    assert_agree(encoder, pd.DataFrame({"x": pd.Series(train + new, dtype=dtype)}))


@given(st.lists(st.tuples(tokens, lists), min_size=2, max_size=12))
@pytest.mark.slow
def test_sequences(rows):
    frame = pd.DataFrame(rows, columns=["item", "seen"], dtype=object)
    fields = {"item": kc.fields.Categorical(), "seen": kc.fields.Sequence("item", max_length=2)}
    assert_agree(kc.FieldEncoder(fields).fit(frame[::2]), frame)


@given(
    st.lists(st.lists(st.tuples(tokens, st.floats(-9, 9, width=32)), max_size=4), min_size=2, max_size=8), st.booleans()
)
@pytest.mark.slow
def test_weights(rows, mean):
    frame = pd.DataFrame({"x": [[x for x, _ in row] for row in rows], "w": [[w for _, w in row] for row in rows]})
    field = kc.fields.MultiValued(weights="w", pooling="mean" if mean else "sum")
    assert_agree(kc.FieldEncoder({"x": field}).fit(frame[::2]), frame)


@pytest.mark.parametrize("as_quantity", [False, True])
@given(st.lists(tokens | st.integers(0, 10**6), min_size=1, max_size=20))
@pytest.mark.slow
def test_whole_numbers_with_a_long_tail(as_quantity, new):
    field = kc.fields.Numeric() if as_quantity else kc.fields.Categorical()
    field.dtype = "string"
    encoder = kc.FieldEncoder({"x": field}).fit({"x": (1e5 ** np.linspace(0, 1, 1000)).astype(int)})
    assert_agree(encoder, pd.DataFrame({"x": pd.Series(new, dtype=object)}))
