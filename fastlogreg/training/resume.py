"""Going on from a model or a checkpoint: the run's definition, and where the run stands."""

import contextlib
import shlex
from collections.abc import Iterator
from dataclasses import replace

from fastlogreg.errors import DataError, MissingColumnError, OptionError
from fastlogreg.optim.learner import Learner
from fastlogreg.options import RunOptions, Settings, spelled
from fastlogreg.state.log import Choices, LearnedFile, Progress, RunOrigin, TrainingLog
from fastlogreg.state.spec import ModelSpec

GOES_ON_WITH_FTRL = "lbfgs would need the earlier rows too, so ftrl learns the new ones"


def resumed_spec(spec: ModelSpec, settings: Settings) -> ModelSpec:
    """A copy of a model's definition with a run's settings, and labels that may grow."""
    spec = replace(spec.with_own_labels(), settings=settings)
    spec.labels.unfreeze()
    return spec


@contextlib.contextmanager
def advising_on_columns(spec: ModelSpec) -> Iterator[None]:
    """Add to the error for a feature's missing column how the model can go on without it."""
    try:
        yield
    except MissingColumnError as error:
        if error.column not in spec.featurizer.roles():
            raise
        raise DataError(f"{error} ({if_gone(error.column)})") from None


def if_gone(column: str) -> str:
    """Advice on a column that the new rows lack."""
    return f"if it is gone for good, give --drop-column {shlex.quote(column)}"


def start_run(learner: Learner, log: TrainingLog, settings: Settings) -> None:
    """Get a finished model ready for new rows."""
    learner.start_run(log.choices.next_rate)
    log.choices = Choices(
        *learner.candidates[0], settings.online_epochs, class_weights=log.choices.class_weights
    )


def take_progress(
    log: TrainingLog, files: list[LearnedFile], is_partial: bool, origin: RunOrigin | None
) -> Progress:
    """The progress of the log's unfinished run, which it then no longer has; or of a new run."""
    fingerprints = [entry["fingerprint"] for entry in files]
    progress, log.unfinished = log.unfinished or Progress(fingerprints, log.rows, is_partial), None
    if progress.files != fingerprints:
        raise DataError(
            "this checkpoint is of an unfinished run on other data; give it the same files"
        )
    return replace(progress, origin=origin)


def check_negative_rate(log: TrainingLog, run: RunOptions) -> None:
    """Refuse a run that leaves open how its rows were sampled, where the last run's were."""
    if log.unfinished and run.negative_rate != log.negative_rate:
        raise OptionError(f"the unfinished run had {spelled('negative_rate')} {log.negative_rate}")
    if log.negative_rate not in (None, 1) and run.negative_rate is None:
        raise OptionError(
            f"the model last learned a log that kept {log.negative_rate} of its negatives; "
            f"say what this one kept with {spelled('negative_rate')}, which is 1 for all"
        )
