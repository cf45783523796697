"""What several commands do with their parsed arguments."""

from typing import Any

from fastlogreg.errors import OptionError
from fastlogreg.features.data import Data
from fastlogreg.io.paths import find_files
from fastlogreg.runtime.outputs import check_output

Arguments = dict[str, Any]


def refuse_cluster(arguments: Arguments) -> None:
    if "scheduler" in arguments:
        raise OptionError(
            "only train, predict and evaluate run on a cluster; leave out --scheduler"
        )


def data_in(arguments: Arguments, name: str) -> Any:
    """The `Data` that an argument names, or None if it is not given."""
    return arguments.get(name) and Data(find_files(arguments[name]), arguments.get("label"))


def check_output_of(arguments: Arguments, *inputs: Data | None) -> None:
    """It must be writable, and neither the model nor one of the inputs."""
    paths = [each.path for data in inputs if data for each in data.source]
    check_output(arguments["output"], [*paths, arguments.get("model", "")])
