"""Rare values get one answer, or one refusal, on every path."""

import datetime
import os
import shutil
import subprocess
import unicodedata

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_equal
from support import assert_agree, encoded_by_onnx, encoded_by_tensorflow, python, require, session_of

import keras_ctr as kc
from keras_ctr.exceptions import DataWarning
from keras_ctr.parsing import words
from keras_ctr.parsing.times import instants_of
from keras_ctr.serving.onnx.raw import encoder_model
from keras_ctr.serving.onnx.reader import OnnxReader

TIMES = pd.date_range("2023-11-01 07:00", periods=60, freq="11h")


def fitted(values, **options):
    return kc.FieldEncoder(**options).fit({"a": values})


def assert_refused_everywhere(encoder, value):
    frame = pd.DataFrame({"a": [value]})
    for encode in (kc.FieldEncoder.transform, encoded_by_tensorflow, encoded_by_onnx):
        with pytest.raises(Exception, match="Column .?'a.?'"):
            encode(encoder, frame)


@pytest.mark.parametrize("format", ["%d.%m.%y %H:%M", "%Y%m%dT%H%M%S", "%Y年%m月%d日 %H:%M", "%d%b%Y:%H:%M:%S"])
def test_times_of_other_countries_and_programs(format):
    frame = pd.DataFrame({"a": TIMES.strftime(format)})
    encoder = fitted(frame["a"])
    assert_equal(encoder.transform(frame), fitted(TIMES).transform({"a": TIMES}))
    assert_agree(encoder, frame)


@pytest.mark.parametrize(
    "format", ["%Y年%m月%d日 %H時%M分", "%d. Mär %Y, %Hh%M", "%Y%m%d_%H%M", "%Y-%m-%d_%H-%M-%S", "%Y-%m-%d-%H.%M.%S.%f"]
)
def test_a_time_in_no_known_format_gets_the_line_to_add(format):
    with pytest.warns(DataWarning, match=r"looks like a time.*Timestamp\(format="):
        fitted(TIMES.strftime(format))


@pytest.mark.parametrize("value", ["9999-12-31", "0001-01-01 00:00:00", "2016-12-31 23:59:60"])
def test_the_ends_of_the_calendar_and_of_the_clock(value):
    encoder, frame = fitted(TIMES.astype(str)), pd.DataFrame({"a": [value]})
    try:
        encoder.transform(frame)
    except ValueError:
        assert_refused_everywhere(encoder, value)
    else:
        assert_agree(encoder, frame)


def test_padded_ids_in_a_dict_are_lists():
    ids = np.random.default_rng(0).integers(9, size=(40, 3))
    assert_equal(fitted(ids).transform({"a": ids}), fitted(ids.tolist()).transform({"a": ids.tolist()}))
    assert isinstance(fitted(ids).fields_[0], kc.fields.MultiValued)


def test_a_few_short_histories_get_the_hint():
    with pytest.warns(DataWarning, match=r"MultiValued\(separator='\^'\)"):
        fitted(["", "3^7", "", "12", "", "5^9^4", ""])


@pytest.fixture(scope="module")
def counts():
    values = np.random.default_rng(0).integers(3000, size=2000).astype(str).astype(object)
    clicks = values.astype(int) > 1500
    values[:50] = ""
    encoder = kc.FieldEncoder(statistics=True).fit({"a": values}, clicks)
    assert isinstance(encoder.fields_[0], kc.fields.Numeric)
    return encoder


def test_whole_numbers_that_became_a_quantity_are_read_as_one(counts):
    assert_equal(counts.transform({"a": ["\\N", "-"]}), counts.transform({"a": ["", ""]}))
    assert_agree(counts, pd.DataFrame({"a": ["\\N", "12.75", "1e280", "-1E999", "7\t", "\t.5e+1", "inf", "0e999"]}))
    assert_refused_everywhere(counts, "many")


def test_a_vector_of_words_is_refused():
    encoder = fitted(np.random.default_rng(0).random((20, 2)))
    for cell in (["a", "b"], "[a, b]"):
        with pytest.raises(ValueError, match="'a' has the value.*unreadable"):
            encoder.transform({"a": pd.Series([cell])})


