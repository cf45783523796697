"""Training from the peers' own text, beside Vowpal Wabbit and scikit-learn on the same file."""

import argparse
import json
import zlib
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bench.files import LABEL, cached, column_tag, parse_arguments, tokens
from bench.measure import Result, python, scratch, typical
from bench.ours import command
from bench.peers import wabbit
from bench.report import add_only, duration, machine, print_table, progress, spread
from bench.synthetic import Log

COLUMN_BITS = 17  # each column's values share so many of a LIBSVM file's indices
MOST_MEGABYTES = 600
Features = Callable[[pa.Table], Iterator[pa.Array]]  # each column's, as text


def namespaces(table: pa.Table) -> Iterator[pa.Array]:
    for index, column in enumerate(tokens(table)):
        yield pc.binary_join_element_wise(f"|{column_tag(index)}", column, " ")


def indices(table: pa.Table, decimals: int = 0) -> Iterator[pa.Array]:
    """Hashed, and rising. With `decimals`, each value has its own size between 0 and 1."""
    for index, column in enumerate(tokens(table)):
        coded = pa.chunked_array([column]).combine_chunks().dictionary_encode()
        hashes = np.array([zlib.crc32(text.encode()) for text in coded.dictionary.to_pylist()])
        own = pa.array(1 + (index << COLUMN_BITS) + hashes % (1 << COLUMN_BITS)).cast(pa.string())
        values = pa.array(np.round((hashes + 1) / 2**32, decimals) if decimals else hashes * 0 + 1)
        yield pc.binary_join_element_wise(own, values.cast(pa.string()), ":").take(coded.indices)


def text_file(log: Log, kind: str, features: Features) -> Path:
    def write(path: Path) -> None:
        with open(path, "w") as file:
            for table in log.tables():
                cells = pc.if_else(pc.equal(table[LABEL], 1), "1", "-1"), *features(table)
                lines = pc.binary_join_element_wise(*cells, " ", null_handling="skip")
                file.write("\n".join(lines.to_pylist()) + "\n")

    return cached(f"{log.name}.{kind}", write)


FILES: dict[str, Callable[[Log], Path]] = {
    "vw": lambda log: log.file("vw"),
    "namespaces.vw": partial(text_file, kind="namespaces.vw", features=namespaces),
    "libsvm": partial(text_file, kind="libsvm", features=indices),
    "reals.libsvm": partial(text_file, kind="reals.libsvm", features=partial(indices, decimals=6)),
}


def ours(train: Path, test: Path) -> Result:
    result = command("train", train, "-o", model := scratch() / "ours")
    figures = json.loads(command("evaluate", model, test, "--json").output)
    return replace(result, loss=figures["log_loss"])


def vowpal_wabbit(train: Path, test: Path) -> Result:
    result = wabbit.fit(model := scratch() / "theirs", "-d", train)
    return replace(result, loss=wabbit.loss(model, test))


def scikit_learn(train: Path, test: Path) -> Result:
    run = partial(python, "-m", "bench.peers.svmlight")
    result = run("train", train, model := scratch() / "theirs")
    return replace(result, loss=float(run("test", test, model).output))


def compare(kind: str, log: Log, repeats: int, with_peer: bool = True) -> list[str]:
    """One row of the table. The two programs take turns, since a machine's speed wanders."""
    progress(f"{kind}, {log.rows:,} rows")
    peer, target = (vowpal_wabbit, 6) if kind.endswith("vw") else (scikit_learn, 5)
    files = FILES[kind](log), FILES[kind](log.held_out())
    ours(files[1], files[1])  # compiles
    runs = [[run(*files) for run in [ours, peer][: 1 + with_peer]] for _ in range(repeats)]
    own, *others = map(typical, zip(*runs, strict=True))
    cells = [
        kind,
        f"{log.rows:,}",
        duration(own.seconds),
        f"{own.megabytes:.0f}",
        f"{own.loss:.5f}",
    ]
    is_met = own.megabytes < MOST_MEGABYTES
    for other in others:
        ratios = [theirs.seconds / mine.seconds for mine, theirs in runs]
        is_met &= np.median(ratios) >= target and own.loss <= other.loss
        cells += [duration(other.seconds), f"{other.megabytes:.0f}", f"{other.loss:.5f}"]
        cells.append(f"{spread(ratios)}; target {target}")
    return [*cells, *["-"] * 4 * (not others), "yes" if is_met else "**no**"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=10_000_000)
    parser.add_argument("--loaded-rows", type=int, default=2_000_000, help="for scikit-learn")
    parser.add_argument("--repeats", type=int, default=3)
    add_only(parser, FILES)
    arguments = parse_arguments(parser)
    rows = []
    for kind in arguments.only:
        is_loaded = kind.endswith("libsvm") and arguments.loaded_rows < arguments.rows
        if is_loaded:
            rows.append(compare(kind, Log(arguments.loaded_rows), arguments.repeats))
        rows.append(compare(kind, Log(arguments.rows), arguments.repeats, not is_loaded))
    print(machine("numba", "vowpalwabbit", "scikit-learn"), end="\n\n")
    figures = "time", "MB", "test loss"
    print_table(["file", "rows", *figures, *(f"peer's {x}" for x in figures), "ratio", "met"], rows)


if __name__ == "__main__":
    main()
