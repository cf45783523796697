"""Flags that a command takes, but that change nothing as it was called."""

from collections.abc import Iterator, Mapping, Sequence

from fastlogreg.options import CHANGE_OPTIONS, FIELDS, RUN_OPTIONS, flag_of
from fastlogreg.runtime.reporter import Reporter

OF_DATA = ["label", *(name for name in RUN_OPTIONS if name not in ("verbose", "scheduler"))]


def warn_of_idle(command: str, arguments: Mapping[str, object], reporter: Reporter) -> None:
    """Warn of each such flag that was given."""
    given = {name for name, value in arguments.items() if value is not None}
    given -= {name for name in given - set(FIELDS) if arguments[name] is False}
    given -= set() if arguments.get("data") else {"data"}
    for names, reason in _idle(command, given):
        for name in filter(given.__contains__, names):
            flag = flag_of(name) if name in FIELDS else "--" + name.replace("_", "-")
            reporter.warn(f"{flag} changes nothing {reason}")


def _idle(command: str, given: set[str]) -> Iterator[tuple[Sequence[str], str]]:
    if command == "predict":
        yield ["negative_rate"], "in predict: a model always predicts unsampled rates"
        yield ["temp_dir"], "in predict, which keeps no rows"
    if command in ("evaluate", "compare") and not given & {"by", "group"}:
        yield ["temp_dir"], "without --by or --group"
    if command in ("train", "tune") and "validation" not in given:
        yield ["validation_negative_rate"], "without --validation"
    if command == "train" and "resume" not in given:
        yield ["repeat", "force", *CHANGE_OPTIONS], "without --resume"
    if command == "tune":
        yield CHANGE_OPTIONS, "in tune, which trains new models"
        yield ["checkpoint", "checkpoint_seconds"], "in tune, which saves no checkpoint"
    if command == "features" and given & {"by_column", "pairs"}:
        yield ["order", "ranking", "min_count"], "with --by-column or --pairs"
    if command == "select" and not given & {"refit", "validation"}:
        yield OF_DATA, "without --refit or --validation"
    if command == "select" and not given & {"top", "validation"}:
        yield ["ranking"], "without --top or --validation"
    if command == "export" and "data" not in given:
        yield ["rows", *OF_DATA], "without DATA"
    if command == "report" and "validation" not in given:
        yield OF_DATA, "without --validation"
