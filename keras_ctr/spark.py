"""Scoring in Spark, with an exported model."""

import json
import os
import shutil
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from keras_ctr._system import libraries, scratch
from keras_ctr.parsing.numbers import GAP

__all__ = ["score"]


def score(frame: Any, export: str | os.PathLike[str], column: str | None = None) -> Any:
    """Returns a Spark DataFrame with one more column for each output that a SavedModel gives each row.

    The export is sent to the executors, which need TensorFlow and pyarrow, but not keras_ctr.

    Args:
        frame: A Spark DataFrame with the model's columns, as raw values.
        export: The folder that `model.export` wrote, on the driver.
        column: The name of the new column. By default it is "probability", or "prediction" for a regression. For
            several tasks it starts each name, as in the default "prediction_click".
    """
    try:
        from pyspark.sql.types import FloatType, StructField, StructType
    except ImportError as error:
        raise ImportError("Scoring in Spark needs the extra `spark` of keras_ctr.") from error
    folder = Path(export)
    if not (folder / "signature.json").is_file():
        raise FileNotFoundError(f"{export} is no folder that `model.export` wrote: it has no signature.json.")
    signature = json.loads((folder / "signature.json").read_text(encoding="utf-8"))
    if absent := [name for name in signature if name not in frame.columns]:
        raise ValueError(f"The DataFrame has no column {', '.join(map(repr, absent))}. It has {frame.columns}.")
    loaded = libraries.tensorflow_for("Scoring in Spark").saved_model.load(str(folder))
    outputs = sorted(loaded.signatures["serving_default"].structured_outputs)
    added = [column or outputs[0]] if len(outputs) == 1 else [f"{column or 'prediction'}_{name}" for name in outputs]
    if both := [name for name in added if name in frame.columns]:
        raise ValueError(f"The DataFrame already has a column {both[0]!r}: choose another `column`.")

    # `mapInArrow` cannot take a name with a dot in it, so the columns are numbered on the way.
    plain = frame.toDF(*(f"column_{n}" for n in range(len(frame.columns))))
    inputs = [
        _as_input(plain[frame.columns.index(name)], frame.schema[name], spec).alias(f"input_{n}")
        for n, (name, spec) in enumerate(signature.items())
    ]
    shipped = _ship(frame.sparkSession, folder)

    most_cells, numbered = 1_000_000, [f"output_{n}" for n in range(len(outputs))]

    # A nested function is pickled by value, so the executors never import this package.
    def score_batches(batches: Iterator[Any]) -> Iterator[Any]:
        import numpy as np
        import pyarrow as pa
        import pyarrow.compute as pc
        import tensorflow as tf
        from pyspark import SparkFiles

        def tensor(array: Any, spec: dict[str, Any]) -> Any:
            blank = "" if spec["dtype"] == "string" else np.nan
            if len(spec["shape"]) == 1:
                return tf.constant(array.fill_null(blank).to_numpy(zero_copy_only=False), spec["dtype"])
            lengths = pc.list_value_length(array).fill_null(0).to_numpy()
            items = tensor(array.flatten(), spec | {"shape": [None]})
            if not lengths.any():  # vectors have their length even if all are missing
                return tf.constant(blank, spec["dtype"], [len(lengths), spec["shape"][1] or 1])
            return tf.RaggedTensor.from_row_lengths(items, lengths).to_tensor(blank)

        def pieces(batch: Any) -> Iterator[Any]:
            """Halves a batch until padding its lists to the longest takes little memory."""
            lists = [array for array in batch.columns[-len(signature) :] if hasattr(array.type, "value_type")]
            longest = max([pc.max(pc.list_value_length(array)).as_py() or 0 for array in lists], default=0)
            if len(batch) > 1 and len(batch) * longest > most_cells:
                yield from pieces(batch[: len(batch) // 2])
                yield from pieces(batch[len(batch) // 2 :])
            elif len(batch):
                yield batch

        model = tf.saved_model.load(f"{SparkFiles.getRootDirectory()}/{shipped}")
        for batch in (piece for whole in batches for piece in pieces(whole)):
            kept = batch.num_columns - len(signature)
            columns = {name: tensor(batch.column(kept + n), spec) for n, (name, spec) in enumerate(signature.items())}
            served = model.serve(columns)
            scores = [pa.array((served[n] if len(outputs) > 1 else served).numpy()[:, 0]) for n in outputs]
            yield pa.RecordBatch.from_arrays([*batch.columns[:kept], *scores], [*batch.schema.names[:kept], *numbered])

    scored = StructType([*plain.schema.fields, *(StructField(name, FloatType()) for name in numbered)])
    return plain.select("*", *inputs).mapInArrow(score_batches, scored).toDF(*frame.columns, *added)


def _ship(session: Any, export: Path) -> str:
    """Sends the export under a new name, since Spark keeps the first folder that it got under each."""
    name = f"keras_ctr_{uuid.uuid4().hex}"
    archive = shutil.make_archive(str(scratch.folder_for(session) / name), "zip", export)
    if type(session).__module__.startswith("pyspark.sql.connect"):
        session.addArtifact(archive, archive=True)
    else:
        session.sparkContext.addArchive(archive)
    return Path(archive).name


def _as_input(value: Any, field: Any, spec: dict[str, Any]) -> Any:
    """A column in the type that the export takes."""
    from pyspark.sql import functions, types

    def convert(value: Any, kind: Any) -> Any:
        if spec["dtype"] == "float64" and isinstance(kind, types.StringType):
            text = functions.trim(value)
            number = text.try_cast("double")
            problem = functions.concat(functions.lit(f"Column {name!r} has a value that is no number: "), value)
            readable = number.isNotNull() | text.isNull() | text.rlike(GAP)
            return functions.when(readable, number).otherwise(functions.raise_error(problem))
        if spec["dtype"] == "float64":
            return value.cast("double")
        if isinstance(kind, types.TimestampType):  # without a zone it shows the session's clock, as `toPandas` does
            return functions.date_format(value, "yyyy-MM-dd'T'HH:mm:ss" + ("XXX" if spec.get("has_zone", True) else ""))
        if isinstance(kind, types.FloatType | types.DoubleType):  # ids with gaps, which a cast would spell 1.0E7
            whole = functions.when(value % 1 == 0, functions.format_string("%.0f", value))
            return whole.when(~functions.isnan(value), value.cast("string"))
        return value.cast("string")

    name, kind = field.name, field.dataType
    if isinstance(kind, types.ArrayType) != (len(spec["shape"]) == 2):
        expected = "an array" if len(spec["shape"]) == 2 else "one value"
        raise ValueError(f"Column {name!r} is {kind.simpleString()}, but the model takes {expected} a row.")
    if isinstance(kind, types.ArrayType):
        return functions.transform(value, lambda item: convert(item, kind.elementType))
    return convert(value, kind)
