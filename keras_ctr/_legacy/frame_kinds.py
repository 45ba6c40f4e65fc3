"""Users' kinds from before there were readers.

Such a kind's `encode` takes a DataFrame, and its `server` says the same again in TensorFlow. It may extend one of our
kinds, override `factorize`, and call ours through `super()`.
"""

import functools
from collections.abc import Callable
from typing import Any

import keras
import pandas as pd

from keras_ctr.parsing.arrow_reader import ArrowReader

Encode = Callable[[Any, Any], Any]


class Server:
    def server(self, lookups: Any) -> Callable[[Any], Any]:
        """For `super().server(lookups)`: the `encode` of our kind that this one extends, on tensors."""
        ours = next(kind for kind in type(self).__mro__ if _is_ours(kind) and "encode" in vars(kind))
        encode = vars(ours)["encode"]
        return lambda inputs: keras.tree.map_structure(lambda array: array.tensor, encode(self, lookups.reader(inputs)))


def adapt(kind: Any) -> None:
    """Lets the kind's `encode` be called with a reader and with a DataFrame, whichever it was written for."""
    own = vars(kind)
    if _is_ours(kind):
        if "encode" in own:
            kind.encode = _for_frames(kind.encode)
    elif "factorize" in own and "encode" not in own and kind.form.name == "id":
        kind.encode = _for_readers(_look_up)
    elif has_server(kind):
        kind.encode = _for_readers(kind.encode)


def has_server(kind: Any) -> bool:
    return kind.server is not Server.server


def _is_ours(kind: type) -> bool:
    return kind.__module__.split(".")[0] == "keras_ctr"


def _look_up(field: Any, frame: pd.DataFrame) -> Any:
    codes, tokens = field.factorize(frame)
    return field.lookup(tokens)[codes]


def _for_frames(encode: Encode) -> Encode:
    @functools.wraps(encode)
    def either(field: Any, read: Any) -> Any:
        return encode(field, ArrowReader(read) if isinstance(read, pd.DataFrame) else read)

    return either


def _for_readers(encode: Encode) -> Encode:
    @functools.wraps(encode)
    def either(field: Any, read: Any) -> Any:
        if isinstance(read, pd.DataFrame | ArrowReader):
            return encode(field, read.frame if isinstance(read, ArrowReader) else read)
        return read.run_own_code(field)

    return either
