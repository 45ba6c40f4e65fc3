"""Logs of events as shops really keep them."""

import json
import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

import keras_ctr as kc
from keras_ctr.exceptions import DataWarning
from keras_ctr.recommender import targets
from keras_ctr_cli import main

EVENTS = pd.DataFrame({"user": list("aabbcc"), "item": [1, 2, 1, 3, 1, 2], "time": range(6)})


def plain(events=EVENTS, users=None, items=None, **options):
    return kc.Recommender(**{"time": "time", "ranker": None} | options).fit(events, users, items)


def items_of(lists):
    return lists["item"].tolist()


def test_the_order_within_a_basket_means_nothing(tmp_path):
    rng = np.random.default_rng(0)
    events = pd.DataFrame({"user": np.arange(6000) // 20, "time": np.arange(6000) // 10 % 2})
    events["item"] = rng.integers(100, size=6000)
    tables = events.sort_values("item"), events.sort_values("item", ascending=False), events.sample(frac=1)
    first, *others = (plain(table).recommend(range(300)) for table in tables)
    assert 40 < first["item"].mean() < 60
    for lists in others:
        assert_frame_equal(lists, first)
    plain(tables[2]).save(tmp_path)
    assert kc.load(tmp_path).users_.tolist() == tables[2]["user"].unique().tolist()


def test_an_update_keeps_the_format_of_the_dates(tmp_path):
    days = ["28-03-2014", "29-03-2014"] * 3
    plain(EVENTS.assign(time=days)).save(tmp_path)
    named = plain(EVENTS.assign(time="02-03-2014"), fields={"time": kc.fields.Timestamp(format="%d-%m-%Y")})
    for recommender in (kc.load(tmp_path), named):
        for day in ("03-04-2014", "2014-04-04"):
            recommender.update({"user": ["a"], "item": [9], "time": [day]})
        latest = pd.to_datetime(np.sort(recommender._knowledge.events.times)[-2:], unit="s")
        assert latest.strftime("%Y-%m-%d").tolist() == ["2014-04-03", "2014-04-04"]


def test_an_update_in_another_unit_is_converted_or_refused():
    recommender = plain(EVENTS.assign(time=1_400_000_000_000 + 1000 * EVENTS["time"]))
    recommender.update({"user": ["a"], "item": [3], "time": [1_400_000_100]})
    assert list(recommender.candidates("a", include_seen=True)["history"][0]) == ["1", "2", "3"]
    with pytest.raises(ValueError, match="'time' held a Unix time in the unit 'ms'.*such as 17"):
        recommender.update({"user": ["a"], "item": [3], "time": [17]})


@pytest.mark.parametrize(
    "change, message",
    [({"user": "NA"}, "no id"), ({"user": None}, "no id"), ({"item": ""}, "no id"), ({"n": -1}, "a negative weight")],
)
def test_events_of_nobody_and_returns_are_left_out_aloud(change, message):
    events = EVENTS.assign(n=1)
    with pytest.warns(DataWarning, match=f"60 of the 66 events have {message}"):
        recommender = plain(pd.concat([*[events.assign(**change)] * 10, events]), weight="n")
    assert_frame_equal(recommender.recommend(), plain(events, weight="n").recommend(), check_dtype=False)


@pytest.mark.parametrize("nobody", ["(not set)", -1])
def test_a_user_with_most_of_the_events_is_named(nobody):
    events = pd.DataFrame({"user": [nobody] * 60 + [*range(20)], "item": [1, 2, 3, 4] * 20})
    with pytest.warns(DataWarning, match=f"60 of the 80 events have the user '.?{str(nobody).strip('()')}"):
        kc.Recommender(ranker=None).fit(events)


def test_ids_in_another_spelling_are_shown_in_both():
    padded = EVENTS.assign(item=EVENTS["item"].map("{:07}".format))
    with pytest.warns(DataWarning, match="it has '1', and '0000001' is known"):
        plain(padded, items={"item": [1, 2, 3], "shelf": "x"})
    with pytest.warns(DataWarning, match="it has 'A', and 'a' is known"):
        plain().update(EVENTS.assign(user=EVENTS["user"].str.upper()))
    with pytest.warns(DataWarning, match="no known id: it has 'u_a', and '[abc]' is known"):
        plain().evaluate(EVENTS.assign(user="u_" + EVENTS["user"]))


def test_an_update_takes_gaps_and_first_values_and_names_new_columns(tmp_path):
    recommender = plain(items={"item": [1, 2, 3], "price": [5, 6, 7], "note": [np.nan] * 3})
    (tmp_path / "items.csv").write_text("item,price,note,colour\n3,,new,red\n4,2.5,,blue\n")
    with pytest.warns(DataWarning, match=r"\['colour'\], so they are left out"):
        recommender.update(items=kc.read(tmp_path / "items.csv"))
    found = recommender.candidates("a").set_index("item")
    assert pd.isna(found["price"][3]) and found["price"][4] == 2.5 and found["note"][3] == "new"


@pytest.mark.parametrize("weight", [1, 1e200])
@pytest.mark.filterwarnings("ignore:.*events have the user")
def test_no_one_user_decides_the_lists_of_all(weight):
    crowd = pd.DataFrame({"user": np.arange(120) // 2, "item": ["tea", "cup"] * 60, "n": 1})
    bot = pd.DataFrame({"user": -1, "item": ["tea", "spam"] * 200, "n": weight})
    events = pd.concat([crowd, bot]).assign(time=range(520))
    assert items_of(plain(events, weight="n").recommend("visitor", 1, history=["tea"])) == ["cup"]


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*events have the user")
def test_one_user_with_very_many_events_takes_little_memory(shop):
    rng = np.random.default_rng(0)
    times = pd.date_range(shop[0]["time"].min(), periods=400_000, freq="s")
    bot = pd.DataFrame({"user": "bot", "item": rng.choice(shop[2]["item"], len(times)), "time": times})
    knowledge = plain(pd.concat([shop[0], bot]))._knowledge
    tracemalloc.start()
    examples = sum(len(part.labels) for part in targets.examples(knowledge, 20, False, rng))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert examples > 1000 and peak < 200e6


def test_new_users_get_what_their_like_have_had():
    rng = np.random.default_rng(0)
    users = pd.DataFrame({"user": range(903), "city": np.arange(903) % 3, "age": rng.uniform(18, 80, 903)})
    owners = np.arange(900).repeat(6)
    events = pd.DataFrame({"user": owners, "item": 100 * (owners % 3) + rng.zipf(1.3, len(owners)) % 100})
    recommender = plain(events, users[:900], time=None).update(users=users[900:])
    lists = recommender.recommend([900, 901, 902, "visitor"])
    assert (lists["item"][:30] // 100).tolist() == np.repeat([0, 1, 2], 10).tolist()
    assert lists["item"][30:].floordiv(100).nunique() == 3
    assert_frame_equal(lists[10:20].reset_index(drop=True), recommender.recommend(901), check_dtype=False)


def test_items_are_allowed_or_excluded_for_all_or_by_user(shop):
    recommender, users = plain(shop[0], n_candidates=5), ["user_1", "user_2", "visitor"]
    usual = recommender.recommend(users, 3)
    best = usual.groupby("user")["item"].agg(list).to_dict()
    for exclude in (usual["item"], best, usual):
        lists = recommender.recommend(users, 3, exclude=exclude)
        assert len(lists) == 9 and lists.merge(usual, on=["user", "item"]).empty
    rare = sorted(set(shop[0]["item"].value_counts().index[-2:]))
    allowed = {"user_1": rare, "visitor": [], "someone else": rare}
    lists = recommender.recommend(users, 3, allowed=allowed).groupby("user")["item"].agg(list).to_dict()
    assert sorted(lists.pop("user_1")) == rare and lists == {"user_2": best["user_2"]}
    assert items_of(recommender.recommend("user_1", allowed=allowed, exclude=rare[:1])) == rare[1:]


@pytest.mark.slow
def test_a_function_makes_the_ranker(shop):
    recommender = kc.Recommender(time="time", ranker=lambda encoder: kc.models.DNN(encoder, 2, (4,)), n_candidates=9)
    assert isinstance(recommender.fit(shop[0][:1500]).model_, kc.models.DNN)


def test_the_command_reads_its_test_like_its_events_and_names_a_faulty_line(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    Path("events.dat").write_text("a::1::01-02-14::1\na::2::02-02-14::1\nb::1::01-02-14::1\n")
    Path("later.dat").write_text("b::2::03-02-14::1\n")
    command = "recommend events.dat --delimiter :: --names user,item,day,n --ranker none --weight n --test later.dat"
    assert main([*command.split(), "--time", "day", "--time-format", "%d-%m-%y"]) == 0
    assert json.loads(capsys.readouterr().out)["recall"]["value"] == 1
    Path("events.dat").write_text("a::1::1::1\na::2::1::many\n")
    assert main(command.split()) == 1 and "events.dat, line 2: Column 'n'" in capsys.readouterr().err


def test_spaces_after_commas_and_amounts_of_money_give_the_clean_lists(tmp_path):
    events = EVENTS.assign(item=list("xyxzxy"), paid=[1200.5, 2, 3, 4, 5, 6])
    lines = [f'{row.user}, {row.item}, {row.time},"${row.paid:,}"\n' for row in events.itertuples()]
    (tmp_path / "a.csv").write_text("user, item, time, paid\n" + "".join(lines))
    lists, clean = (
        plain(table, weight="paid").recommend(["a", "b"]) for table in (kc.read(tmp_path / "a.csv"), events)
    )
    assert lists.to_numpy().tolist() == clean.to_numpy().tolist()
    with pytest.raises(ValueError, match="'1,200'"):  # its comma may be a decimal one
        plain(events.assign(paid="1,200"), weight="paid")
