"""One ONNX model that takes raw values: the fields' own nodes, joined to the converted network."""

from __future__ import annotations

import json
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
import onnx
import pandas as pd
import tensorflow as tf
from onnx import helper, numpy_helper, version_converter

from keras_ctr.encoder import FieldEncoder
from keras_ctr.engine.trainer import Trainer
from keras_ctr.fields import schema
from keras_ctr.fields.base import Field
from keras_ctr.fields.onnx.graph import ML, RUNTIME, STRING, Graph, Node, Value, concatenate, repeated, required, stack
from keras_ctr.fields.onnx.inputs import RawInputs
from keras_ctr.serving import onnx_network
from keras_ctr.serving.onnx_network import ROWS, distinct_names, free_prefix

_OPSETS = {"": 20, ML: 4, RUNTIME: 1}  # the first versions that can match, split and join text
_IR_VERSION = 9


class EncoderGraph:
    """`FieldEncoder.encode` in ONNX.

    Attributes:
        specs: The type of each column's input.
        names: The name of each column's input.
        encoded: The model's inputs, by their names in the layout.
        prefix: No column and none of the `other_names` starts with it.
    """

    def __init__(self, encoder: FieldEncoder, other_names: Collection[str] = ()) -> None:
        served, layout = encoder.served_fields, encoder.layout
        self.specs = {name: spec for field in served for name, spec in field.onnx_inputs.items()}
        self.names = distinct_names(self.specs)
        self.prefix = free_prefix([*self.specs, *other_names])
        self.graph = Graph(self.prefix)
        values = {name: Value(self.graph, self.names[name], _numpy_type(spec)) for name, spec in self.specs.items()}
        vectors = [name for name, spec in self.specs.items() if spec.shape.rank == 1]
        readers = served + (encoder.statistics_.sources if encoder.statistics_ else [])
        inputs = RawInputs(values, vectors, {t: n for field in readers for t, n in field.common_tokens().items()})
        first = next(iter(values.values()))

        parts = [field.encode_onnx(inputs) if field in served else _blank(field, first) for field in encoder.fields_]
        if encoder.statistics_:
            parts.append(encoder.statistics_.encode_onnx(inputs))
        packed = layout.pack(parts, stack)
        self.encoded = {key: packed[key].astype(_numpy_type(spec)) for key, spec in layout.specs().items()}

        lengths, key = concatenate([inputs.length(name) for name in values]), next(iter(self.encoded))
        self.encoded[key] = required(self.encoded[key], lengths.equals(lengths[:1]), "The inputs differ in length")

    def to_model(self) -> onnx.ModelProto:
        """A model whose outputs are the values of `encoded`."""
        nodes = self.graph.nodes_for(list(self.encoded.values()))
        used = {name for node in nodes for name in node.inputs}
        constants = [numpy_helper.from_array(data, name) for name, data in self.graph.constants.items() if name in used]
        inputs = [
            _declared(self.names[name], _numpy_type(spec), self._shape(name)) for name, spec in self.specs.items()
        ]
        outputs = [_declared(value.name, value.dtype, [ROWS, None]) for value in self.encoded.values()]
        # ONNX's tools cannot infer what ONNX Runtime's tokenizer gives.
        words = [_declared(node.outputs[0], STRING, [None, None]) for node in nodes if node.domain == RUNTIME]
        graph = helper.make_graph(list(map(_node, nodes)), "keras_ctr", inputs, outputs, constants, value_info=words)
        opsets = [helper.make_opsetid(domain, _OPSETS[domain]) for domain in sorted({"", *(n.domain for n in nodes)})]
        return helper.make_model(graph, opset_imports=opsets, ir_version=_IR_VERSION, producer_name="keras_ctr")

    def _shape(self, column: str) -> list[Any]:
        return [ROWS, *self.specs[column].shape[1:]]


def convert(model: Trainer) -> onnx.ModelProto:
    """The whole model. Its metadata has the `signature`: what each input takes, and the name of each output."""
    network, outputs = onnx_network.with_numbered_outputs(model)
    network = version_converter.convert_version(network, _OPSETS[""])
    encoder = EncoderGraph(model.encoder, outputs)
    output_names = distinct_names(outputs, encoder.names.values())
    names = {key: value.name for key, value in encoder.encoded.items()}
    names |= dict(zip(onnx_network.output_names(network), output_names.values(), strict=True))
    onnx_network.rename(network.graph, names, f"{encoder.prefix}network/")

    whole = encoder.to_model()
    whole.graph.node.extend(network.graph.node)
    whole.graph.initializer.extend(network.graph.initializer)
    del whole.graph.output[:]
    whole.graph.output.extend(network.graph.output)
    signature = {"inputs": _described(model.encoder, encoder), "outputs": output_names}
    metadata = {"format_version": str(schema.FORMAT_VERSION), "signature": json.dumps(signature, ensure_ascii=False)}
    helper.set_model_props(whole, metadata)
    return whole


def _described(encoder: FieldEncoder, graph: EncoderGraph) -> dict[str, Any]:
    terms = {name: text for field in encoder.served_fields for name, text in field.onnx_terms().items()}
    return {
        column: {"input": graph.names[column], "dtype": spec.dtype.name, "shape": spec.shape.as_list()}
        | ({"terms": terms[column]} if column in terms else {})
        for column, spec in graph.specs.items()
    }


def _blank(field: Field, like: Value) -> Any:
    """Stands in for a field that only training has."""

    def for_each_row(array: np.ndarray) -> Value:
        return repeated(array[0].astype(np.int64) if array.dtype.kind == "i" else array[0], like)

    return tf.nest.map_structure(for_each_row, field.encode(pd.DataFrame({name: [None] for name in field.inputs})))


def _numpy_type(spec: tf.TensorSpec) -> np.dtype:
    return np.dtype(spec.dtype.as_numpy_dtype)


def _declared(name: str, dtype: np.dtype, shape: list[Any]) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(dtype), shape)


def _node(node: Node) -> onnx.NodeProto:
    attributes: Mapping[str, Any] = {name: _attribute(value) for name, value in node.attributes.items()}
    return helper.make_node(node.operator, node.inputs, node.outputs, node.name, domain=node.domain, **attributes)


def _attribute(value: Any) -> Any:
    if isinstance(value, np.dtype):
        return helper.np_dtype_to_tensor_dtype(value)
    return numpy_helper.from_array(value) if isinstance(value, np.ndarray) else value
