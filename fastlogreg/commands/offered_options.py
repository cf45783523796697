"""Which options each command takes."""

from collections.abc import Collection

from fastlogreg.options import FIELDS, RUN_OPTIONS, SETTINGS

TRAINING = [name for name in RUN_OPTIONS if not FIELDS[name].metadata.get("scoring")]
SCORING = [name for name in RUN_OPTIONS if not FIELDS[name].metadata.get("training")]
READING = [name for name in TRAINING if name in SCORING]
OF_LABELS = ["positive", "weight_column", "impressions_column"]  # if not as in training
OFFERED = {
    "train": [*SETTINGS, *TRAINING],
    "predict": SCORING,
    "evaluate": [*OF_LABELS, *SCORING],
    "compare": [*OF_LABELS, *SCORING],
}


def check_names(given: Collection[str], offered: Collection[str]) -> None:
    """Refuse a keyword that is no option here, as Python would."""
    if unknown := [name for name in given if name not in offered]:
        raise TypeError(f"unexpected option {unknown[0]!r}; here they are {', '.join(offered)}")
