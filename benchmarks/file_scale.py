"""Time and peak memory from 1 to 10 million Criteo-shaped rows on disk, and encoding beside `OrdinalEncoder`.

Usage: file_scale.py. It needs 8 GB in the temporary folder, and an idle machine.
"""

import json
import resource
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
from speed import measure
from workload import BATCH, HIDDEN, NAMES, SIZES, K, draw

MILLION = 1_000_000


def table(rows, seed):
    """13 counts and 26 hexadecimal ids. Its first rows hold every value, so that all sizes have one vocabulary."""
    ids, y = draw(SIZES, rows, seed)
    if not seed:
        ids[: SIZES.max()] = np.arange(SIZES.max())[:, None] % SIZES
    words = pa.array([f"{number * 2654435761 % 2**32:08x}" for number in range(SIZES.max())])
    columns = {
        name: column if n < 13 else words.take(column)
        for n, (name, column) in enumerate(zip(NAMES, ids.T.copy(), strict=True))
    }
    return pa.table({"y": y.astype(int)} | columns)


def timed(function):
    start = time.perf_counter()
    result = function()
    return result, time.perf_counter() - start


def epoch_seconds(model, *data):
    model.fit(*data, batch_size=BATCH, steps_per_epoch=2, verbose=0)  # compiles
    return timed(lambda: model.fit(*data, batch_size=BATCH, verbose=0))[1]


def from_files(pattern):
    import keras_ctr as kc
    from keras_ctr.engine.encoding import encode

    files = kc.read(pattern, label="y", progress=False)
    encoder, first_pass = timed(lambda: kc.FieldEncoder(min_count=1).fit(files))
    model = kc.models.FNN(encoder, K, HIDDEN)
    encoding = timed(lambda: encode(encoder, files, task=model.task))[1]
    epoch = epoch_seconds(model, files)
    result = {
        "table_rows": sum(field.size for field in encoder.fields_),
        "parse_and_count_s": first_pass,
        "encode_s": encoding,
    }
    result |= {"epoch_s": epoch, "peak_gb": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9}
    if len(files) > MILLION:
        return result
    arrays = encode(encoder, files, task=model.task).sample(len(files))
    labels = arrays.pop("label")
    return result | {"share_of_in_memory_speed": epoch_seconds(model, arrays, labels) / epoch}


def encoding():
    from sklearn.preprocessing import OrdinalEncoder

    import keras_ctr as kc

    frame = table(MILLION, 0).to_pandas().drop(columns="y")
    encoders = {
        "ours": kc.FieldEncoder(),
        "OrdinalEncoder": OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=-1),
    }
    return {
        name: {
            "fit_s": timed(lambda e=encoder: e.fit(frame))[1],
            "transform_s": timed(lambda e=encoder: e.transform(frame))[1],
        }
        for name, encoder in encoders.items()
    }


def write(folder):
    for part in range(10):
        pyarrow.csv.write_csv(
            table(MILLION, part), Path(folder, f"{part}.csv"), pyarrow.csv.WriteOptions(quoting_style="none")
        )


if __name__ == "__main__":
    if sys.argv[1:]:  # each step runs in a process of its own, for its peak memory
        print("RESULT", json.dumps(globals()[sys.argv[1]](*sys.argv[2:])))
    else:
        with tempfile.TemporaryDirectory() as scratch:
            measure(sys.executable, "file_scale.py", "write", scratch)
            sizes = {"1M": "0.csv", "10M": "*.csv"}
            results = {
                size: measure(sys.executable, "file_scale.py", "from_files", Path(scratch, p))
                for size, p in sizes.items()
            }
        for result in (results, measure(sys.executable, "file_scale.py", "encoding")):
            print(pd.DataFrame(result).T.round(2).to_string(), end="\n\n")
