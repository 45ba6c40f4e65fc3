import functools
import hashlib
import http.server
import threading
import zipfile

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from keras_ctr import datasets

FILES = {
    "ml-100k": {
        "u.data": "1\t1\t5\t99\n",
        "u.user": "1|24|M|cook|01234\n",
        "u.genre": "War|0\n",
        "u.item": "1|Été (1995)|||x|1\n",
    },
    "ml-1m": {
        "ratings.dat": "1::1::5::99\n",
        "users.dat": "1::M::24::3::01234\n",
        "movies.dat": "1::Été (1995)::War\n",
    },
}


@pytest.fixture
def server(tmp_path, monkeypatch):
    """Serves tiny archives in MovieLens's form on loopback."""
    for name, files in FILES.items():
        with zipfile.ZipFile(tmp_path / f"{name}.zip", "w") as archive:
            for file, text in files.items():
                archive.writestr(f"{name}/{file}", text.encode("latin-1"))
        monkeypatch.setitem(datasets._MD5, name, hashlib.md5((tmp_path / f"{name}.zip").read_bytes()).hexdigest())
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as running:
        threading.Thread(target=running.serve_forever, daemon=True).start()
        monkeypatch.setattr(datasets, "_GROUPLENS", f"http://127.0.0.1:{running.server_port}")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
        monkeypatch.delenv("KERAS_CTR_DATA", raising=False)
        yield tmp_path
        running.shutdown()


@pytest.mark.parametrize("size", ["100k", "1m"])
def test_a_download_is_read_and_then_cached(server, size):
    first = datasets.load_movielens(size)
    assert first.loc[0, ["rating", "zip", "title", "year", "genres"]].tolist() == [
        5,
        "01234",
        "Été (1995)",
        "1995",
        ["War"],
    ]
    (server / f"ml-{size}.zip").unlink()
    assert datasets.load_movielens(size).equals(first)


def test_a_wrong_checksum_caches_nothing(server):
    (server / "ml-100k.zip").write_bytes(b"something else")
    with pytest.raises(ValueError, match="checksum"):
        datasets.load_movielens("100k")
    assert not list((server / "cache" / "keras_ctr").iterdir())


def test_the_data_folder_comes_first(server, data, monkeypatch):
    monkeypatch.setenv("KERAS_CTR_DATA", str(data))
    assert len(datasets.load_movielens("100k")) == 100_000 and not (server / "cache").exists()


def test_simulated_clicks_follow_their_probabilities_and_their_seed():
    X, y, p = datasets.make_clicks(50_000, click_rate=0.1, seed=3)
    assert y.mean() == pytest.approx(0.1, rel=0.05) and roc_auc_score(y, p) > 0.75
    assert X["item"].value_counts().iloc[:8].sum() > 0.2 * len(X)
    assert np.array_equal(datasets.make_clicks(50_000, 0.1, 3)[1], y)
    assert not np.array_equal(datasets.make_clicks(50_000, 0.1, 4)[1], y)
