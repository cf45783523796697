"""What `info` says of a model."""

from dataclasses import asdict
from typing import Any

from fastlogreg.options import AUTO
from fastlogreg.persistence.schema import FORMAT_VERSION
from fastlogreg.state.fitted import FittedModel


def information(model: FittedModel) -> dict[str, Any]:
    """What a model was trained on and how, as plain JSON."""
    spec, log = model.spec, model.log
    chosen = log.chosen(spec.settings)
    return {
        "format": model.file_version or FORMAT_VERSION,
        "loss": spec.loss.name,
        "label": spec.featurizer.label,
        "classes": spec.labels.values,
        "rows": log.rows,
        "runs": log.runs,
        "mean_label": log.mean_label,
        "progressive_loss": log.mean_loss if log.weight_sum else None,
        "history": log.history,
        "validation_history": log.validation_history,
        "nonzero_weights": model.nonzero_weights,
        "vectors": model.n_vectors,
        "names": model.n_names,
        "scoring_only": model.is_selected,
        "unfinished": log.unfinished is not None,
        "negative_rate": log.negative_rate,
        "settings": vars(spec.settings) | chosen,
        "chosen": [name for name in chosen if getattr(spec.settings, name) == AUTO],
        **spec.featurizer.description(),
        "changes": [asdict(change) for change in log.changes],
        "passed_over": log.passed_over,
        "files": [{"name": entry["name"], "bytes": entry["size"]} for entry in log.files],
    }
