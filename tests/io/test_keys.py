import json

import pandas as pd
import pytest


def spread(keys, value=0.5, each=2):
    """Rows whose objects each have a few of so many keys."""
    names = [f"k{at}" for at in range(keys)]
    return [{"o": dict.fromkeys(names[at : at + each], value)} for at in range(0, keys, each)]


@pytest.fixture(params=["json", "dicts", "frame"])
def source(request):
    return {
        "json": lambda rows: "\n".join(map(json.dumps, rows)).encode(),
        "dicts": list,
        "frame": pd.DataFrame,
    }[request.param]


@pytest.mark.parametrize(
    ("rows", "columns"),
    [
        (spread(4), 4),
        (spread(6), 1),
        (spread(60, each=50) + spread(60, each=60), 60),
        (spread(60, "text"), 60),
        (spread(300, "text"), 1),
        (spread(1100, each=1100), 1),
    ],
)
def test_an_object_is_a_map_if_its_keys_are_open_ended(columns_in, source, rows, columns):
    found = columns_in(source(rows), block=100)
    assert len(found) == columns
    assert columns > 1 or [dict(pairs) for pairs in found["o"]] == [row["o"] for row in rows]


def test_a_model_gets_an_object_as_it_was_trained_on_it(columns_in, source):
    assert columns_in(source(spread(2)), ["o"]) == {"o": [[("k0", 0.5), ("k1", 0.5)]]}
    for keys in 6, 2000:
        found = columns_in(source(spread(keys)), ["o.k2", "o.absent"])
        assert found["o.k2"][:3] == [None, 0.5, None] and not any(found["o.absent"])


def test_an_option_that_names_a_key_makes_columns_of_a_map(columns_in, source):
    assert len(columns_in(source(spread(6)), named=["o.k1"])) == 6


def test_a_map_from_pandas_is_a_map_again(columns_in):
    pairs = [[("a", 0.5)], None, [], [("b", 2.0)]]
    assert columns_in(pd.DataFrame({"o": pairs})) == {"o": [pairs[0], None, None, pairs[3]]}
