"""Simulated tables of shapes that the real tasks lack. Those of the accuracy tasks are `(X, y)`."""

import numpy as np
import pandas as pd


def sensors(rows=12_000):
    """Only numbers, half of them noise, with steps and products."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=(rows, 14))
    logit = 1.5 * (x[:, 0] > 0.6) * x[:, 1] + x[:, 2] * x[:, 3] + np.sin(3 * x[:, 4]) - 2 * (np.abs(x[:, 5]) < 0.3)
    X = pd.DataFrame(np.exp(x), columns=[f"x{n}" for n in range(14)])
    return X, pd.Series(rng.logistic(size=rows) < logit + 0.5 * x[:, 6]).astype(int)


def shop(rows=40_000):
    """Purchases that hang on the date: a drifting level, single days of sales, and a rhythm by hour and channel."""
    rng = np.random.default_rng(0)
    day, hour, channel = rng.integers(400, size=rows), rng.integers(24, size=rows), rng.integers(6, size=rows)
    visits, product = rng.geometric(0.15, rows), (2000 ** rng.random(rows)).astype(int)
    days = np.cumsum(rng.normal(0, 0.08, 400)) + 1.5 * (rng.random(400) < 0.06)
    logit = days[day] + 0.6 * np.sin(hour / 3.8 + channel) + 0.4 * np.log(visits) + rng.normal(0, 0.6, 2000)[product]
    times = pd.Timestamp("2023-01-01") + pd.to_timedelta(day * 24 + hour, "h")
    X = pd.DataFrame({"time": times.astype(str), "channel": channel, "visits": visits})
    X["product"] = rng.permutation(2000)[product]
    return X, pd.Series(rng.logistic(size=rows) < logit - logit.mean() - 1.5).astype(int)


def funnel(rows=60_000):
    """Rows, their clicks and purchases, and the true conversion rates. Taste drives both steps, though not alike."""
    rng = np.random.default_rng(0)
    user, item = rng.integers(1500, size=rows), rng.integers(200, size=rows)
    taste, value = rng.normal(size=1500)[user] + rng.normal(size=200)[item], rng.normal(size=200)[item]
    conversion = 1 / (1 + np.exp(2 - 0.7 * taste - 0.7 * value))
    click = rng.logistic(size=rows) < taste - 2.5
    Y = pd.DataFrame({"click": click, "buy": click & (rng.random(rows) < conversion)}).astype(int)
    return pd.DataFrame({"user": user, "item": item}).astype(str), Y, conversion


def purchases(users=2000, items=500, shelf_size=20, seed=0):
    """Events, and the items' shelves. Users keep to one shelf, and tend to move on to the next items on it."""
    rng = np.random.default_rng(seed)
    user = np.repeat(np.arange(users), 4 + rng.geometric(0.2, users))
    shelves = items // shelf_size
    home = (shelves ** rng.random(users) * rng.uniform(0.5, 1, users)).astype(int)
    shelf = np.where(rng.random(len(user)) < 0.85, home[user], rng.integers(shelves, size=len(user)))
    item = shelf * shelf_size + np.cumsum(rng.geometric(0.5, len(user))) % shelf_size
    events = pd.DataFrame({"user": user, "item": item}).drop_duplicates()
    events["time"] = pd.Timestamp("2024-01-01") + pd.to_timedelta(events.groupby("user").cumcount(), "D")
    table = pd.DataFrame({"item": range(items), "shelf": np.arange(items) // shelf_size})
    return tuple(_with_text_ids(frame).reset_index(drop=True) for frame in (events, table))


def campaigns(days, rows=5000, seed=0):
    """So many rows a day. Eight campaigns start each day and run for 3 to 12, and a tenth of the users come anew."""
    rng = np.random.default_rng(seed)
    starts = np.repeat(np.arange(-12, days), 8)
    ends, budgets = starts + rng.integers(3, 13, len(starts)), rng.lognormal(0, 0.7, len(starts))
    appeals, tastes = rng.normal(size=(len(starts), 2)), rng.normal(size=(1000 + 100 * days, 2))
    parts = []
    for day in range(days):
        shares = budgets * ((starts <= day) & (day < ends))
        campaign = rng.choice(len(starts), rows, p=shares / shares.sum())
        user, site = 100 * day + rng.integers(1000, size=rows), rng.integers(12, size=rows)
        price = rng.lognormal(1, 0.6, rows).round(2)
        logit = 0.7 * appeals[campaign, 0] + 0.4 * tastes[user, 0] + 0.5 * appeals[campaign, 1] * np.sin(site)
        logit += 0.3 * np.cos(site) - 0.7 * np.log(price) - 1
        ids = _with_text_ids(pd.DataFrame({"campaign": campaign, "user": user, "site": site}))
        times = pd.Timestamp("2025-01-01") + pd.to_timedelta(day + np.sort(rng.random(rows)), "D").floor("s")
        parts.append(ids.assign(time=times, price=price, clicked=(rng.logistic(size=rows) < logit).astype(int)))
    log = pd.concat(parts, ignore_index=True)
    return log.drop(columns="clicked"), log["clicked"]


def _with_text_ids(frame):
    return frame.assign(**{name: name + "_" + frame[name].astype(str) for name in frame if name != "time"})
