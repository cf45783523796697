"""Working out each column's role from the options and the first rows."""

import itertools
import math
import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from pyarrow import types

from fastlogreg import limits
from fastlogreg.errors import DataError, OptionError, quoted
from fastlogreg.features import numbers, times
from fastlogreg.features.columns import Column
from fastlogreg.features.encoder import check_type, is_inexact, value_type
from fastlogreg.features.hashing import U64, missing_key
from fastlogreg.features.reading import Cells, Reading
from fastlogreg.options import Settings, spelled
from fastlogreg.sources import arrays
from fastlogreg.sources.chunk import Chunk
from fastlogreg.sources.headers import Header
from fastlogreg.voice import Voice

SAMPLE_ROWS = 10_000
SAMPLE_CELLS = 1 << 21
SCALE_ROWS = 256
QUANTILES = 16
GLANCED_VALUES = 20
# Forms that are read as text, though they were hardly meant so: `1,234`, `19,41`, `$5`, `7%`.
DRESSED_NUMBER = re.compile(
    r"(?![-+]?\d+(\.\d+)?$|(\d+\.){3}\d+$)"  # not a padded id, nor an IP address
    r"[-+]?[$€£¥]?\s?(\d{1,3}([,.'\s]\d{3})+|\d+)([.,]\d+)?\s?[%€$]?"
)
LOCAL_TIME = re.compile(
    r"(\d\d?[-/. ](\d\d?|[A-Za-z]{3})[-/. ]\d{4}|\d{4}/\d\d?/\d\d?|\d\d?/\d\d?/\d\d)([ T:].*)?"
)
THOUSANDS_OR_FRACTION = re.compile(r"[-+]?[1-9]\d{0,2}\.\d{3}")
ROLE_OPTIONS = {
    "categorical": "text",
    "numeric": "numeric",
    "ordinal": "ordinal",
    "multi_valued": "list",
    "time_format": "time",
    "ignore": "ignored",
}


def declared_roles(settings: Settings, header: Header) -> dict[str, Column]:
    """The columns that options name, under the header's spelling."""
    declared: dict[str, Column] = {}
    named_by: dict[str, str] = {}
    for option, role in ROLE_OPTIONS.items():
        given = getattr(settings, option) or []
        for name in given:
            spelling = header.spelling(name)
            if named_by.setdefault(spelling, option) != option:
                both = f"{spelled(named_by[spelling])} and {spelled(option)}"
                raise OptionError(f"column {quoted(name)} is named by both {both}")
            column = declared[spelling] = Column(spelling, role)
            if role == "ordinal":
                column.levels = given[name]
                if len(set(column.levels)) < max(len(column.levels), 2):
                    raise OptionError(f"--ordinal {name} needs two or more different levels")
            elif isinstance(given, dict):
                column.format = given[name]
    return declared


def resolve_crosses(settings: Settings, header: Header, columns: list[Column]) -> list[list[str]]:
    roles = {column.name: column.role for column in columns}
    crosses: list[Sequence[str]] = []
    for cross in settings.crosses or []:
        if cross == "all":
            single = sorted(name for name, role in roles.items() if role != "list")
            if math.comb(len(single), 2) > limits.MAX_FEATURES:
                raise DataError(
                    f"all pairs of {len(single):,} columns pass the limit of "
                    f"{limits.MAX_FEATURES:,} features a row; name the crosses that matter"
                )
            crosses += itertools.combinations(single, 2)
            continue
        names = sorted({header.spelling(name) for name in cross})
        if unused := [name for name in names if name not in roles]:
            raise OptionError(
                f"column {quoted(unused[0])} is not a feature, so it cannot be crossed"
            )
        if len(names) < 2 or sum(roles[name] == "list" for name in names) > 1:
            raise OptionError(f"--cross {':'.join(cross)} needs two columns, and at most one list")
        crosses.append(names)
    return [list(cross) for cross in dict.fromkeys(map(tuple, crosses))]


