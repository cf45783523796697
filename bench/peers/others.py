"""The remaining peers as whole processes: two learners run as scripts, and two floors."""

from dataclasses import replace
from functools import cache
from pathlib import Path

from bench.files import LABEL
from bench.measure import Result, model_path, once_a_round, python
from bench.synthetic import Log

# ISA-L, which fastlogreg uses too, is faster than pyarrow, the gzip module or the gzip command.
DECOMPRESS = """
import sys, isal.igzip
with isal.igzip.open(sys.argv[1]) as file:
    while file.read(2**20):
        pass
"""
# Batches of row groups on its own threads, which was its quickest way in bounded memory.
DECODE = """
import sys, pyarrow.parquet
file = pyarrow.parquet.ParquetFile(sys.argv[1])
for group in range(file.num_row_groups):
    file.read_row_group(group)
"""


def train(script: str, log: Log) -> Result:
    """Train from CSV with ``scikit`` or ``datatable_ftrl``."""
    model = model_path(script, log)
    result = _run(script, "train", log, model)
    return replace(result, loss=_test_loss(script, log, model))


def decompress(log: Log) -> Result:
    return python("-c", DECOMPRESS, log.file("csv.gz"))


def decode_parquet(log: Log) -> Result:
    return python("-c", DECODE, log.file("parquet"))


@once_a_round
def import_numba() -> Result:
    return python("-c", "import numba")


def _run(script: str, verb: str, log: Log, model: Path) -> Result:
    return python("-m", f"bench.peers.{script}", verb, log.file("csv"), LABEL, model)


@cache
def _test_loss(script: str, log: Log, model: Path) -> float:
    return float(_run(script, "loss", log.held_out(), model).output)
