"""The shape of the matrix that LIBSVM files hold, from a pass of the workers over their shards."""

import functools
from typing import TypeVar

from fastlogreg.features.matrices import ColumnSums, MatrixShape
from fastlogreg.features.matrix_featurizer import is_libsvm
from fastlogreg.features.matrix_survey import MatrixSurvey, sums_of_all
from fastlogreg.io.paths import File
from fastlogreg.io.request import ReadRequest
from fastlogreg.io.splits import Split
from fastlogreg.io.table import Table
from fastlogreg.options import RunOptions
from fastlogreg.runtime.reporter import Reporter
from fastlogreg.sharding.pool import WorkerPool
from fastlogreg.sharding.shards import Shard, make_shards

T = TypeVar("T", MatrixSurvey, ColumnSums)


def holds_matrix(files: list[File], request: ReadRequest) -> bool:
    """A task: whether an input is in LIBSVM's format."""
    with Table(files, request.anew()) as table:
        return is_libsvm(table)


def sharded_shape(pool: WorkerPool, splits: list[Split]) -> MatrixShape:
    """What `matrix_shape` finds on one machine, but for the rows that are sampled."""
    shards = make_shards(splits, pool.n_shards)

    def all_sums(width: int) -> ColumnSums:
        return pool.reduce(_merged, pool.map_shards(_sums, shards, width=width)).result()

    survey: MatrixSurvey = pool.reduce(_merged, pool.map_shards(_survey, shards)).result()
    return survey.shape(splits[0].file.name, pool.run.zero_based, all_sums)


def _survey(shard: Shard, run: RunOptions) -> MatrixSurvey:
    return MatrixSurvey.of(Table(shard.files, ReadRequest(run)), Reporter())


def _sums(shard: Shard, run: RunOptions, width: int) -> ColumnSums:
    return sums_of_all(Table(shard.files, ReadRequest(run)), width, Reporter())


def _merged(*parts: T) -> T:
    return functools.reduce(lambda total, part: total.merged(part), parts)
