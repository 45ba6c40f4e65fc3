"""CatBoost at its defaults with early stopping, told what a careful user would tell it.

It needs `pip install catboost`.
"""

import time

import pandas as pd

# Whole numbers are ids unless they are named here. Floats are quantities.
QUANTITIES = {
    *("age", "balance", "day", "campaign", "pdays", "previous", "DepTime", "Distance", "studage", "lectage"),
    *("Age", "Positive Feedback Count", "recency", "visits"),
}
TEXTS = {"Title", "Review Text"}
TIMES = {"click_time", "time"}
PATIENCE = 100


def prepared(X, all_quantities):
    columns = {}
    for name, column in X.items():
        if name in TIMES:
            times = pd.to_datetime(column, utc=True)
            days = (times - pd.Timestamp(0, tz="UTC")).dt.days
            columns |= {f"{name} day": days, f"{name} hour": times.dt.hour, f"{name} weekday": times.dt.day_of_week}
        elif column.dtype.kind == "f" or (column.dtype.kind == "i" and (all_quantities or name in QUANTITIES)):
            columns[name] = column
        else:
            columns[name] = column.astype(object).fillna("").map(str).astype(object)
    return pd.DataFrame(columns)


def catboost(name, task):
    """The test rows' probabilities, and the seconds of `fit`."""
    from catboost import CatBoostClassifier

    train, validation, test = ((prepared(X, name == "census"), y) for X, y in task)
    words = [column for column in train[0] if train[0][column].dtype == object]
    kinds = {"cat_features": [c for c in words if c not in TEXTS], "text_features": [c for c in words if c in TEXTS]}
    model = CatBoostClassifier(**kinds, early_stopping_rounds=PATIENCE, verbose=0, allow_writing_files=False)
    start = time.perf_counter()
    model.fit(*train, eval_set=validation)
    seconds = time.perf_counter() - start
    return model.predict_proba(test[0])[:, 1], seconds
