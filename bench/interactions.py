"""The speed and memory of interactions beside xLearn's, on 2M rows of the synthetic log."""

import argparse
from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from statistics import median

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from sklearn.metrics import log_loss

from bench import tables
from bench.files import LABEL, cached, parse_arguments
from bench.measure import Result, call, latencies, python, scratch, typical
from bench.ours import command
from bench.report import print_table, progress, spread
from bench.synthetic import Log

BITS, MORE_EPOCHS = 20, 2
# Each kind's peer, and the targets: one epoch, each further epoch, and peak memory.
TARGETS = {"fm": ("fm", 8, 3, 3), "ffm": ("ffm", 6, 4, 3), "fwfm": ("ffm", 12, 8, 4)}
XLEARN_OPTIONS = {"fm": ["--normalize", 0, "--rate", 0.02], "ffm": ["--rate", 0.2]}


def write_libffm(labels: np.ndarray, columns: Iterable[np.ndarray], kind: str, path: Path) -> None:
    """Append rows of one feature number for each column. xLearn's FM needs no field."""
    parts = [pa.array(labels).cast(pa.string())]
    for field, numbers in enumerate(columns):
        pieces = [str(field)] * (kind == "ffm") + [pa.array(numbers).cast(pa.string()), "1"]
        parts.append(pc.binary_join_element_wise(*pieces, ":"))
    with open(path, "a") as file:
        file.write("\n".join(pc.binary_join_element_wise(*parts, " ").to_pylist()) + "\n")


def xlearn_file(log: Log, kind: str) -> Path:
    """The log hashed into as many bits as ours, with its counts binned by their squared log."""
    import pandas as pd

    def hashed(table: pa.Table, name: str) -> np.ndarray:
        values = table[name].to_pandas()
        if values.dtype.kind in "if":
            values = np.floor(np.log1p(values.astype(float)) ** 2)
        texts = name + values.astype(object).fillna(-1).astype(str)
        return pd.util.hash_array(texts.to_numpy()) >> 64 - BITS

    def write(path: Path) -> None:
        for table in log.tables():
            columns = (hashed(table, name) for name in table.column_names[1:])
            write_libffm(table[LABEL].to_numpy(), columns, kind, path)

    return cached(f"{log.name}.{kind}", write)


def xlearn(kind: str, *arguments: object) -> Result:
    """One process of xLearn, whose model is `scratch() / "xlearn"`."""
    return python("-m", "bench.peers.xlearn_models", kind, scratch() / "xlearn", *arguments)


def xlearn_loss(kind: str, test: Path, labels: np.ndarray, *options: object) -> float:
    """The loss of the model that it trained last."""
    xlearn(kind, *options, "--test", test)
    return log_loss(labels, np.loadtxt(scratch() / "xlearn.txt").clip(1e-7, 1 - 1e-7))


def theirs(log: Log, kind: str, epochs: int) -> Result:
    """Its training on the log."""
    options = "--train", xlearn_file(log, kind), *XLEARN_OPTIONS[kind]
    return xlearn(kind, *options, "--epochs", epochs)


def their_loss(log: Log, kind: str) -> float:
    test = log.held_out()
    labels = test.table()[LABEL].to_numpy()
    return xlearn_loss(kind, xlearn_file(test, kind), labels, *XLEARN_OPTIONS[kind])


def ours(log: Log, kind: str | None, epochs: int | None = None) -> Result:
    """Our command, whose model is `scratch() / "ours"`."""
    usual = "train", log.file(), "--label", LABEL, "--bits", BITS, "-o", scratch() / "ours"
    options = ["--interactions", kind] * bool(kind) + ["--epochs", epochs] * bool(epochs)
    return command(*usual, "--threads", 2, *options)


def timed(train: Callable[[int], Result]) -> tuple[float, float, float]:
    """The seconds of one epoch and of each further one, and the peak MB of the one."""
    longer, one = train(1 + MORE_EPOCHS), train(1)
    return one.seconds, (longer.seconds - one.seconds) / MORE_EPOCHS, one.megabytes


def scoring(log: Log) -> list[str]:
    """Our last model's test loss; and its seconds on the test file, and on a row."""
    import fastlogreg

    model, test = fastlogreg.load(scratch() / "ours"), log.held_out()
    loss = model.evaluate(test.file())["log_loss"]
    batch = median(call(lambda: model.predict_proba(test.file()))[0].seconds for _ in range(3))
    rows = next(test.tables()).slice(0, 5000).to_pylist()
    one = np.median(latencies(model.predict_proba_one, rows)[0])
    return [f"{loss:.4f}", f"{batch:.2f} s", f"{one * 1e6:.1f} µs"]


def cost_of_auto(path: Path, repeats: int) -> list[str]:
    """The whole process with `auto`, and with what that chose given as options."""
    import fastlogreg

    def seconds(*options: object) -> float:
        usual = "train", path, "--label", "label", "-o", scratch() / "auto"
        return median(command(*usual, *options).seconds for _ in range(repeats))

    auto, chosen = seconds("--interactions", "auto"), fastlogreg.load(scratch() / "auto").choices_
    names = ["interactions", "factor_l2", "epochs", "l2"] if chosen["interactions"] else []
    given = seconds(*(f"--{name.replace('_', '-')}={chosen[name]}" for name in names))
    figures = f"{auto:.2f} s", f"{given:.2f} s", f"{auto / given:.1f}"
    return [path.name, chosen["interactions"] or "linear", *figures]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=2_000_000)
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parse_arguments(parser)
    log, repeats = Log(arguments.rows), arguments.repeats

    for kind in TARGETS:
        ours(Log(50_000), kind, 1)  # compiles
    runs, last = defaultdict(list), {}
    for index in range(repeats):
        for peer in XLEARN_OPTIONS:  # ours run next to their peer, since a machine's speed wanders
            progress(f"round {index + 1}, {peer}")
            runs[f"xLearn {peer}"].append(timed(partial(theirs, log, peer)))
            if not index:
                last[f"xLearn {peer}"] = [f"{their_loss(log, peer):.4f}"]
            for kind in (kind for kind in TARGETS if TARGETS[kind][0] == peer):
                runs[kind].append(timed(partial(ours, log, kind)))
                if not index:
                    last[kind] = scoring(log)
    rows = []
    for name, own in runs.items():
        one, further, megabytes = np.transpose(own)
        cells = [f"{spread(one)} s", f"{spread(further)} s", f"{max(megabytes):,.0f} MB"]
        if name in TARGETS:
            peer, *targets = TARGETS[name]
            ratios = map(spread, np.divide(runs[f"xLearn {peer}"], own).T)
            cells = list(map("{}; {} times, target {}".format, cells, ratios, targets))
        rows.append([name, *cells, *last[name]])
    for kind in None, "auto":
        own = [ours(log, kind) for _ in range(repeats)]
        seconds, peak = spread([run.seconds for run in own]), typical(own).megabytes
        rows.append([kind or "linear", f"{seconds} s", "", f"{peak:,.0f} MB", *scoring(log)])
    titles = "one epoch", "each further", "peak memory", "test loss", "scoring 500k", "one row"
    print_table(["", *titles], rows)
    print()
    real = (tables.FOLDER / f"{name}-train.csv.gz" for name in ("flights13", "kuairand"))
    costs = [cost_of_auto(path, repeats) for path in real if path.exists()]
    print_table(["table", "chose", "auto", "the run that it chose", "ratio; target 3"], costs)


if __name__ == "__main__":
    main()
