import pytest
import simulated

import keras_ctr as kc


@pytest.fixture(scope="session")
def shop():
    """Earlier events, each user's last event, and the items with a new one on the first shelf."""
    events, items = simulated.purchases(users=500, items=120)
    is_last = ~events.duplicated("user", keep="last")
    items.loc[len(items)] = ["new", items["shelf"][0]]
    return events[~is_last], events[is_last], items


@pytest.fixture(scope="session")
def fitted(shop):
    """A recommender with the default ranker. Tests must leave it as it is."""
    return kc.Recommender(time="time", random_state=0).fit(shop[0], items=shop[2])
