import itertools
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, logit
from support import mixed_table, new_rows, predict

import keras_ctr as kc
from keras_ctr.fields.whole import IdAndNumber
from keras_ctr.reporting import plots


@pytest.mark.slow
def test_importance_and_pairs_find_what_was_planted():
    X = pd.DataFrame(np.random.randint(4, size=(12_288, 3)), columns=["noise", "a", "b"])
    X["price"], X["tags"] = np.random.rand(len(X)), [[tag] for tag in np.random.randint(2, size=len(X))]
    y = np.random.logistic(size=len(X)) < 8 * (X["price"] - 0.5) + 2 * ((X["a"] + X["b"]) % 2) + X["tags"].str[0]
    model = kc.models.FM(kc.FieldEncoder().fit(X), 4)
    model.fit(X[:8192], y[:8192], epochs=10, verbose=0)
    importance = kc.explain.importance(model, X[8192:], y[8192:])
    assert (importance.index[0], importance.index[-1]) == ("price", "noise") and abs(importance["noise"]) < 0.003
    first, second = kc.explain.pairs(model, X).stack().nlargest(3).iloc[[0, 2]].items()
    assert set(first[0]) == {"a", "b"} and first[1] > 4 * second[1]


def test_the_breakdown_adds_up_to_the_prediction(mixed_fm, mixed_fnn):
    model, X = kc.refresh.grow(mixed_fm, new_rows()), new_rows()
    kc.calibrate(model, X, np.arange(len(X)) % 2, negative_sample_rate=0.5)
    for row in (X.iloc[0], X[1:2], X.iloc[2].to_dict()):
        terms = kc.explain.breakdown(model, row)
        assert len(terms) == 1 + 10 + 45 and "user id × item" in terms
        assert expit(terms.sum()) == pytest.approx(
            predict(model, row if isinstance(row, pd.DataFrame) else [dict(row)])[0, 0], abs=1e-6
        )
    with pytest.raises(TypeError, match="Only an FM"):
        kc.explain.breakdown(mixed_fnn, X[:1])


def shapley_values(model, row, background):
    """By the definition: the mean, over all orders of the columns, of what each adds when its turn comes."""
    columns = list(background)
    subsets = [frozenset(s) for size in range(len(columns) + 1) for s in itertools.combinations(columns, size)]
    mixed = pd.concat([background.assign(**{name: row[name] for name in subset}) for subset in subsets])
    worth = dict(zip(subsets, logit(predict(model, mixed).astype(float)).reshape(len(subsets), -1).mean(axis=1)))
    steps = {name: [] for name in columns}
    for order in itertools.permutations(columns):
        for turn, name in enumerate(order):
            steps[name].append(worth[frozenset(order[: turn + 1])] - worth[frozenset(order[:turn])])
    return {name: np.mean(values) for name, values in steps.items()} | {"base": worth[frozenset()]}


@pytest.fixture(scope="module")
def seven():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.choice(list("abc"), (600, 6)), columns=list("uvwxyz")).assign(price=rng.random(600))
    return X, (X["u"] == X["v"]) ^ (X["price"] > 0.5)


@pytest.mark.parametrize(
    "name, columns, permutations, error",
    [("FNN", 4, 1, 1e-5), ("FM", 7, 1, 1e-5), ("FNN", 7, 8, 1e-5), ("FNN", 7, 2, 0.03)],
    ids=["few columns", "an FM", "enough permutations", "sampled"],
)
def test_contributions_are_shapley_values(seven, name, columns, permutations, error):
    X, y = seven[0].iloc[:, -columns:], seven[1]
    encoder = (
        kc.FieldEncoder({"cross": kc.fields.Cross(["y", "z"])}, statistics=True) if columns == 4 else kc.FieldEncoder()
    )
    model = getattr(kc.models, name)(encoder.fit(X, y), 4, stddev=0.4)
    found = kc.explain.contributions(model, X[:2], background=X[10:22], permutations=permutations)
    for row in (0, 1):
        expected = shapley_values(model, X.iloc[row], X[10:22])
        largest = max(abs(expected[name]) for name in X)
        assert largest > 0.02 and found.iloc[row].to_dict() == pytest.approx(expected, abs=max(error * largest, 1e-5))


