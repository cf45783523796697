"""Targets: the columns that are read beside a table's features, such as the label."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fastlogreg.errors import OptionError, quoted
from fastlogreg.features.batches.batch import Batch
from fastlogreg.features.batches.data import Data
from fastlogreg.features.cells import modes
from fastlogreg.features.cells.cell_reader import CellReader, Cells, cells_of_column
from fastlogreg.features.cells.columns import Column
from fastlogreg.features.cells.hashing import SEED
from fastlogreg.features.cells.spelling import Spelling
from fastlogreg.features.encoding.conversions import check_type
from fastlogreg.features.labels.base import Labels, NumericLabels
from fastlogreg.features.labels.label_columns import AmountColumn, ClassColumn
from fastlogreg.features.roles import scales
from fastlogreg.io.chunk import Chunk
from fastlogreg.io.headers import fold
from fastlogreg.io.sparse.layout import BASE, IMPORTANCE, LABEL
from fastlogreg.io.table import Table
from fastlogreg.options import Settings, spelled

EMPTY_ROW = "empty row"
BAD_ROW_FIX = "fix the row, or use --on-bad-rows skip"
NO_LABEL = "name the label column with --label (y), or pass the labels as y"
ONLY_SCORED = "lines without one can only be scored"
# What training saw of the amounts; None in a model of format 1, which has no spellings.
KnownAmounts = Sequence[Column] | None


class Targets(NamedTuple):
    """The names of the columns that are read beside the features."""

    label: str | None
    weight: str | None
    impressions: str | None
    offset: str | None

    @classmethod
    def of(cls, data: Data, settings: Settings, usual_label: str | None) -> "Targets":
        """The columns that the data and the settings name, with the model's label by default."""
        label = usual_label if data.y is None else data.label_column
        return cls(
            label, settings.weight_column, settings.impressions_column, settings.offset_column
        )

    def completed(self, table: Table, data: Data) -> "Targets":
        """With the label, weight and offset of a sparse format. Raises if there is no label."""
        targets = self
        if data.y is None and self.label is None:
            if not table.sparse_layout:
                raise OptionError(NO_LABEL)
            targets = targets._replace(label=LABEL)
        for target, own in ("weight", IMPORTANCE), ("offset", BASE):
            if own in table.optional:
                if fold(getattr(self, target) or own) != own:
                    option = spelled(f"{target}_column")
                    raise OptionError(f"each row's {own} is its {target}; leave out {option}")
                targets = targets._replace(**{target: own})
        return targets

    @property
    def names(self) -> list[str]:
        """The names that are set, in order."""
        return [name for name in self if name is not None]

    def place(self, target: str) -> int:
        """Where a target, such as `weight`, is among `names`."""
        return sum(name is not None for name in self[: self._fields.index(target)])

    def amounts(self, labels: Labels) -> dict[int, Column]:
        """The targets that are not classes, by place. Counts have the role `whole`."""
        roles = {"weight": "real", "impressions": "whole", "offset": "real"}
        if self.impressions or isinstance(labels, NumericLabels):
            roles["label"] = "whole" if self.impressions else "real"
        return {
            self.place(target): Column(name, roles[target], spelling=Spelling())
            for target, name in self._asdict().items()
            if name is not None and target in roles
        }


def _amount_mode(known: KnownAmounts, name: str, role: str = "real") -> int:
    """How to read a column of amounts: as in training, or else in the default spelling."""
    if known is None:
        return modes.NUMBER
    stored = (column for column in known if fold(column.name) == fold(name))
    return next(stored, Column(name, role, spelling=Spelling())).mode or modes.NUMBER


def _span_sizes(chunk: Chunk, index: int) -> np.ndarray | None:
    """The bytes in each cell of a column; None unless it is still part of a block of text."""
    field = chunk.cells[index]
    return chunk.spans.sizes(field, chunk.rows) if isinstance(field, int) and chunk.spans else None


def _is_blank(chunk: Chunk, index: int) -> bool:
    sizes = _span_sizes(chunk, index)
    return sizes is not None and not sizes.any()


def _read_or_default(
    column: AmountColumn, chunk: Chunk, cells: Cells, index: int, used: np.ndarray, default: float
) -> np.ndarray | None:
    """A column's amounts, with a default for its blanks; None if it has only those."""
    sizes = _span_sizes(chunk, index)  # by which `nan` is an error, and not a blank
    is_given = ~cells.is_missing(index) if sizes is None else sizes > 0
    if not is_given.any():
        return None
    return np.where(is_given, column.read(chunk, cells, index, used & is_given), default)


class TargetCells(NamedTuple):
    """The target columns of a chunk: as a chunk of their own, and as read."""

    chunk: Chunk
    cells: Cells
    absent: set[int]  # the places of those that no row has, which are not read


