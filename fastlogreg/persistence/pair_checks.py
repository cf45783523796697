"""What must hold of an interaction read from a file, since kernels trust every size and number."""

import numpy as np

from fastlogreg import limits
from fastlogreg.features.batches.batch import Batch
from fastlogreg.features.encoding.fields import MatrixFields
from fastlogreg.models.pair_weights import PairTerm, PairWeights
from fastlogreg.optim.pair_kernel import BLOCK_ROWS
from fastlogreg.optim.pair_learner import PairSnapshot
from fastlogreg.persistence.json_objects import require


def check_pairs(pairs: PairWeights) -> None:
    """Raise a `ValueError` that names the first part which is not as training leaves it."""
    term, slots = pairs.term, pairs.codes.slots
    _check_term(term)
    require(_is_table(pairs.vectors, (len(slots) + 1, *term.vector_shape)), "vectors")
    require(not pairs.vectors[0].any(), "vectors")
    shape = term.kind.first_field_weights(term.n_fields).shape
    require(_is_table(pairs.field_weights, shape), "field weights")
    require(slots.shape == pairs.codes.values.shape and _are_slots(slots, term), "vectors' slots")
    require(np.array_equal(np.sort(pairs.numbers), np.arange(len(slots)) + 1), "vectors' codes")
    require(pairs.owners.max(initial=0) < term.n_fields, "vectors' codes")


def check_pair_state(state: PairSnapshot, pairs: PairWeights) -> None:
    """The same for what resuming needs."""
    config, (_, slots, codes) = state.config, state.codes
    numbers = config.rate, config.grad_scale, config.mean_weight
    require(np.isfinite([*numbers, config.l2]).all() and min(numbers) > 0, "vectors' state")
    require(state.n_vectors <= config.max_vectors, "vectors' state")
    require(_is_table(state.squares, pairs.vectors.shape), "vectors' state")
    require(_is_table(state.field_state, (2, *pairs.field_weights.shape)), "vectors' state")
    require(slots.shape == codes.shape and _are_slots(slots, config.term), "vectors' state")
    require(np.count_nonzero(codes > 0) == state.n_vectors, "vectors' state")
    if state.pending:
        _check_pending(state.pending, pairs)


def _check_term(term: PairTerm) -> None:
    fields = term.fields
    require(1 <= term.kind.factors <= limits.MAX_FACTORS and np.isfinite(term.scale), "interaction")
    require(term.n_fields <= limits.MAX_FIELDS and 0 <= fields.per_row < np.inf, "interaction")
    if isinstance(fields, MatrixFields):
        require(not term.kind.needs_named_fields, "interaction")
        for part in fields.center, fields.scale:
            require(part is None or part.shape == (fields.n_slots,), "interaction")
            require(part is None or np.isfinite(part).all(), "interaction")


def _check_pending(rows: Batch, pairs: PairWeights) -> None:
    lengths, numbers, fields = np.diff(rows.starts), rows.slots, pairs.term.fields
    by_row = lengths, rows.labels, rows.weights
    require(all(part.shape == (len(rows),) for part in by_row), "pending rows")
    require(len(rows) < 2 * BLOCK_ROWS and rows.starts[0] == 0 <= lengths.min(), "pending rows")
    by_entry = rows.parts(("slots", "values", "origins")).values()
    require(all(part.shape == (rows.starts[-1],) for part in by_entry), "pending rows")
    require(((numbers >= 0) & (numbers < len(pairs.vectors))).all(), "pending rows")
    if (bounds := fields.bounds(rows)) is not None:
        require(((bounds >= 0) & (bounds <= lengths[:, None, None])).all(), "pending rows")


def _is_table(array: np.ndarray, shape: tuple[int, ...]) -> bool:
    return array.shape == shape and array.dtype == np.float32 and bool(np.isfinite(array).all())


def _are_slots(slots: np.ndarray, term: PairTerm) -> bool:
    return slots.ndim == 1 and bool(((slots >= 0) & (slots < term.fields.n_slots)).all())