def test_true_and_one_do_not_depend_on_their_batch():
    encoder = fitted(pd.Series([True, 1, "x", 0, False] * 3, dtype=object))
    alone = [encoder.transform({"a": [value]})["ids"][0, 0] for value in (True, 1, 0, False)]
    assert encoder.transform({"a": pd.Series([True, 1, 0, False], dtype=object)})["ids"][:, 0].tolist() == alone
    assert len(set(alone)) == 4


def test_a_nul_ends_no_text():
    frame = pd.DataFrame({"a": ["red\0shoes", "red\0hat", "é\0hat"] * 2})
    encoder = fitted(frame["a"], fields={"a": kc.fields.Text()})
    assert {"shoes", "hat"} <= set(encoder.fields_[0].tokens.to_pylist())
    assert_agree(encoder, frame)
    assert len(fitted(frame["a"].astype("string[python]")).fields_[0].tokens) == 3


@pytest.fixture(scope="module")
def numbers():
    """From texts to the numbers that an ONNX file reads."""
    reader = OnnxReader(fitted(["1.5", "\\N", "2.5"]))
    reader.outputs = {"numbers": reader.numbers("a")[:, None]}
    session = session_of(encoder_model(reader).SerializeToString())
    return lambda texts: session.run(None, {"a": np.array(texts, object)})[0][:, 0]


@given(st.floats(allow_nan=False, allow_subnormal=False), st.sampled_from(["{!r}", "{:.3f}", "{:+E}"]))
@settings(max_examples=200, deadline=None)
def test_onnx_reads_a_number_as_python_does(numbers, number, form):
    text = form.format(number if abs(number) < 1e90 or "f" not in form else 0.5)
    assert_allclose(numbers([text]), [float(text)], rtol=1e-14)


IN_A_LOCALE = """
import locale, sys, numpy, onnxruntime
locale.setlocale(locale.LC_ALL, "")
assert locale.localeconv()["decimal_point"] == ","
print(onnxruntime.InferenceSession(sys.argv[1]).run(None, {"a": numpy.array(["12.75"], object)})[0][0, 0])
from keras_ctr.parsing import words
print(ascii(words.split_few(["IŞIK İ"])))
"""


@pytest.mark.slow
def test_the_language_of_the_process_changes_nothing(tmp_path):
    require(shutil.which("localedef") and os.path.exists("/usr/share/i18n/locales/tr_TR"), "needs the locales' sources")
    subprocess.run(["localedef", "-i", "tr_TR", "-f", "UTF-8", tmp_path / "tr_TR.UTF-8"], check=True)
    encoder = fitted(["12", "\\N", "12.5", "13"])
    (tmp_path / "a.onnx").write_bytes(encoder_model(OnnxReader(encoder)).SerializeToString())
    turkish = os.environ | {"LOCPATH": str(tmp_path), "LC_ALL": "tr_TR.UTF-8", "LANG": "tr_TR.UTF-8"}
    position, found = python("-c", IN_A_LOCALE, tmp_path / "a.onnx", env=turkish).stdout.splitlines()[-2:]
    assert float(position) == pytest.approx(encoder.transform({"a": ["12.75"]})["numbers"][0, 0])
    assert found == ascii([["işik", "İ".lower()]])


@pytest.mark.parametrize(
    "kind", [pa.timestamp("ns"), pa.timestamp("s", "Asia/Tokyo"), pa.date32(), pa.date64()], ids=str
)
def test_arrows_dates_are_the_instants_that_pandas_finds(kind):
    dates = pa.array([datetime.datetime(2024, 3, 1), None, datetime.datetime(1950, 1, 2)]).cast(kind)
    column = pd.Series(pd.arrays.ArrowExtensionArray(dates))
    assert instants_of(column).tolist() == pd.to_datetime(column.tolist(), utc=True).tolist()


def test_the_tokenizer_without_tensorflow_agrees_on_every_character_that_python_knows():
    known = [
        character
        for character in map(chr, range(0x110000))
        if unicodedata.category(character) not in ("Cn", "Cs", "Co")
    ]
    texts = [f"A{character}b" for character in known] + ["ΟΔΟΣ ΟΔΟΣ.", "İSTANBUL", "e\u0301 👍🏽 优惠", ""]
    found = words.spaced_by_arrow(texts)
    assert [text.split() for text in found] == [text.split() for text in words.spaced(texts).numpy()]
