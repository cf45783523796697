"""What training says of itself, and what `info` says of a model."""

import math
from typing import Any

import numpy as np

from fastlogreg import limits
from fastlogreg.features.columns import ROLES
from fastlogreg.models.model import Model, ModelSpec
from fastlogreg.options import AUTO, TUNABLE, Settings
from fastlogreg.persistence.model_file import FORMAT_VERSION
from fastlogreg.runtime.reporter import Reporter

CROWDED = 0.75  # the share of slots in use from which collisions cost measurable loss


def role_summary(spec: ModelSpec) -> list[str]:
    assert spec.feature_spec is not None
    groups: dict[str, list[str]] = {}
    for column in spec.feature_spec.columns:
        if column.name not in spec.feature_spec.dropped:
            groups.setdefault(ROLES[column.role].description, []).append(column.name)
    groups["crosses"] = [":".join(cross) for cross in spec.feature_spec.crosses]
    groups["dropped"] = spec.feature_spec.dropped
    lines = [f"{what} ({len(names):,}): {some(names)}" for what, names in groups.items() if names]
    if spec.unused:
        lines.append("not features: " + ", ".join(f"{n} ({why})" for n, why in spec.unused.items()))
    return lines


def some(names: list[str], most: int = 40) -> str:
    listed = ", ".join(names[:most])
    return f"{listed} and {len(names) - most:,} more" if len(names) > most else listed


def choice_summary(settings: Settings, choices: dict[str, Any], stops_early: bool) -> str | None:
    names = ("l2",) if settings.optimizer == "lbfgs" else (*TUNABLE, "epochs")
    chosen = [name for name in names if getattr(settings, name) == AUTO and name in choices]
    if not chosen:
        return None
    line = "chose " + ", ".join(f"{name}={choices[name]:.3g}" for name in chosen)
    if "epochs" in chosen and choices["epochs"] > 1:
        if stops_early:
            line += " at most"
        if choices["reorders"]:
            line += ", the later ones in random order"
    return line


def names_held(model: Model) -> int:
    """How many values from the data the model holds as text."""
    return int(np.count_nonzero(model.tally.names.sizes)) if model.tally else 0


def report_training(model: Model, reporter: Reporter) -> None:
    settings, feature_spec = model.spec.settings, model.spec.feature_spec
    loss = "progressive log loss" if model.spec.is_logistic else "progressive loss"
    reporter.note(
        f"{loss} {model.record.history[0]:.6g}; {model.nonzero_weights:,} non-zero weights"
    )
    if not feature_spec:
        return
    full = len(model.slots) / (feature_spec.size - len(feature_spec.terms))
    reporter.note(f"the table of 2^{settings.bits} slots is {full:.1%} full")
    if full > CROWDED and settings.bits < limits.MAX_BITS:
        values = -feature_spec.size * math.log(max(1 - full, 0.5 / feature_spec.size))
        bits = min(math.ceil(math.log2(2 * values)), limits.MAX_BITS)
        reporter.warn(f"collisions are starting to cost accuracy; train with --bits {bits} or more")
    if settings.names:
        reporter.note(
            f"the model holds {names_held(model):,} raw values as names, each seen in at least "
            f"{settings.min_name_count} rows (--no-names stores none)"
        )
    else:
        reporter.note("the model holds no values from the data as names")


def information(model: Model) -> dict[str, Any]:
    """What a model was trained on and how, as plain JSON."""
    spec = model.spec
    record = model.record
    feature_spec = model.spec.feature_spec
    kept = [feature_spec.columns[index] for index in feature_spec.kept] if feature_spec else []
    chosen = {name: value for name, value in record.choices.items() if name in vars(spec.settings)}
    return {
        "format": FORMAT_VERSION,
        "loss": spec.loss.name,
        "label": spec.label,
        "classes": spec.classes.values if spec.is_logistic else None,
        "rows": record.rows,
        "runs": record.runs,
        "mean_label": record.mean_label,
        "progressive_loss": record.loss_sum / record.weight_sum if record.weight_sum else None,
        "history": record.history,
        "validation_history": record.validation_history,
        "nonzero_weights": model.nonzero_weights,
        "names": names_held(model),
        "scoring_only": model.state is None,
        "unfinished": record.unfinished is not None,
        "negative_rate": record.negative_rate,
        "settings": vars(spec.settings) | chosen,
        "chosen": [name for name in chosen if getattr(spec.settings, name) == AUTO],
        "columns": {column.name: ROLES[column.role].description for column in kept},
        "crosses": feature_spec.crosses if feature_spec else [],
        "not_features": spec.unused,
        "passed_over": record.passed_over,
        "files": [{"name": entry["name"], "bytes": entry["size"]} for entry in record.files],
    }
