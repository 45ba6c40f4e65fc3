import shutil
import sys

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose
from support import new_rows, predict, require

import keras_ctr as kc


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
        assert_allclose([p for _, p in sorted(scored)], predict(mixed_fnn, X)[:, 0], atol=1e-5)
        with pytest.raises(ValueError, match="no column 'item'"):
            kc.spark.score(frame.drop("item"), tmp_path / "export")
        frame.write.partitionBy("part").parquet(str(tmp_path / "table"))

    files = kc.read(tmp_path / "table", label="y")
    order = files.column("row").to_numpy(int)
    assert pd.Series(files.column("part").tolist()).equals(X["part"][order].reset_index(drop=True))
    assert_allclose(predict(mixed_fnn, files), predict(mixed_fnn, X)[order], atol=1e-6)
    assert np.isfinite(kc.refresh.grow(mixed_fnn, files).fit(files, verbose=0).history["loss"]).all()
