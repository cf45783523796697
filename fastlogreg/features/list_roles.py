"""The roles of columns whose cells have several members, and what their samples show."""

import math
import re
from collections import Counter
from dataclasses import replace

import numpy as np
import pyarrow as pa
from pyarrow import types

from fastlogreg import limits
from fastlogreg.errors import DataError, quoted
from fastlogreg.features import scales, token_views, words
from fastlogreg.features.cells import NULL_TEXTS
from fastlogreg.features.columns import TREND_LIMIT, Column
from fastlogreg.features.hashing import missing_key
from fastlogreg.features.members import COUNT, Members
from fastlogreg.features.numbers import canonical
from fastlogreg.features.samples import FEWEST_ROWS, Sample
from fastlogreg.features.spelling import Spelling
from fastlogreg.features.token_sources import TokenSource, TokenSyntax, is_number, item_types
from fastlogreg.features.token_views import SCALE_SHIFT
from fastlogreg.features.tokens import TOO_MANY
from fastlogreg.features.vectors import NumberLists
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
FRACTION = re.compile(r"\d\.|\.\d|\de")
SEPARATORS = "|;,\t "
ONE_LENGTH = 0.9  # of a vector's cells; the others are bad rows
FEW_VALUES, UNSEEN = 16, 0.2  # free text has more values that come once, and in more of its rows
OWN_SPREADS, FREQUENT = 1024, 10
FARTHEST = 1024  # spreads; a product of a few such values must fit in float32, squared
PLAIN_SPREADS = 1 / 8, 4  # values of about this size are learned as they are


def settle(column: Column, sample: Sample, reporter: Reporter) -> bool:
    """Give a role to a column of lists, however they are stored. Returns whether it is one."""
    if column.role not in ("", "numeric", "weighted", "list"):
        return False
    if sample.is_nested:
        roles = {_role_of_type(kind) for kind in sample.stored_types if types.is_nested(kind)}
        role = max(roles, key=["list", "vector", "weighted"].index)
    elif column.role == "list":
        return False
    else:
        texts = sample.glance(sample.is_text)
        if column.role == "weighted" or _role_of_texts(texts):
            texts = sample.distinct_texts(sample.present, FEWEST_ROWS)
        role = _role_of_texts(texts)
        if column.role == "weighted" and not column.format:
            column.format = _separator(texts, column.mark or ":")
        elif not column.role and role and not LITERAL.fullmatch(texts[0]) and column.repeats:
            role = ""  # such as the coordinates of a few shops
    if not (role or column.role == "weighted"):
        return False
    if not column.role and role == "vector" and not _has_one_length(column, sample, reporter):
        role = "list"
    column.role = "vector" if column.role == "numeric" else column.role or role
    column.mark = column.mark or (":" if column.role == "weighted" else None)
    column.spelling = Spelling(missing_words=True)
    return True


def is_free_text(sample: Sample) -> bool:
    """Whether most of a text column's values have several words, and many come only once."""
    if not any(map(_has_several_words, sample.glance(sample.present))):
        return False
    _, counts = np.unique(sample.keys[sample.present], return_counts=True)
    if np.count_nonzero(counts == 1) < max(FEW_VALUES, UNSEEN * counts.sum()):
        return False
    texts = sample.distinct_texts(sample.present, FEWEST_ROWS)
    return 2 * sum(map(_has_several_words, texts)) > len(texts)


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
    if not all(map(LITERAL.fullmatch, texts)):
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
    """What parts the members of a weighted list: that which most often follows a value."""
    if all(map(LITERAL.fullmatch, texts)) and texts:
        return None
    signs = SEPARATORS.replace(mark, "")
    after_value = re.compile(rf"{re.escape(mark)} *{NUMERAL} *([{signs}])")
    found = Counter(sign for text in texts for sign in after_value.findall(text))
    found = found or Counter(sign for text in texts for sign in signs if sign in text)
    return max(signs, key=found.__getitem__)


def _number_lists(column: Column, sample: Sample) -> NumberLists:
    vector = replace(column, role="vector", spelling=Spelling(missing_words=True))
    parts = [NumberLists.of(array, vector) for array in sample.arrays()]
    return NumberLists(*map(np.concatenate, zip(*parts, strict=True)))


def _usual_length(lists: NumberLists) -> int:
    return int(np.bincount(lists.lengths[lists.lengths > 0], minlength=1).argmax())


def _has_one_length(column: Column, sample: Sample, reporter: Reporter) -> bool:
    lists = _number_lists(column, sample)
    length, filled = _usual_length(lists), np.count_nonzero(lists.lengths)
    if length and np.count_nonzero(lists.lengths == length) >= ONE_LENGTH * filled:
        return True
    if (lists.values % 1 > 0).any() or (lists.lengths < 0).any():
        reporter.warn(
            f"column {quoted(column.name)} has lists of fractions, but not all of one length and "
            "written out in full, so it is no vector and each number counts as a tag"
        )
    return False


