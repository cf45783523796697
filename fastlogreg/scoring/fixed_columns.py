"""`--set`: columns that are scored at one value. `io/table.py` supplies them."""

from collections.abc import Mapping, Sequence

from fastlogreg.errors import OptionError, quoted, suggestion
from fastlogreg.features.encoding.drift import ColumnChange, DriftMonitor
from fastlogreg.features.encoding.encoder import EncodedChunk
from fastlogreg.io.headers import fold
from fastlogreg.options import RunOptions, spelled
from fastlogreg.runtime.reporter import Reporter
from fastlogreg.state.fitted import FittedModel


def check_fixed(models: Sequence[FittedModel], run: RunOptions) -> None:
    """Refuse to fix a column that no model reads, since a slip would go unnoticed."""
    if not run.fixed:
        return
    inputs = [name for model in models for name in model.spec.featurizer.scoring_columns]
    for name in run.fixed:
        if fold(name) not in map(fold, inputs):
            hint = suggestion(name, inputs) if inputs else "it has no named columns"
            raise OptionError(f"{spelled('fixed')}: the model does not read {quoted(name)}; {hint}")


class FixedValueMonitor(DriftMonitor):
    """A model's drift monitor, which blames `--set` and not the data for a column that is fixed."""

    def __init__(self, model: FittedModel, run: RunOptions) -> None:
        self.monitor, self.fixed = model.drift_monitor(), set(map(fold, run.fixed or ()))

    def observe(self, encoded: EncodedChunk | None) -> None:
        self.monitor.observe(encoded)

    def report(self, reporter: Reporter) -> None:
        for drift in self.monitor.findings():
            if fold(drift.name) not in self.fixed:
                drift.warn(reporter)
            elif drift.change is not ColumnChange.MISSING:
                problem = f"the model has not met this value of {quoted(drift.name)}"
                reporter.warn(f"{spelled('fixed')}: {problem}; check its spelling")


def with_fixed(row: Mapping[object, object], fixed: Mapping[str, object]) -> dict[object, object]:
    """One row with the fixed values in place of its own."""
    replaced = set(map(fold, fixed))
    return {key: row[key] for key in row if fold(str(key)) not in replaced} | dict(fixed.items())
