"""The counts and names of a table model's features."""

import functools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from fastlogreg.errors import OptionError
from fastlogreg.features.cells.bins import CODES, bin_names
from fastlogreg.features.cells.columns import ELEMENT, GAP, WORD_PAIR, Column
from fastlogreg.features.cells.hashing import missing_key
from fastlogreg.features.encoding.declared_roles import matching
from fastlogreg.features.encoding.display import value_name
from fastlogreg.features.encoding.drift import ColumnDriftMonitor, DriftMonitor
from fastlogreg.features.encoding.names import NAME_BYTES, Names
from fastlogreg.features.encoding.sketch import SlotCounts
from fastlogreg.features.encoding.spec import FeatureSpec
from fastlogreg.features.feature_stats import FeatureName, FeatureStats
from fastlogreg.features.featurizer import Featurizer
from fastlogreg.features.tokens.member_plan import Feature, Part
from fastlogreg.features.tokens.token_views import PAIR_SCALE, SCALE_SHIFT
from fastlogreg.io.headers import Header

if TYPE_CHECKING:
    from fastlogreg.features.table_featurizer import TableFeaturizer

MISSING = "(missing)"
SHARED = " (shared slot)"


@dataclass(frozen=True)
class TableStats(FeatureStats):
    """Statistics of hashed features, which follow from the counts that training kept."""

    featurizer: "TableFeaturizer"
    slots: np.ndarray
    slot_counts: SlotCounts
    rows: int
    term_powers: Sequence[Sequence[float]]

    def counts(self) -> np.ndarray:
        fractions = np.where(self._are_gaps() & bool(self.term_powers), self._term_moments()[0], 1)
        spec = self.featurizer.feature_spec
        rows = self._rows_with(spec.columns[column].name for column, _ in spec.terms)
        return np.append(self.slot_counts.counts, (fractions * rows).round())

    def moments(self) -> tuple[np.ndarray, np.ndarray]:
        spec = self.featurizer.feature_spec
        rows = self._rows_with([*map(spec.title, spec.features), ""]).clip(1)
        fraction = self.slot_counts.counts / rows[self.slot_counts.features]
        center, spread = self._term_moments()
        mean, variance = self._input_moments()
        std = np.sqrt(np.maximum(fraction * (variance + mean**2 * (1 - fraction)), 0))
        return np.append(fraction * mean, center), np.append(std, spread)

    def units(self) -> np.ndarray:
        return np.append(self.slot_magnitudes(), self.featurizer.term_moments()[1])

    def slot_magnitudes(self) -> np.ndarray:
        return np.ones(len(self.slots))

    def names(self, places: Sequence[int]) -> Iterator[FeatureName]:
        spec, counts = self.featurizer.feature_spec, self.slot_counts
        formatter = NameFormatter(spec, counts.names)
        named_slots = spec.slots(counts.names.owners)
        order = np.argsort(named_slots, kind="stable")
        named_slots = named_slots[order]
        for place in places:
            if place >= len(self.slots):
                yield formatter.term(place - len(self.slots))
            elif not counts.counts[place]:  # seen only in rows that were not sampled
                yield None, None
            else:
                feature, slot = spec.features[counts.features[place]], np.int32(self.slots[place])
                start, stop = named_slots.searchsorted(slot), named_slots.searchsorted(slot + 1)
                value = formatter.value(feature, order[start:stop])
                yield spec.title(feature), value and value + SHARED * bool(counts.shared[place])

    def of_columns(self, columns: Sequence[str]) -> tuple[FeatureStats, np.ndarray]:
        old, counts = self.featurizer.feature_spec, self.slot_counts
        header = Header("the model", old.names)
        wanted = {own for name in columns for own in matching(header, name)}
        if not wanted:
            raise OptionError("name at least one column to keep")
        dropped = [column.name for column in old.columns if column.name not in wanted]
        new = FeatureSpec(old.columns, old.crosses, old.bits, dropped, old.targets, old.first_slot)
        features = np.array([*map(new.is_kept, old.features), False])
        terms = [old.columns[column].name in wanted for column, _ in old.terms]
        # A slot that was never counted is some rare value's, of a column that is not known.
        mask = np.append(features[counts.features] & (counts.counts > 0), terms).astype(bool)
        return replace(self, featurizer=replace(self.featurizer, feature_spec=new)), mask

    def subset(self, kept: np.ndarray) -> tuple[Featurizer, SlotCounts]:
        old = self.slot_counts
        named = np.isin(self.featurizer.feature_spec.slots(old.names.owners), self.slots[kept])
        by_slot = old.counts[kept], old.features[kept], old.shared[kept]
        return self.featurizer, SlotCounts(*by_slot, old.names.select(named), old.votes[named])

    def drift_monitor(self, is_selected: bool) -> DriftMonitor:
        spec = self.featurizer.feature_spec
        return ColumnDriftMonitor(spec, self.slots, self.slot_counts, is_selected)

    def _rows_with(self, titles: Iterable[str]) -> np.ndarray:
        """How many rows each of some columns and crosses has been trained on."""
        return self.rows - np.array([self.featurizer.added.get(title, 0) for title in titles], int)

    def _input_moments(self) -> tuple[np.ndarray, np.ndarray]:
        """The mean and the variance of each slot's input in the rows that have it, as sampled."""
        spec = self.featurizer.feature_spec
        if not spec.member_plan.has_values.any():
            return np.ones(1), np.zeros(1)
        by_feature = [
            np.prod([_usual_input(spec.columns[index], kind) for index, kind in feature], axis=0)
            for feature in spec.features
        ]
        mean, square = np.array([*by_feature, (1, 1)])[self.slot_counts.features].T
        for column in (each for each in spec.columns if each.member_spreads and len(self.slots)):
            keys = np.array(list(map(int, column.member_spreads)), np.uint64) << SCALE_SHIFT
            places = np.searchsorted(self.slots[:-1], slots := spec.slots(keys))
            is_own = self.slots[places] == slots
            centers, spreads = (
                np.array(each[:-1])[is_own] for each in (column.centers, column.spreads)
            )
            mean[places[is_own]], square[places[is_own]] = centers, centers**2 + spreads**2
        return mean, square - mean**2

    def _are_gaps(self) -> np.ndarray:
        return np.array([kind == GAP for _, kind in self.featurizer.feature_spec.terms], bool)

    def _term_moments(self) -> tuple[np.ndarray, np.ndarray]:
        """The terms' means and spreads as measured; if they were not, a gap's spread is 0.5."""
        center, spread = self.featurizer.term_moments()
        if not self.term_powers:
            return center, np.where(self._are_gaps(), 0.5, spread)
        rows, sums, squares = np.transpose(self.term_powers)
        variances = np.maximum(squares / rows - (sums / rows) ** 2, 0)
        return center + spread * sums / rows, spread * np.sqrt(variances)


