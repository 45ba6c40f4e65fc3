import json
import os
import shutil
import sys

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose
from support import new_rows, predict, python, require

import keras_ctr as kc


def assert_clocks_and_vectors_agree(spark, export):
    """For a model of `toPandas`, which has the session's clocks, and for one of times with a zone."""
    zoned = pd.DataFrame({"time": pd.date_range("2024-05-01", periods=9, freq="7h", tz="UTC"), "v": None})
    frame = spark.createDataFrame(pa.Table.from_pandas(zoned).set_column(1, "v", pa.nulls(9, pa.list_(pa.float64()))))
    for table in (frame.toPandas(), zoned):
        encoder = kc.FieldEncoder().fit(table.assign(v=list(np.random.rand(9, 3))))
        model = kc.models.FNN(encoder, 2, (4,), stddev=1.0)
        model.export(export)
        scored = kc.spark.score(frame.coalesce(1), export).toPandas()
        assert_allclose(scored["probability"], predict(model, table)[:, 0], atol=1e-5)


def test_a_real_session_matches_predict_and_its_parquet_trains(mixed_fnn, tmp_path, monkeypatch):
    require(shutil.which("java"), "Spark needs Java, which is not installed")
    from pyspark.sql import SparkSession

    monkeypatch.setenv("PYSPARK_PYTHON", sys.executable)
    monkeypatch.setenv("SPARK_LOCAL_IP", "127.0.0.1")
    X = new_rows().rename(columns=str).assign(row=range(24), y=[0, 1] * 12, part=list("ab/") * 8)
    X["item"], X["7"] = X["item"].astype(float), X["7"].dt.tz_localize("UTC")
    mixed_fnn.export(tmp_path / "export")
    settings = {
        "spark.ui.enabled": "false",
        "spark.sql.caseSensitive": "true",
        "spark.sql.session.timeZone": "Asia/Kolkata",
    }
    with SparkSession.builder.master("local[1]").config(map=settings).getOrCreate() as spark:
        frame = spark.createDataFrame(pa.Table.from_pandas(X))
        scored = kc.spark.score(frame.repartition(2), tmp_path / "export").select("row", "probability").collect()
        as_in_pandas = X.assign(**{"7": X["7"].dt.tz_convert("Asia/Kolkata").dt.tz_localize(None)})
        assert_allclose([p for _, p in sorted(scored)], predict(mixed_fnn, as_in_pandas)[:, 0], atol=1e-5)
        with pytest.raises(ValueError, match="no column 'item'"):
            kc.spark.score(frame.drop("item"), tmp_path / "export")
        several = kc.models.ESMM(kc.FieldEncoder().fit(X[["item"]]), ["click", "buy"], 2, (), stddev=1.0)
        several.export(tmp_path / "several")
        scored = kc.spark.score(frame.select("row", "item").coalesce(1), tmp_path / "several").toArrow().sort_by("row")
        for name, expected in predict(several, X).items():
            assert_allclose(scored[f"prediction_{name}"], expected[:, 0], atol=1e-5)
        assert_clocks_and_vectors_agree(spark, tmp_path / "clocks")
        frame.write.partitionBy("part").parquet(str(tmp_path / "table"))

    files = kc.read(tmp_path / "table", label="y")
    order = files.column("row").to_numpy(int)
    assert pd.Series(files.column("part").tolist()).equals(X["part"][order].reset_index(drop=True))
    assert kc.FieldEncoder(ignore=["scores"]).fit(files).fields_[files.columns.index("7")].has_zone
    assert_allclose(predict(mixed_fnn, files), predict(mixed_fnn, X)[order], atol=1e-6)
    assert np.isfinite(kc.refresh.grow(mixed_fnn, files).fit(files, verbose=0).history["loss"]).all()


CLIENT = """
import json, sys
import keras_ctr as kc
from pyspark.sql import SparkSession
builder = SparkSession.builder.config("spark.ui.enabled", "false").config("spark.sql.ansi.enabled", "true")
spark = getattr(builder, sys.argv[2])("local[1]").getOrCreate()
def score(*prices):
    frame = spark.createDataFrame([(price,) for price in prices], "price string").coalesce(1)
    return [row.probability for row in kc.spark.score(frame, sys.argv[1]).collect()]
scores, message = score("0.25", "NA", None, " 0.75"), ""
try:
    score("1,5")
except Exception as error:
    message = str(error)
print("RESULT", json.dumps([scores, message]))
"""

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("way", ["master", "remote"], ids=["classic", "connect"])
def test_text_in_a_column_of_numbers_under_ansi_mode(way, tmp_path):
    require(shutil.which("java"), "Spark needs Java, which is not installed")
    model = kc.models.FNN(kc.FieldEncoder().fit({"price": [0.1, 0.5, 0.9, np.nan]}), 2, (4,), stddev=1.0)
    model.export(tmp_path / "export")
    local = {"PYSPARK_PYTHON": sys.executable, "SPARK_LOCAL_IP": "127.0.0.1", "no_proxy": "localhost,127.0.0.1"}
    done = python("-c", CLIENT, tmp_path / "export", way, env=os.environ | local, cwd=tmp_path)
    scores, message = json.loads(done.stdout.partition("RESULT")[2].splitlines()[0])
    assert_allclose(scores, predict(model, {"price": [0.25, np.nan, np.nan, 0.75]})[:, 0], atol=1e-6)
    assert "'price' has a value that is no number: 1,5" in message
