"""The recommender's constants, each with its reason. The candidates' are part of the saved format."""

# Neighbours. What a user did a few steps ago says more than what they did long ago, and ten steps leave 3% of it.
DECAY, STEPS = 0.7, 10
REVERSE_SHARE = 0.5  # "b, then a" is weaker evidence for "a, then b" than that order itself
NEIGHBOURS = 200  # of each item; keeping no more makes memory grow with the items, and not with their square
LINKS = 50  # of each item, for the walk of two steps, whose cost is their square
VECTOR_DIM, CONTENT_DIM = 64, 128
STAND_INS = 5  # the known items that a new one takes its neighbours from

# How much of a history counts. A user's pairs grow with the square of their events.
RECENT_EVENTS, TASTE_EVENTS, PAIRED_EVENTS = 20, 100, 200
MOST_EVENTS_A_USER = 2000  # beyond which a user is more likely a bot, who must not decide the items' neighbours
HEAVIEST = 10.0  # of a damped weight
FEWEST_OF_A_GAP = 10  # events on which NA is no id any more
TASTE_DECAY = 0.97  # a step; tastes change, but slowly

# A source's n-th item gets its share / n, and the items with the largest sums are the candidates.
LEADING_SHARE, OTHER_SHARE, POPULAR_SHARE = 1.0, 0.5, 0.12
AUDIENCE_PRIOR = 5.0  # in events: an attribute's value lifts an item only as far as it has more than that to show
PAIRS_AT_ONCE = 100_000  # of a user and a candidate
USERS_AT_ONCE = 1000  # each has thousands of scored items before the best are picked, however few those are

# The ranker's examples. It has few inputs, so more events than these would cost time and teach it little.
MOST_TARGETS, MOST_TARGETS_A_USER = 40_000, 100
HELD_OUT_SHARE = 0.1  # of the events, in a fold; with more, its scores would be weaker than those of the whole log
SURE_NEGATIVES = 3  # so many first candidates are all trained on, and the n-th with a chance of this / n
VALIDATION_SHARE, MOST_VALIDATED = 0.2, 10_000
VALIDATION_K = 10

# The ranker. Its signal lies in a dozen scores that every row has, so it is small, and soon done. Dropout and L2 by
# frequency would blur just those scores.
EMBEDDING_DIM = 8
FNN = {"embedding_dim": EMBEDDING_DIM, "hidden_units": (64, 32), "dropout": 0.0, "embedding_dropout": 0.0}
FNN |= {"batch_norm": False}
PRIOR = 30.0  # in rows, as for the classifier's network
LARGEST_BATCH, MOST_EPOCHS = 512, 6

# The columns that the recommender makes, in its results and for its ranker.
OWN_COLUMNS = (
    *("rank", "score", "history", "neighbours", "two_steps", "together", "had", "share_of_best"),
    *("after_recent", "after_last", "before_last", "taste", "context_recent", "context_last"),
    *("content_recent", "content_last", "popularity", "history_length", "history_popularity"),
)
