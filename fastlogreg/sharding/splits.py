"""Planning the splits of an input, with the workers reading the files."""

import itertools
import os
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from fastlogreg.errors import DataError, OptionError
from fastlogreg.features.batches.data import Data
from fastlogreg.io.formats import find_segments
from fastlogreg.io.keys import KeyTree
from fastlogreg.io.paths import File, find_files, is_paths
from fastlogreg.io.request import ReadRequest
from fastlogreg.io.splits import MAX_SEGMENT_BYTES, Split, splits_of
from fastlogreg.sharding.pool import Future, WorkerPool

SEGMENTS_PER_SHARD = 64
SEGMENTS_PER_TASK = 64
MIN_SEGMENT_BYTES = 1 << 12


def files_of(data: Data) -> list[File]:
    """The files, as any worker can open them."""
    fix = "pass paths, or run on this machine with scheduler=None"
    if not is_paths(data.source):
        raise OptionError(f"workers read their own rows, so none can come from memory; {fix}")
    if isinstance(data.y, np.ndarray) or data.sample_weight is not None:
        raise OptionError("on a cluster, labels and weights must be columns of the files")
    files = find_files(data.source)
    for file in files:
        if file.size is None:
            raise OptionError(f"workers cannot read {file.name}, which is a pipe; name files")
    return [replace(file, folder=os.getcwd()) for file in files]


def plan_splits(pool: WorkerPool, files: list[File], request: ReadRequest) -> Iterator[Split]:
    """The smallest parts of the input that can be read alone, in order, as they are found."""
    total = sum(file.size or 0 for file in files)
    size = total // (pool.n_shards * SEGMENTS_PER_SHARD)
    size = min(max(size, MIN_SEGMENT_BYTES), MAX_SEGMENT_BYTES)

    def submit(file: File) -> list[Future]:
        bounds = [*range(0, file.size or 0, size * SEGMENTS_PER_TASK), file.size]
        return [
            pool.submit(
                find_segments,
                file=file,
                request=replace(request),
                start=start,
                stop=stop,
                size=size,
            )
            for start, stop in itertools.pairwise(bounds)
        ]

    is_empty, keys = True, None
    submitted = [(file, submit(file)) for file in files]
    for file, futures in submitted:
        if keys is None and any(each.keys for future in futures[:1] for each in future.result()):
            keys = _all_keys(submitted)
        segments = (each for future in futures for each in future.result())
        for split in splits_of(replace(file, keys=keys), segments):
            if split.rows:
                is_empty = False
                yield split
    if is_empty:
        raise DataError(f"{files[0].name}: the input is empty, with no rows")


def _all_keys(submitted: list[tuple[File, list[Future]]]) -> KeyTree:
    """The keys of all the JSON in the input, since the last line may add a column."""
    keys = KeyTree()
    for file, futures in submitted:
        for segment in (each for future in futures for each in future.result() if each.keys):
            keys.merge(segment.keys)
            keys.check_width(file.name)
    return keys
