"""The labelled rows of a table: its features, with labels and weights from columns or arrays."""

from abc import abstractmethod
from collections import Counter
from collections.abc import Generator, Iterable, Iterator, Sequence

import numpy as np

from fastlogreg.errors import no_rows, quoted
from fastlogreg.features.batches.data import Data
from fastlogreg.features.cells.columns import RAW
from fastlogreg.features.encoding.encoder import EncodedChunk
from fastlogreg.features.encoding.spec import FeatureSpec
from fastlogreg.features.featurizer import Examples, LabeledBatch, split_tasks
from fastlogreg.features.labels.base import Labels
from fastlogreg.features.labels.targets import (
    BAD_ROW_FIX,
    KnownAmounts,
    TargetCells,
    TargetReader,
    Targets,
)
from fastlogreg.io.chunk import Chunk, ChunkTask
from fastlogreg.io.scan import TableScan
from fastlogreg.io.table import Table
from fastlogreg.runtime.reporter import Reporter

CROSSED_ENTRIES = 1 << 21


class ChunkExamples(Examples):
    """Encodes a table's chunks on several threads, and labels them in order."""

    def __init__(
        self,
        table: Table,
        chunk_tasks: Iterable[ChunkTask],
        targets: TargetReader,
        reporter: Reporter,
    ) -> None:
        self.table, self.name, self.files = table, table.name, table.files
        self.chunk_tasks, self.targets = chunk_tasks, targets
        self.scan = TableScan(table, reporter)

    @property
    def progress(self) -> float | None:
        return self.scan.progress

    @property
    def passed_over(self) -> Counter[str]:
        return +self.scan.passed_over

    def __iter__(self) -> Generator[LabeledBatch, None, None]:
        def work(chunk: Chunk) -> tuple[TargetCells, LabeledBatch]:
            return self.targets.read(chunk), self._encode(chunk)

        count = 0
        for chunk, (targets, rows) in self.scan.map(work, self.chunk_tasks):
            if not (used := self.targets.fill(rows.batch, chunk, targets)).all():
                rows = rows._replace(batch=rows.batch.take(np.flatnonzero(used)), used=used)
            count += len(rows.batch)
            if rows.batch:
                yield rows
        self.targets.data.check_length(self.targets.position, is_final=True)
        if not count:
            raise no_rows(self.name)

    @abstractmethod
    def _encode(self, chunk: Chunk) -> LabeledBatch:
        """A chunk's features, as yet without labels."""


class TableExamples(ChunkExamples):
    """The rows of a table whose columns a `FeatureSpec` describes."""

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
        wanted = started[0] if started else [*feature_spec.names, *targets.names, *extra]
        for name in wanted:
            table.header.position(name)
        tasks = bounded_tasks(feature_spec, started[1] if started else table.chunk_tasks(wanted))
        first, known = len(wanted) - len(extra) - len(targets.names), known_amounts(feature_spec)
        reader = TargetReader(table, wanted, first, targets, data, labels, known)
        super().__init__(table, tasks, reader, reporter)
        places = {name: place for place, name in reversed([*enumerate(wanted)])}  # the first
        self.feature_spec, self.places = feature_spec, [places[name] for name in feature_spec.names]

    def _encode(self, chunk: Chunk) -> LabeledBatch:
        encoded = EncodedChunk(self.feature_spec, chunk, self.places)
        _reject_outliers(encoded)
        return LabeledBatch(encoded.batch, encoded, chunk)


def known_amounts(feature_spec: FeatureSpec) -> KnownAmounts:
    """What training saw of the label, weight and offset, where they are amounts."""
    return feature_spec.targets if feature_spec.has_spellings else None


def bounded_tasks(feature_spec: FeatureSpec, tasks: Iterable[ChunkTask]) -> Iterable[ChunkTask]:
    """The same rows, in smaller chunks if crosses would make their batches too large."""
    if not feature_spec.has_many_crosses:
        return tasks
    return split_tasks(tasks, CROSSED_ENTRIES // int(feature_spec.row_entries))


def _reject_outliers(encoded: EncodedChunk) -> None:
    """Reject the rows in which a `numeric` value would swamp all other rows."""
    spec = encoded.feature_spec
    for term, (index, kind) in enumerate(spec.terms):
        column = spec.columns[index]
        is_read = kind == RAW and column.name not in spec.dropped
        if is_read and column.role == "numeric" and column.spelling:
            distances = abs(encoded.batch.dense[:, term] - column.center)
            if len(far := np.flatnonzero(distances > column.limit * column.spread)):
                problem = f"is too far from the other values of {quoted(column.name)} for --numeric"
                encoded.chunk.reject(far, index, f"{problem}; {BAD_ROW_FIX}")
