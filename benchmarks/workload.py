"""The speed workload: 39 Criteo-shaped fields of long-tailed ids. It needs NumPy alone, so that peers can import it."""

import numpy as np

SIZES = np.array(
    [60, 110, 130, 50, 220, 150, 100, 80, 100, 10, 30, 60, 80, 1460, 560, 200000, 180000, 300, 20, 12000]
    + [630, 4, 55000, 5200, 200000, 3200, 27, 12000, 190000, 11, 4700, 2000, 4, 200000, 18, 16, 60000, 90, 45000]
)
VOCABULARIES = {"1.2M": SIZES, "11M": np.where(SIZES > 40_000, 10 * SIZES, SIZES)}
NAMES = [f"f{index}" for index in range(len(SIZES))]
K, BATCH, HIDDEN = 10, 4096, (200, 300, 100)


def draw(sizes, rows, seed=0):
    """Ids `(rows, 39)` and clicks."""
    rng = np.random.default_rng(seed)
    ids = np.stack([(size ** rng.random(rows)).astype(np.int32) - 1 for size in sizes], axis=1)
    return ids, (rng.random(rows) < 0.25).astype(np.float32)


def full_encoder(sizes):
    """An encoder with a row for every id."""
    import pandas as pd

    import keras_ctr as kc

    every_id = np.arange(max(sizes), dtype=np.int32)
    columns = {name: pd.Categorical.from_codes(every_id % size, range(size)) for name, size in zip(NAMES, sizes)}
    return kc.FieldEncoder(min_count=1).fit(pd.DataFrame(columns, copy=False))
