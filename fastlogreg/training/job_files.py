"""The files of a job: what it writes must be none of those that it reads."""

import itertools
from collections.abc import Iterable

from fastlogreg.features.batches.data import Data
from fastlogreg.io.paths import find_files, is_paths
from fastlogreg.runtime.outputs import Place, check_outputs
from fastlogreg.training import checkpoints

STANDARD_OUTPUT, OUTPUT, CHECKPOINT = "standard output", "the output", "the checkpoint"
INPUT, RESUMED = "an input", "the model to resume"
MAY_BE_ONE_FILE = (OUTPUT, STANDARD_OUTPUT), (OUTPUT, RESUMED), (CHECKPOINT, RESUMED)


def check_job_files(
    inputs: Iterable[Data | None],
    checkpoint: Place | None,
    output: Place | None = None,
    stdout: int | None = None,
    model: Place | None = None,
    resumed: Place | None = None,
) -> None:
    """Refuse, before the work, a job whose writes would fail or destroy a file.

    `model` is one that the job only reads. The output may replace the one that is `resumed`.
    """
    sources = (data.source for data in inputs if data and is_paths(data.source))
    paths = (file.path for source in sources for file in find_files(source))
    check_outputs(
        {STANDARD_OUTPUT: stdout, OUTPUT: output, CHECKPOINT: checkpoint or None},
        {INPUT: itertools.chain(paths, [model]), RESUMED: [resumed]},
        MAY_BE_ONE_FILE,
    )
    if checkpoint:
        checkpoints.check_replaceable(checkpoint)