class TargetReader:
    """Gives the batches of one table their labels, weights and offsets, from columns or arrays."""

    def __init__(
        self,
        table: Table,
        wanted: Sequence[str],
        first_target: int,
        targets: Targets,
        data: Data,
        labels: Labels,
        known: KnownAmounts,
    ) -> None:
        """Chunks have the `wanted` columns, and from `first_target` on those of `targets`."""
        self.targets, self.data, self.first_target = targets, data, first_target
        self.stored = [at for at, name in enumerate(wanted) if not table.is_constant(name)]
        self.optional, self.has_own_label = table.optional, bool(table.sparse_layout)
        sizes = {fold(column.name): column.largest for column in known or ()}
        is_regression = isinstance(labels, NumericLabels)
        self.label_size = sizes.get(fold(targets.label or ""), 0.0) if is_regression else 0.0
        labels = NumericLabels() if targets.impressions else labels  # it then counts clicks
        self.y = labels.of_array(data.y) if isinstance(data.y, np.ndarray) else None
        self.label_column = labels.column_reader(targets.label or "")
        self.modes = dict.fromkeys(range(len(targets.names)), modes.NUMBER)
        for place, column in targets.amounts(labels).items():
            self.modes[place] = _amount_mode(known, column.name, column.role)
        self.optional_amounts = [
            targets.place(each)
            for each in ("weight", "offset")
            if getattr(targets, each) in self.optional
        ]
        self.position = 0  # of the next chunk's first row

    def read(self, source: Chunk) -> TargetCells:
        """Read a chunk's target columns. Safe on any thread."""
        count = len(self.modes)
        chunk = source.rearranged({index: self.first_target + index for index in range(count)})
        for index, name in enumerate(self.targets.names):
            check_type(chunk, index, name, is_list=False)
        # A sparse format's weights and offsets are nearly always left out.
        absent = {at for at in self.optional_amounts if _is_blank(chunk, at)}
        read = {at: mode for at, mode in self.modes.items() if at not in absent}
        cells = CellReader.of(chunk, read, SEED.repeat(count)).read()
        if self.y is None:
            self.label_column.prepare(chunk, cells)
        return TargetCells(chunk, cells, absent)

    def fill(self, batch: Batch, source: Chunk, read: TargetCells) -> np.ndarray:
        """Give a batch its targets, and return a mask of the rows to use. Chunks come in order."""
        (chunk, cells, _), targets = read, self.targets
        rows = slice(self.position, self.position + chunk.rows)
        self.position += chunk.rows
        self.data.check_length(self.position, is_final=False)
        used = np.ones(chunk.rows, bool)
        used[chunk.rejected] = False

        labels = self._labels(source, read, used) if self.y is None else self.y[rows]
        weights = None if self.data.sample_weight is None else self.data.sample_weight[rows]
        if (own := self._amounts("weight", read, used, least=0, default=1)) is not None:
            weights = own if weights is None else own * weights
        if targets.impressions:
            index = targets.place("impressions")
            column = AmountColumn(targets.impressions, "count of impressions", 0)
            shown = column.read(chunk, cells, index, used)
            wrong = np.flatnonzero(((labels < 0) | (labels > shown)) & used)
            chunk.reject(wrong, index, "impressions cannot have the clicks that this row gives")
            labels = np.divide(labels, shown, out=np.zeros(chunk.rows), where=shown > 0)
            weights = shown if weights is None else shown * weights

        batch.labels, batch.weights = labels, weights
        batch.offsets = self._amounts("offset", read, used, least=-np.inf, default=0)
        used[chunk.rejected] = False
        return used

    def _labels(self, source: Chunk, read: TargetCells, used: np.ndarray) -> np.ndarray:
        chunk, cells, _ = read
        self._drop_unlabeled(source, chunk, cells.is_missing(0), used)
        labels = self.label_column.read(chunk, cells, 0, used)
        if self.label_size and len(far := scales.outliers(labels, self.label_size)):
            problem = f"is too far from the other values of {quoted(self.targets.label)}"
            chunk.reject(far, 0, f"{problem}; {BAD_ROW_FIX}")
        return labels

    def _amounts(
        self, target: str, read: TargetCells, used: np.ndarray, least: float, default: float
    ) -> np.ndarray | None:
        if (name := getattr(self.targets, target)) is None:
            return None
        column, index = AmountColumn(name, target, least), self.targets.place(target)
        chunk, cells, absent = read
        if index in absent:
            return None
        if name in self.optional:
            return _read_or_default(column, chunk, cells, index, used, default)
        return column.read(chunk, cells, index, used)

    def _drop_unlabeled(
        self, source: Chunk, chunk: Chunk, unlabeled: np.ndarray, used: np.ndarray
    ) -> None:
        """Skip the rows that are wholly empty, and reject the others that have no label."""
        if not unlabeled.any():
            return
        rows = np.flatnonzero(unlabeled & used)
        used[rows] = False
        filled = np.zeros(len(rows), bool)
        for index in self.stored:
            filled |= ~source.is_empty(index, rows)
        fix = BAD_ROW_FIX
        if len(rows) == chunk.rows > 1:
            fix = ONLY_SCORED if self.has_own_label else "check --label"
        if isinstance(self.label_column, ClassColumn) and any(chunk.texts(0, rows[filled][:1])):
            fix = f"if it is a class, give it another name; if not, {fix}"
        name = quoted(self.targets.label)
        chunk.reject(rows[filled], 0, f"in {name} leaves the label missing; {fix}")
        source.passed_over[EMPTY_ROW] += int(np.count_nonzero(~filled))


def read_offsets(
    chunk: Chunk, index: int, name: str, known: KnownAmounts, is_optional: bool
) -> np.ndarray | None:
    """The offsets of rows to score. A row whose offset is not finite is rejected, and gets 0."""
    own, column = chunk.rearranged({0: index}), AmountColumn(name, "offset")
    check_type(own, 0, name, is_list=False)
    cells = cells_of_column(own, 0, _amount_mode(known, name))
    read = own, cells, 0, np.ones(chunk.rows, bool)
    offsets = _read_or_default(column, *read, 0) if is_optional else column.read(*read)
    return None if offsets is None else np.where(np.isfinite(offsets), offsets, 0.0)
