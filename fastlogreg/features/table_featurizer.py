"""The featurizer of a table: named columns become hashed one-hot features and linear terms."""

import functools
import math
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from fastlogreg import limits
from fastlogreg.errors import DataError, OptionError, listed, quoted
from fastlogreg.features.batches.data import Data, Source
from fastlogreg.features.cells.columns import HOUR, RAW, ROLES, WEEKDAY
from fastlogreg.features.cells.hashing import hash_word
from fastlogreg.features.encoding.declared_roles import WILDCARDS
from fastlogreg.features.encoding.encoder import EncodedChunk
from fastlogreg.features.encoding.fields import Fields, TableFields
from fastlogreg.features.encoding.sketch import SlotCounts, SlotSketch
from fastlogreg.features.encoding.spec import FeatureSpec
from fastlogreg.features.examples import TableExamples, bounded_tasks, known_amounts
from fastlogreg.features.feature_stats import FeatureStats
from fastlogreg.features.featurizer import (
    ColumnGroups,
    Examples,
    Featurizer,
    LabeledBatch,
    TimeFeature,
)
from fastlogreg.features.labels.base import Labels
from fastlogreg.features.labels.targets import Targets, read_offsets
from fastlogreg.features.table_stats import TableStats
from fastlogreg.io import frames
from fastlogreg.io.chunk import Chunk, ChunkTask
from fastlogreg.io.formats import is_table
from fastlogreg.io.headers import Header, fold, is_index
from fastlogreg.io.request import ReadRequest
from fastlogreg.io.sparse.layout import BASE, OTHER
from fastlogreg.io.table import Table
from fastlogreg.options import RunOptions, Settings
from fastlogreg.runtime.reporter import Reporter

CYCLES = {HOUR: 24, WEEKDAY: 7}
MAX_LOAD_FACTOR = 0.75  # the fraction of slots in use from which collisions cost measurable loss


