import json

import numpy as np
import pytest

from fastlogreg import LogisticRegression
from fastlogreg.cli.main import main
from fastlogreg.errors import OptionError
from tests.helpers import planted_pair


@pytest.mark.parametrize("kind", ["fm", "fwfm", "ffm"])
def test_a_planted_pair_comes_first(kind, tmp_path, capsys):
    rows = planted_pair(12_000).assign(noise=np.random.default_rng(0).integers(500, size=12_000))
    model = LogisticRegression(interactions=kind, categorical="noise", bits=16).fit(rows, "click")
    model.save(path := str(tmp_path / "m"))
    assert main(["features", path, "--pairs", "--top", "2", "--json"]) == 0
    first, second = json.loads(capsys.readouterr().out)
    assert (first["column"], first["other"]) == ("item", "user")
    assert 0.3 > first["importance"] > 0.05 > 5 * second["importance"]
    assert set(model.column_importance().column[:2]) == {"item", "user"}
    assert main(["report", path, "-o", str(tmp_path / "report.html")]) == 0
    page = (tmp_path / "report.html").read_text()
    assert page.count('class="heat"') == 1 and page.count("--shade: 1.0") == 2


def test_a_model_without_named_pairs_says_so(matrix):
    with pytest.raises(OptionError, match="this model is linear"):
        LogisticRegression().fit(*matrix).pair_importance()
    with pytest.raises(OptionError, match="no named columns"):
        LogisticRegression(interactions="fm").fit(*matrix).pair_importance()
