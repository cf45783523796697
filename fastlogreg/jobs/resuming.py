"""Going on from a model: which options may change, and which files it has learned already."""

import os
from collections.abc import Mapping
from typing import Any

from fastlogreg.errors import DataError, OptionError
from fastlogreg.features.roles import ROLE_OPTIONS
from fastlogreg.model.model import Record, Schema
from fastlogreg.model.session import Session
from fastlogreg.options import AUTO, Run, Settings, spelled
from fastlogreg.sources.headers import fold
from fastlogreg.sources.paths import File
from fastlogreg.threads import in_order
from fastlogreg.voice import Voice

CHANGEABLE = ("epochs", "shuffle", "random_state", "threshold")
HEAD_BYTES = 4096
GROUP_FILES = 16


def resumed_settings(schema: Schema, record: Record, given: Mapping[str, Any]) -> Settings:
    """The model's settings, with the changes that are given and allowed."""
    stored = vars(schema.settings)
    asked = vars(Settings.of(stored | dict(given)))
    for name, value in asked.items():
        if name in CHANGEABLE and not record.unfinished:
            continue
        agrees = value in (stored[name], AUTO, record.choices.get(name, AUTO))
        if (
            not agrees
            and not _has_roles(schema, name, value)
            and not _names_positive(schema, name, value)
        ):
            had = record.choices.get(name, stored[name])
            raise OptionError(
                f"{spelled(name)} {value!r} conflicts with the model, which has {had!r}; "
                "leave it out, or train a new model"
            )
    return Settings(**stored | {name: asked[name] for name in CHANGEABLE})


def _has_roles(schema: Schema, option: str, names: Any) -> bool:
    """Whether a list of columns only repeats roles that the model has, by inference or not."""
    if option not in ("categorical", "numeric", "ignore") or not schema.encoding:
        return False
    roles = {fold(column.name): column.role for column in schema.encoding.columns}
    return all(roles.get(fold(name), "ignored") == ROLE_OPTIONS[option] for name in names or ())


def _names_positive(schema: Schema, option: str, value: Any) -> bool:
    return option == "positive" and fold(str(value)) == fold(str(schema.classes.values[1]))


def start_run(session: Session) -> None:
    """Get a finished model ready for new rows."""
    settings, choices = session.schema.settings, session.record.choices
    session.learner.start_run(choices["next_rate"])
    epochs = 1 if settings.epochs == AUTO or settings.optimizer == "lbfgs" else settings.epochs
    choices |= session.learner.settings[0]._asdict()
    choices |= {"epochs": epochs, "reorders": False, "next_rate": None}


def check_negative_rate(record: Record, run: Run) -> None:
    if record.unfinished and run.negative_rate != record.negative_rate:
        raise OptionError(
            f"the unfinished run had {spelled('negative_rate')} {record.negative_rate}"
        )
    if record.negative_rate not in (None, 1) and run.negative_rate is None:
        raise OptionError(
            f"the model last learned a log that kept {record.negative_rate} of its negatives; "
            f"say what this one kept with {spelled('negative_rate')}, which is 1 for all"
        )


def identity(file: File) -> dict[str, Any]:
    assert file.size is not None
    head = file.fingerprint(min(file.size, HEAD_BYTES))
    whole = head if file.size <= HEAD_BYTES else file.fingerprint(file.size)
    return {"name": file.name, "size": file.size, "head": head, "fingerprint": whole}


def identities(files: list[File], threads: int = 1) -> list[dict[str, Any]]:
    def of_group(group: list[File]) -> list[dict[str, Any]]:
        return [identity(file) for file in group if file.size]

    groups = (files[start : start + GROUP_FILES] for start in range(0, len(files), GROUP_FILES))
    return [each for group in in_order(of_group, groups, threads) for each in group]


def new_files(files: list[File], record: Record, voice: Voice) -> list[File]:
    """Those that the model has not learned. One that has grown since is an error."""
    learned = {entry["fingerprint"] for entry in record.files}
    starts: dict[str, list[dict[str, Any]]] = {}
    for entry in record.files:  # a file too short to have a whole head is known by its name
        is_short = entry["size"] < HEAD_BYTES
        starts.setdefault(
            os.path.basename(entry["name"]) if is_short else entry["head"], []
        ).append(entry)
    new, skipped = [], []
    for file in files:
        if not file.size:
            new += [file] * (file.size is None)
            continue
        own = identity(file)
        if own["fingerprint"] in learned:
            skipped.append(file.name)
            continue
        named = [e for e in starts.get(os.path.basename(file.name), []) if e["name"] == file.name]
        for entry in starts.get(own["head"], []) + named:
            if (
                entry["size"] < file.size
                and file.fingerprint(entry["size"]) == entry["fingerprint"]
            ):
                raise DataError(
                    f"{file.name} has grown since the model learned it; pass only its new rows, "
                    "or learn all of it again with --repeat"
                )
        new.append(file)
    if skipped:
        more = f" and {len(skipped) - 3:,} more" * (len(skipped) > 3)
        voice.warn(
            f"skipping {', '.join(skipped[:3])}{more}: already learned (--repeat learns it again)"
        )
    return new if new or skipped else files
