"""Noticing, while scoring, that a column is not what it was in training."""

import numpy as np

from fastlogreg.errors import quoted
from fastlogreg.features.columns import VALUE
from fastlogreg.features.encoder import EncodedChunk
from fastlogreg.features.hashing import missing_key
from fastlogreg.features.sketch import SlotCounts
from fastlogreg.features.spec import FeatureSpec
from fastlogreg.runtime.reporter import Reporter

FEWEST_ROWS = 20
SAMPLED_ROWS = 64
FAMILIAR = 0.25  # the share of values that must be known; collisions alone give fewer
CROWDED = 0.9
MOSTLY = 0.5


class DriftMonitor:
    """Watches rows for signs that their source has changed. This base finds none."""

    def observe(self, encoded: EncodedChunk | None) -> None:
        """Look at a chunk. Safe on any thread."""

    def report(self, reporter: Reporter) -> None:
        """Warn of what was found."""


class ColumnDriftMonitor(DriftMonitor):
    """Finds columns that are now all missing, all unseen, or text where they were numbers.

    Every column is suspect until some chunk clears it, which the first usually does.
    """

    def __init__(
        self, feature_spec: FeatureSpec, slots: np.ndarray, counts: SlotCounts, is_selected: bool
    ) -> None:
        self.feature_spec, self.slots, self.counts = feature_spec, slots, counts
        columns, self.rows = self.feature_spec.columns, 0
        kept = [index for index in self.feature_spec.kept if columns[index].filled]
        self.empty = {index for index in kept if columns[index].role != "list"}
        own = {
            f[0][0]: n
            for n, f in enumerate(self.feature_spec.features)
            if f[1:] == () and f[0][1] == VALUE
        }
        # A selected model has forgotten most of the values that it saw; a crowded one mixes them.
        remembers = not is_selected and len(slots) < CROWDED * self.feature_spec.size
        known = [i for i in self.empty if i in own and columns[i].repeats and remembers]
        self.unseen = {index: own[index] for index in known}
        self.wordy = {index for index in kept if columns[index].role in ("whole", "real")}
        self.texts: set[int] = set()  # those of them that did show text

    def observe(self, encoded: EncodedChunk | None) -> None:
        assert encoded is not None  # each set only shrinks or only grows, so threads need no lock
        rows = encoded.chunk.rows
        self.rows += rows
        if not (self.empty or self.unseen or self.wordy):
            return
        cells = encoded.detail(np.arange(0, rows, rows // SAMPLED_ROWS + 1)).cells
        for index in self.empty.copy():
            if (
                not cells.is_missing(index).all()
                or not encoded.reading.read_column(index).is_missing(0).all()
            ):
                self.empty.discard(index)
        for index in self.wordy.copy():
            if texts := cells.is_text(index).sum():
                self.texts.add(index)
            if texts < (~cells.is_missing(index)).sum() * MOSTLY:
                self.wordy.discard(index)
        suspects = self.unseen.copy()
        if not suspects or not len(self.slots):
            return
        counts, indices = self.counts, list(suspects)
        keys = cells.keys[indices, : cells.rows]
        present = keys != missing_key(cells.seeds[indices, None])
        slots = self.feature_spec.slots(keys)
        places = np.minimum(
            np.searchsorted(self.slots, slots.astype(self.slots.dtype)),
            len(self.slots) - 1,
        )
        owned = counts.features[places] == np.array(list(suspects.values()))[:, None]
        known = owned & (self.slots[places] == slots) & (counts.counts[places] > 0) & present
        for index, count, total in zip(indices, known.sum(1), present.sum(1), strict=True):
            if count > FAMILIAR * total:
                self.unseen.pop(index, None)

    def report(self, reporter: Reporter) -> None:
        if self.rows < FEWEST_ROWS:
            return
        findings = (
            dict.fromkeys(self.unseen, "all but wholly unseen values")
            | dict.fromkeys(self.wordy & self.texts, "mostly text instead of numbers")
            | dict.fromkeys(self.empty, "missing in every row")
        )
        for index, what in sorted(findings.items()):
            name = quoted(self.feature_spec.columns[index].name)
            reporter.warn(f"column {name} is {what}, unlike in training; has its source changed?")
