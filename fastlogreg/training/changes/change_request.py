"""What the options of a resumed run ask to change in its model, and which of them conflict."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from fastlogreg.errors import OptionError
from fastlogreg.features.table_featurizer import TableFeaturizer
from fastlogreg.io.headers import fold
from fastlogreg.options import AUTO, CHANGE_OPTIONS, TUNABLE, RunOptions, Settings, spelled
from fastlogreg.state.log import TrainingLog
from fastlogreg.state.spec import ModelSpec
from fastlogreg.training.changes.column_request import (
    COLUMN_OPTIONS,
    ColumnRequest,
    Cross,
    require_change,
)

PER_RUN = "epochs", "shuffle", "random_state", "threshold"  # which may differ without --change
HYPERPARAMS = *TUNABLE, "half_life"


@dataclass(frozen=True)
class ChangeRequest:
    """The changes that a run asks for and its model lacks. It is false if there are none.

    A column that gets another role is both dropped and added.
    """

    settings: Settings  # of the model, once it is changed
    hyperparams: Sequence[str] = ()  # the options that get another value
    add_columns: Sequence[str] = ()  # names and patterns, to look for in the new rows
    drop_columns: Sequence[str] = ()  # as the model spells them
    add_crosses: Sequence[Cross] = ()
    drop_crosses: Sequence[list[str]] = ()

    def __bool__(self) -> bool:
        return bool(self.hyperparams) or self.changes_features

    @property
    def changes_features(self) -> bool:
        """Whether it has to do with columns or crosses."""
        return any([self.add_columns, self.drop_columns, self.add_crosses, self.drop_crosses])


def requested_changes(
    spec: ModelSpec, log: TrainingLog, given: Mapping[str, object], run: RunOptions
) -> ChangeRequest:
    """Compare a run's options with a model. Any difference that is not asked for is an error."""
    stored, chosen = vars(spec.settings), log.chosen(spec.settings)
    if run.change:  # what `auto` reported need not be in force, so giving it is a change too
        chosen = {name: value for name, value in chosen.items() if name not in HYPERPARAMS}
    asked = vars(Settings.of(stored | dict(given)))
    free = () if log.unfinished else PER_RUN
    differing = {
        name: value
        for name, value in asked.items()
        if (name in free and value != stored[name])
        or (
            value not in (stored[name], AUTO, chosen.get(name, AUTO))
            and not _repeats_model(spec, name, value)
        )
    }
    own = [name for name in CHANGE_OPTIONS if name != "change" and getattr(run, name)]
    lists: dict[str, Sequence] = {}
    if isinstance(spec.featurizer, TableFeaturizer):
        if own or differing.keys() & {*COLUMN_OPTIONS}:
            columns = ColumnRequest(spec.featurizer, log, stored, asked, run)
            stored, lists = stored | columns.options(), columns.changes()
            differing = {name: differing[name] for name in differing if name not in COLUMN_OPTIONS}
    elif own:
        raise OptionError(f"{spelled(own[0])} needs a model of a table, not of a matrix")

    for name, value in differing.items():
        had = f"which has {chosen.get(name, stored[name])!r}"
        if name in HYPERPARAMS:
            require_change(run, f"{spelled(name)} {value!r} conflicts with the model, {had}")
        elif not (name in free or (name == "decimal" and lists.get("add_columns"))):
            raise OptionError(
                f"{spelled(name)} {value!r} conflicts with the model, {had}; "
                "leave it out, or train a new model"
            )
    hyperparams = [name for name in HYPERPARAMS if name in differing]
    request = ChangeRequest(Settings(**stored | differing), hyperparams, **lists)
    if request and log.unfinished:
        raise OptionError(
            "a checkpoint's run must end as it began; finish it first, then change the model"
        )
    return request


def _repeats_model(spec: ModelSpec, option: str, value: object) -> bool:
    """Whether an option only repeats what the model has worked out for itself."""
    if option == "multiclass":
        return value == spec.loss.is_multiclass
    if option == "positive" and (classes := spec.labels.values):
        return fold(str(value)) == fold(str(classes[1]))
    return False
