"""Keeps out of notebooks those of TensorFlow's messages that would mislead."""

import contextlib
import logging
from collections.abc import Iterator

_MISLEADING = (
    "triggered tf.function retracing",  # each new model is traced once, and TensorFlow counts these together
    "Assets written to",  # it names the draft of an export
    "Issue encountered when serializing",  # an ONNX export sees the lookup tables of an earlier SavedModel
)


@contextlib.contextmanager
def quietly() -> Iterator[None]:
    def keep(record: logging.LogRecord) -> bool:
        return not any(text in str(record.msg) for text in _MISLEADING)

    logging.getLogger("tensorflow").addFilter(keep)
    try:
        yield
    finally:
        logging.getLogger("tensorflow").removeFilter(keep)
