"""One ONNX model that takes raw values: the fields' own nodes, joined to the converted network."""

import json
from collections.abc import Mapping
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper, version_converter

from keras_ctr.engine.trainer import Trainer
from keras_ctr.fields import schema
from keras_ctr.serving.onnx.graph import ML, RUNTIME, STRING, Node, Value
from keras_ctr.serving.onnx.network import ROWS, distinct_names, output_names, rename, with_numbered_outputs
from keras_ctr.serving.onnx.reader import OnnxReader

_OPSETS = {"": 20, ML: 4, RUNTIME: 1}  # the first versions that can match, split and join text
_IR_VERSION = 9


def encoder_model(reader: OnnxReader) -> onnx.ModelProto:
    """A model that gives the reader's `outputs`."""
    nodes = reader.graph.nodes_for(list(reader.outputs.values()))
    used = {name for node in nodes for name in node.inputs}
    constants = [numpy_helper.from_array(data, name) for name, data in reader.graph.constants.items() if name in used]
    inputs = [_declared(reader.input(name), [ROWS, *spec.shape[1:]]) for name, spec in reader.specs.items()]
    outputs = [_declared(value, [ROWS, None]) for value in reader.outputs.values()]
    # ONNX's tools cannot infer what ONNX Runtime's tokenizer gives.
    words = [_declared(Value(reader.graph, n.outputs[0], STRING), [None, None]) for n in nodes if n.domain == RUNTIME]
    graph = helper.make_graph(list(map(_node, nodes)), "keras_ctr", inputs, outputs, constants, value_info=words)
    opsets = [helper.make_opsetid(domain, _OPSETS[domain]) for domain in sorted({"", *(n.domain for n in nodes)})]
    return helper.make_model(graph, opset_imports=opsets, ir_version=_IR_VERSION, producer_name="keras_ctr")


def described_inputs(reader: OnnxReader) -> dict[str, Any]:
    """What each column's input takes."""
    return {
        column: {"input": reader.names[column], "dtype": spec.dtype, "shape": list(spec.shape)}
        | ({"terms": reader.terms[column]} if column in reader.terms else {})
        for column, spec in reader.specs.items()
    }


def convert(model: Trainer) -> onnx.ModelProto:
    """The whole model. Its metadata has its `origin`, and the `signature`: what each input takes, and each output."""
    network, outputs = with_numbered_outputs(model)
    network = version_converter.convert_version(network, _OPSETS[""])
    reader = OnnxReader(model.encoder, outputs)
    named_outputs = distinct_names(outputs, reader.names.values())
    names = {key: value.name for key, value in reader.outputs.items()}
    names |= dict(zip(output_names(network), named_outputs.values(), strict=True))
    rename(network.graph, names, f"{reader.graph.prefix}network/")

    whole = encoder_model(reader)
    whole.graph.node.extend(network.graph.node)
    whole.graph.initializer.extend(network.graph.initializer)
    del whole.graph.output[:]
    whole.graph.output.extend(network.graph.output)
    signature = {"inputs": described_inputs(reader), "outputs": named_outputs}
    described = {"signature": signature, "origin": model.get_origin()}
    metadata = {name: json.dumps(data, ensure_ascii=False) for name, data in described.items()}
    helper.set_model_props(whole, {"format_version": str(schema.FORMAT_VERSION)} | metadata)
    return whole


def _declared(value: Value, shape: list[str | int | None]) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(value.name, helper.np_dtype_to_tensor_dtype(value.dtype), shape)


def _node(node: Node) -> onnx.NodeProto:
    attributes: Mapping[str, Any] = {name: _attribute(value) for name, value in node.attributes.items()}
    return helper.make_node(node.operator, node.inputs, node.outputs, node.name, domain=node.domain, **attributes)


def _attribute(value: Any) -> Any:
    if isinstance(value, np.dtype):
        return helper.np_dtype_to_tensor_dtype(value)
    return numpy_helper.from_array(value) if isinstance(value, np.ndarray) else value
