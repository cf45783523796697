import numpy as np

from fastlogreg.viz.heat_map import MOST_CLASSES, confusion_map, pair_map


def texts(found):
    return [[cell.text for cell in row] for row in found.cells]


def test_a_few_classes_are_all_shown_in_order():
    found = confusion_map(np.array([[3e6, 25_000, 0], [0, 0, 0], [0.5, 12, 9999]]), [1, 2, "x"])
    assert found.names == ["1", "2", "x"]
    assert texts(found) == [["3.0M", "25k", ""], ["", "", ""], ["0.5", "12", "9999"]]


def test_of_many_classes_the_confused_ones_come_first_and_no_row_is_lost():
    confusion = np.eye(150) * 100
    confusion[140, 7], confusion[90, 91], confusion[7, 30:80] = 40, 20, 1
    found = confusion_map(confusion, range(150))
    assert found.names[:4] == ["140", "7", "90", "91"] and found.left_out == 150 - MOST_CLASSES
    totals = [sum(int(text or 0) for text in row) for row in texts(found)]
    assert totals == confusion[[*map(int, found.names)]].sum(axis=1).tolist()


def test_pairs_are_whole_numbers_of_one_unit():
    rises = {"ab": 4.5e-4, "ac": 2.1e-5, "bc": 1e-9}
    found = pair_map([{"column": a, "other": b, "importance": v} for (a, b), v in rises.items()])
    assert (found.unit, texts(found)) == (
        "0.00001",
        [["", "45", "2"], ["45", "", ""], ["2", "", ""]],
    )
