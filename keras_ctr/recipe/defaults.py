"""The constants of the recipe, each with its reason. docs/accuracy.md measures what the main ones are worth."""

# Holding out. A tenth is the usual price; a small table needs a larger share to say anything.
VALIDATION_SHARE, SMALL_VALIDATION_SHARE, SMALL_TABLE = 0.1, 0.2, 5000
MOST_VALIDATION_ROWS = 200_000  # more would cost time and settle nothing further
FEWEST_OF_A_CLASS = 10  # with fewer, a validation score is luck

# Training practises on unknown values for half the share by which validation has more of them. More would starve
# the known ones, and even a field with no new values needs a trained unknown row.
UNKNOWN_RATES = (0.01, 0.3)

# Rounds. One is an epoch, but long enough to move the weights and short enough to find the best point.
FEWEST_STEPS, LONG_ROUND, MOST_ROUNDS_AN_EPOCH = 20, 200, 8
PATIENCE = 4  # rounds; an FM's loss rests for about three before its pairs start to help
LEAST_GAIN = 3e-4  # as a share of the loss; less counts as no progress
AVERAGE_DECAY = 0.7  # a round; the average of the last three or so is steadier than any one, and is what validates

# The network. Two small layers do as well as larger ones up to a million rows, and SiLU overfits later than ReLU.
FNN = {"hidden_units": (128, 64), "activation": "silu"}
# Adam moves every weight by about the rate, so a unit moves by that times its inputs: the rate falls with the fields.
RATE_TIMES_FIELDS, HIGHEST_RATE = 0.1, 0.01
RATE_DECAY = 0.9  # a round; long steps find the interactions, and short ones let the weights settle
DROPOUT, EMBEDDING_DROPOUT = 0.1, 0.15
WEIGHT_DECAY = 0.1  # on dense kernels, which the table's L2 does not reach
# The statistics carry each value's own effect, so the table only adds what is left: a narrow prior, in rows.
NETWORK_PRIOR = 30.0
NETWORK_FREQUENCY_SHARE = 0.7  # of the FM's L2 by frequency; dropout does the rest of its work

# The share of `time_limit` that the FM may use, since the network is the result.
FM_TIME_SHARE = 0.25

# Updating. New rows alone must win by this share of the loss for the past to be dropped.
DRIFT = 0.005
# An update replaces the model only if it is better by this many standard errors of the paired difference.
# The best of many rounds is picked on the same rows, so a smaller margin would let luck through.
UPDATE_MARGIN = 2.0

LEAKING_AUC = 0.99  # one column that ranks so well is more often the label in disguise than a finding
