"""The direction of imports, and what stands in the package's root. docs/development.md explains the layout."""

import ast
import collections
import graphlib
import re

import keras
from support import ROOT

import keras_ctr as kc

PACKAGE = ROOT / "keras_ctr"
# Each line imports only from the lines above it and, without a circle, from its own.
LINES = [
    "_system exceptions",
    "backend",
    "parsing _legacy",
    "fields",
    "io data",
    "statistics",
    "repeats",
    "history",
    "encoder",
    "optimizers regularization metrics",
    "layers",
    "tasks",
    "engine",
    "serving spark",
    "models monitoring",
    "reporting",
    "callbacks calibration embeddings explain refresh",
    "recipe",
    "estimator comparison recommender datasets",
    "loading",
    "cli keras_ctr_cli",
]
LINE_OF = {part: number for number, line in enumerate(LINES) for part in line.split()}
MODULES = {".".join(p.relative_to(PACKAGE).with_suffix("").parts): p for p in PACKAGE.rglob("*.py")}

MODULES["keras_ctr_cli"] = ROOT / "keras_ctr_cli.py"
SOURCES = {module: path.read_text(encoding="utf-8") for module, path in MODULES.items()}
TREES = {module: ast.parse(source) for module, source in SOURCES.items()}


def part_of(module):
    return module.split(".")[0]


def names_imported(nodes):
    for node in nodes:
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, f"{node.module} is imported by a relative name"
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def imports_of(module):
    """Also those within functions, and those for type checking."""
    names = names_imported(ast.walk(TREES[module]))
    for name in (name.removeprefix("keras_ctr.") for name in names if name.startswith("keras_ctr.")):
        parent = name.rpartition(".")[0]
        yield next((m for m in (name, f"{name}.__init__", parent, f"{parent}.__init__") if m in MODULES), "__init__")


def test_imports_run_one_way():
    graph = {module: set(imports_of(module)) for module in MODULES if module != "__init__"}
    edges = [(module, target) for module, targets in graph.items() for target in targets]
    assert [edge for edge in edges if LINE_OF[part_of(edge[1])] > LINE_OF[part_of(edge[0])]] == []
    graphlib.TopologicalSorter(graph).prepare()  # raises for a circle


def test_only_the_backend_and_the_exports_import_a_backends_library_as_they_load():
    for library, parts in {"tensorflow": {"backend", "serving"}, "jax": {"backend"}, "torch": {"backend"}}.items():
        importing = {m for m, tree in TREES.items() if library in map(part_of, names_imported(tree.body))}
        assert set(map(part_of, importing)) == parts


def test_no_file_outside_the_backend_asks_which_one_it_is_on():
    others = [module for module in MODULES if part_of(module) != "backend"]
    assert {target for m in others for target in imports_of(m) if part_of(target) == "backend"} == {"backend.__init__"}
    assert not [module for module in others if re.search(r"backend\(\)|KERAS_BACKEND", SOURCES[module])]


def test_private_names_of_other_libraries_stand_in_one_file_for_each():
    modules = set(MODULES) - {"_system.compat", "backend.tensorflow.private", "backend.torch.private"}
    nodes = [node for module in modules for node in ast.walk(TREES[module])]
    private = {node.attr for node in nodes if isinstance(node, ast.Attribute) and re.match("_[a-z]", node.attr)}
    private |= {node.name for node in nodes if isinstance(node, ast.FunctionDef) and re.match("_[a-z]", node.name)}
    theirs = [keras.Sequential([keras.Input((1,)), keras.layers.Dense(1)]), keras.optimizers.SGD(), keras.metrics.AUC()]
    theirs[0].compile("sgd", "mse")
    assert not {name for name in private for instance in theirs if hasattr(instance, name)}
    assert not [m for m in modules if re.search(r"keras\.src|(?<!backend\.)tensorflow\.|__internal__", SOURCES[m])]


def test_no_two_classes_have_one_name():
    names = [node.name for tree in TREES.values() for node in ast.walk(tree) if isinstance(node, ast.ClassDef)]
    assert [name for name, count in collections.Counter(names).items() if count > 1] == []


def test_every_warning_has_a_class_of_ours():
    calls = [node for tree in TREES.values() for node in ast.walk(tree) if isinstance(node, ast.Call)]
    classes = {ast.unparse(call.args[1]) for call in calls if ast.unparse(call.func) == "warnings.warn"}
    assert classes == set(kc.exceptions.__all__)
