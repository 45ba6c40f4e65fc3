"""Data to try the models on: MovieLens, and a simulated click log."""

import hashlib
import itertools
import os
import shutil
import urllib.request
import zipfile
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import scipy.optimize
import scipy.special

from keras_ctr._system import atomic

__all__ = ["load_movielens", "make_clicks"]

_GROUPLENS = "https://files.grouplens.org/datasets/movielens"
_MD5 = {"ml-100k": "0e33842e24a9c977be4e0107933c0723", "ml-1m": "c4d9eecfca2ab87c1945afe126590906"}
_RATINGS = ["user", "item", "rating", "timestamp"]


def load_movielens(size: str = "100k", folder: str | os.PathLike[str] | None = None) -> pd.DataFrame:
    """Returns MovieLens's ratings in file order, each joined to its user and its film.

    The columns are user, item, rating, timestamp, gender, age, occupation, zip, title, year (as text) and genres
    (lists). The data belongs to GroupLens (Harper and Konstan, 2015); its README gives the terms of use.

    Args:
        size: "100k" or "1m".
        folder: Where to look first for `ml-100k/` or `ml-1m/`; by default `KERAS_CTR_DATA`. Next comes the cache,
            `keras_ctr/` in `XDG_CACHE_HOME` or `~/.cache`, and only then a download from GroupLens into that cache.
    """
    name = f"ml-{size}".lower()
    if name not in _MD5:
        raise ValueError(f"`size` must be '100k' or '1m'. Received: size={size!r}")
    cached = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "keras_ctr", name)
    folder = folder or os.environ.get("KERAS_CTR_DATA")
    found = Path(folder, name) if folder and Path(folder, name).is_dir() else cached
    if not found.is_dir():
        _download(name, cached)
    ratings, users, films = _read_100k(found) if name == "ml-100k" else _read_1m(found)
    films.insert(2, "year", films["title"].str.extract(r"\((\d{4})\)[^\d]*$", expand=False))
    users = users[["user", "gender", "age", "occupation", "zip"]]
    return ratings.merge(users, on="user", how="left").merge(films, on="item", how="left")


def _download(name: str, target: Path) -> None:
    url = f"{_GROUPLENS}/{name}.zip"
    with atomic.replacing(target) as draft:
        archive = draft.with_name("download.zip")
        try:
            with urllib.request.urlopen(url, timeout=60) as response, archive.open("wb") as file:
                shutil.copyfileobj(response, file)
        except OSError as error:
            raise OSError(f"Could not download {url} ({error}). Unpack it into KERAS_CTR_DATA instead.") from error
        digest = hashlib.md5(archive.read_bytes(), usedforsecurity=False).hexdigest()
        if digest != _MD5[name]:
            raise ValueError(f"The download of {url} has the checksum {digest}, not {_MD5[name]}.")
        with zipfile.ZipFile(archive) as files:
            files.extractall(draft.parent)


def _read(path: Path, separator: str, names: list[Any], **options: Any) -> pd.DataFrame:
    return pd.read_csv(path, sep=separator, names=names, encoding="latin-1", dtype={"zip": str}, **options)


def _read_100k(folder: Path) -> tuple[pd.DataFrame, ...]:
    genres = _read(folder / "u.genre", "|", ["genre", "number"])["genre"].tolist()
    films = _read(folder / "u.item", "|", ["item", "title", "release", "video", "url", *genres])
    films["genres"] = [list(itertools.compress(genres, flags)) for flags in films[genres].to_numpy()]
    users = _read(folder / "u.user", "|", ["user", "age", "gender", "occupation", "zip"])
    return _read(folder / "u.data", "\t", _RATINGS), users, films[["item", "title", "genres"]]


def _read_1m(folder: Path) -> tuple[pd.DataFrame, ...]:
    if (rebuilt := folder / "ratings-rebuilt.csv.gz").exists():  # a copy with `time_rank` in place of `timestamp`
        ratings = pd.read_csv(rebuilt).rename(columns={"user_id": "user", "movie_id": "item"})
    else:
        ratings = _read(folder / "ratings.dat", "::", _RATINGS, engine="python")
    films = _read(folder / "movies.dat", "::", ["item", "title", "genres"], engine="python")
    films["genres"] = films["genres"].str.split("|")
    users = _read(folder / "users.dat", "::", ["user", "gender", "age", "occupation", "zip"], engine="python")
    return ratings, users, films


_FIELD_SIZES = {"user": 2000, "item": 800, "site": 60, "device": 5, "slot": 4}
_INTERACTIONS = [("user", "item"), ("item", "site"), ("user", "device"), ("site", "device", "slot")]


def make_clicks(
    rows: int = 100_000, click_rate: float = 0.2, seed: int = 0
) -> tuple[pd.DataFrame, np.ndarray, np.ndarray]:
    """Simulates a click log. Returns the table, the clicks (0 or 1), and the true probabilities.

    The columns user, item, site, device and slot hold text ids with a long tail. The logit is the sum of an effect
    for each value, for three pairs of columns and for one triple. `seed` fixes those effects, and the rows.

    Example:
        >>> X, y, p = make_clicks(1000, click_rate=0.1)
        >>> X.shape, round(float(p.mean()), 3)
        ((1000, 5), 0.1)
    """
    if rows < 1 or not 0 < click_rate < 1:
        raise ValueError(f"Expected rows >= 1 and 0 < click_rate < 1. Received: rows={rows}, click_rate={click_rate}")
    effects, traffic = np.random.default_rng(seed).spawn(2)
    ids = {}
    for name, size in _FIELD_SIZES.items():
        popularity = 1 / np.arange(3, size + 3)
        ids[name] = traffic.choice(size, rows, p=popularity / popularity.sum())
    traits = {name: effects.standard_normal((size, 3))[ids[name]] for name, size in _FIELD_SIZES.items()}
    logit = sum(effects.normal(0, 0.35, size)[ids[name]] for name, size in _FIELD_SIZES.items())
    for names in _INTERACTIONS:
        logit = logit + 0.4 * np.prod([traits[name] for name in names], axis=0).sum(axis=1)
    bias = scipy.optimize.brentq(lambda bias: scipy.special.expit(logit + bias).mean() - click_rate, -60, 60)
    probabilities = scipy.special.expit(logit + bias)
    table = pd.DataFrame({name: np.char.add(f"{name}_", column.astype(str)) for name, column in ids.items()})
    return table, (traffic.random(rows) < probabilities).astype(int), probabilities
