import numpy as np
import pandas as pd
import pytest

from fastlogreg import LogisticRegression


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize("is_text", [False, True])
@pytest.mark.parametrize(
    ("cell", "warning"), [([], "missing in every row"), (["new", "other"], "all but wholly unseen")]
)
def test_a_list_column_is_watched(is_text, cell, warning):
    def table(cells):
        return pd.DataFrame({"tags": [*map("|".join, cells)] if is_text else cells, "n": "a"})

    usual = table([[f"a{row % 5}", f"b{row % 7}"] for row in range(200)])
    model = LogisticRegression(bits=14, multi_valued={"tags": "|"} if is_text else None)
    model.fit(usual, np.arange(200) % 2).predict(usual)
    with pytest.warns(UserWarning, match=f"'tags' is {warning}"):
        model.predict(table([cell] * 200))
