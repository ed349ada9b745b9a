"""No module of the package imports itself by way of others, even within a function."""

import ast
import graphlib

from places import ROOT

SOURCE = ROOT / "python"


def imports_of(node):
    """The names that `node` imports when it runs, which leaves out those for the type checker."""
    if isinstance(node, ast.Import):
        yield from ((alias.name,) for alias in node.names)
    elif isinstance(node, ast.ImportFrom):
        yield from ((f"{node.module}.{alias.name}", node.module) for alias in node.names)
    elif not (isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING"):
        for child in ast.iter_child_nodes(node):
            yield from imports_of(child)


def test_there_are_no_import_circles():
    files = {
        ".".join(path.relative_to(SOURCE).with_suffix("").parts).removesuffix(".__init__"): path
        for path in SOURCE.rglob("*.py*")
        if path.suffix in (".py", ".pyi")
    }
    graph = {
        name: {
            next((module for module in choices if module in files), None)
            for choices in imports_of(ast.parse(path.read_text()))
        }
        for name, path in files.items()
    }
    order = list(graphlib.TopologicalSorter(graph).static_order())
    assert order.index("headrace._core") < order.index("headrace._dataset")