@dataclass(frozen=True)
class TableFeaturizer(Featurizer):
    """Reads a table's columns by name, each in the role that training gave it."""

    feature_spec: FeatureSpec
    label: str | None = None
    layout: list[str] | None = None  # the columns of a training file that had no header
    unused: dict[str, str] = field(default_factory=dict)  # columns that are no features, and why
    offset_column: str | None = None
    # For each column or cross that was added later, how many rows had been learned without it.
    added: dict[str, int] = field(default_factory=dict)

    is_standardized = True
    term_penalty = 0.25  # a penalty that suits many small bins would flatten one linear term

    @property
    def n_inputs(self) -> int:
        return len(self.feature_spec.names)

    @property
    def n_slots(self) -> int:
        return self.feature_spec.size

    @property
    def is_wide(self) -> bool:
        return True

    @property
    def n_fixed(self) -> int:
        return len(self.feature_spec.fixed)

    @property
    def row_entries(self) -> float:
        return self.feature_spec.row_entries

    @property
    def cross_places(self) -> np.ndarray | None:
        return self.feature_spec.cross_places

    @property
    def time_features(self) -> list[TimeFeature]:
        spec, found = self.feature_spec, []
        for place, number in enumerate(spec.fixed):
            (column, kind), *crossed = spec.features[number]
            if kind in CYCLES and not crossed:
                codes = np.arange(CYCLES[kind], dtype=np.uint64)
                keys = hash_word(codes, spec.seeds[column : column + 1], kind)
                found.append(TimeFeature(place, spec.slots(keys)))
        return found

    @property
    def has_many_crosses(self) -> bool:
        return self.feature_spec.has_many_crosses

    def term_moments(self) -> tuple[np.ndarray, np.ndarray]:
        terms = ((self.feature_spec.columns[at], kind) for at, kind in self.feature_spec.terms)
        pairs = [(each.center, each.spread) if kind == RAW else (0, 1) for each, kind in terms]
        center, spread = np.array(pairs, float).reshape(-1, 2).T
        return center, spread

    def fields(self) -> Fields:
        return TableFields(self.feature_spec)

    @property
    def scoring_columns(self) -> list[str]:
        return [*self.feature_spec.names, *filter(None, [self.offset])]

    @property
    def optional_columns(self) -> list[str]:
        """The columns of a sparse format that its rows need not have, even as dicts or a frame."""
        known = self.feature_spec.index.keys() | self.unused.keys()
        return [name for name in (OTHER, BASE) if name in known] if OTHER in known else []

    @functools.cached_property
    def offset(self) -> str | None:
        """The column that is added to the margin: the option's, or Vowpal Wabbit's base."""
        return BASE if BASE in self.optional_columns else self.offset_column

    def read_request(self, run: RunOptions) -> ReadRequest:
        if self.layout and not run.header and not run.columns:
            run = replace(run, header=False, columns=self.layout)
        names, known = self.feature_spec.names, [*self.feature_spec.index, *self.unused]
        return ReadRequest(run, names, self.label, known=known, optional=self.optional_columns)

    def open(
        self, source: Source, run: RunOptions, reporter: Reporter, named: Sequence[str] = ()
    ) -> Table:
        """Open a table. `named` are the names and patterns of columns to add to the model."""
        if not is_table(source):
            raise DataError("this model was trained on a table; pass paths, a data frame or dicts")
        known = [*self.unused, self.label or ""]
        source = frames.with_columns(source, self.scoring_columns, known)
        request = self.read_request(run)
        new = [name for name in named if WILDCARDS.isdisjoint(name) and name not in request.known]
        table = Table(source, replace(request, named=named, known=[*request.known, *new]))
        label = self.label
        if label and label in (request.run.columns or ()) and label not in table.header:
            reporter.note(f"{table.name} is one column short, so it is read as lacking the label")
        return table

    def examples(
        self,
        data: Data,
        labels: Labels,
        settings: Settings,
        run: RunOptions,
        reporter: Reporter,
        extra: Sequence[str] = (),
        optional: Collection[str] = (),
    ) -> Examples:
        table = self.open(data.source, run, reporter)
        return self.examples_in(table, data, labels, settings, reporter, extra, optional)

    def examples_in(
        self,
        table: Table,
        data: Data,
        labels: Labels,
        settings: Settings,
        reporter: Reporter,
        extra: Sequence[str] = (),
        optional: Collection[str] = (),
        started: tuple[list[str], Iterator[ChunkTask]] | None = None,
    ) -> Examples:
        """`examples` for an open table. `started` is a read of it that has begun already."""
        targets = Targets.of(data, settings, self.label).completed(table, data)
        if targets.label and fold(targets.label) in map(fold, self.feature_spec.names):
            name = quoted(targets.label)
            raise OptionError(f"column {name} is one of the model's features, not its label")
        absent = [name for name in optional if name not in table.header]
        for name in absent:
            reporter.note(f"{table.name} has no column {quoted(name)}, so each row counts once")
        targets = Targets(targets.label, *(None if n in absent else n for n in targets[1:]))
        spec = self.feature_spec
        examples = TableExamples(table, spec, data, labels, targets, reporter, extra, started)
        known = [*spec.index, *self.unused, *targets.names, *table.partitions]
        examples.new_columns = _other_columns(table.header, known)
        return examples

    def encode(self, chunk: Chunk, places: Sequence[int]) -> LabeledBatch:
        encoded = EncodedChunk(self.feature_spec, chunk, places[: self.n_inputs])
        if name := self.offset:
            known, is_optional = known_amounts(self.feature_spec), name in self.optional_columns
            encoded.batch.offsets = read_offsets(chunk, places[-1], name, known, is_optional)
        return LabeledBatch(encoded.batch, encoded, chunk)

    def bounded_tasks(self, tasks: Iterable[ChunkTask]) -> Iterable[ChunkTask]:
        return bounded_tasks(self.feature_spec, tasks)

    def encode_row(self, row: Mapping[Any, Any]) -> EncodedChunk:
        """One row, as a table of its own."""
        with self.open([dict(row)], RunOptions(), Reporter()) as table:
            [task] = table.chunk_tasks(wanted := self.scoring_columns)
            encoded = self.encode(task(), range(len(wanted))).encoded
            assert encoded is not None
            return encoded

    def scoring_arrays(
        self, slots: np.ndarray, hashed: np.ndarray, linear: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        table = np.zeros(self.n_slots, hashed.dtype)
        table[slots] = hashed
        return table, linear

    def stats(
        self,
        slots: np.ndarray,
        counts: SlotCounts | None,
        rows: int,
        term_powers: Sequence[Sequence[float]] = (),
    ) -> FeatureStats:
        assert counts is not None
        return TableStats(self, slots, counts, rows, term_powers)

    def new_sketch(self, settings: Settings) -> SlotSketch:
        return SlotSketch(self.feature_spec, settings.min_name_count if settings.names else None)

    def column_groups(self) -> ColumnGroups:
        spec = self.feature_spec
        kept = map(spec.title, filter(spec.is_kept, spec.features))
        numbers = {title: at for at, title in enumerate(dict.fromkeys([*spec.names, *kept]))}
        of_features = [numbers.get(spec.title(feature), -1) for feature in spec.features]
        of_terms = [numbers.get(spec.columns[index].name, -1) for index, _ in spec.terms]
        return ColumnGroups([*numbers], np.array(of_features, int), np.array(of_terms, int))

    def roles(self) -> dict[str, str]:
        spec = self.feature_spec
        return {spec.columns[index].name: spec.columns[index].role for index in spec.kept}

    def summary(self) -> list[str]:
        groups: dict[str, list[str]] = {}
        for name, role in self.role_descriptions().items():
            groups.setdefault(role, []).append(name)
        groups["crosses"] = [":".join(cross) for cross in self.feature_spec.crosses]
        groups["dropped"] = self.feature_spec.dropped
        lines = [
            f"{what} ({len(names):,}): {listed(names)}" for what, names in groups.items() if names
        ]
        if self.unused:
            unused = ", ".join(f"{name} ({why})" for name, why in self.unused.items())
            lines.append(f"not features: {unused}")
        return lines

    def description(self) -> dict[str, object]:
        columns, crosses = self.role_descriptions(), self.feature_spec.crosses
        return {"columns": columns, "crosses": crosses, "not_features": self.unused}

    def report_capacity(
        self, used_slots: int, names: int, settings: Settings, reporter: Reporter
    ) -> None:
        load = used_slots / (self.n_slots - self.feature_spec.first_slot)
        reporter.note(f"the table of 2^{settings.bits} slots is {load:.1%} full")
        if load > MAX_LOAD_FACTOR and settings.bits < limits.MAX_BITS:
            values = -self.n_slots * math.log(max(1 - load, 0.5 / self.n_slots))
            bits = min(math.ceil(math.log2(2 * values)), limits.MAX_BITS)
            reporter.warn(
                f"collisions are starting to cost accuracy; train with --bits {bits} or more"
            )
        if settings.names:
            reporter.note(
                f"the model holds {names:,} raw values as names, each seen in at least "
                f"{settings.min_name_count} rows (--no-names stores none)"
            )
        else:
            reporter.note("the model holds no values from the data as names")

    def as_table(self) -> Self:
        return self

    def coefficients(self, slots: np.ndarray, hashed: np.ndarray, linear: np.ndarray) -> np.ndarray:
        """As in the base class, but linear terms that were added later follow the slots."""
        first, later = np.split(linear, [self.feature_spec.first_slot])
        coefficients = super().coefficients(slots, hashed, first)
        return np.concatenate([coefficients, later]) if len(later) else coefficients

    def role_descriptions(self) -> dict[str, str]:
        """`roles`, in the words that users see."""
        return {name: ROLES[role].description for name, role in self.roles().items()}


def _other_columns(header: Header, names: list[str]) -> list[str]:
    """The columns that are none of these, nor a field of one, nor an index."""
    fields = [leaf for name in names if name in header for leaf in header.leaves(name)]
    known = set(map(fold, names + fields))
    return [name for name in header.names if fold(name) not in known and not is_index(name)]
