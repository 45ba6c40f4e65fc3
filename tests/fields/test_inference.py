"""Each column is read for what it is, with no hint, and alike in Python, after loading and in the export."""

import decimal
import json
import uuid

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal, assert_equal
from sklearn.metrics import roc_auc_score
from support import assert_agree, predict, served

import keras_ctr as kc
from keras_ctr.cli.options import _field

RNG = np.random.default_rng(0)
TIMES = pd.Series(pd.Timestamp("2024-05-01") + pd.to_timedelta(np.sort(RNG.integers(40 * 1440, size=300)), "min"))
SECONDS = (TIMES - pd.Timestamp(0)) // pd.Timedelta("1s")


def fitted(values, field=None):
    return kc.FieldEncoder(field and {"x": field}).fit({"x": values})


def encoded(values, field=None):
    return fitted(values, field).transform({"x": values})


def kind_of(values):
    return fitted(values).summary().loc["x", "kind"]


SPELLINGS = {
    "UTC": TIMES.dt.strftime("%Y-%m-%d %H:%M:%S UTC"),
    "Apache": (TIMES + pd.Timedelta("2h")).dt.strftime("%d/%b/%Y:%H:%M:%S +0200"),
    "American": TIMES.map(lambda t: f"{t.month}/{t.day}/{t.year} {t.hour % 12 or 12}:{t:%M %p}"),
    "German": TIMES.dt.strftime("%d.%m.%Y %H:%M"),
    "mail": TIMES.dt.strftime("%a, %d %b %Y %H:%M:%S GMT"),
    "seconds": SECONDS,
    "float seconds": SECONDS + 0.5,
    "milliseconds as text": (SECONDS * 1000).astype(str),
    "microseconds": SECONDS * 10**6,
    "nanoseconds": SECONDS * 10**9,
    "Avazu": TIMES.dt.strftime("%y%m%d%H").astype(int),
}


@pytest.mark.parametrize("name", SPELLINGS)
def test_a_time_in_any_spelling_is_that_time(name):
    values = SPELLINGS[name]
    assert_equal(encoded(values), encoded(TIMES))
    assert_agree(fitted(values), pd.DataFrame({"x": values}))


def test_nulls_among_times_are_missing():
    text = TIMES.astype(str).mask(TIMES.index % 5 == 0, "NULL")
    assert_equal(encoded(text), encoded(TIMES.mask(TIMES.index % 5 == 0)))
    assert_agree(fitted(text), pd.DataFrame({"x": text}))


def test_a_zone_moves_moments_and_leaves_clock_times():
    moments = pd.Series(pd.date_range("2024-03-08", "2024-11-05", freq="97min", tz="UTC"))
    clocks = moments.dt.tz_convert("America/New_York").dt.tz_localize(None)
    field = kc.fields.Timestamp(timezone="America/New_York")
    for values in (moments, moments.astype(str), clocks.astype(str), moments.map(pd.Timestamp.timestamp)):
        assert_equal(encoded(values, field), encoded(clocks))
        assert_agree(fitted(values, field), pd.DataFrame({"x": values}))


def test_times_that_cannot_be_read_for_sure_are_refused():
    with pytest.raises(ValueError, match="'x'.*'01/02/2024'.*day and month could be swapped.*format="):
        fitted(["01/02/2024", "03/04/2024"])
    with pytest.raises(ValueError, match="'x'.*'05/31/2024'.*format '%d/%m/%Y'"):
        fitted(["13/02/2024", "01/03/2024"]).transform({"x": ["05/31/2024"]})
    with pytest.raises(ValueError, match="%j"):
        kc.fields.Timestamp(format="%Y %j")
    with pytest.raises(ValueError, match="'Mars'"):
        fitted(TIMES, kc.fields.Timestamp(timezone="Mars"))


