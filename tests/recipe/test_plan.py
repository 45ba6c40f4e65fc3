"""What the recipe decides, seen without training."""

import dataclasses
import itertools
import math

import keras
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import keras_ctr as kc
from keras_ctr.models import families
from keras_ctr.recipe import defaults, holdout, stages
from keras_ctr.recipe.plan import (
    Start,
    TableFacts,
    UpdateFacts,
    Wishes,
    plan,
    plan_finish,
    plan_update,
    wants_statistics,
)
from keras_ctr.regularization import L2, L2_NAMES

FAMILIES = {name: value for name, value in vars(families).items() if isinstance(value, families.Family)}
SMALL = TableFacts(
    rows=10_000, training_rows=9000, fields=20, crowding=0.25, variance=0.16, unknown_rates=(0.1,), has_statistics=True
)
UPDATE = UpdateFacts(
    training_rows=8000,
    rows_with_replay=16_000,
    l2=L2(0.004, 0.004, 0.02),
    default_before=L2(0.002, 0.002, 0.04),
    default_after=L2(0.001, 0.001, 0.03),
    is_normalized=False,
)

strengths = st.floats(1e-9, 1)
l2s = st.builds(L2, strengths, strengths, strengths)
any_family = st.sampled_from(list(FAMILIES.values()))
model_params = st.fixed_dictionaries(
    {},
    optional=dict.fromkeys((*L2_NAMES, "learning_rate", "dropout", "embedding_dropout", "unknown_rate"), strengths)
    | {"batch_norm": st.booleans(), "hidden_units": st.just((4,)), "activation": st.just("relu")},
)
any_wishes = st.builds(
    Wishes,
    model_params=model_params,
    statistics=st.none() | st.booleans(),
    l2=st.none() | l2s,
    scale=st.none() | st.floats(0, 2),
    distillation=st.none() | st.floats(0, 1),
    batch_size=st.none() | st.integers(1, 10_000),
    max_epochs=st.integers(1, 50),
)


