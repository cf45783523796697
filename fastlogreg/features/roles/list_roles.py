"""The roles of columns whose cells have several members."""

import re
from collections import Counter
from dataclasses import replace

import numpy as np
import pyarrow as pa
from pyarrow import types

from fastlogreg.errors import quoted
from fastlogreg.features.cells.columns import Column
from fastlogreg.features.cells.one_cell import NULL_TEXTS
from fastlogreg.features.cells.spelling import Spelling
from fastlogreg.features.encoding.names import NAME_BYTES
from fastlogreg.features.roles.list_scales import number_lists, usual_length
from fastlogreg.features.roles.samples import FEWEST_ROWS, Sample
from fastlogreg.features.tokens import token_views, words
from fastlogreg.features.tokens.members import Members
from fastlogreg.features.tokens.sources import TokenSource, TokenSyntax, is_number, item_types
from fastlogreg.features.tokens.tokenizer import TOO_MANY
from fastlogreg.io import arrays
from fastlogreg.io.chunk import POINT
from fastlogreg.runtime.reporter import Reporter

NUMERAL = r"[-+]?(?:\d+(?:\.\d*)?|\.\d+)(?:[eE][-+]?\d+)?"
VALUE = rf"(?:np\.\w+\()?(?:{NUMERAL}|null|NULL|None|nan|NaN)\)?"
LITERAL = re.compile(r"\[.*\]|\{.*\}|\(.*\)", re.DOTALL)
MAP = re.compile(rf"\{{.*[:=]\s*{VALUE}\s*\}}|\[\(.*,\s*{VALUE}\)\]", re.DOTALL)
OBJECT = re.compile(r"""\{\s*(["']).*?\1\s*:|.\s*[\[{(]""")  # or a list of lists
NUMBERS = re.compile(rf"[\[{{(]\s*(?:{VALUE}(?:[\s,;]+|(?=.$)))*+(?:\.\.\..*)?.", re.DOTALL)
BARE_NUMBERS = re.compile(rf"(?:{NUMERAL}(?:[\s;|]+|,\s*)){{2,}}+{NUMERAL}")
NAMED_VALUE = re.compile(rf"(.*[^\W\d].*)[:=] *({NUMERAL}|(?i:n/?a|nan|null|none)|)", re.DOTALL)
FRACTION = re.compile(r"\d\.|\.\d|\de")
WHOLE = re.compile(r"-?\d+")
SEPARATORS = "|;,\t "
HAS_PARTS = re.compile(rf"[{SEPARATORS}]|\s|[^\0-\x7f]")
SOME_TEXTS = 48
ONE_LENGTH = 0.9  # of a vector's cells; the others are bad rows
# Text is varied if so many values come once, in this share of its rows; or if it has many values.
FEW_VALUES, UNSEEN, MANY_VALUES = 16, 0.1, 500
SPLIT = 1 / 3  # of its different values must have several parts, for it to be split


def infer_list_role(column: Column, sample: Sample, reporter: Reporter) -> bool:
    """Give a role to a column of lists, typed or in brackets. Returns whether it is one."""
    if column.role == "text" and sample.is_nested:  # as `numeric` asks for a vector
        column.role = "list"
    if column.role not in ("", "numeric", "weighted", "list"):
        return False
    if sample.is_nested:
        roles = {_role_of_type(kind) for kind in sample.stored_types if types.is_nested(kind)}
        role = max(roles, key=["list", "vector", "weighted"].index)
    elif column.role == "list":
        return False
    else:
        texts = _some_texts(sample)
        if column.role == "weighted" or _role_of_texts(texts) or any(map(LITERAL.fullmatch, texts)):
            texts = sample.distinct_texts(sample.present, FEWEST_ROWS)
        role = _role_of_texts(texts)
        if column.role == "weighted" and not column.format:
            column.format = _separator(texts, column.mark or ":")
        elif role == "vector" and not column.role and not LITERAL.fullmatch(texts[0]):
            role = "" if column.repeats else role  # such as the coordinates of a few shops
    if not (role or column.role == "weighted"):
        return False
    column.spelling = Spelling(missing_words=True)
    if not column.role and role != "weighted":
        role = "vector" if _is_vector(column, sample, role == "vector", reporter) else "list"
    is_inferred = not column.role
    column.role = "vector" if column.role == "numeric" else column.role or role
    if is_inferred and role == "list":
        _infer_weighted(column, _items(column, sample))
    column.mark = column.mark or (":" if column.role == "weighted" else None)
    return True


