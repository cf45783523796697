"""Working out which of `.` and `,` is a column's decimal mark, and which parts its thousands."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from fastlogreg.errors import DataError, quoted
from fastlogreg.features.cells.modes import COMMA
from fastlogreg.features.cells.spelling import COMMA_THOUSANDS, DECIMAL_COMMA, POINT_THOUSANDS
from fastlogreg.features.roles.samples import Sample
from fastlogreg.io import arrays
from fastlogreg.runtime.reporter import Reporter

OTHER = {".": ",", ",": "."}
# Patterns for either mark. A last one is decimal unless the digits around it could be groups.
DECIMAL = (
    r"\{0}(?:\d\d?|\d{{4,}})(?![.,]?\d)"
    r"|(?:\d{{4}}|\d[^\w{0}]\d{{3}}|(?<![\d{0}])0\d*|(?<!\d))\{0}\d+(?![.,]?\d)"
)
THOUSANDS = r"\{0}\d{{2,3}}[.,]\d"  # since another mark follows
EITHER = re.compile(r"(?<![\d.,])[1-9]\d{0,2}([.,])\d{3}(?![.,]?\d)")
SETTLE = "say which is the decimal mark with --decimal . or --decimal ,"


@dataclass
class MarkEvidence:
    """What one column's sample shows of its marks."""

    decimal: str | None = None  # the decimal mark, if some cells prove it
    grouping: bool = False  # the other mark is in use too, and never as a decimal mark
    doubtful: str | None = None  # otherwise a cell such as `1.250`, if there is one
    is_padded: bool = False  # `1.250` stands beside `980`, which no writer of fractions does

    @classmethod
    def of(cls, sample: Sample) -> "MarkEvidence":
        """The evidence in a sample, which costs little if its numbers are plain."""
        is_number = np.isfinite(sample.numbers)
        is_fraction = np.floor(sample.numbers) < sample.numbers
        has_marks = is_fraction | sample.formatted
        if not has_marks.any() or not any(map(arrays.is_text, sample.stored_types)):
            return cls()
        if not sample.formatted.any() and sample.chunks[0].point != COMMA:
            [first] = sample.texts(np.array([is_fraction.argmax()]))
            if "," not in first and not EITHER.search(first):
                return cls(".")
        texts = sample.texts(np.flatnonzero(is_number))
        joined = "\n\n".join(texts)
        votes = {
            mark: len(re.findall(DECIMAL.format(mark), joined))
            + len(re.findall(THOUSANDS.format(other), joined))
            for mark, other in OTHER.items()
        }
        if votes["."] != votes[","]:
            decimal = max(votes, key=votes.__getitem__)
            other = OTHER[decimal]
            return cls(decimal, not votes[other] and bool(re.search(rf"\d\{other}\d", joined)))
        if any(votes.values()) or not (doubtful := EITHER.search(joined)):
            return cls()
        has_bare = any(re.fullmatch(r"\D*[1-9]\d*\D*", text) for text in texts)
        is_padded = has_bare and bool(re.search(r"[.,]\d\d0", joined))
        return cls(doubtful=doubtful[0], is_padded=is_padded)


@dataclass
class MarkChooser:
    """Settles each column's marks, from its own cells or else from what is known of its table."""

    given: str | None  # the option `decimal`
    usual: str | None  # the decimal mark that the table's columns agree on
    is_semicolon_file: bool
    reporter: Reporter

    @staticmethod
    def agreed(evidence: Iterable[MarkEvidence]) -> str | None:
        """The decimal mark of all the columns that prove one, if they have the same."""
        proven = {each.decimal for each in evidence} - {None}
        return proven.pop() if len(proven) == 1 else None

    def marks(self, name: str, evidence: MarkEvidence, is_count: bool = False) -> str | None:
        """The `marks` of a column's spelling."""
        decimal, grouping = evidence.decimal, evidence.grouping
        if cell := evidence.doubtful:
            mark = cell[-4]
            own = OTHER[mark] if is_count or evidence.is_padded else None
            decimal = self.given or own or self.usual or self._by_dialect(name, cell)
            grouping = decimal != mark
        elif self.given and not decimal:
            decimal, grouping = self.given, True
        if decimal == ",":
            return POINT_THOUSANDS if grouping else DECIMAL_COMMA
        return COMMA_THOUSANDS if grouping else None

    def _by_dialect(self, name: str, cell: str) -> str:
        found = f"column {quoted(name)} has numbers like {quoted(cell)}"
        if "," in cell:
            meant = "fractions" if self.is_semicolon_file else "thousands"
            self.reporter.warn(f"{found}, read as {meant}; {SETTLE}")
        elif self.is_semicolon_file:
            raise DataError(
                f"{found}, which are fractions unless the points mark thousands; {SETTLE}"
            )
        return "," if self.is_semicolon_file else "."
