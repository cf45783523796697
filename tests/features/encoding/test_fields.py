import numpy as np

from fastlogreg.features.batches.batch import Batch
from fastlogreg.features.batches.matrices import to_sparse
from fastlogreg.features.cells.columns import Column
from fastlogreg.features.encoding.fields import MatrixFields, TableFields
from fastlogreg.features.encoding.spec import FeatureSpec

COLUMNS = [Column("age", "whole"), Column("tags", "list"), Column("site", "text")]


def test_a_column_is_a_field_and_a_cross_is_none():
    fields = TableFields(FeatureSpec(COLUMNS, [["age", "site"]], 10, []))
    origins = np.array([0, 1, 2, 3, 4, 4, 4, 4, 0, 1, 2, 3, 4])
    entries = fields.entries(
        Batch(np.array([0, 8, 13]), origins, np.empty((2, 0)), origins=origins)
    )
    assert fields.names == ["age", "tags", "site"]
    assert entries.values.tolist() == [1] * 4 + [0.5] * 4 + [1] * 5
    assert fields.bounds(entries).tolist() == [
        [[0, 2], [4, 8], [2, 3], [0, 0]],
        [[0, 2], [4, 5], [2, 3], [0, 0]],
    ]


def test_a_dropped_column_keeps_its_number_and_has_no_entries():
    fields = TableFields(FeatureSpec(COLUMNS, [], 10, ["age", "tags"]))
    batch = Batch.of_width(np.zeros(1, np.int32), 1, np.empty((1, 0)))
    assert np.diff(fields.bounds(batch)).ravel().tolist() == [0, 0, 1, 0]


def test_a_dense_model_centres_the_zeros_of_a_sparse_matrix_too():
    fields = MatrixFields(2, 2, np.array([1.0, 2.0]), np.array([2.0, 0.5]))
    dense = Batch.of_width(np.empty(0, np.int32), 0, np.array([[0.0, 4.0], [3.0, 0.0]]))
    for batch in dense, to_sparse(dense):
        assert fields.entries(batch).values.tolist() == [-2, 1, 4, -1]
