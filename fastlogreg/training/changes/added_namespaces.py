"""Moving what `(other)` has learned of a namespace or field to the column that it is now given."""

from collections.abc import Sequence

import numpy as np

from fastlogreg.features.batches.batch import Batch
from fastlogreg.features.cells.columns import VALUE
from fastlogreg.features.table_featurizer import TableFeaturizer
from fastlogreg.io.sparse.layout import DEFAULT, OTHER
from fastlogreg.models.outputs import as_column
from fastlogreg.options import RunOptions
from fastlogreg.runtime.reporter import Reporter
from fastlogreg.state.fitted import FittedModel
from fastlogreg.state.train_state import TrainState


def move_weights(model: FittedModel, state: TrainState, sample: Batch) -> None:
    """Give a model's changed state the weights of those features that it knows by name."""
    old, new = model.spec.featurizer.as_table(), state.spec.featurizer.as_table()
    before, learner = old.feature_spec, state.learner
    added = [name for name in new.feature_spec.names if name not in before.index]
    if not (added and OTHER in before.index and model.counts and state.sketch):
        return
    places = np.flatnonzero(np.isin(model.slots, before.slots(model.counts.names.owners)))
    names = zip(places, model.stats.names(places.tolist()), strict=True)
    texts = {place: value for place, (title, value) in names if title == OTHER and value}
    other = before.columns[before.index[OTHER]]
    for column in added:
        prefix = "" if column == DEFAULT else column.removeprefix("|")
        prefix += "^" if other.spelling and other.spelling.namespace else ":"
        own = {place: text for place, text in texts.items() if text.startswith(prefix)}
        if not own:
            continue
        sources, inputs = _encoded(old, OTHER, list(own.values()))
        targets, new_inputs = _encoded(new, column, [text[len(prefix) :] for text in own.values()])
        # A name that was cut short finds another slot, and a slot that is in use is not taken.
        moves = (sources == model.slots[list(own)]) & ~np.isin(targets, learner.used_slots())
        sources, targets, factors = sources[moves], targets[moves], (inputs / new_inputs)[moves]
        weights, kept = learner.slot_weights(sources), learner.storage.slots_at(sources)
        learner.storage.put_slots(sources, np.zeros_like(kept))
        state.sketch.records[sources] = 0
        learner.storage.put_slots(targets[factors == 1], kept[factors == 1])
        factors = factors * _unclipped_shares(sample, targets, factors, other.limit)
        learner.set_slot_weights(targets, weights * as_column(factors, weights))


def _unclipped_shares(
    sample: Batch, slots: np.ndarray, factors: np.ndarray, limit: float
) -> np.ndarray:
    """How much of each slot's inputs is left when they are scaled by its factor and clipped.

    `(other)` was sampled without them, so it may have cut their values short.
    """
    order, is_own = np.argsort(slots), np.isin(sample.slots, slots)
    places = order[np.searchsorted(slots, sample.slots[is_own], sorter=order)]
    sizes = abs(sample.values[is_own] * factors[places])
    whole, left = (np.bincount(places, each, len(slots)) for each in (sizes, sizes.clip(0, limit)))
    return np.divide(left, whole, out=np.ones(len(slots)), where=whole > 0)


def _encoded(
    featurizer: TableFeaturizer, column: str, members: Sequence[str]
) -> tuple[np.ndarray, np.ndarray]:
    """The slot of each of a column's members, and its input where its value is 1."""
    spec, wanted = featurizer.feature_spec, featurizer.scoring_columns
    feature, slots, inputs = spec.features.index(((spec.index[column], VALUE),)), [], []
    rows = [{column: f"{member}:1"} for member in members]
    with featurizer.open(rows, RunOptions(), Reporter()) as table:
        for task in table.chunk_tasks(wanted):
            batch = featurizer.encode(task(), range(len(wanted))).batch
            # Each row's first entry of that feature; they come in the order of their features.
            firsts = batch.starts[:-1] + np.add.reduceat(batch.origins < feature, batch.starts[:-1])
            slots.append(batch.slots[firsts])
            inputs.append(batch.values[firsts])
    return np.concatenate(slots), np.concatenate(inputs)
