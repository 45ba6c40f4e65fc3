import importlib
import operator

import keras
import pytest

import keras_ctr as kc
from keras_ctr._system import compat


@pytest.mark.parametrize("module, name", [(module, name) for module, names in compat.HOOKS.items() for name in names])
def test_a_hook_that_is_gone_is_named(module, name, monkeypatch):
    path, _, attribute = name.rpartition(".")
    owner = importlib.import_module(module)
    owner = operator.attrgetter(path)(owner) if path else owner
    for holder in getattr(owner, "__mro__", [owner]):
        if attribute in vars(holder):
            monkeypatch.delattr(holder, attribute)
    with pytest.raises(ImportError, match=attribute):
        compat.check()


@pytest.mark.parametrize("metric, higher_is_better", [(kc.metrics.AUC, True), (kc.metrics.NormalizedEntropy, False)])
def test_early_stopping_knows_which_way_a_metric_improves(metric, higher_is_better, clicks):
    X, y = (part[:256] for part in clicks)
    model = kc.models.LR(kc.FieldEncoder().fit(X))
    model.compile(metrics=[metric()])
    stop = keras.callbacks.EarlyStopping(metric().name, patience=9)
    values = model.fit(X, y, epochs=3, verbose=0, callbacks=[stop]).history[metric().name]
    assert stop.best == (max if higher_is_better else min)(values) != values[0]
