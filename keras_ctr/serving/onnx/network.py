"""A model from its encoded inputs on, converted by tf2onnx."""

from collections.abc import Collection, Iterable, Mapping

import onnx
import tensorflow as tf
import tf2onnx

from keras_ctr.engine.trainer import Trainer

_OPSET = 17
ROWS = "rows"  # the name of the first axis


def convert(model: Trainer) -> onnx.ModelProto:
    """Its inputs are named as in the layout, and its outputs as the task names them."""
    specs = model.parts.lookup.layout.specs()
    network, outputs = with_numbered_outputs(model)
    prefix = free_prefix([*specs, *outputs])
    names = {key: key for key in specs}
    names |= dict(zip(output_names(network), distinct_names(outputs, specs).values(), strict=True))
    rename(network.graph, names, prefix)
    return network


def with_numbered_outputs(model: Trainer) -> tuple[onnx.ModelProto, list[str]]:
    """The converted model, and the task's name for each output. TensorFlow would not accept every such name."""
    specs = {key: tf.TensorSpec(*spec, key) for key, spec in model.parts.lookup.layout.specs().items()}
    names: list[str] = []

    @tf.function(input_signature=list(specs.values()), autograph=False)
    def predict(*arrays: tf.Tensor) -> list[tf.Tensor]:
        outputs = model.task.named(model.parts.predict(dict(zip(specs, arrays, strict=True))))
        names[:] = map(str, outputs)
        return list(outputs.values())

    network, _ = tf2onnx.convert.from_function(predict, list(specs.values()), _OPSET)
    standard = {operator.name for operator in onnx.defs.get_all_schemas()}
    if foreign := {node.op_type for node in network.graph.node} - standard:
        raise ValueError(f"Model {model.name!r} uses operations that ONNX lacks: {sorted(foreign)}.")
    network.producer_name, network.producer_version = "keras_ctr", ""
    for value in (*network.graph.input, *network.graph.output):
        value.type.tensor_type.shape.dim[0].dim_param = ROWS
    return network, names


def output_names(network: onnx.ModelProto) -> list[str]:
    return [output.name for output in network.graph.output]


def free_prefix(names: Collection[str]) -> str:
    """A text with which none of `names` starts."""
    prefix = "~"
    while any(name.startswith(prefix) for name in names):
        prefix += "~"
    return prefix


def distinct_names(wanted: Iterable[str], taken: Iterable[str] = ()) -> dict[str, str]:
    """Each name as it is, or with "_" added if it is taken. In ONNX the empty name stands for no tensor."""
    names, taken = dict.fromkeys(wanted, ""), {"", *taken}
    for name in sorted(names, key=taken.__contains__):
        names[name] = name
        while names[name] in taken:
            names[name] += "_"
        taken.add(names[name])
    return names


def rename(graph: onnx.GraphProto, names: Mapping[str, str], prefix: str) -> None:
    """Gives the tensors in `names` their new names, and all others the `prefix`."""

    def renamed(name: str) -> str:
        return names.get(name, name and prefix + name)

    for value in (*graph.input, *graph.output, *graph.value_info, *graph.initializer):
        value.name = renamed(value.name)
    for node in graph.node:
        node.input[:], node.output[:] = map(renamed, list(node.input)), map(renamed, list(node.output))
        for attribute in node.attribute:
            if attribute.HasField("g"):
                rename(attribute.g, names, prefix)
