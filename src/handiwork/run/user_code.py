"""Finding the files that a user's task or algorithm is made of, by reading its source.

They are its modules, the user's own modules that those import, and the files that any of them
names in a string, such as a scene and its meshes. Nothing is imported or run.
"""

import ast
import os
import re
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from hashlib import file_digest, sha256
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import find_spec, resolve_name
from pathlib import Path

from handiwork.user_modules import is_users

_PACKAGES = ("handiwork", "gymnasium", "gymnasium_robotics", "metaworld")  # never the user's
_SCENES = (".xml", ".mjcf", ".urdf", ".sdf")  # these name further files
_WRITING = re.compile(r"write_\w+|save\w*|dump|to_csv|FileHandler")


class UserCode:
    """The digest of each file found so far."""

    def __init__(self) -> None:
        self.files: dict[Path, bytes] = {}

    def add_module(self, name: str, attribute: str | None = None) -> None:
        """Add a module that the user named, with what it imports from its own package too."""
        if name != "__main__":
            self._add_imported(name, name.partition(".")[0])
        elif attribute and os.path.isfile(script := getattr(sys.modules[name], "__file__", "")):  # noqa: PTH113
            # The script also holds the call to train, whose budget may change between starts.
            tree = _needed_for(attribute, _parse(Path(script).read_bytes()))
            self.files[Path(script)] = sha256(ast.unparse(tree).encode()).digest()
            self._follow(tree, Path(script), "", "")

    def add_source(self, file: Path, package: str = "", own: str = "") -> None:
        if file not in self.files:
            self.files[file] = sha256(source := file.read_bytes()).digest()
            self._follow(_parse(source), file, package, own)

    def add_named(self, texts: Iterable[str], folders: list[Path]) -> None:
        """Add the files that these strings name, whole or as a folder and a name apart."""
        words = {word.strip() for text in texts for word in re.findall(r"[^\"'<>=\n\0]+", text)}
        words = {form for word in words for form in (word, word.lstrip("/")) if form.strip("/.")}
        inner = (folder / word for folder in folders for word in sorted(words))
        folders = list(dict.fromkeys([*folders, *filter(os.path.isdir, inner)]))
        names = sorted(w for w in words if re.search(r"[^/]\.(?!log$|py$)\w+$", w))
        for found in filter(os.path.isfile, (f / name for f in folders for name in names)):
            if (file := Path(os.path.abspath(found))) not in self.files:  # noqa: PTH100
                with file.open("rb") as content:
                    self.files[file] = file_digest(content, "sha256").digest()
                if file.suffix.lower() in _SCENES:
                    self.add_named([file.read_text("utf-8", "replace")], [file.parent, *folders])

    def digest(self) -> str:
        """The same wherever the files lie."""
        each = {os.fsencode(file.name) + own for file, own in self.files.items()}
        return sha256(b"".join(sorted(each))).hexdigest()

    def _follow(self, tree: ast.Module, file: Path, package: str, own: str) -> None:
        tree.body = [node for node in tree.body if not _runs_as_script(node)]
        for name in _imports(tree, package):
            self._add_imported(name, own)
        self.add_named(_strings_read(tree), [file.parent, Path.cwd()])

    def _add_imported(self, name: str, own: str) -> None:
        if (top := name.partition(".")[0]) in _PACKAGES:
            return
        for spec in _specs(name):
            file = Path(spec.origin or "")
            if spec.origin and top != own and not is_users(file):
                return
            if file.suffix == ".py" and file.is_file():
                self.add_source(file, spec.parent or "", own)


def _specs(name: str) -> Iterator[ModuleSpec]:
    """Those of a module and of the packages above it, from the top down."""
    full, *parts = name.split(".")
    with suppress(ImportError, ValueError):
        spec = find_spec(full)
        while spec:
            yield spec
            if not parts or not spec.submodule_search_locations:
                return
            full += f".{parts.pop(0)}"
            spec = PathFinder.find_spec(full, list(spec.submodule_search_locations))


def _parse(source: bytes) -> ast.Module:
    with suppress(SyntaxError, ValueError):  # running the file reports these, with their line
        return ast.parse(source)
    return ast.Module([], [])


def _runs_as_script(node: ast.stmt) -> bool:
    return isinstance(node, ast.If) and "__name__" in _names(node.test)


def _imports(tree: ast.Module, package: str) -> Iterator[str]:
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            with suppress(ImportError):
                module = resolve_name("." * node.level + (node.module or ""), package)
                yield from (f"{module}.{alias.name}" for alias in node.names)


def _strings_read(tree: ast.Module) -> set[str]:
    """The strings in the code, less those that name a file which it writes."""
    writes = [node for node in ast.walk(tree) if isinstance(node, ast.Call) and _writes(node)]
    targets = [part for call in writes for part in (call.func, *call.args[:1])]
    names = {name for part in targets for name in _names(part)}
    targets += [
        node.value
        for node in ast.walk(tree)
        if isinstance(node, ast.Assign) and names & _names(node.targets[0])
    ]
    written = {text for part in targets for text in _strings(part) if Path(text).suffix}
    return _strings(tree) - written


def _writes(call: ast.Call) -> bool:
    name = ast.unparse(call.func).rpartition(".")[2]
    modes = (text for part in (*call.args, *call.keywords) for text in _strings(part))
    opens = name == "open" and any(re.fullmatch(r"[wax][bt+]*", mode) for mode in modes)
    return opens or bool(_WRITING.fullmatch(name))


def _needed_for(name: str, tree: ast.Module) -> ast.Module:
    """The top-level statements that define ``name``, and those that they refer to."""
    wanted, kept = {name}, set[ast.stmt]()
    while new := [node for node in tree.body if node not in kept and _defines(node) & wanted]:
        kept.update(new)
        wanted.update(*map(_names, new))
    return ast.Module([node for node in tree.body if node in kept], [])


def _defines(node: ast.stmt) -> set[str]:
    if isinstance(node, ast.ClassDef | ast.FunctionDef):
        return {node.name}
    if isinstance(node, ast.Import | ast.ImportFrom):
        return {(alias.asname or alias.name).partition(".")[0] for alias in node.names}
    if isinstance(node, ast.Assign):
        return set().union(*map(_names, node.targets))
    return _names(node.target) if isinstance(node, ast.AnnAssign) else set()


def _names(node: ast.AST) -> set[str]:
    """Variables, and attributes such as ``self.log``."""
    attributes = {part for part in ast.walk(node) if isinstance(part, ast.Attribute)}
    variables = {part.id for part in ast.walk(node) if isinstance(part, ast.Name)}
    return (variables - {"self"}) | {f".{part.attr}" for part in attributes}


def _strings(node: ast.AST) -> set[str]:
    constants = (part.value for part in ast.walk(node) if isinstance(part, ast.Constant))
    return {value for value in constants if isinstance(value, str)}
