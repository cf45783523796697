"""Telling the sparse formats from delimited text, by a file's first lines.

Every text file is asked, so this module imports no kernel and looks first at the first line.
"""

import re

from fastlogreg.options import RunOptions

JUDGED_LINES = 50
NUMBER = rb"[-+]?(?:\d+(?:\.\d*)?|\.\d+)(?:[eE][-+]?\d+)?"
LABEL = NUMBER + rb"(?:[:,]" + NUMBER + rb")*"  # with the types that are refused by name
NUMBERED = rb"\s*(?:" + NUMBER + rb"(?:," + NUMBER + rb")*\s+)?(?:qid:\S+\s+)?"
# Vowpal Wabbit's labels; then a tag or a named label; then a bar and its namespace.
VW_START = rb" *(shared +|(?:ccb|slates|ca) [^|]* |(?:" + LABEL + rb" +)*)"
VW_START += rb"('[^\s|]*|[^\s|,;]*)( *)\|([^\s|]*)(?: |$)"
# No table has a label, a space, and then a bar that touches a name.
SURELY_VW = rb" *(?:" + LABEL + rb" +)+(?:'\S* +)?\|[^\s|]+\s"


def is_libsvm(start: bytes, run: RunOptions) -> bool:
    """Whether lines are a label and then `index:value` pairs.

    Any number may stand before a colon, so that the reader gets to refuse `-1:0.5` by name.
    """
    return _is_numbered(_lines(start, run), NUMBER + rb":[^\s:]+(?!\S)")


def is_libffm(start: bytes, run: RunOptions) -> bool:
    """Whether lines are a label and then `field:index:value` triples."""
    return _is_numbered(_lines(start, run), rb"\d+:\d+:[^\s:]+(?!\S)")


def is_vw(start: bytes, run: RunOptions) -> bool:
    """Whether lines have labels and namespaces, rather than cells that bars separate."""
    lines = _lines(start, run) if b"|" in start else []
    if sum(bool(re.match(SURELY_VW, line)) for line in lines) > len(lines) / 2:
        return True
    found = [_vw_evidence(line) for line in lines]
    if len(found) > 1 and isinstance(found[0], bytes) and len(set(found)) == 1:
        return True  # the same namespace after every tag, where a table would have a header
    return found[:1] == [True] and found.count(True) > len(found) / 2


def _lines(start: bytes, run: RunOptions) -> list[bytes]:
    """The first lines that are neither blank nor comments; none if options describe a table."""
    if any(each is not None for each in (run.sep, run.quote, run.escape, run.header, run.columns)):
        return []
    lines = (line for line in start.splitlines() if line.lstrip()[:1] not in (b"", b"#"))
    return [line for line, _ in zip(lines, range(JUDGED_LINES), strict=False)]


def _is_numbered(lines: list[bytes], feature: bytes) -> bool:
    if not lines or not re.match(rb"\s*[-+.\dq]", lines[0]):
        return False
    # A line may have no features, and the first may not be a header.
    filled = [line for line in lines if not re.fullmatch(NUMBERED + rb"(#.*)?", line + b" ")]
    matches = [bool(re.match(NUMBERED + feature, line)) for line in filled]
    is_headed = filled[:1] == lines[:1] and not re.match(NUMBERED + NUMBER + b":", lines[0])
    return sum(matches) > len(filled) / 2 and not is_headed and not _has_times(filled)


def _has_times(lines: list[bytes]) -> bool:
    """Whether all that has a colon is a time of day, and some is padded as no number would be."""
    words = [word for line in lines for word in line.split() if b":" in word]
    is_all = all(re.fullmatch(rb"[012]?\d(:[0-5]\d){1,2}(\.\d+)?", word) for word in words)
    return is_all and any(re.search(rb"(^|:)0\d", word) for word in words)


def _vw_evidence(line: bytes) -> bool | bytes:
    """Whether a line is Vowpal Wabbit's; or if it could as well be two cells, its namespace."""
    if not (match := re.match(VW_START, line)) or b"\t" in line:
        return bool(re.match(SURELY_VW, line.replace(b"\t", b" ")))
    labels, word, space, name = match.groups()
    rest = line[match.end() :].strip()
    if re.search(rb"\S\|", rest) or (not labels and rest.endswith(b"|")):
        return bool(re.match(SURELY_VW, line))
    is_plain_start = bool(labels or not word or word.startswith(b"'"))
    if not (name or is_plain_start or space or b"|" in rest) and b" " in rest:
        return name
    if not name:  # rows with ` | ` between their cells have no named namespace
        return is_plain_start and (b"|" not in rest or bool(re.search(rb"\|[^\s|]", rest)))
    return is_plain_start or (bool(rest) and (bool(space) or b"|" in rest or name))
