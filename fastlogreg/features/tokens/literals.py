"""Lists written as text, such as `["a", "b"]`: resolving the escapes that the tokeniser cannot."""

import contextlib
import re

from fastlogreg.features.tokens.bounds import RAW_QUOTE

QUOTED = re.compile(rb""""(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'""", re.DOTALL)
ESCAPE = re.compile(r"\\(?:[ux]([0-9a-fA-F]{4}(?<=u....)|[0-9a-fA-F]{2}(?<=x..))|(.))", re.DOTALL)
CONTROLS = dict(zip("bfnrt", "\b\f\n\r\t", strict=True))
NUMPY_SCALAR = re.compile(rb"\bnp\.\w+\((%s|[^()]*)\)" % QUOTED.pattern, re.DOTALL)


def is_plain(text: bytes) -> bool:
    """Whether `resolved` would change nothing."""
    return b"\\" not in text and b"np." not in text


def resolved(cell: bytes) -> bytes:
    """A literal with no escapes in its quotes, and with `np.float64(0.5)` as `0.5`."""
    return QUOTED.sub(_unescaped, NUMPY_SCALAR.sub(rb"\1", cell))


def raw(item: bytes) -> bytes:
    """An item in the quotes that need no escapes."""
    return b"%c%s%c" % (RAW_QUOTE, item, RAW_QUOTE)


def _unescaped(quoted: re.Match[bytes]) -> bytes:
    if b"\\" not in quoted[0]:
        return quoted[0]
    text = ESCAPE.sub(_character, quoted[0][1:-1].decode(errors="replace"))
    with contextlib.suppress(UnicodeError):  # JSON writes a rare character as two surrogates
        text = text.encode("utf-16", "surrogatepass").decode("utf-16")
    return raw(text.encode(errors="replace"))


def _character(escape: re.Match[str]) -> str:
    return chr(int(escape[1], 16)) if escape[1] else CONTROLS.get(escape[2], escape[2])
