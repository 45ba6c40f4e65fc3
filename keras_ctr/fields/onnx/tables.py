"""Reading constant tables in ONNX: by position, by key and by order."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from keras_ctr.fields.onnx.graph import ML, STRING, Value


def take(table: np.ndarray, places: Value) -> Value:
    """`table[places]`, for vectors. `Gather` copies each number by itself, which takes several times as long."""
    return places.graph.constant(table).op("GatherElements", places)


def take_rows(table: np.ndarray, places: Value) -> Value:
    """`take`, for a matrix of places."""
    return take(table, places.reshape([-1])).reshape(places.shape())


def take_along_rows(table: np.ndarray, places: Value) -> Value:
    """Each row of `places` from its own row of `table`, as float32."""
    return places.graph.constant(table, np.float32).op("GatherElements", places, axis=1)


def look_up(keys: Any, values: Any, wanted: Value, default: Any) -> Value:
    """The value at each `wanted` key, or else `default`. The keys differ, and the values have the type of `default`."""
    dtype = STRING if isinstance(default, str) else np.float64 if isinstance(default, float) else np.int64
    tables = {"keys_tensor": np.asarray(keys, wanted.dtype), "values_tensor": np.asarray(values, dtype)}
    return wanted.op("LabelEncoder", dtype=dtype, domain=ML, default_tensor=np.array([default], dtype), **tables)


def count_up_to(edges: np.ndarray, numbers: Value) -> Value:
    """For a vector of float64, how many of the rising `edges` are not above each number; none for NaN.

    ONNX has no binary search, but it has decision trees.
    """
    tree = _Tree(edges)
    counts = numbers[:, None].op("TreeEnsembleRegressor", dtype=np.float32, domain=ML, **tree.attributes())
    return counts.op("Squeeze", np.array([1], np.int64)).astype(np.int64)


class _Tree:
    """A balanced decision tree whose leaves count the edges that lie before them."""

    def __init__(self, edges: Sequence[float] | np.ndarray) -> None:
        self.edges = edges
        self.nodes: list[tuple[str, float, int, int]] = []  # mode, edge, the node below it and the node from it on
        self.leaves: dict[int, float] = {}
        self._grow(0, len(edges))

    def _grow(self, first: int, last: int) -> int:
        """Adds the subtree for the counts from `first` to `last`, and returns its root."""
        node, middle = len(self.nodes), (first + last) // 2
        self.nodes.append(("LEAF", 0.0, 0, 0))
        if first == last:
            self.leaves[node] = float(first)
        else:
            self.nodes[node] = (
                "BRANCH_GTE",
                self.edges[middle],
                self._grow(first, middle),
                self._grow(middle + 1, last),
            )
        return node

    def attributes(self) -> dict[str, Any]:
        modes, edges, below, above = map(list, zip(*self.nodes, strict=True))
        return {
            "n_targets": 1,
            "nodes_treeids": [0] * len(modes),
            "nodes_nodeids": list(range(len(modes))),
            "nodes_featureids": [0] * len(modes),
            "nodes_modes": modes,
            "nodes_values_as_tensor": np.array(edges, np.float64),
            "nodes_truenodeids": above,
            "nodes_falsenodeids": below,
            "target_treeids": [0] * len(self.leaves),
            "target_nodeids": list(self.leaves),
            "target_ids": [0] * len(self.leaves),
            "target_weights": list(self.leaves.values()),
        }
