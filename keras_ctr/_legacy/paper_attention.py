"""In format version 1 every DIN had the paper's attention, which a default DIN now lacks."""

import io
import zipfile
from typing import Any

import h5py

UNITS = 36


def is_in(filepath: Any) -> bool:
    """Whether a local `.weights.h5` or `.keras` file has a `TargetAttention`."""
    if zipfile.is_zipfile(filepath):
        filepath = io.BytesIO(zipfile.Path(filepath, "model.weights.h5").read_bytes())
    elif not h5py.is_hdf5(filepath):
        return False
    with h5py.File(filepath) as file:
        return "layers/target_attention" in file


def rebuild(model: Any, filepath: Any, *args: Any, **kwargs: Any) -> None:
    """Runs a default DIN's constructor again with that attention. A file that would not fit leaves it as it was."""
    architecture, compile_config = model._architecture(), model.get_compile_config()
    architecture["settings"]["attention_units"] = UNITS
    twin = model._from_architecture(model.encoder, architecture)
    twin.compile_from_config(compile_config or {})
    twin.load_weights(filepath, *args, **kwargs)

    model._arguments, model.replaced_layers = twin._arguments, model.layers
    model.__init__(model.encoder, *twin._arguments.positional, **twin._arguments.named)
    model.replaced_layers.clear()  # Keras stops tracking the layers that leave a list
    model.name = twin.name
    for index in architecture["frozen"]:
        model.layers[index].trainable = False
    model.compile_from_config(compile_config or {})
