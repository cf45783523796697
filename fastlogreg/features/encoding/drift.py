"""Noticing that a column is not what it was in training."""

from abc import ABC, abstractmethod
from enum import Enum
from typing import NamedTuple

import numpy as np

from fastlogreg.errors import quoted
from fastlogreg.features.cells import modes
from fastlogreg.features.cells.cell_reader import cells_of
from fastlogreg.features.cells.columns import LIST_ROLES, VALUE, Column
from fastlogreg.features.cells.hashing import missing_key
from fastlogreg.features.encoding.encoder import Detail, EncodedChunk
from fastlogreg.features.encoding.sketch import COUNT, SlotCounts, SlotSketch
from fastlogreg.features.encoding.spec import FeatureSpec
from fastlogreg.features.tokens.members import Members
from fastlogreg.runtime.reporter import Reporter

FEWEST_ROWS = 20
SAMPLED_ROWS, SAMPLED_SLOTS = 64, 256
KNOWN_FRACTION = 0.25  # of a column's values, for it to be unchanged; collisions alone give fewer
FULL = 0.9  # the fraction of slots in use from which unseen values cannot be told
MOSTLY = 0.5


class ColumnChange(Enum):
    """What a column has become."""

    UNSEEN = "all but wholly unseen values"
    NUMBERS = "numbers instead of text"
    TEXT = "mostly text instead of numbers"
    MISSING = "missing in every row"


class ColumnDrift(NamedTuple):
    """One column's change."""

    name: str
    change: ColumnChange
    is_surprising: bool  # which a missing column is not, if it was mostly missing before
    titles: frozenset[str]  # of the column and of its crosses, as their importances have them

    def __str__(self) -> str:
        return f"column {quoted(self.name)} is {self.change.value}, unlike in training"

    def warn(self, reporter: Reporter) -> None:
        """Tell the user, if it is worth it."""
        if self.is_surprising:
            reporter.warn(f"{self}; has its source changed?")


class DriftMonitor:
    """Watches rows for signs that their source has changed. This base finds none."""

    def observe(self, encoded: EncodedChunk | None) -> None:
        """Look at a chunk. Safe on any thread."""

    def findings(self) -> list[ColumnDrift]:
        """The changes that hold for all the rows so far."""
        return []

    def report(self, reporter: Reporter) -> None:
        """Warn of what was found."""
        for drift in self.findings():
            drift.warn(reporter)


class ColumnMonitor(DriftMonitor, ABC):
    """Finds columns that are now all missing, all unseen, or of another kind.

    Every column is suspect until some chunk clears it, which the first usually does. Each set
    only shrinks or only grows, so threads need no lock.
    """

    def __init__(self, feature_spec: FeatureSpec, remembers: bool) -> None:
        """Unseen values are looked for only if the model `remembers` those of training."""
        self.feature_spec, self.rows = feature_spec, 0
        columns = feature_spec.columns
        self.empty = {index for index in feature_spec.kept if columns[index].role != "open"}
        filled = {index for index in self.empty if columns[index].filled}
        self.unseen = {  # with the number of the feature that is the column's value
            feature[0][0]: number
            for number, feature in enumerate(feature_spec.features if remembers else ())
            if feature == ((index := feature[0][0], VALUE),)
            and index in filled
            and (columns[index].repeats or columns[index].role in LIST_ROLES)
        }
        # Columns of numbers that may now be text, and the reverse.
        self.as_text = {index for index in filled if columns[index].role in ("whole", "real")}
        self.had_text: set[int] = set()  # those of `as_text` in which some text was seen
        self.as_numbers = {index for index in self.unseen if _had_words(columns[index])}

    def observe(self, encoded: EncodedChunk | None) -> None:
        assert encoded is not None
        rows = encoded.chunk.rows
        self.rows += rows
        if not (self.empty or self.unseen or self.as_text):
            return
        step = 1 if encoded.has_keys else rows // SAMPLED_ROWS + 1
        detail = encoded.detail(np.arange(0, rows, step))
        cells, width = detail.cells, len(detail.cells.seeds)
        present = cells.keys[:width, : cells.rows] != missing_key(cells.seeds[:, None])
        values = present.sum(1).tolist()
        texts = (np.isnan(cells.numbers[:, : cells.rows]) & present).sum(1).tolist()
        for index in self.feature_spec.lists:
            values[index] = 0
        self.empty -= {i for i in self.empty.copy() if values[i] or _has_values(encoded, detail, i)}
        self.had_text |= {index for index in self.as_text.copy() if texts[index]}
        self.as_text -= {i for i in self.as_text.copy() if texts[i] < values[i] * MOSTLY}
        self._clear_known(detail, present)
        for index in self.as_numbers & self.unseen.copy().keys():
            column = encoded.chunk.column(index, detail.rows[:SAMPLED_ROWS])
            if cells_of(column, cells.seeds[index : index + 1], modes.NUMBER).is_text(0).any():
                self.as_numbers.discard(index)

    def findings(self) -> list[ColumnDrift]:
        if self.rows < FEWEST_ROWS:
            return []
        changes = (
            dict.fromkeys(self.unseen, ColumnChange.UNSEEN)
            | dict.fromkeys(self.as_numbers & self.unseen.keys(), ColumnChange.NUMBERS)
            | dict.fromkeys(self.as_text & self.had_text, ColumnChange.TEXT)
            | dict.fromkeys(self.empty, ColumnChange.MISSING)
        )
        return [self._drift(index, changes[index]) for index in sorted(changes)]

    @abstractmethod
    def _features_in(self, slots: np.ndarray) -> np.ndarray:
        """The feature that training counted in each slot; -1 where there was none."""

    def _drift(self, index: int, change: ColumnChange) -> ColumnDrift:
        spec, column = self.feature_spec, self.feature_spec.columns[index]
        features = (each for each in spec.features if any(part[0] == index for part in each))
        titles = frozenset([column.name, *map(spec.title, features)])
        return ColumnDrift(column.name, change, column.filled, titles)

    def _clear_known(self, detail: Detail, present: np.ndarray) -> None:
        if not (suspects := self.unseen.copy()):
            return
        step = len(detail.rows) // SAMPLED_ROWS + 1
        keys = [
            _member_keys(self.feature_spec, detail.members, index)[::step]
            if detail.members and index in self.feature_spec.lists
            else detail.cells.keys[index, : len(detail.rows) : step][present[index, ::step]]
            for index in suspects
        ]
        totals = np.array([len(own) for own in keys])
        owners = self._features_in(self.feature_spec.slots(np.concatenate(keys)))
        is_known = owners == np.repeat(list(suspects.values()), totals)
        known = np.bincount(np.arange(len(keys)).repeat(totals), is_known, len(keys))
        for index, is_cleared in zip(suspects, known > KNOWN_FRACTION * totals, strict=True):
            if is_cleared:
                self.unseen.pop(index, None)


