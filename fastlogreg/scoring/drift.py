"""Noticing, while scoring, that a column is not what it was in training."""

import numpy as np

from fastlogreg.errors import quoted
from fastlogreg.features.columns import VALUE
from fastlogreg.features.encoder import EncodedChunk
from fastlogreg.features.hashing import missing_key
from fastlogreg.models.model import Model
from fastlogreg.runtime.reporter import Reporter

FEWEST_ROWS = 20
SAMPLED_ROWS = 64
FAMILIAR = 0.25  # the share of values that must be known; collisions alone give fewer
CROWDED = 0.9
MOSTLY = 0.5


class DriftMonitor:
    """Every column is suspect until some chunk clears it, which the first usually does."""

    def __init__(self, model: Model) -> None:
        assert model.spec.feature_spec is not None
        self.model, self.feature_spec = model, model.spec.feature_spec
        columns, self.rows = self.feature_spec.columns, 0
        kept = [index for index in self.feature_spec.kept if columns[index].filled]
        self.empty = {index for index in kept if columns[index].role != "list"}
        own = {
            f[0][0]: n
            for n, f in enumerate(self.feature_spec.features)
            if f[1:] == () and f[0][1] == VALUE
        }
        # A selected model has forgotten most of the values that it saw; a crowded one mixes them.
        remembers = model.state is not None and len(model.slots) < CROWDED * self.feature_spec.size
        known = [i for i in self.empty if i in own and columns[i].repeats and remembers]
        self.unseen = {index: own[index] for index in known}
        self.wordy = {index for index in kept if columns[index].role in ("whole", "real")}
        self.texts: set[int] = set()  # those of them that did show text

    def look(self, encoded: EncodedChunk) -> None:
        """Safe on any thread: each set only shrinks, or only grows."""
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
        if not suspects or not len(self.model.slots):
            return
        tally, indices = self.model.tally, list(suspects)
        assert tally is not None
        keys = cells.keys[indices, : cells.rows]
        present = keys != missing_key(cells.seeds[indices, None])
        slots = self.feature_spec.slots(keys)
        places = np.minimum(
            np.searchsorted(self.model.slots, slots.astype(self.model.slots.dtype)),
            len(self.model.slots) - 1,
        )
        owned = tally.features[places] == np.array(list(suspects.values()))[:, None]
        known = owned & (self.model.slots[places] == slots) & (tally.counts[places] > 0) & present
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
