"""Seeded, streaming synthetic click logs in the shape of Criteo's Kaggle set.

    train = Log(10_000_000)
    test = train.held_out()
    train.file("csv"), test.file("parquet"), test.true_loss()

Labels come from a logistic model whose weights are hashes of the values, so all logs share one
truth and none needs a table of weights. A shorter log is the start of a longer one.
"""

import argparse
import zlib
from collections.abc import Iterator
from dataclasses import KW_ONLY, dataclass, fields, replace
from functools import cached_property, partial
from itertools import cycle, islice
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy.optimize import brentq
from scipy.special import expit, ndtri, xlogy

from bench.files import LABEL, WRITERS, cached, parse_arguments

BLOCK_ROWS = 2**15
POWER = 1.15  # the value of rank r turns up in proportion to r ** -POWER
MISSING = -1
CROSS_SPREAD = 0.7

# fmt: off
# I1 to I13: the mean and spread of the logarithm, and the share of gaps.
COUNTS = [
    (0.5, 1.3, 0.45), (1.6, 2.2, 0.0), (1.9, 1.4, 0.21), (1.5, 1.0, 0.22), (7.3, 2.4, 0.03),
    (3.4, 1.7, 0.22), (1.3, 1.6, 0.04), (2.0, 1.1, 0.0), (3.5, 1.5, 0.04), (-0.2, 0.7, 0.45),
    (0.5, 1.0, 0.04), (-0.9, 1.3, 0.77), (1.5, 1.1, 0.22),
]
# C1 to C26: the number of values, and the share of gaps.
CATEGORIES = [
    (1_500, 0.0), (600, 0.0), (10_000_000, 0.03), (2_200_000, 0.03), (300, 0.0), (24, 0.12),
    (12_500, 0.0), (600, 0.0), (3, 0.0), (93_000, 0.0), (5_700, 0.0), (8_400_000, 0.03),
    (3_200, 0.0), (27, 0.0), (15_000, 0.0), (5_500_000, 0.03), (10, 0.0), (5_700, 0.0),
    (2_200, 0.44), (4, 0.44), (7_000_000, 0.03), (18, 0.76), (15, 0.0), (290_000, 0.03),
    (100, 0.44), (140_000, 0.44),
]
# fmt: on


def scramble(codes: np.ndarray, key: str) -> np.ndarray:
    """64 well-mixed bits for each code (the SplitMix64 finaliser), different for each key."""
    bits = codes.astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15) + zlib.crc32(key.encode())
    bits = (bits ^ (bits >> 30)) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> 27)) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> 31)


NORMAL_QUANTILES = ndtri((np.arange(4096) + 0.5) / 4096)


def normal(codes: np.ndarray, key: str) -> np.ndarray:
    """A standard normal number that is fixed for each code and key."""
    return NORMAL_QUANTILES[scramble(codes, key) >> 52]


@dataclass(frozen=True)
class Count:
    """A skewed integer column, whose effect is a smooth curve in its logarithm."""

    name: str
    log_mean: float
    log_spread: float
    gaps: float

    def draw(self, rng: np.random.Generator, rows: int) -> np.ndarray:
        return rng.lognormal(self.log_mean, self.log_spread, rows).astype(np.int64)

    def effect(self, codes: np.ndarray, era: str) -> np.ndarray:
        slope, wave, phase, gap = normal(np.arange(4), self.name + era)
        level = (np.log(np.maximum(codes, 0) + 0.5) - self.log_mean) / self.log_spread
        curve = slope * level + wave * np.sin(2 * level + 3 * phase)
        return np.where(codes == MISSING, gap, curve)

    def values(self, codes: np.ndarray) -> pa.Array:
        return pa.array(codes, mask=codes == MISSING)


@dataclass(frozen=True)
class Category:
    """A column of 8-digit hex ids with power-law frequencies and a weight for each id."""

    name: str
    size: int
    gaps: float
    power: float = POWER

    def draw(self, rng: np.random.Generator, rows: int) -> np.ndarray:
        tail = 1 - self.power
        ranks = (1 + rng.random(rows) * ((self.size + 1) ** tail - 1)) ** (1 / tail)
        return ranks.astype(np.int64)

    def effect(self, codes: np.ndarray, era: str) -> np.ndarray:
        return normal(codes, self.name + era)

    def values(self, codes: np.ndarray) -> pa.Array:
        digits = scramble(codes, self.name).astype(">u4").tobytes().hex().encode()
        ids = pa.Array.from_buffers(pa.binary(8), len(codes), [None, pa.py_buffer(digits)])
        return pc.if_else(codes == MISSING, None, ids.cast(pa.string()))


