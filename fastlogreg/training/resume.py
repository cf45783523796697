"""Going on from a model: which options may change, and which files it has learned already."""

from collections.abc import Mapping
from typing import Any

from fastlogreg.errors import DataError, OptionError
from fastlogreg.features.declared_roles import ROLE_OPTIONS
from fastlogreg.io.headers import fold
from fastlogreg.models.model import ModelSpec, Record
from fastlogreg.options import AUTO, RunOptions, Settings, spelled
from fastlogreg.training.progress import Progress
from fastlogreg.training.state import TrainState

CHANGEABLE = ("epochs", "shuffle", "random_state", "threshold")


def resumed_settings(spec: ModelSpec, record: Record, given: Mapping[str, Any]) -> Settings:
    """The model's settings, with the changes that are given and allowed."""
    stored = vars(spec.settings)
    asked = vars(Settings.of(stored | dict(given)))
    for name, value in asked.items():
        if name in CHANGEABLE and not record.unfinished:
            continue
        agrees = value in (stored[name], AUTO, record.choices.get(name, AUTO))
        if (
            not agrees
            and not _has_roles(spec, name, value)
            and not _names_positive(spec, name, value)
        ):
            had = record.choices.get(name, stored[name])
            raise OptionError(
                f"{spelled(name)} {value!r} conflicts with the model, which has {had!r}; "
                "leave it out, or train a new model"
            )
    return Settings(**stored | {name: asked[name] for name in CHANGEABLE})


def _has_roles(spec: ModelSpec, option: str, names: Any) -> bool:
    """Whether a list of columns only repeats roles that the model has, by inference or not."""
    if option not in ("categorical", "numeric", "ignore") or not spec.feature_spec:
        return False
    roles = {fold(column.name): column.role for column in spec.feature_spec.columns}
    return all(roles.get(fold(name), "ignored") == ROLE_OPTIONS[option] for name in names or ())


def _names_positive(spec: ModelSpec, option: str, value: Any) -> bool:
    return option == "positive" and fold(str(value)) == fold(str(spec.classes.values[1]))


def start_run(session: TrainState) -> None:
    """Get a finished model ready for new rows."""
    settings, choices = session.spec.settings, session.record.choices
    session.learner.start_run(choices["next_rate"])
    choices |= session.learner.settings[0]._asdict()
    choices |= {"epochs": settings.online_epochs, "reorders": False, "next_rate": None}


def take_progress(record: Record, files: list[dict[str, Any]]) -> Progress:
    """That of the record's unfinished run, which it then no longer has; or of a new one."""
    prints = [entry["fingerprint"] for entry in files]
    if not record.unfinished:
        return Progress(prints, record.rows)
    progress = Progress(**record.unfinished)
    record.unfinished = None
    if progress.files != prints:
        raise DataError(
            "this checkpoint is of an unfinished run on other data; give it the same files"
        )
    return progress


def check_negative_rate(record: Record, run: RunOptions) -> None:
    if record.unfinished and run.negative_rate != record.negative_rate:
        raise OptionError(
            f"the unfinished run had {spelled('negative_rate')} {record.negative_rate}"
        )
    if record.negative_rate not in (None, 1) and run.negative_rate is None:
        raise OptionError(
            f"the model last learned a log that kept {record.negative_rate} of its negatives; "
            f"say what this one kept with {spelled('negative_rate')}, which is 1 for all"
        )
