import gc

import keras
import pytest
import tasks
from support import BACKEND, kinds, mixed_table, require

import keras_ctr as kc
from keras_ctr.backend import step

if BACKEND == "torch":
    import backends.on_torch  # noqa: F401


def pytest_collection_modifyitems(items):
    items[:] = [item for item in items if BACKEND == "tensorflow" or not item.get_closest_marker("tensorflow")]


def pytest_collection_finish():
    """Tracing makes many small objects, and each full collection of garbage would walk through all of TensorFlow."""
    gc.freeze()
    gc.set_threshold(50_000)


@pytest.fixture(scope="session")
def data():
    require(tasks.DATA.is_dir(), f"the real data is not at {tasks.DATA}: set KERAS_CTR_DATA")
    return tasks.DATA


@pytest.fixture
def xla(monkeypatch):
    """A small table then runs the code that a large one does."""
    if BACKEND == "tensorflow":
        monkeypatch.setattr(step, "is_worth_compiling", lambda table, fields: True)


@pytest.fixture(params=["graph", "xla"] if BACKEND == "tensorflow" else [BACKEND])
def either_way(request):
    if request.param == "xla":
        request.getfixturevalue("xla")


@pytest.fixture(scope="session")
def clicks():
    return kc.datasets.make_clicks(6000, click_rate=0.3)[:2]


@pytest.fixture(scope="session")
def mixed_fm():
    """An FM trained on every kind of field. Tests must leave it as it is."""
    keras.utils.set_random_seed(0)
    X, y = mixed_table()
    fm = kc.models.FM(kc.FieldEncoder(kinds()).fit(X), 4, stddev=0.3)
    fm.fit(X, y, batch_size=128, epochs=3, verbose=0)
    return fm


@pytest.fixture(scope="session")
def mixed_fnn(mixed_fm):
    keras.utils.set_random_seed(0)
    fnn = kc.models.FNN(mixed_fm.encoder, 4, (8,))
    fnn.fit(*mixed_table(), batch_size=128, epochs=2, verbose=0, callbacks=[kc.callbacks.FMWeightTransfer(mixed_fm)])
    return fnn
