"""The constants of the recipe, each with its reason. docs/figures.md measures what the main ones are worth."""

# Holding out. A tenth is the usual price, and a small table pays up to twice that to get enough rows to say anything.
VALIDATION_SHARE = 0.1
ENOUGH_VALIDATION_ROWS, MOST_VALIDATION_ROWS = 1000, 200_000  # more would cost time and settle nothing further
FEWEST_OF_A_CLASS = 10  # with fewer, a validation score is luck

# Id dropout trains on unknown values for half the share by which validation has more of them. More would starve
# the known ones, and even a field with no new values needs a trained unknown row.
UNKNOWN_RATES = (0.01, 0.3)
# While a user is dropped, columns such as the occupation learn that user's own taste, which misleads on new users. So
# where most ids are new, one that has such attributes is dropped just enough to train its unknown row.
UNKNOWN_RATE_WITH_ATTRIBUTES = 0.04

# Rounds. One is an epoch, but long enough to move the weights and short enough to find the best point.
FEWEST_STEPS, LONG_ROUND, MOST_ROUNDS_AN_EPOCH = 20, 200, 8
# What takes many passes over a log to learn does not last, so a log's round has at most so many rows, or an eighth.
LOG_ROUND_ROWS = 80_000
PATIENCE = 4  # rounds; an FM's loss rests for about three before its pairs start to help
# By then an FM's pairs show, though its loss may not. And in so many, a model gets to know its held-out rows.
FEW_ROUNDS = 2
LEAST_GAIN = 3e-4  # as a share of the loss; less counts as no progress
CLEAR_RISE = 2e-3  # a loss that rises twice running, to so far above its best, is overfitting and not resting
AVERAGE_DECAY = 0.7  # a round; the average of the last three or so is steadier than any one, and is what validates

# The network. Two small layers do as well as larger ones, and SiLU overfits later than ReLU.
FNN = {"hidden_units": (128, 64), "activation": "silu"}
# Adam moves every weight by about the rate, so a unit moves by that times its inputs: the rate falls with the fields.
RATE_TIMES_FIELDS, HIGHEST_RATE = 0.1, 0.01
RATE_DECAY = 0.9  # a round; long steps find the interactions, and short ones let the weights settle
SUM_WEIGHT = 3.0  # takes the sum of small vectors to where SiLU bends; from 1 to 6 it makes little difference
DROPOUT, EMBEDDING_DROPOUT = 0.1, 0.15
# Long steps and dropped vectors keep a network from learning rows by heart, but blur what many rows could teach it.
# Both fall with the root of the rows beyond so many, down to that share.
AMPLE_ROWS, LEAST_NOISE = 150_000, 1 / 3
WEIGHT_DECAY = 0.1  # on dense kernels, which the table's L2 does not reach
# The statistics carry each value's own effect, so the table only adds what is left: a narrow prior, in rows.
NETWORK_PRIOR = 30.0
WIDER_PRIOR = 0.2  # of that, for a network that falls behind its FM: about halfway to the FM's, by ratio
NETWORK_FREQUENCY_SHARE = 0.7  # of the FM's L2 by frequency; dropout does the rest of its work
# A model without hidden layers starts as the FM at its best point, which the FM's own rate would leave within a round.
TUNING_RATE = 0.002

# The share of `time_limit` that the FM may use, since the network is the result.
FM_TIME_SHARE = 0.25
UPDATE_TIME_SHARE = 0.4  # for each of an update's trials, which leaves some for training on all rows

# The share of the loss by which an FM must win to be pointed out, or new rows alone for the past to be dropped.
CLEAR_GAIN = 0.005
# An update replaces the model only if it is better by this many standard errors of the paired difference.
# The best of many rounds is picked on the same rows, so a smaller margin would let luck through.
UPDATE_MARGIN = 2.0
# A few more rows do not take away two thirds of what a model's AUC or R² lacks of 1. Rows that leak their labels do.
IMPLAUSIBLE_SHARE = 1 / 3
# An update has no FM to find the pairs of new values, so a replaying network takes the FM's fixed prior. It goes on at
# about the rate at which a fit ends, which is this share of the first.
UPDATE_RATE_SHARE = 0.5
MOST_REPLAYED = 5  # earlier rows for each new one; with more, an update would cost as much as a fit
REMEMBERED_UPDATES = 10  # at least, so that nightly ones keep what comes but once a week
# On new rows, the logits of a model that still holds have a slope of 1, and those of a worthless one 0. Nearer to 0,
# the earlier labels may mislead, so an update also tries the new rows alone, and statistics of those alone.
OUTDATED_SLOPE = 0.5

LEAKING_AUC = 0.99  # one column that ranks so well is more often the label in disguise than a finding
