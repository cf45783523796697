"""What is promised of accuracy beyond the defaults' loss: each figure beside its target."""

import argparse
import tempfile
from collections.abc import Iterator
from pathlib import Path
from statistics import fmean

import numpy as np
import pyarrow.compute as pc
import pyarrow.parquet as pq
from sklearn.metrics import log_loss

from bench import tables
from bench.files import LABEL, parse_arguments
from bench.report import add_only, print_table, progress
from bench.synthetic import Log
from fastlogreg import LogisticRegression

Figure = tuple[str, str, str]  # what, the figure, the target


def fit(log: Log, **options: object) -> LogisticRegression:
    return LogisticRegression(**options).fit(log.file("parquet"), LABEL)


def loss(model: LogisticRegression, test: Log) -> float:
    return model.evaluate(test.file("parquet"))["log_loss"]


def change(new: float, old: float) -> str:
    return f"{new / old - 1:+.2%} ({new:.5f} against {old:.5f})"


def names(rows: int) -> Iterator[Figure]:
    top = fit(Log(rows)).top_features(1000, min_count=100)
    yield "top 1,000 weights with 100 rows or more: named", f"{top.value.notna().mean():.1%}", "99%"


def selection(rows: int) -> Iterator[Figure]:
    log, test = Log(rows), Log(rows).held_out()
    whole = fit(log, l1=0, l2=0)
    small = fit(log, l1=4).select_features(np.count_nonzero(whole.coef_) // 50)
    yield "L1 of 4, 2% of the weights: loss", change(loss(small, test), loss(whole, test)), "+0.2%"
    refitted = fit(log, l1=5).select_features(
        np.count_nonzero(whole.coef_) // 50, X=log.file("parquet")
    )
    figure = change(loss(refitted, test), loss(whole, test))
    yield "L1 of 5, 2% of the weights, refitted: loss", figure, "+0.2%"
    with tempfile.TemporaryDirectory() as folder:
        paths = Path(folder, "small"), Path(folder, "whole")
        refitted.save(paths[0]), whole.save(paths[1])
        sizes = [path.stat().st_size / 1e6 for path in paths]
    figure = f"{sizes[0] / sizes[1]:.1%} ({sizes[0]:.2f} MB against {sizes[1]:.1f} MB)"
    yield "the same: file size", figure, "in proportion"
    calibration = refitted.evaluate(test.file("parquet"))["calibration"]
    yield "the same: calibration", f"{calibration:.3f}", "near 1"


def noise(rows: int) -> Iterator[Figure]:
    ranked = fit(Log(rows // 5, noise=3)).column_importance().column
    places = [str(place + 1) for place, name in enumerate(ranked) if name[0] not in "IC"]
    yield f"places of 3 noise columns among {len(ranked)}", ", ".join(places), "last"


def rare(rows: int) -> Iterator[Figure]:
    log = Log(rows, click_rate=0.001)
    test = log.held_out(rows // 2).file("parquet")
    figure = f"{fit(log).evaluate(test)['calibration']:.3f}"
    yield "click rate of 0.1%: calibration", figure, "within 5%"


def sampled(rows: int) -> Iterator[Figure]:
    log = Log(rows // 5, click_rate=0.03)
    table = pq.read_table(log.file("parquet"))
    kept = table[LABEL].to_numpy() + (np.random.default_rng(0).random(len(table)) < 0.1) > 0
    model = LogisticRegression(negative_rate=0.1).fit(table.filter(kept), LABEL)
    figure = f"{model.evaluate(log.held_out(rows // 5).file('parquet'))['calibration']:.3f}"
    yield "a tenth of the negatives kept: calibration", figure, "within 3%"


def sorted_log(rows: int) -> Iterator[Figure]:
    log = Log(rows // 5)
    table = pq.read_table(log.file("parquet"))
    model = LogisticRegression().fit(table.take(pc.sort_indices(table[LABEL])), LABEL)
    test = log.held_out()
    yield "sorted by label: loss", change(loss(model, test), loss(fit(log), test)), "+1%"


def crosses(rows: int) -> Iterator[Figure]:
    log = Log(rows // 5, cross=("C6", "C17"))
    plain = loss(fit(log), log.held_out())
    for how, given in ("named", [log.cross]), ("among all pairs", "all"):
        figure = change(loss(fit(log, crosses=given), log.held_out()), plain)
        yield f"a planted cross, {how}: loss", figure, "lower"
    for name in ("amazon-access", "adult", "bank-full", "census-income", "open-bandit-men"):
        if name in tables.available():
            losses = [table_loss(name, crosses=given) for given in ("all", None)]
            yield f"`--cross all` on {name}: loss", change(*losses), "no overfit"


def table_loss(name: str, **options: object) -> float:
    """The mean over the table's splits."""
    losses = []
    for train, test in tables.load(name).splits():
        model = LogisticRegression(**options).fit(train.X, train.y)
        losses.append(log_loss(test.y, model.predict_proba(test.X)))
    return fmean(losses)


def forgetting(rows: int) -> Iterator[Figure]:
    for drift in 0.2, 1.0:
        log = Log(rows // 2, drift=drift)
        losses = [loss(fit(log, half_life=life), log.held_out(100_000)) for life in (10_000, None)]
        yield (
            f"`--half-life 10000` at {drift} radians of drift a million rows: loss",
            change(*losses),
            "lower if fast",
        )


CHECKS = {
    check.__name__: check
    for check in (names, selection, noise, rare, sampled, sorted_log, crosses, forgetting)
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_only(parser, CHECKS)
    parser.add_argument("--rows", type=int, default=10_000_000, help="of the largest log")
    arguments = parse_arguments(parser)
    figures: list[Figure] = []
    for name in arguments.only:
        progress(name)
        figures += CHECKS[name](arguments.rows)
    print_table(["what", "measured", "target"], figures)


if __name__ == "__main__":
    main()
