"""The shape of the matrix that LIBSVM files hold, from a pass of the workers over their shards."""

import functools
from typing import TypeVar

from fastlogreg.features.batches.matrices import ColumnSums, MatrixShape
from fastlogreg.features.featurizer import Featurizer
from fastlogreg.features.matrix_featurizer import MatrixFeaturizer, given_first_index, is_libsvm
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


def sharded_shape(pool: WorkerPool, splits: list[Split], known: Featurizer | None) -> MatrixShape:
    """What `matrix_shape` finds on one machine, but for the rows that are sampled.

    `known` is the featurizer of a model that is resumed.
    """
    first_index = given_first_index(pool.run)
    if first_index is None and isinstance(known, MatrixFeaturizer):
        first_index = known.first_index
    shards = make_shards(splits, pool.n_shards)

    def all_sums(width: int) -> ColumnSums:
        return pool.reduce(_merged, pool.map_shards(_sums, shards, width=width)).result()

    survey: MatrixSurvey = pool.reduce(_merged, pool.map_shards(_survey, shards)).result()
    return survey.shape(splits[0].file.name, first_index, all_sums)


def _survey(shard: Shard, run: RunOptions) -> MatrixSurvey:
    return MatrixSurvey.of(Table(shard.files, ReadRequest(run)), Reporter())


def _sums(shard: Shard, run: RunOptions, width: int) -> ColumnSums:
    return sums_of_all(Table(shard.files, ReadRequest(run)), width, Reporter())


def _merged(*parts: T) -> T:
    return functools.reduce(lambda total, part: total.merged(part), parts)