@pytest.mark.parametrize(
    "values",
    [
        RNG.choice(RNG.integers(10**9, 2 * 10**9, 40), 300),
        1_500_000_000 + np.arange(300),
        RNG.integers(10**7, 10**8, 300),
        [f"1.{n % 7}.{n % 30}" for n in range(300)],
        [str(uuid.UUID(int=n * 7**40)) for n in range(300)],
        ["New York", "San Jose", "New Delhi"] * 100,
    ],
    ids=["repeated ids", "row numbers", "eight digits", "versions", "UUIDs", "few names"],
)
def test_what_only_looks_like_another_kind_stays_an_id(values):
    assert kind_of(values) == "Categorical"


LISTS = [RNG.choice(20, RNG.integers(4), replace=False).tolist() for _ in range(200)]
TAGS = [[["a, b", "it's", "New York", 'a "b"'][n % 4] for n in cell] for cell in LISTS]


@pytest.mark.parametrize(
    "lists, write",
    [
        (LISTS, str),
        (LISTS, lambda cell: str(np.array(cell))),
        (LISTS, lambda cell: str(list(np.array(cell)))),
        (LISTS, lambda cell: "^".join(map(str, cell))),
        (LISTS, lambda cell: " ".join(map(str, cell))),
        (TAGS, str),
        (TAGS, json.dumps),
        ([[f"tag {n}" for n in cell] for cell in LISTS], lambda cell: f"[{', '.join(cell)}]"),
    ],
    ids=["pandas", "NumPy", "NumPy scalars", "carets", "spaces", "quoted", "JSON", "Spark"],
)
def test_a_list_written_as_text_is_the_list(lists, write):
    text = [write(cell) for cell in lists]
    assert_equal(encoded(text), encoded(lists))
    assert fitted(text).fields_[0].tokens.equals(fitted(lists).fields_[0].tokens)
    assert_agree(fitted(text), pd.DataFrame({"x": text}))
    if text[0].startswith("["):
        assert_equal(fitted(lists).transform({"x": text}), encoded(lists))


def test_a_close_call_shows_the_line_that_decides_it():
    line = "fields={'x': kc.fields.MultiValued(separator=';')}"
    with pytest.warns(UserWarning) as caught:
        encoder = fitted([";".join(map(str, cell)) for cell in LISTS])
    assert line in str(caught[0].message) and line in repr(encoder)
    assert "numbers with fractions" in repr(fitted([0.5, 1.5])) and "Close" not in repr(fitted([0.5, 1.5]))


@pytest.mark.parametrize("mark, share", [(r"\N", 0.2), ("-", 0.03), ("?", 0.2), ("#DIV/0!", 0.03), ("$", 0)])
def test_prices_with_marks_for_gaps_are_numbers(mark, share, tmp_path):
    prices = pd.Series(RNG.lognormal(6, 1, 300).round(2)).mask(RNG.random(300) < share)
    text = prices.map("${:,.2f}".format if mark == "$" else str).mask(prices.isna(), mark)
    pd.DataFrame({"x": text, "other": "a"}).to_csv(tmp_path / "a.csv", index=False)
    for table in ({"x": text}, kc.read(tmp_path / "a.csv")):
        encoder = kc.FieldEncoder().fit(table)
        assert_array_equal(encoder.transform(table)["numbers"], encoded(prices)["numbers"])
    assert_agree(fitted(text), pd.DataFrame({"x": text}))
    with pytest.raises(ValueError, match="'x'.*'cheap'"):
        fitted(text).transform({"x": ["cheap"]})


@pytest.mark.parametrize("text", ["1.200,50", "12.5%", "1,200", "1'200.5"])
def test_numbers_with_a_unit_or_a_doubtful_comma_are_refused(text):
    with pytest.raises(ValueError, match=f"'x'.*{text}"):
        fitted([text, "3"] * 5)


def test_full_width_digits_are_digits(tmp_path):
    (tmp_path / "a.csv").write_text("x\n１２.５\n3.25\n", encoding="utf-8")
    assert kc.FieldEncoder().fit(kc.read(tmp_path / "a.csv")).fields_[0].grid.tolist() == [3.25, 12.5]