@st.composite
def tables(draw):
    rows = draw(st.integers(2, 5000) | st.integers(5000, 10**9))
    return TableFacts(
        rows=rows,
        training_rows=draw(st.integers(rows // 2, rows)),
        fields=draw(st.integers(1, 500)),
        crowding=draw(st.floats(0, 1.25)),
        variance=draw(st.floats(1e-4, 1)),
        unknown_rates=(0.01, 0.3),
        has_statistics=draw(st.booleans()),
        has_several_labels=draw(st.booleans()),
        impressions=draw(st.just(1.0) | st.floats(1, 1e4)),
        is_by_time=draw(st.booleans()),
    )


def test_a_small_table_gets_a_plain_fnn_that_starts_from_the_fms_vectors():
    found = plan(SMALL, families.FNN, Wishes())
    assert wants_statistics(families.FNN, Wishes())
    assert found.arguments == {
        "unknown_rate": [0.1],
        "dropout": 0.1,
        "embedding_dropout": 0.15,
        "hidden_units": (128, 64),
        "activation": "silu",
        "learning_rate": 0.1 / 20,
    }
    assert found.start == Start(scale=1.0, distillation=0.0, with_weights=False, with_sums=True)
    assert found.fm.l2 == pytest.approx((3 / 10_000, 3 / 10_000, 0.032))
    assert found.model.l2 == pytest.approx((30 / 10_000, 30 / 10_000, 0.7 * 0.032))
    assert found.wider.l2 == pytest.approx((30 / 10_000, 6 / 10_000, 0.7 * 0.032))
    assert (found.model.batch_size, found.model.steps, found.model.rounds) == (113, 80, 30)
    assert (found.fm.rate_decay, found.model.rate_decay, found.weight_decay) == (1.0, 0.9, 0.1)


@pytest.mark.parametrize("rows, share", [(150_000, 1), (600_000, 1 / 2), (10**9, 1 / 3)])
def test_a_large_table_gets_shorter_steps_and_loses_fewer_vectors(rows, share):
    small, large = (plan(facts, families.FNN, Wishes()) for facts in (SMALL, dataclasses.replace(SMALL, rows=rows)))
    lowered = {name: pytest.approx(share * small.arguments[name]) for name in ("learning_rate", "embedding_dropout")}
    assert large.arguments == small.arguments | lowered


def test_a_log_starts_from_the_fms_vectors_but_not_from_their_sums():
    found = plan(dataclasses.replace(SMALL, is_by_time=True), families.FNN, Wishes())
    assert found.start == Start(scale=1.0, distillation=0.0, with_weights=False, with_sums=False)


@pytest.mark.parametrize("family", FAMILIES.values())
@pytest.mark.parametrize("is_by_time", [False, True])
def test_tables_of_nearly_the_same_size_train_alike(family, is_by_time):
    def settings(rows):
        training_rows = round(rows * (1 - holdout.default_share(rows)))
        facts = dataclasses.replace(SMALL, rows=rows, training_rows=training_rows, is_by_time=is_by_time)
        found = dataclasses.asdict(plan(facts, family, Wishes()))
        return [value for value in keras.tree.flatten([found, training_rows]) if isinstance(value, int | float)]

    each = [settings(round(rows)) for rows in np.geomspace(200, 10**9, 1500)]  # each 1% larger than the last
    for smaller, larger in itertools.pairwise(each):
        assert larger == pytest.approx(smaller, rel=0.06)


DEEP = {"unknown_rate", "dropout", "embedding_dropout"}
BY_FAMILY = {  # statistics, the arguments, the copy's scale, and the rate's decay
    "LINEAR": (False, {"unknown_rate"}, 0.0, 1.0),
    "FM": (True, {"unknown_rate"}, 0.0, 1.0),
    "SHALLOW": (True, {"unknown_rate", "learning_rate"}, 1.0, 1.0),
    "DEEP": (True, DEEP, 1.0, 1.0),
    "MAGNIFYING": (True, DEEP | {"normalize_vectors"}, 1.0, 1.0),
    "MLP": (True, DEEP | {"learning_rate"}, 1.0, 0.9),
    "FNN": (True, DEEP | {"learning_rate", "hidden_units", "activation"}, 1.0, 0.9),
}


@pytest.mark.parametrize("name", FAMILIES)
def test_each_family_has_its_plan(name):
    family = FAMILIES[name]
    found, statistics = plan(SMALL, family, Wishes()), wants_statistics(family, Wishes())
    assert (statistics, set(found.arguments), found.start.scale, found.model.rate_decay) == BY_FAMILY[name]
    assert found.start.with_rates == family.is_fm
    assert not plan(dataclasses.replace(SMALL, has_statistics=False), family, Wishes()).start.with_rates
    assert (found.model.l2 != found.fm.l2) == bool(found.weight_decay) == bool(found.wider) == family.is_deep


def test_a_shallow_model_that_does_not_start_as_the_fm_keeps_its_own_rate():
    assert "learning_rate" not in plan(SMALL, families.SHALLOW, Wishes(scale=0)).arguments


def test_several_labels_get_no_second_trial():
    assert plan(dataclasses.replace(SMALL, has_several_labels=True), families.MLP, Wishes()).wider is None


def test_a_summed_log_gets_the_l2_and_the_steps_of_its_impressions():
    few = dataclasses.replace(SMALL, rows=1000, training_rows=900)
    summed = plan(dataclasses.replace(few, impressions=8), families.FNN, Wishes()).model
    whole = plan(dataclasses.replace(few, rows=8000, training_rows=7200), families.FNN, Wishes()).model
    assert summed.l2.vector == pytest.approx(whole.l2.vector)
    assert summed.steps == whole.steps > plan(few, families.FNN, Wishes()).model.steps


def test_an_optimizer_or_a_schedule_of_the_users_is_left_alone():
    compiled = plan(SMALL, families.FNN, Wishes({"optimizer": object()}))
    assert (compiled.weight_decay, compiled.model.rate_decay) == (0, 1)
    schedule = keras.optimizers.schedules.CosineDecay(0.01, 100)
    assert plan(SMALL, families.FNN, Wishes({"learning_rate": schedule})).model.rate_decay == 1


@given(tables(), any_family, any_wishes)
def test_the_users_arguments_win(facts, family, wishes):
    found, params = plan(facts, family, wishes), wishes.model_params
    assert not found.arguments.keys() & params.keys()
    assert wishes.statistics in (None, wants_statistics(family, wishes))
    assert wishes.l2 in (None, found.fm.l2)
    for pace in filter(None, (found.model, found.wider)):
        assert wishes.batch_size in (None, pace.batch_size)
        assert all(params.get(name, value) == value for name, value in zip(L2_NAMES, pace.l2, strict=True))
    if not family.is_fm:
        assert wishes.scale in (None, found.start.scale) and wishes.distillation in (None, found.start.distillation)


@given(tables(), any_family, any_wishes)
def test_every_plan_can_be_run(facts, family, wishes):
    found = plan(facts, family, wishes)
    for pace in filter(None, (found.fm, found.model, found.wider)):
        epoch = facts.training_rows / pace.batch_size
        assert all(0 <= strength < math.inf for strength in pace.l2)
        assert pace.steps >= defaults.FEWEST_STEPS and pace.rounds * pace.steps >= wishes.max_epochs * epoch
        assert wishes.max_epochs <= pace.rounds <= defaults.MOST_ROUNDS_AN_EPOCH * (wishes.max_epochs + 1)
    assert not (family.is_fm and found.start.needs_fm)
    assert found.wider is None or (found.start.needs_fm and found.wider.l2.vector < found.model.l2.vector)


@given(tables(), any_family, any_wishes)
def test_the_fm_is_the_same_whichever_model_it_starts(facts, family, wishes):
    alone = plan(facts, families.FM, dataclasses.replace(wishes, model_params={})).model
    assert plan(facts, family, wishes).fm == dataclasses.replace(alone, pair_rounds=2)


@given(tables(), any_wishes, st.integers(1, 200), st.booleans())
def test_the_finish_meets_every_row_unless_the_trial_itself_did_not(facts, wishes, best, is_by_time):
    pace = plan(dataclasses.replace(facts, is_by_time=is_by_time), families.FNN, wishes).model
    finish = plan_finish(pace, best, facts.training_rows, facts.rows, is_by_time)
    trial_passes = best * pace.steps * pace.batch_size / facts.training_rows
    passes = finish.rounds * finish.steps * finish.batch_size / facts.rows
    if finish.goes_on:
        assert passes + 1e-9 >= 1 and passes < 1.2 * trial_passes
    else:
        assert passes == pytest.approx(trial_passes, rel=0.2) and best <= defaults.MOST_ROUNDS_AN_EPOCH + 1


@pytest.mark.parametrize("rows, batch_size", [(8000, 100), (400_000, 1000), (1_280_000, 2000), (10**7, 4096)])
def test_a_long_log_takes_rounds_of_a_part_of_its_rows(rows, batch_size):
    facts = dataclasses.replace(SMALL, rows=rows, training_rows=rows, is_by_time=True)
    pace = plan(facts, families.FNN, Wishes()).model
    assert pace.batch_size == batch_size
    assert pace.steps * batch_size == pytest.approx(min(rows, max(80_000, rows / 8)), rel=0.01)


def test_an_update_weakens_l2_as_rows_add_up_and_replays_in_short_steps():
    replaying, plain = plan_update(UPDATE, families.FNN, Wishes())
    assert plain.l2 == pytest.approx((0.002, 0.002, 0.015)) and plain.rate_share == 1
    assert replaying.l2 == pytest.approx((0.002, 0.001, 0.015)) and replaying.rate_share == 0.5
    assert replaying.steps * replaying.batch_size == pytest.approx(
        2 * plain.steps * plain.batch_size, abs=replaying.batch_size
    )


@pytest.mark.parametrize("family, is_normalized", [(families.FM, False), (families.FNN, True)])
def test_other_models_replay_as_they_train(family, is_normalized):
    replaying, plain = plan_update(dataclasses.replace(UPDATE, is_normalized=is_normalized), family, Wishes())
    assert (replaying.l2, replaying.rate_share) == (plain.l2, 1)


@given(l2s, st.integers(1, 10**7), st.booleans(), any_family, any_wishes)
def test_an_update_keeps_the_users_l2_and_never_strengthens_its_own(l2, rows, is_normalized, family, wishes):
    facts = dataclasses.replace(
        UPDATE, l2=l2, training_rows=rows, rows_with_replay=2 * rows, is_normalized=is_normalized
    )
    is_the_users = wishes.l2 is not None or bool(wishes.model_params.keys() & L2_NAMES)
    for pace in plan_update(facts, family, wishes):
        assert pace.l2 == l2 if is_the_users else all(new < old for new, old in zip(pace.l2, l2, strict=True))
        assert wishes.batch_size in (None, pace.batch_size) and pace.rate_decay == 1


class PlainSubclass(kc.models.FNN):
    pass


class ForwardingSubclass(kc.models.FNN):
    def __init__(self, encoder, **kwargs):
        super().__init__(encoder, **kwargs)


class NarrowSubclass(kc.models.FNN):
    def __init__(self, encoder, **kwargs):
        super().__init__(encoder, hidden_units=(4,), **kwargs)


class Tower(kc.models.CTRModel):
    def __init__(self, encoder, widths=(4,), **kwargs):
        super().__init__(encoder, lambda w, v: kc.layers.to_logit(kc.layers.mlp(v, widths)), 4, **kwargs)


class Planned(Exception):
    """Ends a fit where its training would begin."""


@pytest.fixture
def planned(clicks, monkeypatch):
    """The untrained model and the plan of `CTRClassifier(...).fit`."""

    def stop(job, model, plan):
        raise Planned(model, plan)

    def planned(*args, **kwargs):
        with pytest.raises(Planned) as stopped:
            kc.CTRClassifier(*args, random_state=0, **kwargs).fit(clicks[0][["site", "slot"]][:500], clicks[1][:500])
        return stopped.value.args

    monkeypatch.setattr(stages, "train", stop)
    return planned


def widths(model):
    return [layer.units for layer in model.layers if isinstance(layer, keras.layers.Dense)]


def built(model):
    """What the arguments made of a model."""
    settings = ("units", "activation", "rate", "unknown_rate")
    layers = [(type(layer), *map(layer.get_config().get, settings)) for layer in model.layers]
    return layers, model.optimizer.get_config() | {"name": None}, model.encoder.fingerprint()


@pytest.mark.parametrize("make", [kc.models.FNN, PlainSubclass, ForwardingSubclass, lambda e: kc.models.FNN(e)])
def test_every_way_to_name_fnn_gets_the_same_plan_and_arguments(planned, make):
    (expected, expected_plan), (model, found) = planned("fnn"), planned(make)
    assert found == expected_plan and found.start.with_sums
    assert built(model) == built(expected)
    assert widths(model) == [128, 64, 1]
    assert built(model.rebuilt(model.encoder))[0] == built(model)[0]


@pytest.mark.parametrize("make", [NarrowSubclass, lambda e: kc.models.FNN(e, 16, (4,))])
def test_what_a_function_or_a_subclass_passes_counts_as_model_params(planned, make):
    (expected, expected_plan), (model, found) = planned(model_params={"hidden_units": (4,)}), planned(make)
    assert found == expected_plan and built(model) == built(expected)


def test_a_function_that_makes_a_baseline_gets_no_statistics_either(planned):
    (expected, expected_plan), (model, found) = planned("lr"), planned(lambda e: kc.models.LR(e))
    assert found == expected_plan and built(model) == built(expected) and model.encoder.statistics_ is None


def test_a_deep_model_with_no_argument_named_hidden_units_is_not_taken_for_an_fm(planned):
    (model, found), (_, of_dnn) = planned(Tower), planned("dnn")
    assert found == of_dnn and found.model.l2 != found.fm.l2
    assert model.optimizer.get_config()["kernel_decay"] == defaults.WEIGHT_DECAY


def test_a_model_made_after_a_fit_has_its_own_defaults(planned):
    model = kc.models.FNN(planned("fnn")[0].encoder)
    assert widths(model) == [200, 300, 100, 1]
