"""Servers' addresses: ``SCHEME://HOST:PORT``, and options after a ``?``."""

from dataclasses import fields
from typing import Any, TypeVar
from urllib.parse import parse_qsl, urlsplit

from handiwork.errors import InputError, check_names
from handiwork.settings import Settings

S = TypeVar("S", bound=Settings)

SCHEMES = ("capnp", "openpi", "evo1")


def scheme_of(model: object) -> str | None:
    scheme, colon, _ = model.strip().lower().partition(":") if isinstance(model, str) else ("",) * 3
    return scheme if colon and scheme in SCHEMES else None


def read_address(text: str, options: type[S]) -> tuple[str, int, S]:
    """The host, the port and the options."""
    try:
        parts = urlsplit(text.strip())
        host, port = parts.hostname, parts.port
    except ValueError:
        host = port = None
    if not host or not port or parts.path.strip("/") or parts.username or parts.fragment:
        raise InputError(f"an agent's address is {scheme_of(text)}://HOST:PORT, unlike {text!r}")
    pairs = parse_qsl(parts.query, keep_blank_values=True)
    given: dict[str, Any] = {name.lower().replace("-", "_"): value for name, value in pairs}
    check_names(given, [field.name for field in fields(options)])
    if given.get("timeout", "").replace(".", "", 1).isdecimal():
        given["timeout"] = float(given["timeout"])
    return host, port, options(**given)


def address(scheme: str, host: str, port: int) -> str:
    return f"{scheme}://[{host}]:{port}" if ":" in host else f"{scheme}://{host}:{port}"
