"""The keys and array names of the model file that hold its training log."""

from fastlogreg.persistence.json_objects import Arrays, Json, JsonObject, same
from fastlogreg.state.change import Change
from fastlogreg.state.importance_sums import ImportanceSums
from fastlogreg.state.log import Choices, PairChoices, Progress, RunOrigin, TrainingLog
from fastlogreg.state.margin_gap import MarginGap

CHOICES = JsonObject(
    Choices,
    same("learning_rate", "l1", "l2", "epochs", "shuffle", "class_weights", "next_rate")
    | {"reorders": "reshuffles"},
)
ORIGIN = JsonObject(RunOrigin, same("job_id", "model_path", "model_fingerprint"))
PROGRESS = JsonObject(
    Progress,
    same("files", "is_partial", "epoch", "rows", "readings", "origin", "checks_features")
    | {"start": "rows_before", "limit": "loss_limit", "best": "best_epoch"}
    | {"improved": "improved_epoch", "held": "constant_slots", "in_stretches": "has_blocks"},
    nested={"origin": ORIGIN},
)
IMPORTANCE_SUMS = JsonObject(
    ImportanceSums,
    same("weight", "saved_loss", "margin_squares", "margin_products", "gradient_squares"),
)
PAIR_CHOICES = JsonObject(
    PairChoices, same("interactions", "factors", "factor_rate", "factor_l2", "epochs")
)
CHANGE = JsonObject(Change, same("time", "rows", "action", "name", "old", "new"))
MARGIN_GAP = JsonObject(MarginGap, same("rows", "gaps"))
RECORD = JsonObject(
    TrainingLog,
    same(
        "rows", "runs", "choices", "history", "validation_history", "passed_over", "margin_variance"
    )
    | same("pair_choices", "pair_importance", "class_sums")
    | same("negative_rate", "weight_sum", "label_sum", "loss_sum", "curve", "files", "levels")
    | same("term_powers", "importance", "unfinished"),
    nested={"choices": CHOICES, "pair_choices": PAIR_CHOICES, "unfinished": PROGRESS},
)


def dump_log(log: TrainingLog, header: Json, arrays: Arrays) -> None:
    """Add a log to a file's header and arrays."""
    sums, gap = log.importance_sums, log.margin_gap
    header["record"] = RECORD.dump(log) | {
        "importance_sums": sums and IMPORTANCE_SUMS.dump(sums),
        "margin_gap": gap and MARGIN_GAP.dump(gap),
    }
    if sums:
        arrays["importance_products"] = sums.products
    if log.changes:
        header["changes"] = list(map(CHANGE.dump, log.changes))


def load_log(header: Json, arrays: Arrays) -> TrainingLog:
    """The inverse of `dump_log`."""
    log = RECORD.load(record := header["record"])
    if sums := record["importance_sums"]:
        log.importance_sums = IMPORTANCE_SUMS.load(sums, products=arrays["importance_products"])
    log.margin_gap = (gap := record.get("margin_gap")) and MARGIN_GAP.load(gap)
    log.changes = list(map(CHANGE.load, header.get("changes", [])))
    return log


def load_progress(header: Json) -> Progress | None:
    """Where a checkpoint's run stands, from its header alone. A finished model has None."""
    return RECORD.load(header["record"]).unfinished
