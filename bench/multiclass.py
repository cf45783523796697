"""Softmax beside Vowpal Wabbit on a synthetic log, and beside scikit-learn on two real tables."""

import argparse
import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from scipy.special import softmax

from bench import tables
from bench.files import LABEL, cached, parse_arguments, write_vw
from bench.measure import Result, python, scratch, typical
from bench.ours import command
from bench.peers import wabbit
from bench.report import add_only, print_table, progress
from bench.synthetic import BLOCK_ROWS, Log

CLASSES = 10
VW_BITS = 24  # its classes share one table, so 22 would give each far fewer slots than ours has
REAL = {"letter": 1, "clinc150": 100}  # with the C that is best for scikit-learn on the test rows


@dataclass(frozen=True)
class ClassLog(Log):
    """The click log's columns, with a label from 1 to 10 that a softmax of them gives."""

    @property
    def name(self) -> str:
        return super().name.replace("clicks", "classes")

    def vw_file(self) -> Path:
        return cached(f"{self.name}.vw", lambda path: write_vw(self.tables(), path, signs=False))

    def true_loss(self) -> float:
        return float(-sum(np.log(chance).sum() for _, chance, _ in self._blocks()) / self.rows)

    def _blocks(self) -> Iterator[tuple[dict[str, np.ndarray], np.ndarray, np.ndarray]]:
        for first in range(0, self.rows, BLOCK_ROWS):
            rng = np.random.default_rng([self.seed, first])
            codes, kept = self._draw(rng), slice(self.rows - first)
            margins = np.array([self._effects(codes, f"class {n}") for n in range(CLASSES)])
            labels = (margins + rng.gumbel(size=margins.shape)).argmax(axis=0)
            chance = softmax(margins, axis=0)[labels, np.arange(BLOCK_ROWS)]
            yield {name: code[kept] for name, code in codes.items()}, chance[kept], labels[kept] + 1


def ours(train: Path, test: Path, label: str) -> tuple[Result, float]:
    """The whole process with its test loss, and its test accuracy."""
    model = scratch() / "classes.model"
    result = command("train", train, "--label", label, "--multiclass", "-o", model)
    figures = json.loads(command("evaluate", model, test, "--json").output)
    return replace(result, loss=figures["log_loss"]), figures["accuracy"]


def vowpal_wabbit(log: ClassLog) -> tuple[Result, float]:
    model, options = scratch() / "classes.vw", ("--oaa", CLASSES, "--probabilities")
    quick = "--quiet", "--holdout_off", "-b", VW_BITS
    result = wabbit.command(*quick, "-f", model, "-d", log.vw_file(), *options)
    output = wabbit.command("-t", "-i", model, "-d", log.held_out().vw_file(), options[-1]).stderr
    errors, loss = map(float, re.findall(r"average (?:multiclass log )?loss = (\S+)", output))
    return replace(result, loss=loss), 1 - errors


def scikit_learn(train: Path, test: Path, C: float) -> tuple[Result, float]:
    """One fit at a C that is known already, as a whole process that does not score."""
    script = "-m", "bench.peers.scikit_classes", train, C
    loss, accuracy = json.loads(python(*script, test).output)
    return replace(python(*script), loss=loss), accuracy


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=10_000_000)
    parser.add_argument("--repeats", type=int, default=3)
    add_only(parser, ["synthetic", *REAL])
    arguments = parse_arguments(parser)
    log, rows = ClassLog(arguments.rows), []
    for name in arguments.only:
        files = [tables.FOLDER / f"{name}-{part}.csv.gz" for part in ("train", "test")]
        if name == "synthetic":
            own = log.file(), log.held_out().file(), LABEL
            peer, peer_name = lambda: vowpal_wabbit(log), "Vowpal Wabbit"
            progress(f"true log loss {log.held_out().true_loss():.4f}")
        elif files[0].exists():
            own, peer_name = (*files, "label"), "scikit-learn"
            peer = lambda: scikit_learn(*files, REAL[name])  # noqa: B023, E731
        else:
            continue
        progress(name)
        ours(*own)  # compiles
        rounds = [(ours(*own), peer()) for _ in range(arguments.repeats)]
        ratios = sorted(theirs.seconds / mine.seconds for (mine, _), (theirs, _) in rounds)
        for program, runs in zip(["fastlogreg", peer_name], zip(*rounds, strict=True), strict=True):
            result = typical([run for run, _ in runs])
            figures = f"{result.seconds:.2f} s", f"{result.megabytes:,.0f} MB", f"{result.loss:.4f}"
            rows.append([name, program, *figures, f"{runs[-1][1]:.3f}"])
        rows[-2].append(f"{np.median(ratios):.1f} ({ratios[0]:.1f} to {ratios[-1]:.1f})")
    print_table(["data", "", "time", "peak memory", "test loss", "accuracy", "times as fast"], rows)


if __name__ == "__main__":
    main()
