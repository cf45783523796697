"""What training says of itself."""

from fastlogreg.options import AUTO, TUNABLE
from fastlogreg.runtime.reporter import Reporter
from fastlogreg.state.fitted import FittedModel
from fastlogreg.state.log import Choices
from fastlogreg.state.spec import ModelSpec


def report_choices(spec: ModelSpec, choices: Choices, reporter: Reporter) -> None:
    """Say what the settings at `auto` have become."""
    names = ["l2"] if spec.uses_solver else [*TUNABLE, "epochs"]
    chosen = [name for name in names if getattr(spec.settings, name) == AUTO]
    line = "chose " + ", ".join(f"{name}={getattr(choices, name):.3g}" for name in chosen)
    if "epochs" in chosen and choices.epochs > 1 and choices.reshuffles:
        line += ", the later ones in random order"
    if chosen:
        reporter.note(line)


def report_model(model: FittedModel, reporter: Reporter) -> None:
    """Say how a run went, and how large its model is."""
    spec, loss = model.spec, model.spec.loss.key.replace("_", " ")
    weights = f"{model.nonzero_weights:,} non-zero weights"
    reporter.note(f"progressive {loss} {model.log.history[0]:.6g}; {weights}")
    spec.featurizer.report_capacity(len(model.slots), model.n_names, spec.settings, reporter)
