"""libFM, LIBSVM and libffm."""

from itertools import combinations

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit
from sklearn.datasets import dump_svmlight_file
from sklearn.dummy import DummyRegressor
from sklearn.linear_model import LogisticRegression
from support import predict, table_of

import keras_ctr as kc


def read(folder, name, text, **options):
    (folder / name).write_text(text)
    return kc.read(folder / name, **options)


def contents(files):
    return files.head(99).astype(object).where(lambda frame: frame.notna(), None).to_dict("list")


def test_rows_of_equal_length_give_a_field_for_each_position(tmp_path):
    files = read(tmp_path, "a.libfm", "# a comment\n-1 9:1 0:1\r\n\n3 4:1 2:1  # another\n")
    assert contents(files) == {"label": [0, 1], "0": ["9", "4"], "1": ["0", "2"]}


def test_uneven_rows_make_an_fm_over_all_pairs(tmp_path):
    dense = np.random.rand(30, 6).round(3) * (np.random.rand(30, 6) < 0.6)
    dump_svmlight_file(dense, np.arange(30) % 2, str(tmp_path / "a.libsvm"), zero_based=False)
    files = kc.read(tmp_path / "a.libsvm")
    model = kc.models.FM(kc.FieldEncoder().fit(files), 3, stddev=0.5)
    model.fit(files, verbose=0)
    rows = dict(zip(model.encoder.fields_[0].tokens.to_pylist(), table_of(model)[2:]))
    expected = []
    for x in dense:
        terms = [value * rows[str(index + 1)] for index, value in enumerate(x) if value]
        expected.append(sum(term[0] for term in terms) + sum(a[1:] @ b[1:] for a, b in combinations(terms, 2)))
    filled = dense.any(axis=1)
    assert_allclose(
        predict(model, files)[filled, 0], expit(model.layers[-1].bias.numpy() + expected)[filled], atol=1e-5
    )

    even = read(tmp_path, "even.libsvm", "2:0.5 1:1\n")  # no label, and one length by chance
    assert_allclose(predict(model, even), predict(model, {"features": [[1, 2]], "features_weights": [[1, 0.5]]}))


def test_libffm_has_its_fields_and_weights(tmp_path):
    files = read(tmp_path, "a.ffm", "1 0:5:1 2:7:0.5 2:8:1\n0 2:7:1\n")
    expected = {"label": [1, 0], "0": ["5", None], "2": [["7", "8"], ["7"]], "2_weights": [[0.5, 1], [1]]}
    assert {name: [list(c) if np.ndim(c) else c for c in cells] for name, cells in contents(files).items()} == expected


def test_a_field_map_names_fields_and_values(tmp_path):
    (tmp_path / "index.txt").write_text("day:mon\t0\nday:tue\t1\nurl:http://a\t2\n")
    text = "1 2:1 1:1\n0 0:1\n"
    assert contents(read(tmp_path, "a.fm", text, field_map=tmp_path / "index.txt"))["url"] == ["http://a", None]
    assert contents(read(tmp_path, "a.fm", text, field_map={0: "day", 1: "day", 2: "url"}))["day"] == ["1", "0"]


@pytest.mark.parametrize(
    "name, text, options, message",
    [
        ("a.libsvm", "1 1:1\n1 1:1 # no\n", {}, "line 2: '#' is not index:value"),
        ("a.libfm", "1 1:1\n\n1 1:0,5\n", {}, "line 3: '1:0,5'"),
        ("a.libffm", "1 1:1\n", {}, "line 1: '1:1' is not field:index:value"),
        ("a.libfm", "1 7:1\n", {"field_map": {1: "a"}}, "line 1: '7:1' has an index that the field map lacks"),
        ("a.libfm", "1 " + "1:1 " * 100_001, {}, "line 1.*limit of 100,000"),
        ("a.txt", "1 1:1 2:1\n0 1:1 3:1\n", {}, "line 1.*Name the format"),
    ],
    ids=range(6),
)
def test_faults_name_their_line(tmp_path, name, text, options, message):
    with pytest.raises(ValueError, match=f"{name}, {message}"):
        read(tmp_path, name, text, **options)


def test_rows_that_do_not_fit_the_models_positions_are_refused(tmp_path):
    encoder = kc.FieldEncoder().fit(read(tmp_path, "a.libfm", "1 1:1 2:1\n0 3:1 4:1\n"))
    for text, message in {"1 1:1\n1 1:1 2:1\n": "from 1 to 2 entries", "1 1:1 2:0.5\n": "line 1.*value of 1"}.items():
        with pytest.raises(ValueError, match=message):
            encoder.transform(read(tmp_path, "b.libfm", text))


def test_the_second_number_of_the_fnn_authors_files_is_the_price(tmp_path):
    text = "1 55 3:1 9:1\n0 80 4:1 9:1\n"
    assert contents(read(tmp_path, "a.yzx.txt", text)) == {"label": [1, 0], "0": ["3", "4"], "1": ["9", "9"]}
    with pytest.raises(ValueError, match="line 1.*'55'.*price.*yzx"):
        read(tmp_path, "a.libfm", text)


def test_large_values_give_a_finite_model_and_a_warning(tmp_path):
    files = read(tmp_path, "a.ffm", "1 0:1:100000 1:2:90000\n0 0:3:5 1:2:70000\n" * 32)
    with pytest.warns(UserWarning, match="scale them"):
        model = kc.models.FM(kc.FieldEncoder().fit(files), 2)
        model.fit(files, epochs=3, verbose=0)
        assert np.isfinite(predict(model, files)).all()


def test_the_order_of_entries_in_uneven_rows_does_not_count(tmp_path):
    first, second = read(tmp_path, "a.fm", "1 1:1 2:3 5:1\n0 2:1\n"), read(tmp_path, "b.fm", "1 5:1 1:1 2:3\n0 2:1\n")
    assert kc.FieldEncoder().fit(first).fingerprint() == kc.FieldEncoder().fit(second).fingerprint()
    model = kc.models.FM(kc.FieldEncoder().fit(first), 2, stddev=0.5)
    assert_allclose(predict(model, first), predict(model, second), atol=1e-6)


def test_a_report_takes_any_label_above_zero_for_a_click(tmp_path):
    files = read(tmp_path, "a.libfm", "-1 0:1\n3 1:1\n1 1:1\n0 0:1\n")
    assert kc.report(files, [0.1, 0.8, 0.7, 0.2]).metrics["auc"] == 1


def test_a_report_reads_ratings_as_written_where_the_predictions_are_of_their_size(tmp_path):
    files = read(tmp_path, "a.libfm", "1 0:1\n3 1:1\n5 1:1\n")
    assert kc.report(files, [2.0, 3.0, 3.0]).metrics["mae"] == 1


def test_a_comparison_gives_another_library_the_labels_as_clicks(tmp_path):
    files = read(tmp_path, "a.libfm", "-2 0:1\n5 1:1\n0 0:1\n3 1:1\n" * 25)
    assert kc.compare(files, models={"linear": LogisticRegression()}).loc["linear", "auc"] == 1


def test_a_comparison_reads_ratings_as_written(tmp_path):
    files = read(tmp_path, "a.libfm", "-2 0:1\n5 1:1\n" * 50)
    table = kc.compare(files, models={"zero": DummyRegressor(strategy="constant", constant=0)}, task="regression")
    assert 2 < table.loc["zero", "rmse"] < 5
