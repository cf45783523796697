"""What several commands do with their arguments."""

from typing import Any

from fastlogreg.errors import OptionError
from fastlogreg.features.batches.data import Data
from fastlogreg.io.paths import find_file, find_files
from fastlogreg.models.losses import LOSSES, Loss
from fastlogreg.options import LOSS_NAMES
from fastlogreg.runtime.outputs import standard_output
from fastlogreg.training.job_files import check_job_files

Arguments = dict[str, Any]  # by the flags' names, as argparse leaves them


def refuse_cluster(arguments: Arguments) -> None:
    """Refuse `--scheduler` for a command that runs on one machine only."""
    if "scheduler" in arguments:
        raise OptionError(
            "only train, predict, evaluate and compare run on a cluster; leave out --scheduler"
        )


def data_in(arguments: Arguments, name: str) -> Any:
    """The `Data` that an argument names, or None if it is not given."""
    paths = arguments.get(name)
    return None if paths in (None, []) else Data(find_files(paths), arguments.get("label"))


def loss_named(name: str) -> Loss:
    """The loss that a user asks for."""
    if name not in LOSS_NAMES:
        raise OptionError(f"loss must be {' or '.join(LOSS_NAMES)}, not {name!r}")
    return LOSSES[name]


def check_output_of(arguments: Arguments, *inputs: Data | None) -> None:
    """Compare all that a command writes, standard output included, with all that it reads."""
    resumed, *models = (
        arguments.get(name) and find_file(arguments[name]).path
        for name in ("resume", "model", "old", "new")
    )
    checkpoint, output = arguments.get("checkpoint"), arguments.get("output")
    for model in set(models) - {None} or [None]:
        check_job_files(inputs, checkpoint, output, standard_output(), model, resumed)
