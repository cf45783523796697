"""The labelled rows of LIBSVM files, for the featurizer of a matrix."""

from collections.abc import Sequence

import numpy as np

from fastlogreg.errors import DataError
from fastlogreg.features.batches import matrices
from fastlogreg.features.batches.data import Data
from fastlogreg.features.examples import ChunkExamples
from fastlogreg.features.featurizer import LabeledBatch
from fastlogreg.features.labels.base import Labels
from fastlogreg.features.labels.targets import TargetReader, Targets
from fastlogreg.features.matrix_featurizer import (
    MatrixFeaturizer,
    given_first_index,
    refuse_table_options,
)
from fastlogreg.features.matrix_survey import matrix_shape
from fastlogreg.io.chunk import Chunk
from fastlogreg.io.sparse.layout import FEATURES, LABEL
from fastlogreg.io.sparse.spool import rereadable
from fastlogreg.io.table import Table
from fastlogreg.options import Settings
from fastlogreg.runtime.reporter import Reporter


class LibsvmExamples(ChunkExamples):
    """Streams the rows of LIBSVM files as those of the featurizer's matrix."""

    def __init__(
        self,
        featurizer: MatrixFeaturizer,
        table: Table,
        data: Data,
        labels: Labels,
        reporter: Reporter,
        extra: Sequence[str] = (),
        source: Table | None = None,
    ) -> None:
        """`table` may be a copy of the pipes that are the `source`."""
        targets = Targets(data.label_column, None, None, None).completed(table, data)
        wanted = [FEATURES, *targets.names, *extra]
        for name in wanted:
            table.header.position(name)
        reader = TargetReader(table, wanted, 1, targets, data, labels, known=())
        tasks = featurizer.bounded_tasks(table.chunk_tasks(wanted))
        super().__init__(table, tasks, reader, reporter)
        self.featurizer, self.source = featurizer.for_table(table), source or table
        self.files = self.source.files

    @property
    def progress(self) -> float | None:
        return self.scan.progress if self.source.can_reopen else None

    def _encode(self, chunk: Chunk) -> LabeledBatch:
        rows = self.featurizer.encode(chunk, [0])
        if self.featurizer.is_dense:
            return rows._replace(batch=matrices.to_dense(rows.batch, self.featurizer.width))
        return rows


def fit_libsvm(
    source: Table, data: Data, labels: Labels, settings: Settings, reporter: Reporter
) -> tuple[MatrixFeaturizer, LibsvmExamples]:
    """The featurizer of some files, which takes a pass over them; and their rows."""
    refuse_table_options(settings, "LIBSVM's numbered features")
    table = rereadable(source)
    shape = data.shape or matrix_shape(table, reporter, given_first_index(table.request.run))
    if shape.lowest_index < shape.first_index:
        raise DataError(f"{table.name} has the index 0; leave out --no-zero-based (zero_based)")
    # The survey has rounded any fractions to float32, which may merge some of many classes.
    are_exact = not settings.multiclass or all(each.is_integer() for each in shape.labels)
    if are_exact and (data.y is None or data.label_column == LABEL):
        labels.expect([*map(_as_written, shape.labels)])
    featurizer = MatrixFeaturizer(shape.width, False, shape.moments, shape.first_index)
    table = table if data.shape else table.reopened()
    return featurizer, LibsvmExamples(featurizer, table, data, labels, reporter, source=source)


def _as_written(label: float) -> float:
    return int(label) if label.is_integer() else float(str(np.float32(label)))