def count_items(array: pa.Array, column: Column) -> int | None:
    """The items of a column of lists, alike in every format; None for any other column."""
    array, probe = arrays.decoded(array), replace(column, spelling=Spelling(missing_words=True))
    if not types.is_nested(array.type):
        if column.role not in ("", "numeric", "list", "weighted") or not arrays.is_text(array.type):
            return None
        cells = (
            cell.decode(errors="replace").strip()
            for cell in arrays.to_bytes(arrays.as_text(array[:16]))
        )
        texts = [text for text in cells if text and text not in NULL_TEXTS]
        if column.role == "weighted":
            probe.format = column.format or _separator(texts, column.mark or ":")
        elif column.role != "list":
            probe.role = _role_of_texts(texts)
        if not probe.role:
            return None
    source = TokenSource.of_array(TokenSyntax.of(probe), array, POINT)
    source = source._replace(view=source.view._replace(gives=token_views.NUMBERS))
    return int(Members.read([source], np.arange(len(array)), most=0).faults[:, TOO_MANY].sum())


def measure(column: Column, seed: np.ndarray, sample: Sample, is_regression: bool) -> None:
    """Fill in a list's usual length, and the scale of any numbers in it."""
    column.repeats = True
    if column.role == "vector":
        _measure_vector(column, _number_lists(column, sample), is_regression)
        return
    syntax = TokenSyntax.of(replace(column, limit=np.inf), int(seed[0]))
    point, counts, keys, values = sample.chunks[0].point, [], [], []
    for array in sample.arrays():
        found = Members.read([TokenSource.of_array(syntax, array, point)], np.arange(len(array)))
        counts.append(found.cells[:, 0, COUNT])
        keys.append(found.keys[: counts[-1].sum()])
        values.append(found.values[: counts[-1].sum()])
    lengths, every = np.concatenate(counts), np.concatenate(keys)
    empty = np.count_nonzero(lengths == 0) + np.count_nonzero(every == missing_key(seed))
    column.filled = bool(2 * empty <= len(lengths))
    column.length = float(f"{max(lengths.mean(), 1):.2g}")
    column.word_pairs = column.role == "words"
    if column.role == "weighted":
        _measure_weighted(column, every, np.concatenate(values).astype(np.float32))


def _measure_vector(column: Column, lists: NumberLists, is_regression: bool) -> None:
    if not 0 < (length := _usual_length(lists)) <= limits.MAX_COLUMNS:
        raise DataError(
            f"column {quoted(column.name)} has lists of {length:,} numbers, but a vector has 1 to "
            f"{limits.MAX_COLUMNS:,}; name it in --multi-valued or --ignore"
        )
    column.length = length
    column.filled = bool(2 * np.count_nonzero(lists.lengths) >= len(lists.lengths))
    for values in canonical(lists.matrix(length)).T:
        element = Column(column.name, "real")
        if len(finite := values[np.isfinite(values)]):
            scales.measure(element, finite, is_regression)
        column.centers.append(element.center)
        column.spreads.append(element.spread)
        column.limit = max(column.limit, element.limit)


def _measure_weighted(column: Column, keys: np.ndarray, values: np.ndarray) -> None:
    """Members may be in units of their own, as are `age:45 income:52000 rate:0.002`."""
    if (values == 1).all():
        return
    members, places, counts = np.unique(
        keys >> SCALE_SHIFT, return_inverse=True, return_counts=True
    )
    values = values.astype(np.float64)
    sizes = np.sqrt(np.bincount(places, values**2) / counts)
    own = np.argsort(-counts, kind="stable")[:OWN_SPREADS]
    own = np.sort(own[counts[own] >= FREQUENT])
    groups = np.full(len(members), len(own))  # each frequent member is one, and the rest another
    groups[own] = np.arange(len(own))
    rest = sizes[groups == len(own)]
    spreads = _spreads(np.append(sizes[own], np.median(rest if len(rest) else sizes)))
    *listed, column.spread = spreads.tolist()
    column.member_spreads = dict(zip(map(str, members[own].tolist()), listed, strict=True))
    groups = groups[places]
    inputs, is_rare = values / spreads[groups], groups == len(own)
    reach = abs(inputs[~is_rare]).max(initial=1)
    reach = max(reach, np.quantile(abs(inputs[is_rare]), 0.999) if len(rest) else 0)
    column.limit = TREND_LIMIT * 2.0 ** math.ceil(math.log2(min(reach, FARTHEST)))
    inputs = inputs.clip(-column.limit, column.limit)
    totals, sums, squares = (np.bincount(groups, inputs**power, len(spreads)) for power in range(3))
    if not len(rest):
        totals[-1], sums[-1], squares[-1] = totals.sum(), sums.sum(), squares.sum()
    column.centers = (sums / totals).round(2).tolist()
    column.spreads = (
        np.sqrt(np.maximum(squares / totals - (sums / totals) ** 2, 0)).round(2).tolist()
    )


def _spreads(sizes: np.ndarray) -> np.ndarray:
    """Powers of two, so that scaling rounds nothing."""
    is_plain = (sizes >= PLAIN_SPREADS[0]) & (sizes <= PLAIN_SPREADS[1])
    return np.where(is_plain, 1, 2 ** np.rint(np.log2(sizes.clip(1e-30))))