def split_text(column: Column, sample: Sample) -> None:
    """Give a column that would be text the role of a list or of words, if its values have parts."""
    if not HAS_PARTS.search("".join(texts := _some_texts(sample))):
        return
    keys = sample.keys[sample.present]
    keys = keys[np.diff(keys, prepend=~keys[:1]) != 0]  # a query may fill several rows in turn
    counts = np.unique(keys, return_counts=True)[1]
    has_unseen = np.count_nonzero(counts == 1) >= max(FEW_VALUES, UNSEEN * len(keys))
    is_varied = bool(has_unseen) or len(counts) >= MANY_VALUES
    if not (is_varied or any(map(NAMED_VALUE.fullmatch, texts))):
        return
    texts = sample.distinct_texts(sample.present, FEWEST_ROWS)
    for separator in SEPARATORS if not any(map(LITERAL.fullmatch, texts)) else ():
        if sum(separator in text for text in texts) > SPLIT * len(texts):
            parts = (item.strip() for text in texts for item in text.split(separator))
            items = list(filter(None, parts))
            are_tags = 2 * len(set(items)) < len(items) or not _are_phrases(items)
            if _infer_weighted(column, items) or (is_varied and are_tags and separator != " "):
                column.role, column.format = "weighted" if column.mark else "list", separator
                return
    if is_varied and _are_phrases(texts):
        column.role = "words"