def test_one_id_in_further_spellings(tmp_path):
    for train, later in (([True, False, True], [1, 0, 1]), ([1, 0, 1], [True, False, True])):
        assert_equal(fitted(train).transform({"x": later}), encoded(train))
        assert_agree(fitted(train), pd.DataFrame({"x": later}))
    floats = pd.DataFrame({"x": [1e16, 1.2345678901234567e17, 3.0, np.nan], "other": "a"})
    floats.to_csv(tmp_path / "a.csv", index=False)
    files = kc.read(tmp_path / "a.csv")
    for train in (floats, files):
        encoder = kc.FieldEncoder().fit(train)
        assert_equal(encoder.transform(files), encoder.transform(floats))
        assert len(set(encoder.transform(files)["ids"][:, 0]) - {0}) == 4
    decimals = [decimal.Decimal(2**53 + n) for n in range(3)]
    assert len(set(encoded(decimals)["ids"][:, 0])) == 3
    assert_agree(fitted(decimals), pd.DataFrame({"x": decimals}))


@pytest.mark.parametrize(
    "column",
    [
        pa.array([uuid.UUID(int=n % 2).bytes for n in range(4)], pa.uuid()),
        pa.array([b"\xff\x00", b"a"] * 2),
        pa.array(["a", "b"] * 2, pa.string_view()),
        pa.array([decimal.Decimal(n % 2) for n in range(4)]),
        pd.arrays.SparseArray([0, 1] * 2),
    ],
    ids=["UUID", "binary", "string_view", "decimal", "sparse"],
)
def test_rarer_types_of_column(column, tmp_path):
    tables = [pd.DataFrame({"x": column})] if isinstance(column, pd.arrays.SparseArray) else [pa.table({"x": column})]
    if isinstance(tables[0], pa.Table):
        pa.parquet.write_table(tables[0], tmp_path / "a.parquet")
        tables += [tables[0].to_pandas(types_mapper=pd.ArrowDtype), kc.read(tmp_path / "a.parquet")]
    for table in tables:
        ids = kc.FieldEncoder().fit(table).transform(table)["ids"][:, 0]
        assert sorted(ids) == [2, 2, 3, 3] and ids[0] == ids[2]


FRAME = pd.DataFrame(
    {
        "site": pd.Categorical(RNG.choice(["a", "b", None], 200)),
        "id": RNG.integers(5, size=200),
        "price": RNG.random(200),
        "when": TIMES[:200],
        "tags": [list(map(str, cell)) for cell in LISTS],
        "content": list(RNG.random((200, 3))),
    }
)


@pytest.mark.parametrize(
    "convert",
    [pa.table, pl.from_pandas, lambda frame: pl.from_pandas(frame).lazy(), lambda f: duckdb.from_arrow(pa.table(f))],
    ids=["Arrow", "polars", "lazy", "DuckDB"],
)
def test_other_frames_are_matched_by_name(convert):
    encoder = kc.FieldEncoder().fit(FRAME)
    assert_equal(encoder.transform(convert(FRAME.iloc[:, ::-1])), encoder.transform(FRAME))
    assert_equal(kc.FieldEncoder().fit(convert(FRAME)).transform(FRAME), encoder.transform(FRAME))


def test_vectors_in_any_container_and_their_faults():
    array = RNG.normal(size=(50, 4)).round(3)
    for cells in (list(array), array.tolist(), [str(cell) for cell in array.tolist()], list(map(str, array))):
        assert_equal(encoded(cells), encoded(array))
    assert kind_of(array) == "Vector" and kind_of([[1, 2], [3, 4]]) == "MultiValued"
    for cell, message in (([0.5] * 3, "have 4 numbers"), ([0.5, np.nan, 1, 1], "NaN")):
        with pytest.raises(ValueError, match=f"'x'.*{message}"):
            fitted([*array.tolist(), cell])


def test_words_count_in_any_case_script_and_punctuation():
    texts = [f"{a} {b} {n}" for n in range(60) for a in ("Größe", "ХОРОШО", "not") for b in ("good", "很好看😀")]
    encoder = fitted(texts)
    assert {"größe", "хорошо", "很", "好 看", "😀", "not good"} <= set(encoder.fields_[0].tokens.to_pylist())
    assert_equal(encoder.transform({"x": ["NOT, Good!!"]}), encoder.transform({"x": ["not good"]}))
    assert kind_of([f"这件衣服{a}{b}" for a in "很不太真好" for b in "好差大小美丑"]) == "Text"


