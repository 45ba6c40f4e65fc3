"""A binary search as the attributes of ONNX's `TreeEnsembleRegressor`."""

from typing import Any

import numpy as np


def search_tree(edges: np.ndarray) -> dict[str, Any]:
    """A balanced decision tree that counts the rising `edges` which are not above a number."""
    nodes: list[tuple[str, float, int, int]] = []  # mode, edge, the node below it and the node from it on
    leaves: dict[int, float] = {}

    def grow(first: int, last: int) -> int:
        """Adds the subtree for the counts from `first` to `last`, and returns its root."""
        node, middle = len(nodes), (first + last) // 2
        nodes.append(("LEAF", 0.0, 0, 0))
        if first == last:
            leaves[node] = float(first)
        else:
            nodes[node] = ("BRANCH_LT", edges[middle], grow(first, middle), grow(middle + 1, last))
        return node

    grow(0, len(edges))
    modes, thresholds, below, above = map(list, zip(*nodes, strict=True))
    return {
        "n_targets": 1,
        "nodes_treeids": [0] * len(modes),
        "nodes_nodeids": list(range(len(modes))),
        "nodes_featureids": [0] * len(modes),
        "nodes_modes": modes,
        "nodes_values_as_tensor": np.array(thresholds, np.float64),
        "nodes_truenodeids": below,
        "nodes_falsenodeids": above,
        "target_treeids": [0] * len(leaves),
        "target_nodeids": list(leaves),
        "target_ids": [0] * len(leaves),
        "target_weights": list(leaves.values()),
    }
