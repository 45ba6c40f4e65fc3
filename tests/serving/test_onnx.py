import json

import numpy as np
import onnxruntime
import pandas as pd
from numpy.testing import assert_allclose
from support import predict

import keras_ctr as kc


def test_the_schema_is_enough_to_score_raw_values(tmp_path):
    """Follows docs/deployment.md. Every architecture is checked on ready ids in test_zoo.py."""
    X = pd.DataFrame({"ad": list("abca") * 25, "price": np.random.rand(100), "tags": [["x"], ["x", "y"]] * 50})
    model = kc.models.DeepFM(kc.FieldEncoder().fit(X), 4, (8,), stddev=1.0)
    model.export(tmp_path / "model.onnx", format="onnx")
    ad, price, tags = json.loads((tmp_path / "model.schema.json").read_text())["fields"]

    def id_of(field, value):
        return field["first_token_id"] + field["tokens"].index(value) if value in field["tokens"] else 0

    session = onnxruntime.InferenceSession(tmp_path / "model.onnx")
    for row in ({"ad": "c", "price": 0.3, "tags": ["y", "x"]}, {"ad": "new", "price": 7.0, "tags": ["new"]}):
        inputs = {
            ad["input"]: np.int32([[id_of(ad, row["ad"])]]),
            price["input"]: np.float32([[np.interp(row["price"], price["grid"], price["positions"])]]),
            tags["input"]: np.int32([[id_of(tags, tag) for tag in row["tags"]]]),
            tags["weights_input"]: np.full((1, len(row["tags"])), 1 / len(row["tags"]), np.float32),
        }
        assert_allclose(session.run(["probability"], inputs)[0], predict(model, [row]), atol=1e-5)