def sample_rows(columns: int) -> int:
    return max(min(SAMPLE_ROWS, SAMPLE_CELLS // max(columns, 1)), SCALE_ROWS)


@dataclass
class Sample:
    """One column of the first rows, read as if it held numbers."""

    chunks: list[Chunk]
    index: int
    keys: np.ndarray
    numbers: np.ndarray
    present: np.ndarray
    inexact: bool

    def texts(self, rows: np.ndarray) -> list[str]:
        found, start = [], 0
        for chunk in self.chunks:
            own = rows[(rows >= start) & (rows < start + chunk.rows)] - start
            found += chunk.texts(self.index, own) if len(own) else []
            start += chunk.rows
        return found

    def distinct_texts(self, mask: np.ndarray, limit: int) -> list[str]:
        rows = np.flatnonzero(mask)
        return self.texts(np.sort(rows[np.unique(self.keys[rows], return_index=True)[1]])[:limit])

    def looks_like(self, form: re.Pattern[str], mask: np.ndarray) -> bool:
        """Whether the first few cells under the mask all have this form."""
        return all(map(form.fullmatch, self.texts(np.flatnonzero(mask)[:GLANCED_VALUES])))


def take_samples(chunks: list[Chunk], names: Sequence[str], modes: dict[int, int]) -> list[Sample]:
    """`chunks` hold exactly the sampled rows."""
    seeds = np.ones(len(names), U64)
    parts = []
    for chunk in chunks:
        flat, nested = {}, []
        for index, name in enumerate(names):
            array = chunk.cells[index]
            if isinstance(array, int) or not types.is_nested(value_type(array.type)):
                flat[index] = modes.get(index, numbers.NUMBER)
            else:
                check_type(chunk, index, name, is_list=True)
                nested.append(index)
        cells = Reading.of(chunk, flat, seeds).read()
        cells.keys[nested], cells.numbers[nested] = 0, np.nan
        parts.append(cells)
    joined = Cells(0, seeds)
    joined.rows = sum(cells.rows for cells in parts)
    joined.keys = np.hstack([cells.keys[:, : cells.rows] for cells in parts])
    joined.numbers = np.hstack([cells.numbers[:, : cells.rows] for cells in parts])
    present = joined.keys != missing_key(seeds[:1])
    large = abs(joined.numbers) >= numbers.EXACT_LIMIT
    return [
        Sample(
            chunks,
            i,
            keys,
            values,
            present[i],
            bool(large[i].any() and is_inexact(joined, i).any()),
        )
        for i, (keys, values) in enumerate(zip(joined.keys, joined.numbers, strict=True))
    ]


def infer_column(column: Column, sample: Sample, all_trends: bool, voice: Voice) -> Column:
    """Fill in what the sample shows, and the role if it is still empty."""
    keys = np.sort(sample.keys[sample.present])
    distinct = int(np.count_nonzero(keys[1:] != keys[:-1])) + bool(len(keys))
    column.repeats = bool(distinct <= len(keys) / 2)
    column.filled = bool(len(keys) >= len(sample.keys) / 2)
    if column.role == "text" and distinct <= 2 and _is_boolean(sample, words_only=True):
        column.role = "flag"
    column.role = column.role or _role(column, sample, distinct, voice)
    finite = sample.numbers[np.isfinite(sample.numbers)]
    if column.role == "ordinal":
        ranks = np.arange(1.0, len(column.levels) + 1)
        column.center, column.spread, column.edges = ranks.mean(), ranks.std(), ranks[1:].tolist()
    elif column.role in ("whole", "real", "numeric") and len(finite):
        _measure(column, finite, all_trends)
    return column


def _role(column: Column, sample: Sample, distinct: int, voice: Voice) -> str:
    for chunk in sample.chunks:
        if not isinstance(array := chunk.cells[sample.index], int):
            if arrays.is_list(value_type(array.type)):
                return "list"
            if times.is_time(value_type(array.type)):
                return "time"
    if 0 < distinct <= 4 and _is_boolean(sample, words_only=False):
        return "flag"
    is_text = sample.present & np.isnan(sample.numbers)
    if is_text.any():
        return _role_of_text(column, sample, is_text, distinct, voice)
    finite = sample.numbers[np.isfinite(sample.numbers)]
    large = finite[(abs(finite) > 2**24) & (abs(finite) < numbers.EXACT_LIMIT)]
    if sample.chunks[0].point != numbers.POINT and (finite % 1).any():
        fractions = np.floor(sample.numbers) < sample.numbers
        if sample.looks_like(THOUSANDS_OR_FRACTION, fractions):
            [first] = sample.texts(np.array([fractions.argmax()]))
            voice.warn(
                f"column {quoted(column.name)} has numbers like {quoted(first)}, read as "
                "fractions; if the points mark thousands, save the file without them"
            )
    if sample.inexact and column.repeats:
        voice.warn(
            f"column {quoted(column.name)} has floats too large to be exact, so it is read as "
            "amounts; if these are ids, store them as integers or text"
        )
    # Large numbers that all fit in 24 bits came from float32, where they are amounts and not ids.
    spare_bits = np.log2(abs(np.unique(large)) / 2**24).sum() if len(large) else 0
    was_float32 = spare_bits > 64 and (numbers.rounded(large) == large).all()
    return "real" if sample.inexact or was_float32 or (finite % 1).any() else "whole"


def _is_boolean(sample: Sample, words_only: bool) -> bool:
    if np.isin(sample.numbers[sample.present], (0, 1)).all():
        texts = sample.distinct_texts(sample.present, 2)
        return not words_only or (bool(texts) and all(map(str.isalpha, texts)))
    words = {text.lower() for text in sample.distinct_texts(sample.present, 4)}
    return words in ({"t", "f"}, {"y", "n"}) and np.isnan(sample.numbers).all()


def _role_of_text(
    column: Column, sample: Sample, is_text: np.ndarray, distinct: int, voice: Voice
) -> str:
    [first] = sample.texts(np.array([is_text.argmax()]))
    if times.ISO.match(first) and not (sample.present & ~is_text).any():
        cells = sample.texts(np.flatnonzero(is_text))
        if not any(math.isnan(times.parse_time(cell, None)) for cell in cells):
            return "time"
    if LOCAL_TIME.fullmatch(first) and sample.looks_like(LOCAL_TIME, is_text):
        voice.warn(
            f"column {quoted(column.name)} looks like times, but {quoted(first)} is not ISO, so it "
            "is read as text; give its format with --time-format, or name it in --categorical"
        )
        return "text"
    # Among whole numbers a word may be one more id, but `?` or `#REF!` is not.
    has_fractions = (sample.numbers[np.isfinite(sample.numbers)] % 1).any()
    is_odd = not first.isalnum() or first.isalpha() if has_fractions else first[:1] in "?#-."
    stray = is_odd and is_text.sum() < sample.present.sum() / 2 and distinct > QUANTILES
    if stray or (DRESSED_NUMBER.fullmatch(first) and sample.looks_like(DRESSED_NUMBER, is_text)):
        voice.warn(
            f"column {quoted(column.name)} looks like numbers, but {quoted(first)} is not one, so "
            "it is read as text; mend such cells, or name the column in --categorical"
        )
    return "text"


def _measure(column: Column, values: np.ndarray, all_trends: bool) -> None:
    column.largest = _power_below(float(abs(values).max()))
    # The first few values serve unless the rest disagree, so that a short first day and a long
    # one give the same encoding.
    first = values[:SCALE_ROWS]
    low, high = first.min(), first.max()
    if low < high and np.mean((values < low) | (values > high)) < 0.2:
        values = first
    values = np.sort(values)
    unit = float(abs(values).max()) or 1.0  # keeps squares of any size within range
    tail = len(values) // 100
    core = np.clip(values, values[tail], values[-1 - tail]) / unit
    core = core if core[0] < core[-1] else values / unit
    varies = core[0] < core[-1]
    # Rounded, so that a column with one value, or one in a sea of zeros, does not give it away.
    column.spread = float(f"{max(float(core.std()) * unit, 1e-300) if varies else unit:.2g}")
    column.center = round(float(core.mean()) * unit, 1 - math.floor(math.log10(column.spread)))
    if column.role != "whole":
        places = np.arange(1, QUANTILES) * len(values) // QUANTILES
        column.edges = _round_edges(values, places)
    # Logarithmic bins resolve a long-tailed count well, but not an age or a year.
    narrow = abs(values[len(values) // 2]) > column.spread * 0.75 or values[len(values) // 4] < -1
    wanted = column.role == "real" or (column.role == "whole" and (narrow or all_trends))
    column.trend = bool(wanted and varies)


def _power_below(size: float) -> float:
    return 2.0 ** math.floor(math.log2(size)) if size else 0.0


def _round_edges(values: np.ndarray, places: np.ndarray) -> list[float]:
    """Round numbers near the quantiles, which read well and give away no row's own value."""
    quantiles = sorted({values[0], *values[places]})
    edges = []
    for below, quantile in itertools.pairwise(map(float, quantiles)):
        digits = -math.floor(math.log10((quantile / 2 - below / 2) or abs(quantile)) - 0.3)
        edges.append(float(numbers.canonical(np.array([round(quantile, digits)]))[0]))
    return sorted(set(edges))
