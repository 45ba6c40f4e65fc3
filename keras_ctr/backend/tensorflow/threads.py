"""How many threads a graph gets. Most of its operations take less time than handing them to another thread."""

import contextlib
import functools
import itertools
import re
from collections.abc import Callable, Generator
from typing import Any

import tensorflow as tf

_NUMBERS_A_THREAD = 10_000_000  # they take it about ten milliseconds


def in_turn(graph: Any) -> Callable[[], contextlib.AbstractContextManager[None]]:
    """For scopes that run a concrete function's operations one after the other. Each may still spread over threads."""
    executor = "SINGLE_THREADED_EXECUTOR" if has_only_cpus() and not _may_wait(graph) else None
    return lambda: tf.experimental.function_executor_type(executor)


def _may_wait(graph: Any) -> bool:
    """A branch, a loop or a call of Python waits for a second thread. In turn, it could hold the last one for ever."""
    definition = graph.graph.as_graph_def()
    nodes = itertools.chain(definition.node, *(function.node_def for function in definition.library.function))
    return any(re.search("(If|Case|While)$|PyFunc", node.op) for node in nodes)


@functools.cache
def has_only_cpus() -> bool:
    return all(device.device_type == "CPU" for device in tf.config.list_logical_devices())


def results(function: Any, batches: tf.data.Dataset) -> Generator[Any, None, None]:
    """Calls a `tf.function` on each batch as its result is asked for, on as many threads as it has work for.

    Only a dataset can be given a number of threads. It also saves the millisecond of a call from Python.
    """
    graph = function.get_concrete_function(batches.element_spec)
    numbers = sum(output.shape.num_elements() or 0 for op in graph.graph.get_operations() for output in op.outputs)
    options = tf.data.Options()
    options.threading.max_intra_op_parallelism = max(numbers // _NUMBERS_A_THREAD, 1)
    options.experimental_optimization.apply_default_optimizations = False  # they would work ahead
    scope = in_turn(graph)

    @tf.autograph.experimental.do_not_convert
    def call(*batch: Any) -> Any:
        with scope():
            return graph(batch)

    yield from batches.map(call).with_options(options)
