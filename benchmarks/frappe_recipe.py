"""The published recipe for Frappe (BARS, Frappe_x1: github.com/reczoo/BARS), and its test AUCs."""

import keras

import keras_ctr as kc

BATCH, LEARNING_RATE, MOST_EPOCHS = 4096, 1e-3, 100
DEEP = {"hidden_units": (400, 400, 400), "activation": "relu", "batch_norm": True}

# Name: published AUC, L2 on every row in Keras's terms, and the model's own settings. docs/models.md lists where these
# depart from the published ones.
MODELS = {
    "DNN": (0.9833, 0.025, DEEP | {"dropout": 0.2}),
    "DeepFM": (0.9842, 0.025, DEEP | {"dropout": 0.2}),
    "LR": (0.9356, 5e-6, {}),
    "FFM": (0.9786, 5e-7, {}),
    "FwFM": (0.9776, 2.5e-6, {"learning_rate": 5e-3, "strength_initializer": "glorot_normal"}),
    "WideDeep": (0.9841, 0.05, DEEP | {"dropout": 0.6}),
    "NFM": (0.9804, 5e-5, DEEP | {"dropout": 0.4, "batch_norm": False, "learning_rate": 5e-3}),
    "PNN": (0.9841, 0.025, DEEP | {"dropout": 0.3}),
    "DCNv2": (0.9845, 0.025, DEEP | {"dropout": 0.4, "cross_layers": 4}),
    "xDeepFM": (0.9845, 0.05, DEEP | {"dropout": 0.2, "cin_units": (64,)}),
    "FiBiNET": (0.9832, 0.025, DEEP | {"dropout": 0.3, "reduction": 2}),
    "MaskNet": (
        0.9837,
        0.05,
        {"hidden_units": (400, 400, 400), "dropout": 0.1, "normalize_vectors": False}
        | {"parallel_blocks": 3, "block_units": 50, "ratio": 2},
    ),
    "FinalMLP": (
        0.9861,
        0.025,
        DEEP
        | {"hidden_units": (400,), "dropout": 0.4, "second_units": (100,), "second_dropout": 0.4}
        | {"heads": 5, "gate_units": 400, "contexts": (["user"], ["item"])},
    ),
    "AFM": (0.9697, 5e-6, {"attention_dim": 32, "dropout": 0.1, "learning_rate": 1e-2}),
    "AutoInt": (0.9831, 0.025, DEEP | {"dropout": 0.2, "attention_layers": 2, "heads": 2, "head_dim": 16}),
}
# The others have no published score here, and take the settings of their nearest kin.
MODELS["FM"] = (None, 2.5e-6, {"learning_rate": 5e-3})
MODELS |= dict.fromkeys(["FNN", "DIN", "BST", "SharedBottom", "MMoE", "PLE", "ESMM"], (None, *MODELS["DNN"][1:]))


class CutOnPlateau(keras.callbacks.EarlyStopping):
    """After each epoch that does not raise the validation AUC, the learning rate falls tenfold."""

    def on_epoch_end(self, epoch, logs=None):
        super().on_epoch_end(epoch, logs)
        if self.wait:
            self.model.optimizer.learning_rate.assign(0.1 * self.model.optimizer.learning_rate)


def build(name, encoder, **changes):
    _, l2, settings = MODELS[name]
    shared = {"l2": l2, "linear_l2": l2, "frequency_l2": 0, "unknown_rate": 0, "stddev": 1e-4, "embedding_dropout": 0}
    shared |= {"embedding_dim": 10, "learning_rate": LEARNING_RATE}
    return getattr(kc.models, name)(encoder, **shared | settings | changes)


def fit(model, task, monitor="val_auc"):
    stop = CutOnPlateau(monitor, mode="max", patience=3 if model.name == "pnn" else 2, restore_best_weights=True)
    return model.fit(*task.train, BATCH, MOST_EPOCHS, 0, [stop], validation_data=task.validation)