def _usual_input(column: Column, kind: int) -> tuple[float, float]:
    """The mean and the mean square of the input of a column's sparse features."""
    if column.role == "weighted" and column.centers:
        return column.centers[-1], column.centers[-1] ** 2 + column.spreads[-1] ** 2
    if column.role in ("words", "vector"):
        size = (PAIR_SCALE if kind == WORD_PAIR else 1) / column.length**0.5
        return size * (column.role == "words"), size**2
    return 1, 1


class NameFormatter:
    """Turns stored `Names` into text: values as they were spelled, and bins as ranges."""

    def __init__(self, feature_spec: FeatureSpec, names: Names) -> None:
        self.feature_spec, self.names = feature_spec, names
        self.ends = np.cumsum(names.sizes, dtype=np.int64)
        self.bins = functools.cache(self._bins)

    def value(self, feature: Feature, entries: Iterable[int]) -> str | None:
        """A feature's value, from its entries among the names."""
        parts = [self._part(part, entry) for part, entry in zip(feature, entries, strict=False)]
        if len(parts) < len(feature) or None in parts:
            return None
        return ":".join(map(str, parts))

    def term(self, term: int) -> tuple[str, str]:
        """The column and the description of a linear term."""
        index, kind = self.feature_spec.terms[term]
        column = self.feature_spec.columns[index]
        if kind == ELEMENT:
            place = term - self.feature_spec.first_terms[index]
            return column.name, f"[{place}] (linear, per {column.spreads[place]:.3g})"
        return column.name, MISSING if kind == GAP else f"(linear, per {column.spread:.3g})"

    def _bins(self, column: int, kind: int) -> dict[int, str]:
        seed = self.feature_spec.seeds[column : column + 1]
        return bin_names(self.feature_spec.columns[column], kind, seed)

    def _part(self, part: Part, entry: int) -> str | None:
        column, kind = part
        key, end = int(self.names.keys[entry]), self.ends[entry]
        text = self.names.text[end - self.names.sizes[entry] : end].tobytes()
        if kind in CODES:
            return self.bins(column, kind).get(key)
        if key == missing_key(self.feature_spec.seeds[column : column + 1])[0]:
            return MISSING
        own = self.feature_spec.columns[column]
        name = value_name(text, own) + "..." * (len(text) == NAME_BYTES)
        spread = own.member_spreads.get(str(key >> SCALE_SHIFT), own.spread)
        return f"{name} (per {spread:g})" if own.role == "weighted" and spread != 1 else name
