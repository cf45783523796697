"""Measure training on a local Dask cluster: speed-up, loss, each round's cost, a projection."""

import argparse
import contextlib
import logging
import math
import time
from collections.abc import Iterator
from pathlib import Path
from statistics import median
from typing import Any

import dask
from distributed import Client, LocalCluster

import fastlogreg
from bench.files import LABEL, parse_arguments
from bench.measure import scratch
from bench.report import add_only, duration, machine, print_table, progress, spread
from bench.synthetic import Log
from fastlogreg.sharding import executor, shards, training

ROWS = 10_000_000
WARM_UP_ROWS = 1_000_000
LOSS_TARGETS = {2: 0.003, 8: 0.003, 32: 0.005}
SPEED_TARGETS = {1: 0.85, 2: 1.5}  # by workers: their speed over that of one local thread
COPIES = 5
CRITEO_ROWS = 4_200_000_000
LINK_BYTES = 1.25e9  # a second: 10 Gbit
STATE_BYTES, UPDATE_BYTES = 12 + 20, 16 + 20  # for a slot: of its weight, and of its sketch
Facts = dict[str, float]


@contextlib.contextmanager
def workers(count: int) -> Iterator[Client]:
    """One-thread worker processes, with their kernels loaded."""
    with (
        LocalCluster(
            n_workers=count, threads_per_worker=1, host="127.0.0.1", dashboard_address=None,
            scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
            memory_limit=0, silence_logs=logging.ERROR,
        ) as cluster,
        Client(cluster) as client,
    ):  # fmt: skip
        for _ in range(3):
            fit(Log(WARM_UP_ROWS).file("csv"), scheduler=client)
        yield client


def fit(path: Path | list[Path], **options: Any) -> tuple[Any, float]:
    started = time.perf_counter()
    model = fastlogreg.LogisticRegression().fit(path, LABEL, **options)
    return model, time.perf_counter() - started


class Rounds(logging.Handler):
    """Collects the facts that each round logs, and the bytes that really passed between workers."""

    def __init__(self, client: Client) -> None:
        super().__init__()
        self.client, self.facts = client, []
        self.received = self._received()

    def emit(self, record: logging.LogRecord) -> None:
        before, self.received = self.received, self._received()
        self.facts.append(record.facts | {"moved": self.received - before})

    def _received(self) -> int:
        found = self.client.run(lambda dask_worker: list(dask_worker.transfer_incoming_log))
        return sum(entry["total"] for entries in found.values() for entry in entries)


def observed(path: Path, client: Client, count: int) -> tuple[Any, list[Facts]]:
    client.run(lambda dask_worker: dask_worker.transfer_incoming_log.clear())
    executor.LOGGER.setLevel(logging.DEBUG)
    executor.LOGGER.addHandler(rounds := Rounds(client))
    try:
        with dask.config.set({"fastlogreg.shares": count}):
            return fit(path, scheduler=client)[0], rounds.facts
    finally:
        executor.LOGGER.removeHandler(rounds)


def speed(log: Log, repeats: int) -> None:
    """On the log, and on several copies of it, where the fixed costs count for less."""
    rows = []
    fit(log.file("csv"), n_jobs=1)
    for count, copies in (1, 1), (2, 1), (2, COPIES):
        progress(f"{count} workers, {copies} copies")
        paths = [scratch() / f"{count}-{copies}-{index}.csv" for index in range(copies)]
        for path in paths:
            path.hardlink_to(log.file("csv"))
        with workers(count) as client:
            pairs = [
                [fit(paths, scheduler=own, n_jobs=1)[1] for own in (client, None)]
                for _ in range(repeats)
            ]
        ratios, target = [local / remote for remote, local in pairs], SPEED_TARGETS[count]
        times = (duration(median(side)) for side in zip(*pairs, strict=True))
        judged = spread(ratios), str(target), _met(median(ratios) >= target)
        rows.append([str(count), f"{log.rows * copies:,}", *times, *judged])
    header = ["workers", "rows", "time", "one local thread", "times as fast", "target", "met"]
    print_table(header, rows)


def merging(log: Log) -> None:
    path, test = log.file("csv"), log.held_out().file("csv")
    home = fit(path)[0].evaluate(test)["log_loss"]
    losses, runs = [["one machine", "-", f"{home:.5f}"]], {}
    with workers(2) as client:
        for count, target in LOSS_TARGETS.items():
            model, runs[count] = observed(path, client, count)
            loss = model.evaluate(test)["log_loss"]
            excess = loss / home - 1
            losses.append([
                str(count), str(len(runs[count])), f"{loss:.5f}", f"{excess:+.2%}",
                f"{target:+.1%}", _met(excess <= target),
            ])  # fmt: skip
    print_table(
        ["shards", "rounds", "test log loss", "against one machine", "target", "met"], losses
    )
    print(
        "\nEach round, on two workers. Merge time is that of the slowest path through the tree.\n"
    )
    print_table(
        ["shards", "round", "rows", "state MB", "updates MB", "MB moved", "merge", "whole round"],
        [
            [
                str(count), str(number), f"{facts['rows']:,}",
                *(f"{facts[key] / 1e6:.0f}" for key in ("state_bytes", "update_bytes", "moved")),
                duration(facts["merge_seconds"]), duration(facts["seconds"]),
            ]
            for count, rounds in runs.items()
            for number, facts in enumerate(rounds, 1)
        ],
    )  # fmt: skip
    project(runs)


def project(runs: dict[int, list[Facts]]) -> None:
    """Every round is taken to fill the table, and its transfers to queue on one worker's link."""
    last = runs[2][-1]
    rate = last["rows"] / last["learn_seconds"]
    rounds = math.ceil(math.log(CRITEO_ROWS / training.WARM_ROWS, shards.GROWTH))
    slots = 1 << fastlogreg.LogisticRegression().bits
    state, update = slots * STATE_BYTES, slots * UPDATE_BYTES
    rows = []
    for count in 8, 32:
        last = runs[count][-1]
        merge = last["merge_seconds"] * count * update / last["update_bytes"]
        moved = rounds * count * (state + update)
        learning, merges, moving = CRITEO_ROWS / rate / count, rounds * merge, moved / LINK_BYTES
        parts = learning, merges, moving, learning + merges + moving
        rows.append([str(count), str(rounds), f"{moved / 1e9:.0f}", *(f"{s:.0f} s" for s in parts)])
    print(
        f"\nA projection, not a measurement, for Criteo's terabyte set ({CRITEO_ROWS:,} rows). It "
        f"assumes one-thread workers at the {rate:,.0f} rows/s measured here, plain CSV on storage "
        "that keeps up, every slot changed by every shard, merge time in proportion to bytes, "
        "and all transfers in turn on one 10 Gbit link. It leaves out the survey of the files.\n"
    )
    print_table(["workers", "rounds", "GB moved", "learning", "merging", "moving", "total"], rows)


def _met(holds: bool) -> str:
    return "yes" if holds else "**no**"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_only(parser, ["speed", "merging"])
    parser.add_argument("--rows", type=int, default=ROWS, help="length of the synthetic log")
    parser.add_argument("--repeats", type=int, default=3, help="timed runs of each kind")
    arguments = parse_arguments(parser)
    log = Log(arguments.rows)
    if "speed" in arguments.only:
        speed(log, arguments.repeats)
        print()
    if "merging" in arguments.only:
        merging(log)
    print(f"\n{log.rows:,} synthetic rows as CSV.", machine("numba", "distributed"))


if __name__ == "__main__":
    main()