class ColumnDriftMonitor(ColumnMonitor):
    """Compares columns with the counts that a fitted model has beside its slots."""

    def __init__(
        self, feature_spec: FeatureSpec, slots: np.ndarray, counts: SlotCounts, is_selected: bool
    ) -> None:
        # A selected model has forgotten most of the values that it saw; a full table mixes them.
        remembers = not is_selected and 0 < len(slots) < FULL * feature_spec.size
        super().__init__(feature_spec, remembers)
        self.slots, self.counts, self.features = slots, counts.counts, counts.features

    def _features_in(self, slots: np.ndarray) -> np.ndarray:
        places = np.searchsorted(self.slots[:-1], slots.astype(self.slots.dtype))
        is_counted = (self.slots[places] == slots) & (self.counts[places] > 0)
        return np.where(is_counted, self.features[places].astype(np.int32), -1)


class SketchDriftMonitor(ColumnMonitor):
    """Compares columns with a training sketch, which must not have counted their rows yet."""

    def __init__(self, sketch: SlotSketch) -> None:
        last = sketch.records[-SAMPLED_SLOTS:, COUNT]
        super().__init__(sketch.feature_spec, bool(np.count_nonzero(last) < FULL * len(last)))
        self.sketch = sketch

    def _features_in(self, slots: np.ndarray) -> np.ndarray:
        counts, features, _ = self.sketch.by_slot(slots)
        return np.where(counts > 0, features.astype(np.int32), -1)


def _member_keys(spec: FeatureSpec, members: Members, index: int) -> np.ndarray:
    keys = members.keys[members.places(spec.member_plan.sources[index, VALUE])]
    return keys[keys != missing_key(spec.seeds[index : index + 1])]


def _has_values(encoded: EncodedChunk, detail: Detail, index: int) -> bool:
    """Whether a column has a value in any row of the chunk, sampled or not."""
    spec = encoded.feature_spec
    if index in encoded.vectors:
        return bool(encoded.vectors[index].any())
    if not detail.members or index not in spec.lists:
        return not encoded.reader.read_column(index).is_missing(0).all()
    if len(_member_keys(spec, detail.members, index)):
        return True
    source = encoded.sources[spec.member_plan.sources[index, VALUE]]
    every = Members.read([source], np.arange(encoded.chunk.rows))
    return bool((every.keys[every.places(0)] != missing_key(spec.seeds[index : index + 1])).any())


def _had_words(column: Column) -> bool:
    return column.role == "text" and column.spelling is not None and not column.spelling.numerals