@dataclass(frozen=True)
class Log:
    """A click log: ``click``, then integer columns ``I1...`` and hex columns ``C1...``.

    Logs that differ only in ``rows``, ``seed`` and ``start`` share their true model.
    """

    rows: int
    _: KW_ONLY
    seed: int = 1
    click_rate: float = 0.25
    drift: float = 0.0  # radians by which the true weights turn in a million rows
    start: int = 0  # rows of drift before the first: a test log starts where training ended
    cross: tuple[str, str] | None = None  # two columns with a weight for each pair of values
    noise: int = 0  # columns N1... of a million equally likely values, unrelated to the label
    counts: int = len(COUNTS)
    categories: int = len(CATEGORIES)

    @property
    def name(self) -> str:
        """The stem of this log's files: its rows, then each option that is not the default."""
        parts = ["clicks", str(self.rows)]
        for option in fields(self)[1:]:
            if (value := getattr(self, option.name)) != option.default:
                parts.append(f"{option.name}{''.join(value) if option.name == 'cross' else value}")
        return "-".join(parts)

    def file(self, kind: str = "csv") -> Path:
        """This log as a cached file: ``csv``, ``quoted.csv``, ``csv.gz``, ``parquet`` or ``vw``."""
        return cached(f"{self.name}.{kind}", partial(WRITERS[kind], self.tables()))

    def table(self) -> pa.Table:
        """The whole log in memory."""
        return pa.concat_tables(self.tables())

    def tables(self) -> Iterator[pa.Table]:
        """The log, a block of rows at a time."""
        for codes, _, clicks in self._blocks():
            values = {column.name: column.values(codes[column.name]) for column in self._columns}
            yield pa.table({LABEL: clicks, **values})

    def true_loss(self) -> float:
        """The log loss of the true model on these rows: a floor for any learner."""
        total = sum(
            (xlogy(clicks, chance) + xlogy(1 - clicks, 1 - chance)).sum()
            for _, chance, clicks in self._blocks()
        )
        return float(-total / self.rows)

    def _blocks(self) -> Iterator[tuple[dict[str, np.ndarray], np.ndarray, np.ndarray]]:
        for first in range(0, self.rows, BLOCK_ROWS):
            rng = np.random.default_rng([self.seed, first])
            codes = self._draw(rng)
            chance = expit(self._intercept + self._score(codes, self.start + first))
            clicks = (rng.random(BLOCK_ROWS) < chance).astype(np.int64)
            kept = slice(self.rows - first)
            yield {name: code[kept] for name, code in codes.items()}, chance[kept], clicks[kept]

    @cached_property
    def _informative(self) -> list[Count | Category]:
        counts = enumerate(islice(cycle(COUNTS), self.counts), 1)
        categories = enumerate(islice(cycle(CATEGORIES), self.categories), 1)
        return [
            *(Count(f"I{number}", *shape) for number, shape in counts),
            *(Category(f"C{number}", *shape) for number, shape in categories),
        ]

    @cached_property
    def _columns(self) -> list[Count | Category]:
        noise = [Category(f"N{i + 1}", 1_000_000, gaps=0, power=0) for i in range(self.noise)]
        return self._informative + noise

    @cached_property
    def _intercept(self) -> float:
        """The intercept that gives the click rate asked for, before any drift."""
        score = self._score(self._draw(np.random.default_rng(0)), first=0, drifting=False)
        return brentq(lambda intercept: expit(intercept + score).mean() - self.click_rate, -50, 50)

    def _draw(self, rng: np.random.Generator) -> dict[str, np.ndarray]:
        return {
            column.name: np.where(
                rng.random(BLOCK_ROWS) < column.gaps, MISSING, column.draw(rng, BLOCK_ROWS)
            )
            for column in self._columns
        }

    def _score(self, codes: dict[str, np.ndarray], first: int, drifting: bool = True) -> np.ndarray:
        score = self._effects(codes, "early")
        if self.drift and drifting:
            angle = self.drift * (first + np.arange(BLOCK_ROWS)) / 1e6
            score = np.cos(angle) * score + np.sin(angle) * self._effects(codes, "late")
        if self.cross:
            left, right = (scramble(codes[name], name) for name in self.cross)
            score += CROSS_SPREAD * normal(left ^ right, "cross")
        return score

    def _effects(self, codes: dict[str, np.ndarray], era: str) -> np.ndarray:
        """The sum over columns, which differ in strength; the total is alike for any width."""
        columns = self._informative
        strengths = np.exp(0.5 * normal(np.arange(len(columns)), "strength"))
        strengths *= 1.7 / np.linalg.norm(strengths)
        return sum(
            strength * column.effect(codes[column.name], era)
            for strength, column in zip(strengths, columns, strict=True)
        )

    def held_out(self, rows: int = 500_000) -> "Log":
        """A test log with the same truth, which goes on from where this one ends."""
        start = self.start + self.rows if self.drift else 0
        return replace(self, rows=rows, seed=self.seed + 1, start=start)


def main() -> None:
    parser = argparse.ArgumentParser(description="Write a synthetic click log and print its path.")
    parser.add_argument("rows", type=int)
    parser.add_argument("kinds", nargs="+", choices=WRITERS)
    parser.add_argument("--cross", type=lambda text: tuple(text.split(":")), metavar="A:B")
    for option in fields(Log)[1:]:
        if option.default is not None:
            flag = "--" + option.name.replace("_", "-")
            parser.add_argument(flag, type=option.type, default=option.default)
    parser.add_argument("--true-loss", action="store_true", help="print the true model's loss")
    arguments = parse_arguments(parser)
    log = Log(**{option.name: getattr(arguments, option.name) for option in fields(Log)})
    for kind in arguments.kinds:
        print(log.file(kind))
    if arguments.true_loss:
        print(f"true log loss {log.true_loss():.5f}")


if __name__ == "__main__":
    main()