def _some_texts(sample: Sample) -> list[str]:
    """A few texts from all over the sample, which rule out most columns at little cost."""
    places = np.flatnonzero(sample.is_text)
    return sample.texts(places[:: len(places) // SOME_TEXTS + 1])


def _infer_weighted(column: Column, items: list[str]) -> bool:
    """Make a column weighted if all its items are like `sport:0.7`. Whole numbers may be ids."""
    matches = [match for item in items if (match := NAMED_VALUE.fullmatch(item))]
    marks = {match[0][match.end(1)] for match in matches}
    if len(matches) == len(items) and len(marks) == 1 and any("." in each[2] for each in matches):
        column.role, column.mark = "weighted", marks.pop()
    return column.role == "weighted"


def _items(column: Column, sample: Sample) -> list[str]:
    """The text of the members in a list's first rows."""
    items, left = [], FEWEST_ROWS
    for array in sample.arrays():
        source = TokenSource.of_array(TokenSyntax.of(column), array := array[:left], POINT)
        found = Members.read([source], np.arange(len(array)), has_names=True)
        left -= len(array)
        items += found.texts(0, found.places(0), NAME_BYTES).tolist()
    return [item.decode(errors="replace").strip() for item in items if item.strip()]


def _are_phrases(texts: list[str]) -> bool:
    could_be = (text for text in texts if not (text.isascii() and text.isalnum()))
    return sum(map(_has_several_words, could_be)) > SPLIT * len(texts)


def _has_several_words(text: str) -> bool:
    parts = words.UNSPACED.sub(r" \g<0> ", text[:200]).split()
    return sum(any(map(str.isalpha, part)) for part in parts) > 1


def _role_of_type(kind: pa.DataType) -> str:
    inner = [arrays.value_type(each) for each in item_types(kind)]
    if types.is_struct(kind) or len(inner) == 2:
        return "weighted" if all(map(is_number, inner[not types.is_struct(kind) :])) else "list"
    return "vector" if types.is_floating(inner[0]) or types.is_decimal(inner[0]) else "list"


def _role_of_texts(texts: list[str]) -> str:
    """The role of cells that are all lists, as programs write them in CSV; or else none."""
    has_fractions = any(map(FRACTION.search, texts))
    bracketed = list(filter(LITERAL.fullmatch, texts))
    if len(texts) > len(bracketed) > SPLIT * len(texts):  # a list of one may come bare
        return "list" if all(text.startswith('["') or text == "[]" for text in bracketed) else ""
    if len(bracketed) < len(texts):
        return "vector" if has_fractions and all(map(BARE_NUMBERS.fullmatch, texts)) else ""
    if not (texts := [text for text in texts if text[1:-1].strip()]):
        return ""
    if all(map(NUMBERS.fullmatch, texts)) and any(text[0] != "(" or "," in text for text in texts):
        return "vector" if has_fractions else "list"
    if all(map(MAP.fullmatch, texts)):
        is_flat = not any(re.search(r"""["']\s*:\s*["'\[{tf]""", text) for text in texts)
        return "weighted" if is_flat else ""
    is_list = any("," in text or text[1] in "'\"" for text in texts)
    return "list" if is_list and not any(map(OBJECT.match, texts)) else ""


def _separator(texts: list[str], mark: str) -> str | None:
    """The separator of a weighted list: the character that most often follows a value."""
    if all(map(LITERAL.fullmatch, texts)) and texts:
        return None
    signs = SEPARATORS.replace(mark, "")
    after_value = re.compile(rf"{re.escape(mark)} *{NUMERAL} *([{signs}])")
    found = Counter(sign for text in texts for sign in after_value.findall(text))
    found = found or Counter(sign for text in texts for sign in signs if sign in text)
    return max(signs, key=found.__getitem__)


def _is_vector(column: Column, sample: Sample, are_floats: bool, reporter: Reporter) -> bool:
    """Whether lists are numbers of one length, and those are amounts rather than ids."""
    if not (are_floats or all(map(WHOLE.fullmatch, _items(replace(column, role="list"), sample)))):
        return False
    lists = number_lists(column, sample)
    length, filled = usual_length(lists), np.count_nonzero(lists.lengths)
    if length and np.count_nonzero(lists.lengths == length) >= ONE_LENGTH * filled:
        rows = lists.matrix(length)
        if (rows % 1 > 0).any() or (rows < -1).any():
            return True
        if are_floats and len(np.unique(rows)) < MANY_VALUES:
            return True
        # A set has no repeats, but for the padding that ends it.
        kept = np.sort(np.where(rows == rows[:, -1:], np.nan, rows))
        is_binary = length > 2 and np.isin(rows, (0, 1)).all()
        return bool(is_binary or (kept[:, 1:] == kept[:, :-1]).any(axis=1).mean() > 0.5)
    if (lists.values % 1 > 0).any() or (lists.lengths < 0).any():
        reporter.warn(
            f"column {quoted(column.name)} has lists of fractions, but not all of one length and "
            "written out in full, so it is no vector and each number counts as a tag"
        )
    return False


def count_items(array: pa.Array, column: Column) -> int | None:
    """How many items a column of lists has, in any format; None for any other column."""
    kind, probe = (
        arrays.value_type(array.type),
        replace(column, spelling=Spelling(missing_words=True)),
    )
    if not types.is_nested(kind):
        if column.role not in ("", "numeric", "list", "weighted") or not arrays.is_text(kind):
            return None
        first = arrays.to_bytes(arrays.as_text(array[:16]))
        cells = (cell.decode(errors="replace").strip() for cell in first)
        texts = [text for text in cells if text and text not in NULL_TEXTS]
        if column.role == "weighted":
            probe.format = column.format or _separator(texts, column.mark or ":")
        elif column.role != "list":
            probe.role = _role_of_texts(texts)
        if not probe.role:
            return None
    source = TokenSource.of_array(TokenSyntax.of(probe), arrays.decoded(array), POINT)
    source = source._replace(view=source.view._replace(gives=token_views.NUMBERS))
    return int(Members.read([source], np.arange(len(array)), most=0).faults[:, TOO_MANY].sum())
