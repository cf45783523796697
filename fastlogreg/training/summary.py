"""What training says of itself."""

from fastlogreg.options import AUTO, FACTOR_OPTIONS, TUNABLE
from fastlogreg.runtime.reporter import Reporter
from fastlogreg.state.fitted import FittedModel
from fastlogreg.state.log import TrainingLog
from fastlogreg.state.spec import ModelSpec


def report_choices(spec: ModelSpec, log: TrainingLog, reporter: Reporter) -> None:
    """Say what the settings at `auto` have become."""
    names = ["l2"] if spec.uses_solver else [*TUNABLE, "epochs"]
    values, choices = log.chosen(spec.settings), log.choices
    names = [name for name in ("interactions", *FACTOR_OPTIONS) if name in values] + names
    chosen = [name for name in names if getattr(spec.settings, name) == AUTO]
    line = "chose " + ", ".join(f"{name}={_shown(values[name])}" for name in chosen)
    if "epochs" in chosen and choices.epochs > 1 and choices.reshuffles:
        line += ", the later ones in random order"
    if chosen:
        reporter.note(line)


def report_model(model: FittedModel, reporter: Reporter) -> None:
    """Say how a run went, and how large its model is."""
    spec, loss = model.spec, model.spec.loss.key.replace("_", " ")
    weights = f"{model.nonzero_weights:,} non-zero weights"
    weights += f" and {model.n_vectors:,} vectors" if model.pairs else ""
    reporter.note(f"progressive {loss} {model.log.history[0]:.6g}; {weights}")
    spec.featurizer.report_capacity(len(model.slots), model.n_names, spec.settings, reporter)


def _shown(value: float | str | None) -> str:
    return f"{value:.3g}" if isinstance(value, int | float) else value or "none"
