"""Working out each column's role and spelling from its sample."""

import functools
import re
from collections.abc import Sequence

import numpy as np
from pyarrow import types

from fastlogreg.errors import quoted
from fastlogreg.features.cells import modes, numbers, times
from fastlogreg.features.cells.cell_reader import cells_of_texts
from fastlogreg.features.cells.columns import LIST_ROLES, Column
from fastlogreg.features.cells.hashing import column_seeds
from fastlogreg.features.cells.one_cell import DUMP_NULL, PANDAS_NULLS
from fastlogreg.features.cells.spelling import Spelling
from fastlogreg.features.roles import list_roles, list_scales, scales, time_roles
from fastlogreg.features.roles.number_marks import MarkChooser, MarkEvidence
from fastlogreg.features.roles.samples import Sample, count_distinct
from fastlogreg.runtime.reporter import Reporter

NUMBERS = "numbers"  # a role until the column's marks are known, and so whether it is whole
PADDED_ID = re.compile(r"\+?0\d+([.,]0)?")
IP_ADDRESS = re.compile(r"([12]?\d?\d\.){3}[12]?\d?\d")


def infer_columns(
    features: Sequence[tuple[Column, Sample]],
    targets: Sequence[tuple[Column, Sample]],
    decimal: str | None,
    is_regression: bool,
    reporter: Reporter,
) -> None:
    """Fill in what the samples show, and the roles that are still empty.

    `targets` are the amounts read beside the features. Those with the role `whole` are counts.
    """
    seeds = column_seeds([column.name for column, _ in features])
    for (column, sample), seed in zip(features, seeds[:, None], strict=True):
        _infer_role(column, sample, reporter)
        if column.role in LIST_ROLES:
            list_scales.measure(column, seed, sample, is_regression)
    numeric = [pair for pair in features if pair[0].role in (NUMBERS, "numeric", "open")]
    evidence = {column.name: MarkEvidence.of(sample) for column, sample in [*numeric, *targets]}
    is_semicolon_file = features[0][1].chunks[0].point == modes.COMMA
    chooser = MarkChooser(
        decimal, MarkChooser.agreed(evidence.values()), is_semicolon_file, reporter
    )
    for column, sample in targets:
        is_count = column.role == "whole"
        column.spelling = Spelling(chooser.marks(column.name, evidence[column.name], is_count))
        column.largest = scales.usual_size(sample.finite)
    for column, sample in numeric:
        column.spelling = spelling = Spelling(chooser.marks(column.name, evidence[column.name]))
        if column.role == "open":
            continue
        if spelling.marks or sample.formatted.any():
            sample = sample.read(spelling.mode(modes.NUMBER))
            _count_values(column, sample)
        if column.role == NUMBERS:
            column.role = _whole_or_real(column, sample, reporter)
        if len(finite := sample.finite):
            scales.measure(column, finite, is_regression)
        elif column.role == "numeric":
            column.limit = scales.OUTWEIGHED_ROWS**2


def _count_values(column: Column, sample: Sample) -> int:
    """Fill in `repeats` and `filled`. Returns the number of different values."""
    keys = sample.keys[sample.present]
    distinct = count_distinct(keys)
    column.repeats = bool(distinct <= len(keys) / 2)
    column.filled = bool(len(keys) > len(sample.keys) / 2)
    return distinct


def _infer_role(column: Column, sample: Sample, reporter: Reporter) -> None:
    """Give the column a role, and its spelling but for the marks of numbers."""
    distinct = _count_values(column, sample)
    if column.role == "weighted" and column.spelling:  # the file's format has said it all
        return
    column.spelling = Spelling()
    if list_roles.infer_list_role(column, sample, reporter):
        return
    if column.role == "text" and distinct <= 2 and _is_boolean(sample, words_only=True):
        column.role = "flag"
    if not column.role:
        column.role = _scalar_role(column, sample, distinct, reporter)
        if column.role == "text":
            list_roles.split_text(column, sample)
    if column.role in ("text", "ordinal", "list", "weighted", "words"):
        column.spelling = _text_spelling(sample)
    if column.role == "ordinal":
        scales.measure_ranks(column)
    if column.role == "open":
        column.repeats = column.filled = False  # nothing is expected of it
        column.format = times.UNIX if time_roles.has_time_name(column.name) else None


def _scalar_role(column: Column, sample: Sample, distinct: int, reporter: Reporter) -> str:
    """The role of a column of single values. For times, it fills in the format and spelling."""
    for kind in sample.stored_types:
        if times.is_time(kind) and distinct:  # an empty column is alike in every format
            return "time"
    texts = count_distinct(sample.keys[sample.is_text])
    is_numbers = texts < distinct / 2 and (not texts or texts + _count_words(sample) < distinct / 2)
    find_times = time_roles.times_in_numbers if is_numbers else time_roles.times_in_text
    if found := find_times(column.name, sample, reporter):
        column.format, column.spelling = found
        return "time"
    if _has_ids(sample):
        return "text"
    if 0 < distinct <= 4 and _is_boolean(sample, words_only=distinct == 1):
        return "flag"
    if distinct <= 1:
        is_text = texts and (sample.is_complete or not _text_spelling(sample).missing_words)
        return "text" if is_text else "open"
    return NUMBERS if is_numbers else "text"


def _count_words(sample: Sample) -> int:
    """How many of the different numbers are words, such as `yes` and `inf`."""
    could_be = np.isin(sample.numbers, (0, 1, np.inf))
    return sum(map(str.isalpha, sample.distinct_texts(could_be)))


def _has_ids(sample: Sample) -> bool:
    """Whether what could be read as numbers are zero-padded ids, or IP addresses."""
    if not sample.formatted.any() or ((sample.finite % 1 != 0) | (sample.finite < -1)).any():
        return False
    texts = sample.distinct_texts(sample.formatted)
    return any(map(PADDED_ID.fullmatch, texts)) or all(map(IP_ADDRESS.fullmatch, texts))


def _text_spelling(sample: Sample) -> Spelling:
    """A spelling that merges what `pandas.read_csv` does, unless the sample tells it apart."""
    if any(map(types.is_nested, sample.stored_types)):
        return Spelling()
    missing_words, numerals = True, not sample.is_text.any()
    if numerals or not sample.present.all():
        exact = sample if sample.has_text_keys else sample.read(modes.TEXT)
        keys = exact.keys[~sample.present]
        words, blanks = _text_keys(*PANDAS_NULLS), _text_keys("", DUMP_NULL)
        missing_words = not (
            any(key in keys for key in words) and any(key in keys for key in blanks)
        )
        if numerals:
            merged = sample.read(modes.NUMERALS)
            numerals = count_distinct(merged.keys) == count_distinct(exact.keys)
    return Spelling(missing_words=missing_words, numerals=numerals)


@functools.cache
def _text_keys(*texts: str) -> np.ndarray:
    return cells_of_texts(texts, modes.TEXT).keys_of(0)


def _whole_or_real(column: Column, sample: Sample, reporter: Reporter) -> str:
    finite = sample.finite
    large = finite[(abs(finite) > 2**24) & (abs(finite) < numbers.EXACT_LIMIT)]
    if sample.inexact and column.repeats:
        reporter.warn(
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
