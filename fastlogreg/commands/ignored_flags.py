"""Flags that a command takes, but that change nothing as it was called."""

from collections.abc import Iterator, Mapping, Sequence

from fastlogreg.options import CHANGE_OPTIONS, FIELDS, RUN_OPTIONS, flag_of
from fastlogreg.runtime.reporter import Reporter

OF_DATA = ["label", *(name for name in RUN_OPTIONS if name not in ("verbose", "scheduler"))]


def warn_of_ignored(command: str, arguments: Mapping[str, object], reporter: Reporter) -> None:
    """Warn of each flag that was given but changes nothing."""
    given = {name for name, value in arguments.items() if _is_given(name, value)}
    for names, reason in _ignored(command, given):
        for name in filter(given.__contains__, names):
            reporter.warn(f"{flag_of(name)} changes nothing {reason}")


def _is_given(name: str, value: object) -> bool:
    """An option is absent unless it is given. Other arguments have None, False or no items."""
    return value is not None and (name in FIELDS or not (value is False or value == []))


def _ignored(command: str, given: set[str]) -> Iterator[tuple[Sequence[str], str]]:
    """The flags that would change nothing, each group with the reason."""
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
