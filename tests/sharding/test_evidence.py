import numpy as np
import pytest

import fastlogreg
from fastlogreg import LogisticRegression
from fastlogreg.cli.main import main
from tests.helpers import loss


@pytest.mark.parametrize(
    ("spoil", "status", "line"),
    [
        (lambda day: day.assign(country="de"), 0, "ignoring 'country'"),
        (lambda day: day.assign(price=day.price.where(day.index > 11_000)), 0, "round 1 of"),
        (lambda day: day.assign(click=0), 1, "rate of positives is 0, but the model expects 0.3"),
        (lambda day: day.assign(price=np.nan), 1, "'price' is missing in every row"),
        (lambda day: day.assign(click=day.click.to_numpy()[::-1]), 1, "validation loss from"),
    ],
)
def test_a_broken_day_is_refused(client, shares, clicks, tmp_path, capsys, spoil, status, line):
    shares(2)
    model = LogisticRegression(bits=16, epochs=1, class_weight={1: 1.5})
    model.fit(clicks(5000), "click").save(path := tmp_path / "m")
    before, day = path.read_bytes(), spoil(clicks(12_000, seed=1))
    (tmp_path / "day").mkdir()
    for part in range(4):
        day[3000 * part :][:3000].to_csv(tmp_path / f"day/{part}.csv", index=False)
    clicks(5000, seed=2).to_csv(tmp_path / "valid.csv", index=False)
    command = ["train", tmp_path / "day", "--resume", path, "-o", path]
    command += ["--scheduler", client.scheduler.address]
    command += ["--validation", tmp_path / "valid.csv"] * ("validation" in line or not status)
    assert main(list(map(str, command))) == status
    assert line in (messages := capsys.readouterr().err) and "round 1 of" in messages
    assert (path.read_bytes() == before) == bool(status)
    assert main([*map(str, command), "--force"]) == 0 and path.read_bytes() != before


def test_a_cluster_changes_a_model_as_one_machine_does(client, shares, clicks, tmp_path, capsys):
    shares(2)
    model = LogisticRegression(bits=16, epochs=1).fit(clicks(5000).drop(columns="price"), "click")
    model.save(tmp_path / "m")
    (tmp_path / "day").mkdir()
    for part in range(4):
        clicks(3000, part + 1).drop(columns="user").to_csv(
            tmp_path / f"day/{part}.csv", index=False
        )
    command = ["train", str(tmp_path / "day"), "--resume", str(tmp_path / "m"), "-o"]
    shared = [*command, str(tmp_path / "shared"), "--scheduler", client.scheduler.address]
    assert main(shared) == 1 and "give --drop-column user" in capsys.readouterr().err
    flags = ["--add-cross", "price:mobile", "--drop-column", "user", "--l2", "2", "--change"]
    assert main([*shared, *flags]) == 0
    assert "round 1 of" in (messages := capsys.readouterr().err) and "warning" not in messages
    assert main([*command, str(tmp_path / "alone"), *flags]) == 0
    one, other = (fastlogreg.load(tmp_path / name) for name in ("alone", "shared"))
    assert one.info()["columns"] == other.info()["columns"] and len(other.info()["changes"]) == 4
    test = clicks(10_000, 9)
    assert loss(other, test) < min(loss(one, test) + 0.005, loss(model, test) - 0.005)
    assert "price" in set(other.column_importance().column[:2])
