"""Choosing each column's sample, and the columns that are no features.

The first rows serve unless they leave a doubt: a column or the label is constant or sorted in them,
or a column looks like a row id or a leak. Then the reader looks further ahead. If the table is
still sorted there, it is sampled from end to end in a pass of its own.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np

from fastlogreg.features.cells.columns import Column
from fastlogreg.features.cells.hashing import hash_word
from fastlogreg.features.roles import time_roles
from fastlogreg.features.roles.samples import Sample, count_distinct, differ, is_sorted
from fastlogreg.features.survey import row_ids
from fastlogreg.features.survey.leaks import LabelReader, Leak
from fastlogreg.features.survey.row_sets import Lookahead, RowSet, spread_rows
from fastlogreg.io.table import Table
from fastlogreg.runtime.reporter import Reporter

FEW_CONFLICTS = 0.1  # of the rarer labels; rows that are alike by chance differ in nearly all


@dataclass
class Finding:
    """What is known of one column so far."""

    column: Column
    sample: Sample
    is_optional: bool  # no option names it, so it may be left out
    is_row_id: bool = False
    evidence: float = 0.0  # the evidence that it restates the label
    leak: Leak | None = None
    is_sorted: bool = False
    is_doubtful: bool = False


class ColumnSurvey:
    """Looks at as many rows as it takes to find each column's sample."""

    def __init__(
        self,
        ahead: Lookahead,
        first: RowSet,
        columns: list[Column],
        named: set[str],
        labels: LabelReader,
    ) -> None:
        """`named` columns are features whatever they hold, as are those with a role."""
        self.ahead, self.labels, self.first = ahead, labels, first
        self.findings = [
            Finding(column, sample, not column.role and column.name not in named)
            for column, sample in zip(columns, first.samples(range(len(columns))), strict=True)
        ]
        self.first_samples = [finding.sample for finding in self.findings]
        self.is_sorted = False  # the table, by an amount or by its label

    def run(self, reopen: Callable[[], Table] | None) -> list[Finding]:
        """The findings for each column. `reopen` gives the table again, unless it is a pipe."""
        y = self.labels.read(self.first)
        for finding in self.findings:
            self._examine(finding, finding.sample, y)
        self._check_order(y)
        if not self.first.is_complete:
            self._look_further(reopen)
        self._drop_repeated_rows(y)
        return self.findings

    def _look_further(self, reopen: Callable[[], Table] | None) -> None:
        doubtful = [at for at, finding in enumerate(self.findings) if finding.is_doubtful]
        if not doubtful and not self.is_sorted:
            return
        further, others = self.ahead.further(), set(range(len(self.findings))) - set(doubtful)
        was_sorted = self.is_sorted
        self._resample(further, doubtful)
        if was_sorted or self.is_sorted:  # other columns may go with the one that it is sorted by
            self._resample(further, sorted(others))
        if further.is_complete or not self.is_sorted:
            return
        if reopen:
            count = self.ahead.sample_rows
            spread = spread_rows(reopen(), further.names, count, self.labels.read)
            unsettled = (at for at, f in enumerate(self.findings) if not (f.is_row_id or f.leak))
            self._resample(spread, unsettled)
            return
        for finding in self.findings:
            if finding.is_sorted and not finding.column.role:
                finding.column.role = "open"  # whose bins need no sample

    def _resample(self, rows: RowSet, places: Iterable[int]) -> None:
        y, is_start = self.labels.read(rows), rows.positions[-1] < len(rows.positions)
        for place in places:
            finding, [longer] = self.findings[place], rows.samples([place])
            was_sorted = finding.is_sorted
            self._examine(finding, longer, y, is_start)
            if finding.sample.is_constant or _has_scale(finding.column, finding.sample):
                spread = longer.spread(self.ahead.sample_rows)
                is_better = was_sorted or differ(finding.sample.finite, longer.finite)
                if finding.sample.is_constant or (is_better and not spread.is_constant):
                    finding.sample = spread
        self._check_order(y)

    def _examine(
        self, finding: Finding, sample: Sample, y: np.ndarray, is_start: bool = True
    ) -> None:
        """Update a finding from the cells of some rows: the table's first, if `is_start`."""
        column = finding.column
        if finding.is_optional:
            finding.evidence, finding.leak = self.labels.find_leak(column.name, sample, y, is_start)
            finding.is_row_id = is_start and self._is_row_id(column, sample, y)
        is_constant = column.role in ("", "numeric") and sample.is_constant
        finding.is_sorted = (
            not (is_constant or finding.is_row_id or finding.leak)
            and is_sorted(sample.finite)
            and _has_scale(column, sample)
        )
        is_suspect = finding.evidence > 0
        finding.is_doubtful = is_suspect or is_constant or finding.is_row_id or finding.is_sorted

    def _is_row_id(self, column: Column, sample: Sample, y: np.ndarray) -> bool:
        # A row of counts stands for many events, so its id can be learned.
        if self.labels.has_counts or not row_ids.is_row_id(column.name, sample):
            return False
        is_axis = not self.labels.is_multiclass and row_ids.is_trend_axis(sample, y)
        return not (is_axis or _is_unix_time(column, sample))

    def _check_order(self, y: np.ndarray) -> None:
        self.is_sorted = is_sorted(y[np.isfinite(y)]) or any(f.is_sorted for f in self.findings)

    def _drop_repeated_rows(self, y: np.ndarray) -> None:
        """If most rows are copies of others, label and all, count each fraction's rows once."""
        pairs = list(zip(self.findings, self.first_samples, strict=True))
        keys = np.zeros(len(y), np.uint64)
        for finding, sample in pairs:
            if not finding.is_row_id:
                keys = keys * np.uint64(31) + sample.keys
        if (distinct := count_distinct(keys)) > len(keys) / 2:
            return
        rows = np.sort(np.unique(hash_word(y.view(np.uint64), keys), return_index=True)[1])
        rarer = len(rows) - np.unique(y[rows], return_counts=True)[1].max()
        if len(rows) - distinct < FEW_CONFLICTS * rarer:
            for finding, sample in pairs:
                if finding.sample is sample and (sample.finite % 1).any():
                    finding.sample = sample.take(rows)


def _is_unix_time(column: Column, sample: Sample) -> bool:
    return bool(time_roles.times_in_numbers(column.name, sample, Reporter()))


def _has_scale(column: Column, sample: Sample) -> bool:
    """Whether a column holds amounts, whose features depend on their range."""
    if column.role:
        return column.role == "numeric"
    is_numbers = len(sample.finite) > int(np.count_nonzero(sample.is_text))
    return is_numbers and not row_ids.has_id_name(column.name) and not _is_unix_time(column, sample)
