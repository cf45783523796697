"""One row with lists, words or vectors as a batch, in buffers that are used again and again."""

import functools
from collections.abc import Callable, Mapping, Sequence

import numba
import numpy as np

from fastlogreg import limits
from fastlogreg.features.batches.batch import Batch
from fastlogreg.features.cells.cell_reader import Cells
from fastlogreg.features.cells.columns import Column
from fastlogreg.features.cells.hashing import U64
from fastlogreg.features.cells.one_cell import NULL_TEXTS
from fastlogreg.features.encoding import lists
from fastlogreg.features.encoding.spec import FeatureSpec
from fastlogreg.features.tokens import token_views
from fastlogreg.features.tokens.sources import TokenSource, TokenSyntax
from fastlogreg.features.tokens.tokenizer import VIEW, TokenArrays, TokenScratch, tokenize
from fastlogreg.features.tokens.vectors import VectorScale
from fastlogreg.io.chunk import Spans
from fastlogreg.jit import Value

ROOM = 1 << 16  # bytes of text, and members; a row with more goes to the general encoder
NUMBERS = frozenset([int, float])
NAMES = frozenset([str, int])


class RowBatch:
    """Completes a row whose other cells are read already. It serves one thread at a time."""

    def __init__(self, spec: FeatureSpec, cells: Cells) -> None:
        plan, self.dense = spec.member_plan, cells.dense
        places = {index: place for place, index in enumerate(spec.lists)}
        self.vectors = [
            (places[index], VectorScale(column), cells.dense[0, spec.first_terms[index] :])
            for index in spec.lists
            if (column := spec.columns[index]).role == "vector"
        ]
        syntaxes = {i: plan.syntaxes[source] for (i, _), source in plan.sources.items()}
        self.writers = [
            (places[index], functools.partial(_cell_bytes, spec.columns[index], syntax))
            for index, syntax in syntaxes.items()
        ]
        self.text, self.bounds = bytearray(ROOM), np.zeros(len(syntaxes) + 1, np.int32)
        self.starts, width = np.array([0, len(spec.fixed)]), len(spec.fixed)
        self.batch = Batch.of_width(cells.slots, width, cells.dense)
        if not syntaxes:
            return
        spans = Spans(np.frombuffer(self.text, np.uint8), self.bounds)
        self.sources = [
            TokenSource.of_spans(syntax, spans, list(syntaxes).index(index))
            for (index, _), syntax in zip(plan.sources, plan.syntaxes, strict=True)
        ]
        self.found = found = TokenArrays(
            np.empty((1, len(self.sources), 2), np.int32),
            np.empty(ROOM, U64),
            np.empty(ROOM),
            np.empty((0, 2), np.int32),
            np.zeros((1, 4), np.int32),
        )
        views, most = np.array([each.view for each in self.sources]), limits.MAX_FEATURES
        has_values = bool(plan.has_values.any())
        out = lists.Entries.empty(np.array([most]), has_values, False)._replace(starts=self.starts)
        over, parts = np.empty(1, np.int64), lists.RowParts.of(spec, cells, *found[:3])
        self.tokenize = _bound(tokenize, views, np.arange(1), most, found, TokenScratch.of(most))
        self.count = _bound(lists.count_kernel, plan.steps, found.cells, width, self.starts, over)
        self.write = _bound(lists.write_kernel, parts, out)
        self.entries, self.has_values = (out.slots, out.values, out.origins), has_values

    def complete(self, values: Sequence[object]) -> Batch | None:
        """The batch, from the values of the spec's `lists`; None to use the general encoder."""
        for place, scale, terms in self.vectors:
            if (numbers := _numbers(values[place], scale.length)) is None:
                return None
            terms[: scale.length] = scale.inputs(numbers)
        if not self.writers:
            return self.batch
        end = 0
        for field, (place, write) in enumerate(self.writers, 1):
            if (cell := write(values[place])) is None or end + len(cell) > ROOM:
                return None
            self.text[end : end + len(cell)] = cell
            self.bounds[field] = end = end + len(cell)
        self.found.faults[0, VIEW] = 0
        if self.tokenize() < 0 or self.found.faults[0, VIEW] or self.count():
            return None
        self.write()
        end = self.starts[1]
        slots, inputs, origins = (part[:end] for part in self.entries)
        return Batch(
            self.starts, slots, self.dense, None, inputs if self.has_values else None, origins
        )


def _bound(kernel: Value, *arguments: object) -> Callable[[], int]:
    """A call that skips Numba's look at the arguments' types, which takes longer than its work."""
    return functools.partial(kernel.compile(tuple(map(numba.typeof, arguments))), *arguments)


def _numbers(value: object, length: int) -> np.ndarray | None:
    if value is None:
        return np.full(length, np.nan)
    is_list = isinstance(value, list | tuple) and NUMBERS.issuperset(map(type, value))
    if is_list or (isinstance(value, np.ndarray) and value.dtype.kind in "fi"):
        numbers = np.array(value, np.float64)
        return numbers if numbers.shape == (length,) and not np.isinf(numbers).any() else None
    return None


def _cell_bytes(column: Column, syntax: TokenSyntax, value: object) -> bytes | None:
    """A cell as the tokeniser takes its text, if that tells all that its type would."""
    if column.role == "vector":  # which is crossed, or interacts
        return None
    if (text := "" if value is None else value if type(value) is str else None) is None:
        text = _written(column, syntax, value)
    if text is None:
        return None
    cell, rewriter = text.encode(), syntax.rewriter
    return rewriter.rewrite(cell) if rewriter and not rewriter.is_plain(cell) else cell


def _written(column: Column, syntax: TokenSyntax, value: object) -> str | None:
    """A list or a dict in the column's own syntax, unless that would change its items."""
    is_literal = syntax.view.cut == token_views.LITERAL
    quote = '"' * is_literal
    if column.role == "list" and isinstance(value, list | tuple | set):
        names, items = value, [f"{quote}{item}{quote}" for item in value]
    elif column.role == "weighted" and isinstance(value, Mapping):
        if not NUMBERS.issuperset(map(type, value.values())):
            return None
        names = list(value)
        items = [f"{quote}{name}{quote}{column.mark}{each!r}" for name, each in value.items()]
    else:
        return None
    separator = "," if is_literal else chr(syntax.view.separator)
    text = separator.join(items)
    if not NAMES.issuperset(map(type, names)) or not text.replace(separator, "").isprintable():
        return None
    if is_literal:
        is_plain = text.count(quote) == 2 * len(items) and "\\" not in text and "np." not in text
        return f"[{text}]" if is_plain else None
    is_plain = text.count(separator) == max(len(items) - 1, 0) and text.strip() not in NULL_TEXTS
    return text if is_plain else None