def test_a_title_that_repeats_is_an_id_as_well():
    titles = [f"Part {a} of {b}" for a in range(12) for b in range(12)]
    first_places = encoded(titles * 2)["bag_0_ids"][:, 0]
    assert len(set(first_places) - {0}) == len(titles)


@pytest.mark.parametrize(
    "text, field",
    [
        ("text", kc.fields.Text()),
        ("vector", kc.fields.Vector()),
        ("timestamp:%d/%m/%Y %H:%M", kc.fields.Timestamp("%d/%m/%Y %H:%M")),
        ("timestamp:ms@Asia/Tokyo", kc.fields.Timestamp(unit="ms", timezone="Asia/Tokyo")),
        ("timestamp@Asia/Tokyo", kc.fields.Timestamp(timezone="Asia/Tokyo")),
    ],
)
def test_the_command_line_names_each_kind(text, field):
    assert repr(_field(f"x={text}")) == repr(("x", field))


def test_pairs_of_words_are_left_out_only_where_their_order_says_nothing():
    rng = np.random.default_rng(0)
    keywords = rng.integers(20, size=(3000, 4))
    phrases = np.sort(keywords, axis=1)

    def has_pairs(words, clicks, fields=None):
        X = {"query": [" ".join(f"w{n}" for n in cell) + "." for cell in words]}
        return kc.FieldEncoder(fields, statistics=True).fit(X, rng.random(3000) < 0.2 + 0.6 * clicks).fields_[0].pairs

    by_word, by_order = (keywords == 0).any(axis=1), keywords[:, 0] < keywords[:, 1]
    by_pair = (keywords[:, 1:] == keywords[:, :-1] + 1).any(axis=1)
    assert not has_pairs(keywords, by_word)
    assert has_pairs(phrases, by_word) and has_pairs(keywords, by_order) and has_pairs(keywords, by_pair)
    assert has_pairs(keywords, by_word, {"query": kc.fields.Text()})


@pytest.mark.slow
def test_new_items_and_later_days_are_ranked_everywhere(tmp_path):
    rng, rows = np.random.default_rng(0), 12_000
    content, tastes = rng.normal(size=(600, 8)), rng.normal(size=(10, 8))
    user, item = rng.integers(10, size=rows), np.append(rng.integers(500, size=10_000), rng.integers(500, 600, 2000))
    seconds = 1_700_000_000 + np.sort(rng.integers(30 * 86_400, size=rows))
    words = rng.choice([f"w{n}" for n in range(50)], (rows, 7))
    parts = {
        "content": (tastes[user] * content[item]).sum(axis=1) / 2,
        "seconds": 2 * np.sin(seconds % 86_400 / 86_400 * 2 * np.pi),
        "query": 3.0 * (words == "w0").any(axis=1),
    }
    y = rng.logistic(size=rows) < sum(parts.values())
    X = pd.DataFrame({"user": user, "item": item, "content": list(content[item]), "seconds": seconds})
    X["query"] = [" ".join(cell) + "." for cell in words]
    model = kc.CTRClassifier(random_state=0, refit=False).fit(X[:10_000], y[:10_000]).model_
    X, y = X[10_000:], y[10_000:]
    expected = predict(model, X)
    assert model.encoder.summary()["kind"].tolist()[2:] == ["Vector", "Timestamp", "Text"]
    for left_out in parts:  # no two of the three columns would give that score
        ceiling = roc_auc_score(y, sum(part for name, part in parts.items() if name != left_out)[10_000:])
        assert roc_auc_score(y, expected) > ceiling

    model.save(tmp_path / "model.keras")
    model.export(tmp_path / "export")
    assert_allclose(predict(kc.load_model(tmp_path / "model.keras"), X), expected, atol=1e-6)
    assert_allclose(served(tmp_path / "export", X), expected, atol=1e-5)
