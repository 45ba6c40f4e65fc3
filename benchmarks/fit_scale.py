"""The time and the peak memory of a default fit on a small table, on wide ones and on long ones.

Usage: fit_scale.py small, fit_scale.py wide [COLUMNS …], or fit_scale.py long [COPIES …]. Each fit has a process of
its own.
"""

import multiprocessing
import resource
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
import tasks

import keras_ctr as kc


def measured(*data, **options):
    start = time.perf_counter()
    kc.CTRClassifier(random_state=0, **options).fit(*data)
    seconds = time.perf_counter() - start
    return f"{seconds:.1f} s, {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6:.2f} GB"


def small():
    """The README's first example."""
    return measured(*kc.datasets.make_clicks(5000)[:2])


def wide(columns, rows=2000):
    """One epoch on whole numbers and floats, in turns."""
    rng = np.random.default_rng(0)
    X = pd.DataFrame({f"c{n}": rng.normal(size=rows) if n % 2 else rng.integers(50, size=rows) for n in range(columns)})
    return measured(X, X["c1"] + rng.normal(size=rows) > 0, max_epochs=1)


def from_parquet(folder):
    return measured(kc.read(folder, label="label"))


def write_log(folder, copies):
    """The past of globo_sessions, so many times over. Each copy has later times and users of its own."""
    (X, y), _ = tasks.log("globo_sessions")
    span, users = X["time"].max() - X["time"].min() + pd.Timedelta("1s"), X["user_id"].max() + 1
    for n in range(copies):
        part = X.assign(time=X["time"] + n * span, user_id=X["user_id"] + n * users, label=y)
        part.to_parquet(Path(folder, f"{n:03}.parquet"), index=False)


def alone(function, *arguments):
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        return pool.apply(function, arguments)


if __name__ == "__main__":
    sizes = [int(word) for word in sys.argv[2:]]
    if sys.argv[1] == "small":
        print(alone(small))
    elif sys.argv[1] == "wide":
        for columns in sizes or (100, 1000):
            print(f"{columns} columns:", alone(wide, columns), flush=True)
    else:
        for copies in sizes or (1, 10):
            with tempfile.TemporaryDirectory() as folder:
                alone(write_log, folder, copies)
                print(f"{copies} times the rows:", alone(from_parquet, folder), flush=True)
