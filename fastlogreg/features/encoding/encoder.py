"""From a chunk to a batch: the columns that need more than reading, then the kernel, then lists."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fastlogreg import limits
from fastlogreg.errors import quoted
from fastlogreg.features.batches.batch import Batch
from fastlogreg.features.cells.cell_reader import CellReader, Cells
from fastlogreg.features.encoding import lists
from fastlogreg.features.encoding.conversions import PREPARERS, check_type, with_common_types
from fastlogreg.features.encoding.spec import FeatureSpec
from fastlogreg.features.tokens import vectors
from fastlogreg.features.tokens.members import COUNT, Members, reject
from fastlogreg.features.tokens.sources import TokenSource
from fastlogreg.features.tokens.tokenizer import TOO_MANY, VIEW
from fastlogreg.io.chunk import Chunk

FEW_KEYS = 1 << 17  # so few cost less to keep than to make again


class Detail(NamedTuple):
    """Some rows of a chunk, with what is needed to count and name the values behind their slots."""

    rows: np.ndarray
    cells: Cells
    batch: Batch
    # Only with lists: their members; and for each entry its key, and its place in its feature.
    members: Members | None = None
    keys: np.ndarray | None = None
    ranks: np.ndarray | None = None


class EncodedChunk:
    """A chunk with its batch of features, and the means to look at some rows in detail.

    `places` are where the chunk has the spec's `names`: by default, first.
    """

    def __init__(
        self, feature_spec: FeatureSpec, chunk: Chunk, places: Sequence[int] | None = None
    ) -> None:
        self.feature_spec = feature_spec
        chunk = chunk.rearranged(
            dict(zip(feature_spec.kept, places or range(len(feature_spec.kept)), strict=True))
        )
        if spelled := [i for i in feature_spec.kept if feature_spec.columns[i].spelling]:
            chunk = with_common_types(chunk, spelled)
        for index in feature_spec.kept:
            check_type(chunk, index, feature_spec.columns[index].name, index in feature_spec.lists)
        self.chunk = chunk
        self.reader = CellReader.of(chunk, feature_spec.modes, feature_spec.seeds)
        for index in feature_spec.kept:
            if prepare := PREPARERS.get((column := feature_spec.columns[index]).role):
                prepare(chunk, self.reader, column, index)
        self.vectors = {
            index: vectors.standardized(chunk, feature_spec.columns[index], index)
            for index in feature_spec.lists
            if feature_spec.columns[index].role == "vector"
        }
        self.sources = self._sources()
        members = feature_spec.row_entries - len(feature_spec.fixed)
        self.has_keys = chunk.rows * (len(feature_spec.key_rows) + members) <= FEW_KEYS
        whole = self._detail(None, self.has_keys)
        self.batch, self.whole = whole.batch, whole if self.has_keys else None

    def drop_cells(self) -> None:
        """Free all but the batch."""
        del self.chunk, self.reader, self.vectors, self.sources, self.whole

    def detail(self, rows: np.ndarray) -> Detail:
        """The detail of the rows at some rising positions."""
        return self.whole if self.whole and len(rows) == self.chunk.rows else self._detail(rows)

    def _sources(self) -> list[TokenSource]:
        plan, seeds = self.feature_spec.member_plan, self.feature_spec.seeds
        columns = list(zip((index for index, _ in plan.sources), plan.syntaxes, strict=True))
        read = TokenSource.of_chunk(self.chunk, (c for c in columns if c[0] not in self.vectors))
        return [
            vectors.as_weighted(self.vectors[i], int(seeds[i])) if i in self.vectors else next(read)
            for i, _ in columns
        ]

    def _detail(self, rows: np.ndarray | None, has_keys: bool = True) -> Detail:
        """Encode some rows. With None it encodes all, and rejects those whose lists are bad."""
        spec, plan = self.feature_spec, self.feature_spec.member_plan
        cells = self.reader.read(rows, spec.plan, has_keys or plan.needs_cells)
        if spec.dropped:  # which a vector may be
            cells.dense[:, len(spec.plan.terms) :] = 0
        for index, inputs in self.vectors.items():
            terms = cells.dense[:, spec.first_terms[index] :][:, : inputs.shape[1]]
            terms[:] = inputs if rows is None else inputs[rows]
        batch = Batch.of_width(cells.slots, len(spec.fixed), cells.dense)
        detail = Detail(np.arange(cells.rows) if rows is None else rows, cells, batch)
        if not self.sources:
            return detail
        members = Members.read(self.sources, detail.rows, plan.per_row, has_keys)
        starts, over = np.empty(cells.rows + 1, np.int64), np.empty(cells.rows, np.int64)
        is_over = lists.count_kernel(plan.steps, members.cells, len(spec.fixed), starts, over)
        if rows is None and (is_over or len(members.bad_rows)):
            bad = np.flatnonzero(over | members.faults[:, VIEW])
            reject(self.chunk, bad, _problem(spec, members, bad[0], over[bad[0]]))
        return self._with_lists(detail._replace(members=members), starts, has_keys)

    def _with_lists(self, detail: Detail, starts: np.ndarray, has_keys: bool) -> Detail:
        spec, cells, members = self.feature_spec, detail.cells, detail.members
        assert members is not None
        has_values = bool(spec.member_plan.has_values.any())
        out = lists.Entries.empty(starts, has_values, has_keys)
        lists.write_kernel(lists.RowParts.of(spec, cells, *members[:3]), out)
        slots, origins, values, keys, ranks = (part[: starts[-1]] for part in out[1:])
        batch = Batch(starts, slots, cells.dense, None, values if has_values else None, origins)
        return detail._replace(batch=batch, keys=keys, ranks=ranks)


def _problem(spec: FeatureSpec, members: Members, row: int, features: int) -> str:
    """The message for a row whose lists are bad. `features` is their count, if over the limit."""
    source, count = members.faults[row, VIEW] - 1, members.faults[row, TOO_MANY]
    if source < 0:
        source = members.cells[row, :, COUNT].argmax()
        count = members.cells[row, source, COUNT]
    name = quoted(spec.columns[list(spec.member_plan.sources)[source][0]].name)
    if not count:
        return f"{members.bad_token(row)} in {name} has no finite number for a value; fix the row"
    return (
        f"the {count:,} members of {name} make {max(features, count + len(spec.fixed)):,} "
        f"features, but the limit is {limits.MAX_FEATURES:,} a row; shorten the list"
    )
