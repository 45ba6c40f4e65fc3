"""CatBoost and LightGBM at their defaults with early stopping, told what a careful user would tell them.

They need `pip install catboost lightgbm`.
"""

import functools
import time

import pandas as pd

# Whole numbers are ids unless they are named here. Floats are quantities.
QUANTITIES = {
    *("age", "balance", "day", "campaign", "pdays", "previous", "DepTime", "Distance", "studage", "lectage"),
    *("Age", "Positive Feedback Count", "recency", "visits"),
    *("articles_shown", "position", "amount", "asset", "sales_price", "register_days", "video_duration"),
    *("follow_user_num", "fans_user_num", "friend_user_num", "server_width", "server_height", "lead_time"),
    *("stays_in_weekend_nights", "stays_in_week_nights", "adults", "children", "babies", "days_in_waiting_list"),
    *("previous_cancellations", "previous_bookings_not_canceled", "total_of_special_requests"),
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
            columns[name] = column.astype(float)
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


def on_log(library, X, y, later):
    """The probabilities of the `later` rows. The trees stop on the latest tenth of the past, then train on all."""
    both = prepared(pd.concat([X, later]), False)
    words = [column for column in both if both[column].dtype == object]
    both, cut = both.astype(dict.fromkeys(words, "category")), int(0.9 * len(X))
    X, later = both[: len(X)], both[len(X) :]
    if library == "catboost":
        from catboost import CatBoostClassifier

        make = functools.partial(CatBoostClassifier, cat_features=words, verbose=0, allow_writing_files=False)
        first = make(early_stopping_rounds=50).fit(X[:cut], y[:cut], eval_set=(X[cut:], y[cut:]))
        model = make(iterations=first.tree_count_, learning_rate=first.learning_rate_)
    else:
        from lightgbm import LGBMClassifier

        first = LGBMClassifier(n_estimators=1000, early_stopping_round=30, verbose=-1)
        first.fit(X[:cut], y[:cut], eval_X=X[cut:], eval_y=y[cut:])
        model = LGBMClassifier(n_estimators=first.best_iteration_, verbose=-1)
    return model.fit(X, y).predict_proba(later)[:, 1]
