from fastlogreg.features.cells.columns import Column
from fastlogreg.features.encoding.spec import FeatureSpec
from fastlogreg.features.table_featurizer import TableFeaturizer


def test_time_features_are_found_where_rows_have_them_after_a_column_is_dropped():
    columns = [Column("age", "whole"), Column("time", "time")]
    whole, selected = (
        TableFeaturizer(FeatureSpec(columns, [], 10, dropped)).time_features
        for dropped in ([], ["age"])
    )
    assert [each.place for each in whole] == [2, 3]
    assert [each.place for each in selected] == [0, 1]
    assert [each.slots.tolist() for each in selected] == [each.slots.tolist() for each in whole]
