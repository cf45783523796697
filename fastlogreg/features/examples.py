"""The labelled rows of a table: its features, with labels and weights from columns or arrays."""

from collections import Counter
from collections.abc import Generator, Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from fastlogreg.errors import OptionError, no_rows, quoted
from fastlogreg.features import modes, scales
from fastlogreg.features.cell_reader import CellReader, Cells
from fastlogreg.features.columns import RAW, Column
from fastlogreg.features.conversions import check_type
from fastlogreg.features.data import Data
from fastlogreg.features.encoder import EncodedChunk
from fastlogreg.features.featurizer import Examples, LabeledBatch
from fastlogreg.features.hashing import U64
from fastlogreg.features.labels import AmountColumn, Labels, NumericLabels
from fastlogreg.features.spec import FeatureSpec
from fastlogreg.features.spelling import Spelling
from fastlogreg.io.chunk import Chunk, ChunkTask, ready_task
from fastlogreg.io.headers import fold
from fastlogreg.io.scan import TableScan
from fastlogreg.io.table import Table
from fastlogreg.options import Settings
from fastlogreg.runtime.reporter import Reporter

EMPTY_ROW = "empty row"
CROSSED_ENTRIES = 1 << 21


class Targets(NamedTuple):
    """The columns that are read beside the features."""

    label: str | None
    weight: str | None
    impressions: str | None
    offset: str | None

    @classmethod
    def of(cls, data: Data, settings: Settings, usual_label: str | None) -> "Targets":
        """The columns that the data and the settings name, with the model's label by default."""
        if data.y is None and usual_label is None:
            raise OptionError("name the label column with --label (y), or pass the labels as y")
        label = usual_label if data.y is None else data.label_column
        return cls(
            label, settings.weight_column, settings.impressions_column, settings.offset_column
        )

    @property
    def names(self) -> list[str]:
        """Those that there are."""
        return [name for name in self if name is not None]

    def place(self, role: str) -> int:
        """Where one of them is among `names`."""
        return sum(name is not None for name in self[: self._fields.index(role)])

    def amounts(self, labels: Labels) -> dict[int, Column]:
        """Those that hold amounts and not classes, by place. Counts have the role `whole`."""
        roles = {"weight": "real", "impressions": "whole", "offset": "real"}
        if self.impressions or isinstance(labels, NumericLabels):
            roles["label"] = "whole" if self.impressions else "real"
        return {
            self.place(target): Column(name, roles[target], spelling=Spelling())
            for target, name in self._asdict().items()
            if name is not None and target in roles
        }


def _target_modes(feature_spec: FeatureSpec, targets: Targets, labels: Labels) -> dict[int, int]:
    """How each target is read, by its place among them."""
    found = dict.fromkeys(range(len(targets.names)), modes.NUMBER)
    for place, column in targets.amounts(labels).items():
        found[place] = amount_mode(feature_spec, column.name, column.role)
    return found


def amount_mode(feature_spec: FeatureSpec, name: str, role: str = "real") -> int:
    """How to read a column of amounts: as in training, or else in the default spelling."""
    if not feature_spec.has_spellings:
        return modes.NUMBER
    stored = (column for column in feature_spec.targets if fold(column.name) == fold(name))
    return next(stored, Column(name, role, spelling=Spelling())).mode or modes.NUMBER


def bounded_tasks(feature_spec: FeatureSpec, tasks: Iterable[ChunkTask]) -> Iterable[ChunkTask]:
    """The same rows, in smaller chunks if crosses would make their batches too large."""
    if not feature_spec.has_many_crosses:
        return tasks
    rows = CROSSED_ENTRIES // len(feature_spec.features)
    return (ready_task(part) for task in tasks for part in task().split(rows))


def _reject_outliers(encoded: EncodedChunk) -> None:
    """Reject the rows in which a `numeric` value would swamp all other rows."""
    for term, (index, kind) in enumerate(encoded.feature_spec.terms):
        column = encoded.feature_spec.columns[index]
        is_read = kind == RAW and column.name not in encoded.feature_spec.dropped
        if is_read and column.role == "numeric" and column.spelling:
            distances = abs(encoded.batch.dense[:, term] - column.center)
            if len(far := np.flatnonzero(distances > column.limit * column.spread)):
                problem = f"is too far from the other values of {quoted(column.name)} for --numeric"
                fix = "mend the row, or use --on-bad-rows skip"
                encoded.chunk.reject(far, index, f"{problem}; {fix}")


