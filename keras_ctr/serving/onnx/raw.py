"""One ONNX model that takes raw values: the fields' own nodes, joined to the converted network."""

from __future__ import annotations

import json
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper, version_converter

from keras_ctr.encoder import FieldEncoder
from keras_ctr.engine.trainer import Trainer
from keras_ctr.fields import schema
from keras_ctr.fields.arrays import Spec
from keras_ctr.serving.onnx.graph import ML, RUNTIME, STRING, Graph, Node
from keras_ctr.serving.onnx.network import (
    ROWS,
    distinct_names,
    free_prefix,
    output_names,
    rename,
    with_numbered_outputs,
)
from keras_ctr.serving.onnx.reader import OnnxReader

_OPSETS = {"": 20, ML: 4, RUNTIME: 1}  # the first versions that can match, split and join text
_IR_VERSION = 9


class EncoderGraph:
    """`FieldEncoder.encode` in ONNX.

    Attributes:
        encoded: The model's inputs, by their names in the layout.
        prefix: No column and none of the `other_names` starts with it.
    """

    def __init__(self, encoder: FieldEncoder, other_names: Collection[str] = ()) -> None:
        inputs = {name: spec for field in encoder.served_fields for name, spec in field.inputs.items()}
        # A user's kind may describe its input with a `tf.TensorSpec`.
        specs = {
            name: Spec(tuple(spec.shape), getattr(spec.dtype, "name", spec.dtype)) for name, spec in inputs.items()
        }
        self.prefix = free_prefix([*specs, *other_names])
        self.graph = Graph(self.prefix)
        self.reader = OnnxReader(self.graph, specs, distinct_names(specs))
        self.encoded = self.reader.finish(self.reader.encode(encoder))

    def signature(self) -> dict[str, Any]:
        """What each column's input takes."""
        reader = self.reader
        return {
            column: {"input": reader.names[column], "dtype": spec.dtype, "shape": list(spec.shape)}
            | ({"terms": reader.terms[column]} if column in reader.terms else {})
            for column, spec in reader.specs.items()
        }

    def to_model(self) -> onnx.ModelProto:
        """A model whose outputs are the values of `encoded`."""
        nodes = self.graph.nodes_for(list(self.encoded.values()))
        used = {name for node in nodes for name in node.inputs}
        constants = [numpy_helper.from_array(data, name) for name, data in self.graph.constants.items() if name in used]
        inputs = [
            _declared(self.reader.names[name], self.reader.input(name).dtype, [ROWS, *spec.shape[1:]])
            for name, spec in self.reader.specs.items()
        ]
        outputs = [_declared(value.name, value.dtype, [ROWS, None]) for value in self.encoded.values()]
        # ONNX's tools cannot infer what ONNX Runtime's tokenizer gives.
        words = [_declared(node.outputs[0], STRING, [None, None]) for node in nodes if node.domain == RUNTIME]
        graph = helper.make_graph(list(map(_node, nodes)), "keras_ctr", inputs, outputs, constants, value_info=words)
        opsets = [helper.make_opsetid(domain, _OPSETS[domain]) for domain in sorted({"", *(n.domain for n in nodes)})]
        return helper.make_model(graph, opset_imports=opsets, ir_version=_IR_VERSION, producer_name="keras_ctr")


def convert(model: Trainer) -> onnx.ModelProto:
    """The whole model. Its metadata has the `signature`: what each input takes, and the name of each output."""
    network, outputs = with_numbered_outputs(model)
    network = version_converter.convert_version(network, _OPSETS[""])
    encoder = EncoderGraph(model.encoder, outputs)
    named_outputs = distinct_names(outputs, encoder.reader.names.values())
    names = {key: value.name for key, value in encoder.encoded.items()}
    names |= dict(zip(output_names(network), named_outputs.values(), strict=True))
    rename(network.graph, names, f"{encoder.prefix}network/")

    whole = encoder.to_model()
    whole.graph.node.extend(network.graph.node)
    whole.graph.initializer.extend(network.graph.initializer)
    del whole.graph.output[:]
    whole.graph.output.extend(network.graph.output)
    signature = {"inputs": encoder.signature(), "outputs": named_outputs}
    metadata = {"format_version": str(schema.FORMAT_VERSION), "signature": json.dumps(signature, ensure_ascii=False)}
    helper.set_model_props(whole, metadata)
    return whole


def _declared(name: str, dtype: np.dtype, shape: list[Any]) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(dtype), shape)


def _node(node: Node) -> onnx.NodeProto:
    attributes: Mapping[str, Any] = {name: _attribute(value) for name, value in node.attributes.items()}
    return helper.make_node(node.operator, node.inputs, node.outputs, node.name, domain=node.domain, **attributes)


def _attribute(value: Any) -> Any:
    if isinstance(value, np.dtype):
        return helper.np_dtype_to_tensor_dtype(value)
    return numpy_helper.from_array(value) if isinstance(value, np.ndarray) else value
