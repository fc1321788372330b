"""What the package's layout promises."""

import ast
import re
from collections import defaultdict
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

import metricgate
from metricgate.core.task import known_tasks
from metricgate.metrics import registry

ROOT = Path(metricgate.__file__).parent
TREES = {
    file.relative_to(ROOT): ast.parse(file.read_text(encoding="utf-8"))
    for file in ROOT.rglob("*.py")
}
OUTSIDE_TASKS = {file: tree for file, tree in TREES.items() if file.parts[0] != "tasks"}


def imports(node):
    """The package's modules that are imported when the code runs, not only for types."""
    if isinstance(node, ast.ImportFrom) and node.module.split(".")[0] == "metricgate":
        yield from (f"{node.module}.{each.name}".split(".")[1:] for each in node.names)
    elif not (isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING"):
        for child in ast.iter_child_nodes(node):
            yield from imports(child)


def texts(tree):
    return [n.value for n in ast.walk(tree) if isinstance(n, ast.Constant) and type(n.value) is str]


def test_imports_point_one_way():
    needs = defaultdict(set)
    for file, tree in TREES.items():
        part = file.parts[0].removesuffix(".py")
        needs[part] |= {steps[0] for steps in imports(tree)} - {part}
    order = list(TopologicalSorter(needs).static_order())  # raises on a circle
    assert order.index("sources") < order.index("engine") < order.index("cli")
    assert [part for part in needs if "tasks" in needs[part]] == []


def test_no_two_modules_import_each_other():
    names = {file.with_suffix("").parts: file for file in TREES if file.stem != "__init__"}
    needs = {
        name: {tuple(steps[:n]) for steps in imports(TREES[file]) for n in (-1, None)} & set(names)
        for name, file in names.items()
    }
    assert len(list(TopologicalSorter(needs).static_order())) == len(names)


def test_no_task_imports_another():
    for file, tree in TREES.items():
        others = {steps[1] for steps in imports(tree) if steps[0] == "tasks"}
        assert others <= {"shared", *file.parts[1:2]}, file


@pytest.mark.parametrize("name", known_tasks())
def test_no_task_is_named_outside_its_folder(name):
    """A message may have the word in another sense, as a binary file does. No value may be it."""
    for file, tree in OUTSIDE_TASKS.items():
        assert name not in texts(tree), file
        names = [getattr(node, "id", getattr(node, "name", "")) for node in ast.walk(tree)]
        assert not [each for each in names if re.fullmatch(f"(is_)?{name}", str(each))], file
    for template in ROOT.rglob("templates/*"):
        assert f'"{name}"' not in template.read_text(encoding="utf-8")


def test_no_list_of_metrics_stands_outside_the_tasks():
    # These name columns and arguments as well.
    metrics = set(registry()) - {"rows", "tp", "fp", "fn", "tn", "recall", "precision", "fpr"}
    found = {str(file): metrics & set(texts(tree)) for file, tree in OUTSIDE_TASKS.items()}
    assert {file: names for file, names in found.items() if len(names) > 1} == {}