def test_contributions_add_up_for_every_kind_of_column_and_do_not_depend_on_other_rows(mixed_fnn):
    X = new_rows()[:6].set_axis(list("abcdef"))
    found = kc.explain.contributions(mixed_fnn, X)
    assert list(found.index) == list("abcdef") and set(found) == {*map(str, X), "base"} - {"scores"}
    np.testing.assert_allclose(expit(found.sum(axis=1)), predict(mixed_fnn, X)[:, 0], atol=1e-5)
    for row in (X.iloc[4], X.iloc[4].to_dict()):
        np.testing.assert_allclose(kc.explain.contributions(mixed_fnn, row), found[4:5], atol=1e-5)
    assert kc.explain.contributions(mixed_fnn, X[:0]).shape == (0, found.shape[1])
    with pytest.raises(ValueError, match="'价格' has the value 'dear'"):
        kc.explain.contributions(mixed_fnn, X.assign(价格="dear"))


def test_the_default_background_is_like_the_training_rows():
    X = mixed_table(2000)[0][["user id", "item", "价格", 7]].rename(columns={"item": "base"})
    X[7] = X[7].dt.strftime("%d.%m.%Y %H:%M")
    X["film"] = np.random.default_rng(0).zipf(1.2, len(X)) % 300
    model = kc.models.LR(kc.FieldEncoder({"film": IdAndNumber()}).fit(X))
    model.set_table(np.random.default_rng(0).normal(size=model.get_table().shape))
    found = kc.explain.contributions(model, X[:300])
    np.testing.assert_allclose(expit(found.sum(axis=1)), predict(model, X[:300])[:, 0], atol=1e-5)
    columns = found.drop(columns="(base)")
    assert (columns.mean().abs() < 0.35 * columns.std()).all()


@pytest.mark.slow
def test_a_regression_and_several_tasks_are_explained_in_their_own_units(seven):
    X, y = seven[0][["u", "price"]], seven[1]
    Y = pd.DataFrame({"click": X["u"] == "a", "spend": (500 + 1000 * X["price"]).where(y)})
    fm = kc.models.FM(kc.FieldEncoder().fit(X), 4, task="regression")
    both = kc.models.SharedBottom(fm.encoder, tasks={"click": "binary", "spend": "regression"})
    fm.fit(X[y], Y["spend"][y], verbose=0)
    both.fit(X, Y, epochs=8, batch_size=32, verbose=0)
    np.testing.assert_allclose(kc.explain.contributions(fm, X[:3]).sum(axis=1), predict(fm, X[:3])[:, 0], rtol=1e-5)
    assert kc.explain.breakdown(fm, X[:1]).sum() == pytest.approx(predict(fm, X[:1]).item(), rel=1e-5)

    found, predictions = kc.explain.contributions(both, X[:3]), predict(both, X[:3])
    np.testing.assert_allclose(expit(found["click"].sum(axis=1)), predictions["click"][:, 0], atol=1e-5)
    np.testing.assert_allclose(found["spend"].sum(axis=1), predictions["spend"][:, 0], rtol=1e-5)
    assert kc.explain.importance(both, X, Y).idxmax().to_dict() == {"click": "u", "spend": "price"}
    assert kc.explain.pairs(both, X)["spend"].shape == (2, 2)


def test_the_plots_of_contributions_keep_text_as_text():
    table = pd.DataFrame([[0.5, -2, 0.1, 0.2, -1]] * 2, columns=["$x$", "<b>", "c", "d", "base"])
    figures = kc.explain.plot_contributions(table.iloc[0], {"<b>": "$\\bad{$"}, 2), kc.explain.plot_contributions(table)
    one, several = (set(ElementTree.fromstring(plots.to_svg(figure)).itertext()) for figure in figures)
    assert {"<b> = $\\bad{$", "$x$", "2 others", "+0.3", "-2.2"} <= one and {"$x$", "<b>"} <= several
