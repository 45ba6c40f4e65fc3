"""Files as spreadsheets, ad platforms and Spark write them."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_equal
from support import predict

import keras_ctr as kc
from keras_ctr.exceptions import DataWarning


def read(folder, text, name="a.csv", **options):
    (folder / name).write_text(text, encoding="utf-8")
    return kc.read(folder / name, **options)


@given(st.lists(st.integers(-(10**9), 10**9), min_size=1, max_size=5), st.sampled_from([".", " ", "\u00a0", ""]))
@settings(max_examples=20, deadline=None)
def test_decimal_commas_with_any_grouping(tmp_path_factory, cents, group):
    cells = [f"{n / 100:_.2f}".replace(".", ",").replace("_", group) for n in cents]
    files = read(tmp_path_factory.mktemp("commas"), "site;cost\n" + "".join(f"a;{cell}\n" for cell in cells))
    assert files.column("cost").astype(float).tolist() == [n / 100 for n in cents]


def test_one_column_tells_the_decimal_mark_of_the_others(tmp_path):
    files = read(tmp_path, "cost;rate;views\n1,200;0,5;1.200\n3;-;17\n")
    assert files.head().to_numpy().tolist() == [["1.200", "0.5", "1200"], ["3", "-", "17"]]


def test_short_lists_are_no_decimals_to_a_field_of_lists(tmp_path):
    frame = pd.DataFrame({"tags": ["3,7", "7", "3,8"], "site": "a"})
    files = read(tmp_path, frame.to_csv(index=False, sep="\t"))
    for kind in (kc.fields.MultiValued(separator=","), kc.fields.Categorical(), kc.fields.Hashed(50)):
        encoder = kc.FieldEncoder({"tags": kind}).fit(frame)
        assert_equal(encoder.transform(files), encoder.transform(frame))


@pytest.mark.parametrize("mark, delimiter", [(".", ","), (",", ";")])
def test_percentages_and_rates_of_no_impressions(mark, delimiter, tmp_path):
    text = "site,CTR,Impressions\na,0.25%,400\nb,--,0\nc,10 %,20\nd,,0\n".replace(",", delimiter).replace(".", mark)
    files = read(tmp_path, text, label="ctr", weight="impressions")
    weights = files.all_weights()
    assert weights.tolist() == [400, 0, 20, 0] and files.columns == ["site"]
    assert_allclose(files.all_labels()[weights > 0], [0.0025, 0.1])


def test_rows_of_no_impressions_count_for_nothing_in_a_frame():
    log = pd.DataFrame({"site": list("abab"), "clicks": [1, 8, 0, 0], "views": [10, 10, 0, 0]})
    model = kc.models.LR(kc.FieldEncoder().fit(log[["site"]]), task="rate")
    scores = [model.evaluate(t, t["clicks"] / t["views"], sample_weight=t["views"], verbose=0) for t in (log, log[:2])]
    assert_allclose(*scores, rtol=1e-5)
    with pytest.raises(ValueError, match="2 labels are missing"):
        model.evaluate(log, log["clicks"] / log["views"], sample_weight=log["views"] + 1)


def test_a_label_that_two_columns_could_mean_is_refused(tmp_path):
    with pytest.raises(ValueError, match="no column 'click'"):
        read(tmp_path, "Click,CLICK,a\n1,0,x\n", label="click")


def test_a_workbook_gives_its_first_table(tmp_path):
    table = pd.DataFrame({"id": ["007", "7", "NA"], "cost": [1.5, None, 2.0], "y": [0, 1, 1]})
    table["day"] = pd.date_range("2024-05-01", periods=3, freq="30h")
    with pd.ExcelWriter(tmp_path / "report.xlsx") as book:
        table.to_excel(book, sheet_name="May", index=False, startrow=2)
        book.sheets["May"]["A1"] = "Clicks in May"
        table[:1].to_excel(book, sheet_name="Notes")
    with pytest.warns(DataWarning, match="'May', 'Notes'.*only the first"):
        files = kc.read(tmp_path / "report.xlsx", label="y")
    X = table.drop(columns="y")
    assert_equal(kc.FieldEncoder().fit(files).transform(files), kc.FieldEncoder().fit(X).transform(X))
    assert files.all_labels().tolist() == [0, 1, 1]
    with pytest.raises(ValueError, match="cut.xlsx.*no workbook"):
        read(tmp_path, "a,b", "cut.xlsx")


@pytest.mark.parametrize("name, delimiter", [("a.tsv", "\t"), ("a.csv", ",")])
def test_a_quoted_word_is_read_alike_wherever_it_stands(name, delimiter, tmp_path):
    for before in (5, 500):
        rows = ["title,y", *["plain,0"] * before, '"Best" offer,1', "plain,0"]
        files = read(tmp_path, "\n".join(rows).replace(",", delimiter), name)
        assert files.column("title").tolist()[before:] == ["Best offer", "plain"]


def test_one_column_with_some_lists_has_no_title(tmp_path):
    assert read(tmp_path, "genres\nwar|drama\nwar\ndrama\nwar|crime\n").columns == ["genres"]


def test_sparks_vectors_are_vectors(tmp_path):
    dense = {"type": 1, "size": None, "indices": None, "values": [0.5, 1.5, 2.5]}
    cells = [dense, {"type": 0, "size": 3, "indices": [1], "values": [0.25]}, None]
    pq.write_table(pa.table({"v": cells}), tmp_path / "a.parquet")
    files, frame = kc.read(tmp_path / "a.parquet"), pd.DataFrame({"v": [[0.5, 1.5, 2.5], [0, 0.25, 0], None]})
    model = kc.models.FM(kc.FieldEncoder().fit(files), 2, stddev=1.0)
    assert isinstance(model.encoder.fields_[0], kc.fields.Vector) and np.isfinite(predict(model, frame)).all()
    assert_equal(model.encoder.transform(files), model.encoder.transform(frame))


def test_a_delimiter_at_the_end_of_each_line_makes_no_field(tmp_path):
    clean = kc.FieldEncoder().fit(read(tmp_path, "site,note\na,\nb,\n", "clean.csv"))
    files = read(tmp_path, "site,note,\na,,\nb,,\n")
    for table in (files, pd.read_csv(tmp_path / "a.csv")):
        assert [field.name for field in kc.FieldEncoder().fit(table).fields_] == ["site", "note"]
    assert_equal(kc.FieldEncoder().fit(files).transform(files), clean.transform(files))
    assert len(kc.FieldEncoder().fit(read(tmp_path, "site,\na,x\nb,\n")).fields_) == 2
