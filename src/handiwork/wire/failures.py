"""Why a call to a server failed, in words that complete "the server ..."."""

import os

_LONGEST_REASON = 1000


def late(timeout: float) -> str:
    return (
        f"gave no answer within {timeout:g} s; to wait longer, end its address with "
        "?timeout=SECONDS"
    )


def unreachable(error: OSError) -> str:
    code = error.errno or 0  # negative where a name was not found
    return f"cannot be reached: {os.strerror(code) if code > 0 else error.strerror or error}"


def last_line(text: str) -> str:
    """Others' servers send whole tracebacks, and the text goes to a terminal."""
    last = text.strip().rpartition("\n")[2][:_LONGEST_REASON]
    return "".join(c if c.isprintable() else " " for c in last)
