"""The rows of the speed table: each piece of work, its peer and its target."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

from bench import in_memory, ours
from bench.measure import Result
from bench.peers import others, wabbit
from bench.peers.scikit import SAME_OBJECTIVE
from bench.synthetic import Log
from bench.targets import Faster, FlatMemory, Target, Within

VW = "Vowpal Wabbit"
HASHER = "`FeatureHasher` + `SGDClassifier`"
FORMATS = {"csv": "CSV", "parquet": "Parquet"}
EIGHT_SETTINGS = ("--l1", "0,1,2,4", "--learning-rate", "0.05,0.2")


@dataclass(frozen=True, kw_only=True)
class Row:
    name: str
    work: str
    ours: Callable[[], Result]
    peer_name: str
    peer: Callable[[], Result]
    target: Target | None


def matrix(rows: int) -> dict[str, Row]:
    """Every row by name. Work with a slow peer runs on a fixed share of the rows."""
    groups = _training, _features, _model_commands, _scoring, _memory, _in_memory, _start_up
    return {row.name: row for group in groups for row in group(Log(rows))}


def _share(log: Log, divisor: int) -> Log:
    return Log(log.rows // divisor)


def _added_row(train: Callable[[Log], Result], log: Log) -> Result:
    """The time that one more row costs, with start-up taken out."""
    short = _share(log, 5)
    return Result((train(log).seconds - train(short).seconds) / (log.rows - short.rows))


def _train_from(kind: str) -> Callable[[Log], Result]:
    return lambda log: ours.train(log, kind)


def _training(log: Log) -> Iterator[Row]:
    from_csv, small = partial(ours.train, log, "csv"), _share(log, 20)
    for kind, times in [("csv", 10), ("parquet", 8)]:
        yield Row(
            name=kind,
            work=f"train from {FORMATS[kind]}",
            ours=partial(ours.train, log, kind),
            peer_name=VW,
            peer=partial(wabbit.train, log),
            target=Faster(times, loss_slack=0),
        )
        yield Row(
            name=f"{kind}-slope",
            work=f"the same, for each row past {_share(log, 5).rows:,}",
            ours=partial(_added_row, _train_from(kind), log),
            peer_name=VW,
            peer=partial(_added_row, wabbit.train, log),
            target=Faster(times),
        )
    yield Row(
        name="parquet-decoding",
        work="train from Parquet",
        ours=partial(ours.train, log, "parquet"),
        peer_name="pyarrow, decoding alone",
        peer=partial(others.decode_parquet, log),
        target=Within(1.35),
    )
    yield Row(
        name="vw-cache",
        work="train from CSV",
        ours=from_csv,
        peer_name=f"{VW} on its cache",
        peer=partial(wabbit.train_from_cache, log),
        target=Faster(5),
    )
    yield Row(
        name="datatable",
        work="train from CSV",
        ours=from_csv,
        peer_name="datatable's `Ftrl` with `fread`",
        peer=partial(others.train, "datatable_ftrl", log),
        target=Faster(5),
    )
    yield Row(
        name="scikit-learn",
        work=f"train from CSV, {small.rows:,} rows",
        ours=partial(ours.train, small, "csv"),
        peer_name=f"chunked pandas + {HASHER}",
        peer=partial(others.train, "scikit", small),
        target=None,
    )
    yield Row(
        name="quoted",
        work="train from fully quoted CSV",
        ours=partial(ours.train, log, "quoted.csv"),
        peer_name=VW,
        peer=partial(wabbit.train, log),
        target=Faster(3),
    )
    yield Row(
        name="gzip",
        work="train from gzip",
        ours=partial(ours.train, log, "csv.gz"),
        peer_name="decompressing alone, with ISA-L",
        peer=partial(others.decompress, log),
        target=Within(1.2),
    )
    yield Row(
        name="epochs",
        work="five epochs from CSV",
        ours=partial(from_csv, "--epochs", "5"),
        peer_name=f"{VW} `--passes 5 -c`",
        peer=lambda: wabbit.train(log, *wabbit.passes(5)),
        target=Faster(5),
    )


def _features(log: Log) -> Iterator[Row]:
    from_csv, small = partial(ours.train, log, "csv"), _share(log, 10)
    yield Row(
        name="names",
        work="train from CSV, keeping names",
        ours=from_csv,
        peer_name="fastlogreg `--no-names`",
        peer=partial(from_csv, "--no-names"),
        target=Within(1.1),
    )
    yield Row(
        name="tune",
        work="`tune` eight settings",
        ours=partial(from_csv, *EIGHT_SETTINGS, verb="tune"),
        peer_name="one fastlogreg `train`",
        peer=from_csv,
        target=Within(2),
    )
    yield Row(
        name="cross",
        work=f"`--cross all`, {small.rows:,} rows",
        ours=partial(ours.train, small, "csv", "--cross", "all"),
        peer_name=f"{VW} `-q`",
        peer=partial(wabbit.train, small, *wabbit.ALL_PAIRS),
        target=Faster(5),
    )
    yield Row(
        name="lbfgs",
        work=f"`--optimizer lbfgs`, {small.rows:,} rows",
        ours=partial(ours.train, small, "csv", "--optimizer", "lbfgs"),
        peer_name=f"{VW} `--bfgs`",
        peer=lambda: wabbit.train(small, *wabbit.BFGS, *wabbit.passes(100)),
        target=None,
    )


def _model_commands(log: Log) -> Iterator[Row]:
    def select(top: int, refits: bool) -> Result:
        return ours.with_model(log, "select", "--top", top, *["--refit", log.file()] * refits)

    for name, work, run in [
        ("export", "`export`", partial(ours.with_model, log, "export")),
        ("report", "`report`", partial(ours.with_model, log, "report")),
        (
            "select",
            "`select --top 10000`",
            partial(select, 10_000, False),
        ),
        ("refit", "the same with `--refit`", partial(select, 10_000, True)),
        ("refit-few", "`select --top 100 --refit`", partial(select, 100, True)),
    ]:
        peer = partial(ours.train, log, "csv")
        yield Row(name=name, work=work, ours=run, peer_name="one `train`", peer=peer, target=None)


def _scoring(log: Log) -> Iterator[Row]:
    for name, work, run in [
        ("predict-csv", "score CSV to CSV", partial(ours.predict, log, "csv", "csv")),
        ("predict-parquet", "score CSV to Parquet", partial(ours.predict, log, "csv", "parquet")),
        ("evaluate", "`evaluate` CSV", partial(ours.evaluate, log, "csv")),
    ]:
        peer = partial(wabbit.predict, log)
        yield Row(
            name=name, work=work, ours=run, peer_name=f"{VW} `-t -p`", peer=peer, target=Faster(8)
        )


def _memory(log: Log) -> Iterator[Row]:
    small = _share(log, 10)
    for kind, title in FORMATS.items():
        for verb, run, more in [
            ("train", ours.train, []),
            ("predict", ours.predict, [kind]),
            ("evaluate", ours.evaluate, []),
        ]:
            yield Row(
                name=f"memory-{verb}-{kind}",
                work=f"peak memory of `{verb}` on {title}",
                ours=partial(run, log, kind, *more),
                peer_name=f"itself on {small.rows:,} rows",
                peer=partial(run, small, kind, *more),
                target=FlatMemory(600 if kind == "parquet" else 500),
            )


def _in_memory(log: Log) -> Iterator[Row]:
    def row(name: str, work: str, peer: str, target: Target | None, run: partial[Result]) -> Row:
        work += f", {run.args[0].rows:,} rows"
        sides = {"ours": partial(run, True), "peer": partial(run, False)}
        return Row(name=name, work=work, peer_name=peer, target=target, **sides)

    large, medium, small = _share(log, 10), _share(log, 20), _share(log, 100)
    run = partial(in_memory.fit_frame, medium)
    yield row("frame-fit", "`fit` on a frame", HASHER, Faster(10), run)
    run = partial(in_memory.predict_frame, medium)
    yield row("frame-predict", "`predict_proba` on a frame", HASHER, Faster(10), run)
    run = partial(in_memory.partial_fit, small)
    yield row("partial-fit", "`partial_fit` on 1,000-row frames", HASHER, Faster(5), run)
    for layout, penalty, times in [("sparse", "l2", 2), ("sparse", "l1", 5), ("dense", "l2", 2)]:
        work = f"one epoch on a {layout} matrix, {penalty.upper()}"
        run = partial(in_memory.one_epoch, large, layout, penalty)
        yield row(f"{layout}-{penalty}", work, "`SGDClassifier`", Faster(times), run)
    for layout, data in [("sparse", small), ("dense", medium)]:
        work, peer = f"converged {layout} fit (loss: objective)", "scikit-learn's fastest solver"
        run = partial(in_memory.converge, data, layout)
        yield row(f"{layout}-converged", work, peer, Faster(2, SAME_OBJECTIVE), run)
    for name, percentile, target in [("median", 50, Faster(2)), ("p99", 99, None)]:
        work = f"`predict_proba_one` ({name}) after training"
        run = partial(in_memory.score_one, large, percentile)
        yield row(f"one-row-{name}", work, f"{VW}'s Python `predict`", target, run)


def _start_up(_: Log) -> Iterator[Row]:
    tiny = Log(1_000)
    for name, work, run, times in [
        ("help", "`--help`", partial(ours.command, "--help"), 0.3),
        ("tiny-train", "train on 1,000 rows", partial(ours.train, tiny, "csv"), 2),
        ("tiny-predict", "score 1,000 rows", partial(ours.predict, tiny, "csv", "csv"), 2),
        ("first-run", "first run ever, on 1,000 rows", partial(ours.first_run, tiny), 20),
    ]:
        yield Row(
            name=name,
            work=work,
            ours=run,
            peer_name="`import numba`",
            peer=others.import_numba,
            target=Within(times),
        )
