"""Going on from a model or a checkpoint: which options may change, and where the run stands."""

from collections.abc import Mapping
from dataclasses import replace

from fastlogreg.errors import DataError, OptionError
from fastlogreg.features.declared_roles import ROLE_OPTIONS
from fastlogreg.io.headers import fold
from fastlogreg.optim.learner import Learner
from fastlogreg.options import AUTO, RunOptions, Settings, spelled
from fastlogreg.state.log import Choices, LearnedFile, Progress, RunOrigin, TrainingLog
from fastlogreg.state.spec import ModelSpec

CHANGEABLE = ("epochs", "shuffle", "random_state", "threshold")
GOES_ON_WITH_FTRL = "lbfgs would need the earlier rows too, so ftrl learns the new ones"


def resumed_spec(spec: ModelSpec, log: TrainingLog, given: Mapping[str, object]) -> ModelSpec:
    """A copy of a model's definition with the changes of settings that are given and allowed."""
    stored, chosen = vars(spec.settings), log.chosen(spec.settings)
    asked = vars(Settings.of(stored | dict(given)))
    for name, value in asked.items():
        if name in CHANGEABLE and not log.unfinished:
            continue
        if value not in (stored[name], AUTO, chosen.get(name, AUTO)) and not _holds(
            spec, name, value
        ):
            raise OptionError(
                f"{spelled(name)} {value!r} conflicts with the model, which has "
                f"{chosen.get(name, stored[name])!r}; leave it out, or train a new model"
            )
    settings = Settings(**stored | {name: asked[name] for name in CHANGEABLE})
    spec = replace(spec.with_own_labels(), settings=settings)
    spec.labels.unfreeze()
    return spec


def _holds(spec: ModelSpec, option: str, value: object) -> bool:
    """Whether an option only repeats what the model has worked out for itself."""
    if option == "multiclass":
        return value == spec.loss.is_multiclass
    if option == "positive" and (classes := spec.labels.values):
        return fold(str(value)) == fold(str(classes[1]))
    if option in ("categorical", "numeric", "ignore") and (roles := spec.featurizer.roles()):
        roles = {fold(name): role for name, role in roles.items()}
        names = value if isinstance(value, list) else []
        return all(roles.get(fold(name), "ignored") == ROLE_OPTIONS[option] for name in names)
    return False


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
