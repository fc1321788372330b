import ast
from collections import defaultdict
from graphlib import TopologicalSorter
from pathlib import Path

import metricgate


def test_imports_point_one_way():
    root = Path(metricgate.__file__).parent
    needs = defaultdict(set)
    for file in root.rglob("*.py"):
        part = file.relative_to(root).parts[0].removesuffix(".py")
        for node in ast.walk(ast.parse(file.read_text(encoding="utf-8"))):
            if isinstance(node, ast.ImportFrom) and node.module.split(".")[0] == "metricgate":
                imported = node.module.split(".")[1:2] or [each.name for each in node.names]
                needs[part] |= set(imported) - {part}
    order = list(TopologicalSorter(needs).static_order())  # raises on a circle
    assert order.index("sources") < order.index("runner") < order.index("cli")
