"""Finding where a reward keeps state outside its frame.

All of a pool's episodes would share that state, no reset or snapshot would reach it, and compiled
code would read it as a constant.
"""

import ast
from collections.abc import Iterable, Iterator

_CHANGING = "append extend insert add update pop popleft clear remove discard setdefault fill"
_CONTAINERS = (ast.List, ast.Dict, ast.Set, ast.Call)


def global_writes(source: str, functions: Iterable[str]) -> Iterator[tuple[int, str]]:
    """The line and the name of each, in these functions and in the file's others that they use."""
    tree = ast.parse(source)
    defined = {node.name: node for node in tree.body if isinstance(node, ast.FunctionDef)}
    imports = (node for node in tree.body if isinstance(node, ast.Import))
    modules = {(one.asname or one.name).partition(".")[0] for n in imports for one in n.names}
    left = [defined.pop(name) for name in functions if name in defined]
    while left:
        nodes = list(ast.walk(function := left.pop()))
        names = [node for node in nodes if isinstance(node, ast.Name)]
        left += [defined.pop(node.id) for node in names if node.id in defined]
        declared = {name for node in nodes if isinstance(node, ast.Global) for name in node.names}
        stored = [node for node in names if not isinstance(node.ctx, ast.Load)]
        yield from ((node.lineno, node.id) for node in stored if node.id in declared)
        own = {node.id for node in stored} | {n.arg for n in nodes if isinstance(n, ast.arg)}
        defaults = zip(function.args.args[::-1], function.args.defaults[::-1], strict=False)
        own -= {one.arg for one, value in defaults if isinstance(value, _CONTAINERS)}
        for node in nodes:
            if isinstance(node, ast.Attribute | ast.Subscript) and (name := _root(node)) not in own:
                calls = getattr(node, "attr", "") in _CHANGING.split() and name not in modules
                if name and (calls or not isinstance(node.ctx, ast.Load)):
                    yield node.lineno, name


def _root(node: ast.expr) -> str:
    while isinstance(node, ast.Attribute | ast.Subscript):
        node = node.value
    return node.id if isinstance(node, ast.Name) else ""
