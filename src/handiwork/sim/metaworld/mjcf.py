"""Reading a user's MJCF, and turning MuJoCo's complaints into a message with a file and a line."""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Self
from xml.parsers import expat

import mujoco

from handiwork.errors import InputError
from handiwork.files import user_path

_SECTIONS = "compiler option size default asset worldbody contact equality tendon actuator sensor"
_SECTIONS += " visual statistic keyframe custom extension deformable"
_INLINE = "handiwork-inline.xml"
_LINE = r",? ?[Ll]ine(?: number)?[ =]+(\d+)"
_INCLUDE = r"""<include\s+file\s*=\s*["']([^"']+)"""


@dataclass(frozen=True)
class Document:
    """An MJCF file. With ``text``, it lies within ``owner``, from ``line`` on."""

    path: Path
    text: str | None = None
    owner: str = ""
    line: int | None = None

    @classmethod
    def of(cls, given: str, folder: Path, owner: str, line: int | None, more: str = "") -> Self:
        """``given`` is a file's path from ``folder``, a whole document, or some of one's elements.

        Loose elements have angles in radians, and the sections in ``more`` are added to them.
        """
        if given.strip() and "<" not in given:
            if not (path := folder / user_path(given.strip().replace("\\", "/"))).is_file():
                raise fault(owner, line, f"there is no MJCF file at {path}")
            return cls(path)
        if not re.search(r"<mujoco[\s>]", given):
            # On the first line, so that MuJoCo's numbers hold.
            start = '<mujoco><compiler angle="radian"/>'
            given = f"{start}{_in_sections(given, owner, line)}{more}</mujoco>"
        return cls(folder / _INLINE, given, owner, line)

    def spec(self, includes: Mapping[str, bytes] | None = None) -> Any:
        """``includes`` replace the files of those names."""
        files = dict(includes or {}) | ({} if self.text is None else {_INLINE: self.text.encode()})
        try:
            return mujoco.MjSpec.from_file(str(self.path), include=files or None)
        except ValueError as error:
            raise self._located(str(error)) from None

    def compiled(self) -> Any:
        spec = self.spec()
        try:
            return spec.compile()
        except ValueError as error:
            raise self._located(str(error)) from None

    def texts(self) -> dict[Path, str]:
        """Its own, and those of the files that it includes."""
        return dict(self._texts(self.path, set()))

    def _located(self, report: str) -> InputError:
        """MuJoCo gives no line in an included file, so the one with most of its words is taken."""
        given = int(found[1]) if (found := re.search(_LINE, report)) else 0
        texts, reason = self.texts(), plain(report)
        words = re.findall(r"'([^']+)'", report)
        fits = {
            (path, number): count
            for path, text in texts.items()
            for number, line in enumerate(text.splitlines(), start=1)
            if given in (0, number) and (count := sum(word in line for word in words))
        }
        path, number = max(fits, key=fits.__getitem__, default=(self.path, given))
        if missing := re.search(r"(mesh|material|texture|class)\b.*not found|unknown def", reason):
            kind = r"default\s[^>]*class" if missing[1] is None else rf"{missing[1]}\s[^>]*name"
            known = re.findall(rf"""<{kind}\s*=\s*["']([^"']+)""", "".join(texts.values()))
            reason += f"; the names are {', '.join(known)}" * bool(known)
        if path.name != _INLINE:
            return fault(str(path), number, reason)
        return fault(self.owner, self.line and self.line + (number or 1) - 1, reason)

    def _texts(self, path: Path, seen: set[Path]) -> Iterator[tuple[Path, str]]:
        seen.add(path.resolve())
        with suppress(OSError):
            text = self.text if path.name == _INLINE else path.read_text("utf-8", "replace")
            yield path, text or ""
            for name in re.findall(_INCLUDE, text or ""):
                for other in self.path.parent / name, path.parent / name:
                    if other.resolve() not in seen:
                        yield from self._texts(other, seen)


def _in_sections(text: str, owner: str, line: int | None) -> str:
    """Put the elements that are no section of their own into ``<worldbody>``."""
    content, parser, depth, starts = f"<_>{text}</_>".encode(), expat.ParserCreate(), 0, []

    def begin(tag: str, attributes: object) -> None:
        nonlocal depth
        if (depth := depth + 1) == 2:
            starts.append((parser.CurrentByteIndex, tag))

    def end(tag: str) -> None:
        nonlocal depth
        depth -= 1

    parser.StartElementHandler, parser.EndElementHandler = begin, end
    try:
        parser.Parse(content, True)
    except expat.ExpatError as error:
        reason = f"this is not XML: {expat.ErrorString(error.code)}"
        raise fault(owner, line and line + error.lineno - 1, reason) from None
    edges = [*(at for at, _ in starts), len(content) - len("</_>")]
    parts = [content[len("<_>") : edges[0]].decode()]
    for (start, tag), stop in zip(starts, edges[1:], strict=True):
        part = content[start:stop].decode()
        parts.append(part if tag in _SECTIONS.split() else f"<worldbody>{part}</worldbody>")
    return "".join(parts)


def fault(path: str, line: int | None, reason: str) -> InputError:
    return InputError(f"{path}" + f", line {line}" * bool(line) + f": {reason}")


def line_of(name: str, source: str) -> int | None:
    """Where a Python or TOML file defines ``name``."""
    match = re.search(rf"^(def +)?{name}\b", source, re.MULTILINE)
    return source.count("\n", 0, match.start()) + 1 if match else None


def plain(report: str) -> str:
    return " ".join(re.sub(_LINE, "", report).split())


def names(model: Any, kind: str) -> list[str]:
    """Those of the bodies, without the world, or of the joints."""
    indices = range(1, model.nbody) if kind == "body" else range(model.njnt)
    return [name for index in indices if (name := getattr(model, kind)(index).name)]


def stock_assets() -> Path:
    found: Any = find_spec("metaworld")
    return Path(found.origin).with_name("assets")
