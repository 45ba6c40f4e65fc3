"""CSV, TSV and Parquet as users save them."""

import csv
import gzip
import lzma

import keras
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal, assert_equal
from support import predict, table_of

import keras_ctr as kc
from keras_ctr.data.rows import Rows
from keras_ctr.engine import encoding
from keras_ctr.exceptions import DataWarning
from keras_ctr.fields.arrays import concatenate
from keras_ctr.tasks import Binary

TABLE = pd.DataFrame(
    {
        "id": ["007", "7", "1e5", "NA", "12345678901234567890", "12345678901234567891"] * 2,
        "note": ["a,b", "c;d", 'say "hi"', "two\nlines", "😀", None] * 2,
        "price": [1.5, None, 1e12, -2.25, 0.5, 3.0] * 2,
        "clicked": [0, 1, 1, 0, 0, 1] * 2,
    }
)
CSV = TABLE.to_csv(index=False)


def write(path, content):
    path.parent.mkdir(exist_ok=True, parents=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def encoded(X, y=None):
    encoder = kc.FieldEncoder().fit(X)
    return [field.counts for field in encoder.fields_], concatenate(list(encoding.encode(encoder, X, y, task=Binary())))


def assert_reads_as_the_table(files):
    assert_equal(encoded(files), encoded(TABLE.drop(columns="clicked"), TABLE["clicked"]))


SAVED_AS = {
    "plain.csv": CSV,
    "zipped.csv.gz": gzip.compress(CSV.encode()),
    "SHOUTED.CSV.GZ": gzip.compress(CSV.encode()),
    "small.csv.xz": lzma.compress(CSV.encode()),
    "lines.jsonl": TABLE.to_json(orient="records", lines=True),
    "bom.csv": "\ufeff" + CSV,
    "crlf.csv": TABLE.to_csv(index=False, lineterminator="\r\n"),
    "semicolons.csv": TABLE.to_csv(index=False, sep=";"),
    "tabs.tsv": TABLE.to_csv(index=False, sep="\t"),
    "tabs.txt": TABLE.to_csv(index=False, sep="\t"),
    "quoted.csv": TABLE.to_csv(index=False, quoting=1),
    "blank_lines.csv": "\n\n" + CSV.replace("0\n", "0\n\n  \n") + "\n\n",
    "no_last_newline.csv": CSV.rstrip(),
    "booleans.csv": TABLE.assign(clicked=TABLE["clicked"].map({0: "FALSE", 1: "TRUE"})).to_csv(index=False),
    "signs.csv": TABLE.assign(clicked=2.0 * TABLE["clicked"] - 1).to_csv(index=False),
    "title.csv": "Clicks in May\n" + CSV,
    "padded_title.csv": "Clicks in May,,,\nAccount,Ours,,\n,,,\n" + CSV,
    "title_with_commas.csv": "Clicks, May 1, 2024\n\n" + TABLE.to_csv(index=False, sep=";"),
    "quoted_title.tsv": '"Campaign report"\n"May 1, 2024 - May 31, 2024"\n' + TABLE.to_csv(index=False, sep="\t"),
    "comments.csv": "# ------\n# Account: ours, all of it\n# ------\n\n" + CSV,
    "sep.csv": "sep=;\r\n" + TABLE.to_csv(index=False, sep=";"),
    "decimal_commas.csv": TABLE.to_csv(index=False, sep=";", decimal=","),
    "decimal_commas.tsv": "Report\n" + TABLE.to_csv(index=False, sep="\t", decimal=","),
    "capitals.csv": CSV.replace("clicked", "Clicked"),
    "capitals.parquet": TABLE.rename(columns={"clicked": "CLICKED"}).to_parquet(),
    "table.parquet": TABLE.astype({"note": "category"}).set_axis(np.arange(12) % 5).to_parquet(),
}


@pytest.mark.parametrize("name", SAVED_AS)
def test_a_file_gives_what_the_clean_table_does(name, tmp_path):
    assert_reads_as_the_table(kc.read(write(tmp_path / name, SAVED_AS[name]), label="clicked"))


def test_folders_globs_and_lists(tmp_path):
    write(tmp_path / "part-0.csv", TABLE[:5].to_csv(index=False))
    write(tmp_path / "part-1.csv", TABLE[:0].to_csv(index=False))
    write(tmp_path / "part-2.csv", TABLE[5:].iloc[:, ::-1].to_csv(index=False))
    write(tmp_path / "_SUCCESS", "")
    for paths in (tmp_path, tmp_path / "part-*.csv", sorted(tmp_path.glob("part*"))):
        assert_reads_as_the_table(kc.read(paths, label="clicked"))
    write(tmp_path / "part-3.csv", TABLE.drop(columns="price").to_csv(index=False))
    with pytest.raises(ValueError, match="part-3.csv.*differ in the columns.*price"):
        kc.read(tmp_path)


def test_a_file_with_no_header_needs_names(tmp_path):
    path = write(tmp_path / "raw.tsv", TABLE.to_csv(index=False, header=False, sep="\t"))
    assert_reads_as_the_table(kc.read(path, label="clicked", names=list(TABLE)))
    for label in (None, "clicked", "0"):
        with pytest.raises(ValueError, match="raw.tsv.*no header.*names"):
            kc.read(path, label=label)


def test_numbers_may_name_columns(tmp_path):
    assert kc.read(write(tmp_path / "a.csv", "0,1,2,y\n1,1,2,0\n0,1,2,1\n"), label="y").columns == ["0", "1", "2"]


def test_another_encoding_can_be_named(tmp_path):
    assert_reads_as_the_table(kc.read(write(tmp_path / "a.csv", CSV.encode("utf-16")), "clicked", encoding="utf-16"))


def test_a_spreadsheets_empty_rows_are_skipped_aloud(tmp_path):
    with pytest.warns(DataWarning, match="skipped 2 rows"):
        assert_reads_as_the_table(kc.read(write(tmp_path / "a.csv", CSV + ",,,\n,,,\n"), label="clicked"))


ROWS = "x,1.5,0\ny,2.5,1\n" * 20
FAULTS = {
    "narrow header": ("a,y\n" + ROWS, "line 2.*3 cells"),
    "double colons": ("1::7::0\n2::8::1\n", "line 1.*delimiter=.*names="),
    "short row": ("a,b,y\n" + ROWS + "x,1\n", "line 42.*2 cells"),
    "long row after a break": ('a,b,y\n"x\nx",1,0\n\nx,1,0,9\n', "line 5.*4 cells"),
    "latin-1": (("a,b,y\n" + ROWS + "é,1,0\n").encode("latin-1"), "line 42.*encoding"),
    "utf-16": (("a,b,y\n" + ROWS).encode("utf-16"), "line 1.*encoding"),
    "comma or thousands": ("a;b;y\n\n" + "x;1,200;0\ny;2,500;1\n" * 20, "line 3.*'b'.*'1,200'.*decimal comma"),
    "open quote": ("y,b,a\n" + "0,1,x\n1,2,y\n" * 20 + '0,1,"x\n1,2,y\n', "line 42.*quote"),
    "second header": ("a,b,y\n" + ROWS + "a,b,y\n" + ROWS, "line 42.*header is repeated"),
    "missing label": ("a,b,y\n" + ROWS + "x,1,\n", "line 42.*needs a label"),
    "ratings": ("a,b,y\n" + ROWS + "x,1,5\n", "found 0, 1, 5"),
    "column twice": ("a,a,y\n" + ROWS, "more than one column named 'a'"),
    "no rows": ("a,b,y\n", "no rows"),
    "nothing": ("", "empty"),
    "too wide": (",".join(f"c{n}" for n in range(10_001)), "the limit is 10,000"),
    "too long": ("a,b,y\n" + ROWS + "x" * (9 << 20) + ",1,0\n", "line 42.*limit"),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_is_named_with_its_file_and_line(fault, tmp_path):
    content, message = FAULTS[fault]
    with pytest.raises(ValueError, match=f"bad.csv.*{message}"):
        encoded(kc.read(write(tmp_path / "bad.csv", content), label="y"))


@pytest.mark.parametrize("name", ["cut.csv.gz", "cut.parquet"])
def test_a_cut_off_file_is_refused(name, tmp_path):
    table = pd.DataFrame({"a": np.random.rand(9000), "y": 1})
    whole = table.to_parquet() if "parquet" in name else gzip.compress(table.to_csv(index=False).encode())
    with pytest.raises(ValueError, match=f"{name} cannot be read"):
        len(kc.read(write(tmp_path / name, whole[:-500])))


@given(st.lists(st.tuples(*[st.text(',;\t"\n a1é', max_size=4)] * 2), min_size=1, max_size=6), st.sampled_from(",;\t"))
def test_cells_are_read_as_pandas_wrote_them(tmp_path_factory, rows, separator):
    table = pd.DataFrame(rows, columns=["first", "second"]).assign(key="k")
    path = write(tmp_path_factory.mktemp("cells") / "a.csv", table.to_csv(index=False, sep=separator))
    assert kc.read(path).head(9).to_dict("list") == table.to_dict("list")


def test_parquet_types(tmp_path):
    table = pd.DataFrame(
        {"when": pd.date_range("2024-01-01", periods=4, freq="5h", tz="CET"), "tags": [["a"], [], None, ["a", "b"]]}
    )
    table = table.assign(
        day=table["when"].dt.date, big=pd.array([2**60, 2**60 + 1, None, 1], "Int64"), flag=True, none=None
    )
    table.to_parquet(tmp_path / "a.parquet")
    files = kc.read(tmp_path / "a.parquet")
    assert_equal(kc.FieldEncoder().fit(files).transform(files), kc.FieldEncoder().fit(table).transform(table))


@pytest.fixture
def small_chunks(monkeypatch):
    monkeypatch.setattr("keras_ctr.io.delimited.MAX_LINE_BYTES", 4096)
    monkeypatch.setattr("keras_ctr.io.files.CHUNK_BYTES", 8192)
    monkeypatch.setattr("keras_ctr.data.rows._SHUFFLE_BYTES", 8192)
    monkeypatch.setattr("keras_ctr.data.rows.SHARD_ROWS", 256)


def test_a_column_whose_look_changes_late_is_read_alike_in_every_chunk(tmp_path, small_chunks):
    table = pd.DataFrame({"id": ["7"] * 9000 + ["007", "x"] * 2, "y": [0, 1] * 4502})
    table.to_csv(tmp_path / "a.csv", index=False)
    files = kc.read(tmp_path / "a.csv", label="y")
    assert len(list(files.chunks(["id"]))) > 3
    assert_equal(encoded(files), encoded(table[["id"]], table["y"]))


@pytest.mark.slow
def test_streamed_rows_are_parsed_once_and_learn_though_sorted_by_label(clicks, tmp_path, small_chunks):
    X = clicks[0].assign(y=lambda X: X["slot"] == "slot_0", w=2).sort_values("y")
    X.to_csv(tmp_path / "a.csv", index=False)
    files = kc.read(tmp_path / "a.csv", label="y", weight="w")
    model = kc.models.FM(kc.FieldEncoder().fit(files), 4)
    (tmp_path / "a.csv").unlink()
    model.fit(files, epochs=3, validation_data=files, verbose=0)
    assert model.evaluate(files, verbose=0)[1] > 0.99
    assert_allclose(predict(model, files), predict(model, X), atol=1e-6)


def test_each_pass_has_every_row_once_in_a_new_order(small_chunks):
    rows = Rows.of({"ids": np.arange(start, start + 1000)[:, None]} for start in range(0, 9000, 1000))
    dataset = rows.dataset(500, seed=0)
    first, second = (np.concatenate([batch["ids"] for (batch,) in dataset]).ravel() for _ in range(2))
    assert_array_equal(np.sort(first), np.arange(9000))
    assert (first != second).mean() > 0.9 and first[:500].std() > 1000


@pytest.mark.slow
def test_a_file_trains_the_same_model_as_its_table(tmp_path):
    tables = []
    for X, y in (
        (TABLE.drop(columns="clicked"), TABLE["clicked"]),
        (kc.read(write(tmp_path / "a.csv", CSV), "clicked"), None),
    ):
        keras.utils.set_random_seed(0)
        model = kc.models.FM(kc.FieldEncoder().fit(X), 4)
        model.fit(X, y, batch_size=4, epochs=2, verbose=0)
        tables.append(table_of(model))
    assert_array_equal(*tables)


def test_a_row_of_sums_is_pointed_out(tmp_path):
    (tmp_path / "a.csv").write_text("city,price\nParis,1.5\nRome,2\nTotal,3.5\n")
    with pytest.warns(DataWarning, match="a.csv: the last row starts with 'Total'"):
        assert len(kc.read(tmp_path / "a.csv")) == 3


def test_stray_quotes_in_a_tsv_never_swallow_rows(tmp_path):
    rows = ["a\tplain\t0", 'b\t"open\t1', "c\tbetween\t0", 'd\t5"\t1']
    for start in (1, 50):
        path = write(tmp_path / "a.tsv", "\n".join(["id\ttitle\ty", *rows[:1] * start, *rows[1:]]))
        with pytest.raises(ValueError, match=f"a.tsv, line {start + 2}.*quoting=False"):
            len(kc.read(path))
        for quoting in (False, csv.QUOTE_NONE):
            assert kc.read(path, quoting=quoting).column("title").tolist()[start:] == ['"open', "between", '5"']
        assert len(kc.read(path, quoting=True)) == start + 1


def test_sparks_escapes_and_a_long_delimiter(tmp_path):
    path = write(tmp_path / "a.csv", "id,note\n" + "a,b\n" * 40 + '1,"say \\"hi\\", ok"\n')
    assert kc.read(path, escape="\\").column("note").tolist()[-1] == 'say "hi", ok'
    with pytest.raises(ValueError, match="line 42.*escape="):
        len(kc.read(path))
    path = write(tmp_path / "movies.dat", '1::"Léon": a, b::x|y\n'.encode("latin-1"))
    files = kc.read(path, names=["id", "title", "genres"], delimiter="::", encoding="latin-1")
    assert files.head().to_numpy().tolist() == [["1", '"Léon": a, b', "x|y"]]


def test_a_header_of_numbers_is_known_by_its_label(tmp_path):
    path = write(tmp_path / "a.csv", "click,101,121,122\n0,5,6,7\n1,5,8,9\n")
    assert kc.read(path, label="click").columns == ["101", "121", "122"]


def test_json_lines_keep_long_ids_lists_and_late_keys(tmp_path):
    text = '{"id": 12345678901234567891, "tags": ["a", 7]}\n\n{"id": "007", "user": {"age": 3}}\n'
    found = kc.read(write(tmp_path / "a.jsonl", text)).head()
    assert pa.table(found).to_pydict() == {
        "id": ["12345678901234567891", "007"],
        "tags": [["a", "7"], None],
        "user.age": [None, "3"],
    }
    with pytest.raises(ValueError, match="b.jsonl, line 4"):
        kc.read(write(tmp_path / "b.jsonl", text + '{"id": \n'))


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_partitions_links_empty_parts_and_a_column_that_comes_later(suffix, tmp_path):
    logs = tmp_path / "logs"
    for folder, part in ((logs / "day=9", {"a": ["x"]}), (tmp_path / "elsewhere", {"a": ["y"], "b": ["z"]})):
        content = getattr(pd.DataFrame(part), f"to_{suffix}")(index=False)
        for name, data in ((f"part-0.{suffix}", content), (f"part-1.{suffix}", ""), ("_SUCCESS", "done")):
            write(folder / name, data)
    (logs / "day=10").symlink_to(tmp_path / "elsewhere")
    (logs / "day=9" / "loop").symlink_to(logs)
    for path in (logs, logs / "*" / "[_p]*"):
        files = kc.read(path)
        found = {name: files.column(name).fillna("").tolist() for name in files.columns}
        assert found == {"a": ["y", "x"], "b": ["z", ""], "day": ["10", "9"]}


@pytest.mark.parametrize("marker, name", [("_delta_log/0.json", "Delta"), ("metadata/v1.metadata.json", "Iceberg")])
def test_a_folder_that_keeps_deleted_rows_is_refused(marker, name, tmp_path):
    write(tmp_path / marker, "{}")
    write(tmp_path / "data" / "part-0.parquet", TABLE.to_parquet())
    for path in (tmp_path, tmp_path / "data" / "*.parquet"):
        with pytest.raises(ValueError, match=f"{name} table.*Read it with"):
            kc.read(path)
