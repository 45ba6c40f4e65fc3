"""The ONNX file as other programs use it."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from support import assert_agree, encoded_by_onnx, predict, python, request, require

import keras_ctr as kc
from keras_ctr.serving.onnx.raw import encoder_model
from keras_ctr.serving.onnx.reader import OnnxReader

WORDS = ["Red", "shoes", "été", "中文", "🙂", "hat"]
KINDS = {"title": kc.fields.Text(), "tags": kc.fields.MultiValued(separator="|"), "seen": kc.fields.Sequence("item")}

NODE = """
const ort = require("onnxruntime-node"), [file, request] = process.argv.slice(1);
const inputs = Object.entries(JSON.parse(request)).map(([name, [type, values, shape]]) =>
    [name, new ort.Tensor(type, values, shape)]);
ort.InferenceSession.create(file)
    .then(session => session.run(Object.fromEntries(inputs)))
    .then(outputs => console.log(JSON.stringify(Array.from(outputs.probability.data))));
"""
PEAK = """
import json, re, sys, numpy, onnxruntime
peak = lambda: int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
session, columns = onnxruntime.InferenceSession(sys.argv[1]), json.load(open(sys.argv[2]))
before = peak()
session.run(None, {name: numpy.array(values, object) for name, values in columns.items()})
print(peak() - before)
"""


def table(rows):
    rng = np.random.default_rng(0)
    lists = [rng.choice(WORDS, rng.integers(5)).tolist() for _ in range(rows)]
    texts = {"title": list(map(" ".join, lists)), "tags": list(map("|".join, lists)), "seen": list(map(str, lists))}
    return pd.DataFrame(texts | {"item": rng.choice(WORDS, rows), "price": rng.random(rows)})


def test_cells_of_every_length_are_cut_as_in_python():
    encoder, frame = kc.FieldEncoder(KINDS).fit(table(200)), table(8)
    for row, length in ((1, 700), (4, 9000), (6, 400)):
        items = np.random.default_rng(row).choice([*WORDS, ""], length).tolist()
        frame.loc[row, ["title", "tags", "seen"]] = [" ".join(items), "|".join(items), str(items)]
    assert_agree(encoder, frame)
    assert sorted(array.shape[1] for array in encoded_by_onnx(encoder, frame).values())[-1] <= 2 * 256


def test_a_padded_history_is_cut_before_the_network():
    encoder = kc.FieldEncoder({"seen": kc.fields.Sequence("item", max_length=5)}).fit({"item": [1], "seen": [[1, 2]]})
    frame = pd.DataFrame({"item": [1, 2], "seen": [[1, 2] * 500, []]})
    assert encoded_by_onnx(encoder, frame)["bag_1_ids"].shape == (2, 5)
    assert_agree(encoder, frame)


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="it reads the peak memory from /proc")
def test_one_long_cell_takes_little_more_memory_than_a_batch(tmp_path):
    frame = table(500).drop(columns="price")
    model = encoder_model(OnnxReader(kc.FieldEncoder(KINDS).fit(frame)))
    (tmp_path / "a.onnx").write_bytes(model.SerializeToString())
    frame.loc[0, ["title", "tags", "seen"]] = ["Red a " * 70_000, "a|" * 99_999, str([7] * 100_000)]
    frame.loc[1, "title"] = "A" * 400_000
    (tmp_path / "request.json").write_text(json.dumps(frame.to_dict("list")))
    assert int(python("-c", PEAK, tmp_path / "a.onnx", tmp_path / "request.json").stdout) < 150_000  # kB


@pytest.mark.slow
def test_node_gives_pythons_scores(tmp_path):
    modules = Path(sys.prefix, "node", "node_modules")
    require(shutil.which("node") and modules.is_dir(), "needs Node, for which `make test` installs ONNX Runtime")
    frame = table(60).assign(cost=["$1,200.50", "\\N", "12.75"] * 20)
    model = kc.models.FNN(kc.FieldEncoder(KINDS).fit(frame), 4, (8,), stddev=1.0)
    model.export(tmp_path / "a.onnx", format="onnx", raw=True)
    signature = json.loads((tmp_path / "a.signature.json").read_text(encoding="utf-8"))["inputs"]
    columns = request(frame, signature)
    inputs = {
        spec["input"]: [spec["dtype"], columns[name], np.shape(columns[name])] for name, spec in signature.items()
    }
    command = ["node", "-e", NODE, tmp_path / "a.onnx", json.dumps(inputs)]
    done = subprocess.run(command, env=os.environ | {"NODE_PATH": str(modules)}, capture_output=True, check=True)
    assert_allclose(json.loads(done.stdout), predict(model, frame)[:, 0], atol=1e-5)
