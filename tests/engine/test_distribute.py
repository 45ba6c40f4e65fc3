import json

import numpy as np
import pytest
from cluster import finish
from numpy.testing import assert_allclose, assert_array_equal
from support import ROOT, predict, served

import keras_ctr as kc

pytestmark = pytest.mark.slow

WORKER = ROOT / "tests" / "engine" / "worker.py"


def test_two_workers_and_two_devices_train_as_one_process_does(tmp_path):
    finish([WORKER, "single", tmp_path / "single"])
    finish([WORKER, "mirrored", tmp_path / "mirrored"])
    finish([WORKER, "cluster", tmp_path / "chief"], [WORKER, "cluster", tmp_path / "other"])
    single, *distributed = (json.loads((tmp_path / name).read_text()) for name in ("single", "mirrored", "chief"))
    assert_array_equal(np.load(tmp_path / "chief.npy"), np.load(tmp_path / "other.npy"))
    for facts in distributed:
        assert facts["copies_equal"] and facts["val_auc"] == pytest.approx(facts["auc"], abs=1e-3)
        assert facts["fm_auc"] == pytest.approx(single["fm_auc"], abs=0.003)
        assert facts["auc"] == pytest.approx(single["auc"], abs=0.003)
        assert facts["spend_r2"] > 0.8
        assert facts["steps"] == single["steps"] == 8
        small, large = facts["reduced_bytes"]
        assert 0 < large < 1.2 * small < 256 * 5 * 6 * 4

    X = kc.datasets.make_clicks(20)[0]
    for name in ("mirrored", "chief"):
        assert_allclose(
            served(tmp_path / f"{name}.export", X), predict(kc.load_model(tmp_path / f"{name}.keras"), X), atol=1e-5
        )
