"""The direction of imports, and what stands in the package's root. docs/development.md explains the layout."""

import ast
import graphlib
import re

import keras
from support import ROOT

PACKAGE = ROOT / "keras_ctr"
# Each line imports only from the lines above it and, without a circle, from its own.
LINES = [
    "_system engine.compat",
    "fields",
    "io",
    "encoder",
    "data",
    "optimizers regularization metrics",
    "layers",
    "tasks",
    "engine",
    "serving spark",
    "models",
    "reporting",
    "callbacks calibration embeddings explain refresh monitoring",
    "recipe",
    "estimator comparison recommender datasets",
    "loading",
    "cli",
]
LINE_OF = {part: number for number, line in enumerate(LINES) for part in line.split()}
MODULES = {".".join(p.relative_to(PACKAGE).with_suffix("").parts): p for p in PACKAGE.rglob("*.py")}


def part_of(module):
    return "engine.compat" if module == "engine.compat" else module.split(".")[0]


def imports_of(module):
    """Also those within functions, and those for type checking."""
    names = []
    for node in ast.walk(ast.parse(MODULES[module].read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, f"{module} has a relative import"
            names += [f"{node.module}.{alias.name}" for alias in node.names]
    for name in (name.removeprefix("keras_ctr.") for name in names if name.startswith("keras_ctr.")):
        parent = name.rpartition(".")[0]
        yield next((m for m in (name, f"{name}.__init__", parent, f"{parent}.__init__") if m in MODULES), "__init__")


def test_imports_run_one_way():
    graph = {module: set(imports_of(module)) for module in MODULES if module != "__init__"}
    edges = [(module, target) for module, targets in graph.items() for target in targets]
    assert [edge for edge in edges if LINE_OF[part_of(edge[1])] > LINE_OF[part_of(edge[0])]] == []
    graphlib.TopologicalSorter(graph).prepare()  # raises for a circle


def test_private_names_of_other_libraries_stand_only_in_compat():
    sources = {module: path.read_text(encoding="utf-8") for module, path in MODULES.items()}
    del sources["engine.compat"]
    trees = {module: ast.parse(source) for module, source in sources.items()}
    nodes = [node for tree in trees.values() for node in ast.walk(tree)]
    private = {node.attr for node in nodes if isinstance(node, ast.Attribute) and re.match("_[a-z]", node.attr)}
    private |= {node.name for node in nodes if isinstance(node, ast.FunctionDef) and re.match("_[a-z]", node.name)}
    theirs = [keras.Sequential([keras.Input((1,)), keras.layers.Dense(1)]), keras.optimizers.SGD(), keras.metrics.AUC()]
    theirs[0].compile("sgd", "mse")
    used = {name for name in private for instance in theirs if hasattr(instance, name)}
    assert not used
    assert not [
        module for module, source in sources.items() if re.search(r"keras\.src|tensorflow\.|__internal__", source)
    ]