class TableExamples(Examples):
    """Encodes a table's chunks on several threads, and labels them in order."""

    def __init__(
        self,
        table: Table,
        feature_spec: FeatureSpec,
        data: Data,
        labels: Labels,
        targets: Targets,
        reporter: Reporter,
        extra: Sequence[str] = (),
        started: tuple[list[str], Iterator[ChunkTask]] | None = None,
    ) -> None:
        """`extra` columns come last in each chunk. `started` is a read that has begun already."""
        self.feature_spec, self.data, self.targets = feature_spec, data, targets
        self.table, self.name, self.files = table, table.name, table.files
        self.scan = TableScan(table, reporter)
        wanted = started[0] if started else [*feature_spec.names, *targets.names, *extra]
        for name in wanted:
            table.header.position(name)
        self.chunk_tasks = started[1] if started else table.chunk_tasks(wanted)
        places = {name: place for place, name in reversed([*enumerate(wanted)])}  # the first
        self.places = [places[name] for name in feature_spec.names]
        self.first_target = len(wanted) - len(extra) - len(targets.names)
        self.stored = [at for at, name in enumerate(wanted) if not table.is_constant(name)]
        sizes = {fold(column.name): column.largest for column in feature_spec.targets}
        is_regression = isinstance(labels, NumericLabels)
        self.label_size = sizes.get(fold(targets.label or ""), 0.0) if is_regression else 0.0
        labels = NumericLabels() if targets.impressions else labels  # it then counts clicks
        self.y = labels.of_array(data.y) if isinstance(data.y, np.ndarray) else None
        self.label_column = labels.column_reader(targets.label or "")
        self.target_modes = _target_modes(feature_spec, targets, labels)
        self.position = 0

    @property
    def progress(self) -> float | None:
        return self.scan.progress

    @property
    def passed_over(self) -> Counter[str]:
        return +self.scan.passed_over

    def __iter__(self) -> Generator[LabeledBatch, None, None]:
        rows, tasks = 0, bounded_tasks(self.feature_spec, self.chunk_tasks)
        for chunk, parts in self.scan.map(self._encode, tasks):
            labeled = self._label(chunk, *parts)
            rows += len(labeled.batch)
            if labeled.batch:
                yield labeled
        self.data.check_length(self.position, is_final=True)
        if not rows:
            raise no_rows(self.name)

    def _encode(self, chunk: Chunk) -> tuple[EncodedChunk, Chunk, Cells]:
        """The features; and the target columns, as a chunk of their own and as read."""
        count = len(self.targets.names)
        own = chunk.rearranged({index: self.first_target + index for index in range(count)})
        for index, name in enumerate(self.targets.names):
            check_type(own, index, name, is_list=False)
        cells = CellReader.of(own, self.target_modes, np.ones(count, U64)).read()
        encoded = EncodedChunk(self.feature_spec, chunk, self.places)
        _reject_outliers(encoded)
        return encoded, own, cells

    def _label(
        self, source: Chunk, encoded: EncodedChunk, chunk: Chunk, cells: Cells
    ) -> LabeledBatch:
        batch, targets = encoded.batch, self.targets
        rows = slice(self.position, self.position + chunk.rows)
        self.position += chunk.rows
        self.data.check_length(self.position, is_final=False)
        used = np.ones(chunk.rows, bool)
        used[chunk.rejected] = False

        if self.y is not None:
            labels = self.y[rows]
        else:
            self._pass_over_empty_rows(source, chunk, cells.is_missing(0), used)
            labels = self.label_column.read(chunk, cells, 0, used)
            if self.label_size and len(far := scales.outliers(labels, self.label_size)):
                problem = f"is too far from the other values of {quoted(targets.label)}"
                chunk.reject(far, 0, f"{problem}; mend the row, or use --on-bad-rows skip")

        weights = None if self.data.sample_weight is None else self.data.sample_weight[rows]
        if targets.weight:
            column = AmountColumn(targets.weight, "weight", 0)
            own = column.read(chunk, cells, targets.place("weight"), used)
            weights = own if weights is None else own * weights
        if targets.impressions:
            index = targets.place("impressions")
            column = AmountColumn(targets.impressions, "count of impressions", 0)
            shown = column.read(chunk, cells, index, used)
            wrong = np.flatnonzero(((labels < 0) | (labels > shown)) & used)
            chunk.reject(wrong, index, "impressions cannot have the clicks that this row gives")
            labels = np.divide(labels, shown, out=np.zeros(chunk.rows), where=shown > 0)
            weights = shown if weights is None else shown * weights

        if targets.offset:
            column = AmountColumn(targets.offset, "offset", -np.inf)
            batch.offsets = column.read(chunk, cells, targets.place("offset"), used)

        batch.labels, batch.weights = labels, weights
        used[chunk.rejected] = False
        if used.all():
            return LabeledBatch(batch, encoded, source)
        return LabeledBatch(batch.take(np.flatnonzero(used)), encoded, source, used)

    def _pass_over_empty_rows(
        self, source: Chunk, chunk: Chunk, unlabeled: np.ndarray, used: np.ndarray
    ) -> None:
        if not unlabeled.any():
            return
        rows = np.flatnonzero(unlabeled & used)
        used[rows] = False
        filled = np.zeros(len(rows), bool)
        for index in self.stored:
            filled |= ~source.is_empty(index, rows)
        name = quoted(self.targets.label)
        is_all = len(rows) == chunk.rows > 1
        fix = "check --label" if is_all else "mend the row, or use --on-bad-rows skip"
        chunk.reject(rows[filled], 0, f"in {name} leaves the label missing; {fix}")
        source.passed_over[EMPTY_ROW] += int(np.count_nonzero(~filled))
