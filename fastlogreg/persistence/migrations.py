"""Bringing the header of an older model file up to the current format."""

from fastlogreg.persistence.json_objects import Json
from fastlogreg.persistence.schema import FORMAT_VERSION


def _from_format_1(header: Json) -> None:
    if header["loss"] == "squared":
        header["classes"] = None
    header["settings"] |= {"decimal": None, "words": None, "weighted": None, "offset_column": None}
    header["settings"] |= {"multiclass": False, "interactions": None}
    header["settings"] |= dict.fromkeys(["factors", "factor_rate", "factor_l2"], "auto")
    record = header["record"]
    record |= {"margin_variance": None, "term_powers": [], "importance_sums": None}
    record |= {"pair_choices": None, "pair_importance": [], "class_sums": []}
    record["importance"] = {
        # Format 1 has the loss's negative gradient and hessian in a factor on each column.
        title: grad * abs(grad) / (2 * hess) / (record["examined"] or 1)
        for title, (grad, hess) in record["marks"].items()
        if hess > 0
    }
    if progress := record["unfinished"]:
        progress |= {"is_partial": False, "origin": None, "checks_features": False}
        progress["held"] = progress["held"] or []
    if encoding := header["encoding"]:
        encoding["targets"] = []
        for column in encoding["columns"]:
            column["spelling"] = None  # so that its cells are read as they were in training
            column |= {"binned": False, "limit": 10.0, "mark": None, "length": 1.0}
            column |= {"word_pairs": False, "member_spreads": {}, "centers": [], "spreads": []}


MIGRATIONS = {1: _from_format_1}  # each changes a header of that format into one of the next


def migrated(header: Json, version: int) -> Json:
    """A header of any format so far, changed in place into one of the current format."""
    for old in range(version, FORMAT_VERSION):
        MIGRATIONS[old](header)
    return header
