"""From a column's cells, in any type that may hold lists, to a view for the tokeniser."""

import itertools
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from pyarrow import types

from fastlogreg.features.cells.column_views import placed
from fastlogreg.features.cells.columns import VALUE, Column
from fastlogreg.features.cells.hashing import U64
from fastlogreg.features.tokens import literals, words
from fastlogreg.features.tokens import token_views as views
from fastlogreg.features.tokens.token_views import AT, SCALE_SHIFT, TokenView
from fastlogreg.io import arrays, from_pandas
from fastlogreg.io.chunk import Chunk, Spans

WORD_BYTES = 8  # the least that the tokeniser loads
TAG_MARK = ord("=")  # between the key and the value of a map that is read as plain members


class Rewriter(NamedTuple):
    """A change to the few cells that the tokeniser cannot read as they are."""

    is_plain: Callable[[bytes], bool]
    rewrite: Callable[[bytes], bytes]

    def apply(self, text: pa.Array) -> pa.Array:
        """The text with those cells changed."""
        data, bounds = arrays.text_buffers(text)
        if self.is_plain(content := data[bounds[0] : bounds[-1]].tobytes()):
            return text
        cells = (content[a:b] for a, b in itertools.pairwise((bounds - bounds[0]).tolist()))
        return arrays.from_bytes([c if self.is_plain(c) else self.rewrite(c) for c in cells])


REWRITERS = {
    views.LETTERS: Rewriter(bytes.isascii, words.spaced_bytes),
    views.LITERAL: Rewriter(literals.is_plain, literals.resolved),
    views.NUMERALS: Rewriter(literals.is_plain, literals.resolved),
}


class TokenSyntax(NamedTuple):
    """How a column's text is read: a view that has no cells yet, and the buffers behind it."""

    view: TokenView
    held: tuple[np.ndarray, ...] = ()
    has_common_types: bool = True  # False in a model of format 1

    @classmethod
    def of(cls, column: Column, seed: int = 0, kind: int = VALUE) -> "TokenSyntax":
        """The syntax of one of the column's kinds of feature."""
        # Format 1 took the whole of a text for one member, unless it had a separator.
        separator = column.format or ("" if column.spelling else "\0")
        cut, gives = views.SEPARATOR if separator else views.LITERAL, views.MEMBERS
        if column.role == "words":
            cut, gives = views.LETTERS, views.WORDS if kind == VALUE else views.WORD_PAIRS
        elif column.role == "vector":
            cut, gives = views.NUMERALS, views.NUMBERS
        elif column.role == "weighted":
            is_namespace = column.spelling and column.spelling.namespace
            cut = views.BLANKS if separator == " " else cut
            gives = views.NAMESPACE if is_namespace else views.WEIGHTED
        keys, scales = _scale_table(column)
        view = TokenView(
            cut,
            gives,
            int(np.array(seed, U64).view(np.int64)),
            separator=ord(separator or "\0"),
            mark=ord(column.mark or "\0"),
            missing_words=int(bool(column.spelling and column.spelling.missing_words)),
            scaled_keys=placed(keys)[0],
            limit=int(min(column.limit, 2**62)),
        )
        return cls(_with_buffers(view, scales=scales), (keys, scales), column.spelling is not None)

    @property
    def rewriter(self) -> Rewriter | None:
        """What some cells need before the tokeniser can read them."""
        return REWRITERS.get(self.view.cut)


def _scale_table(column: Column) -> tuple[np.ndarray, np.ndarray]:
    own = {key: spread for key, spread in column.member_spreads.items() if spread != column.spread}
    size = 1 << (16 * len(own)).bit_length()
    keys, scales = np.full(size, -1, np.int64), np.full(size, 1 / column.spread)
    for key, spread in own.items():
        place = int(key) % size
        while keys[place] >= 0:
            place = (place + 1) % size
        keys[place], scales[place] = int(key) % (1 << 64 - SCALE_SHIFT), 1 / spread
    return keys, scales


def _with_buffers(view: TokenView, **buffers: np.ndarray) -> TokenView:
    fields: dict[str, int] = {}
    for name, array in buffers.items():
        fields[name], fields[f"{name}_size"] = placed(array)
    return view._replace(**fields)


class TokenSource(NamedTuple):
    """A view of some cells, with all that it has taken an address of."""

    view: TokenView
    data: np.ndarray
    held: object

    @classmethod
    def of_chunk(
        cls, chunk: Chunk, columns: Iterable[tuple[int, TokenSyntax]]
    ) -> Iterator["TokenSource"]:
        """The sources of some columns. Scanned text is copied only if it may need rewriting."""
        block = chunk.spans and _buffers_of(chunk.spans)
        for index, syntax in columns:
            if block and isinstance(field := chunk.cells[index], int) and not syntax.rewriter:
                yield cls._of_buffers(syntax, *block, field)
            else:
                yield cls.of_array(syntax, chunk.column(index), chunk.point)

    @classmethod
    def of_spans(cls, syntax: TokenSyntax, spans: Spans, field: int = 0) -> "TokenSource":
        """The source of one field of some text cells."""
        return cls._of_buffers(syntax, *_buffers_of(spans), field)

    @classmethod
    def _of_buffers(
        cls, syntax: TokenSyntax, spans: Spans, buffers: tuple[int, ...], field: int
    ) -> "TokenSource":
        own = syntax.view
        view = TokenView._make((*own[: AT.data], *buffers, field, *spans[2:], *own[AT.lists :]))
        return cls(view, spans.data, (syntax, spans))

    @classmethod
    def of_array(cls, syntax: TokenSyntax, array: pa.Array, point: int) -> "TokenSource":
        """The source of an array of text, of lists, of maps or of structs."""
        array = arrays.decoded(array)
        if not types.is_nested(array.type):
            return cls._of_text(syntax, array, point)
        lengths, keys, values = items_of(array)
        offsets, numbers = np.zeros(len(array) + 1, np.int32), np.empty(0)
        np.cumsum(lengths, out=offsets[1:])
        items = arrays.as_text(
            from_pandas.with_common_type(keys) if syntax.has_common_types else keys
        )
        if values is not None and syntax.view.mark and is_number(values.type):
            numbers = floats(values)
            syntax = syntax._replace(view=syntax.view._replace(mark=0))
        elif values is not None:
            items = _joined(items, arrays.as_text(values), syntax.view.mark or TAG_MARK)
        if syntax.view.cut == views.LETTERS:
            return cls._of_text(syntax, _sentences(items, offsets), point)
        own = cls.of_spans(syntax, Spans.of(arrays.without_nulls(items)))
        view = _with_buffers(own.view._replace(cut=views.ITEMS), lists=offsets, numbers=numbers)
        return cls(view, own.data, (own, offsets, numbers))

    @classmethod
    def _of_text(cls, syntax: TokenSyntax, array: pa.Array, point: int) -> "TokenSource":
        text = arrays.without_nulls(arrays.as_text(array))
        text = syntax.rewriter.apply(text) if syntax.rewriter else text
        return cls.of_spans(syntax, Spans.of(text, point))


def _buffers_of(spans: Spans) -> tuple[Spans, tuple[int, ...]]:
    if len(spans.data) < WORD_BYTES:
        spans = spans._replace(data=np.pad(spans.data, (0, WORD_BYTES)))
    return spans, (*placed(spans.data), *placed(spans.bounds))


def is_number(kind: pa.DataType) -> bool:
    """Whether this is a type of integer, float, decimal or boolean."""
    tests = types.is_integer, types.is_floating, types.is_decimal, types.is_boolean
    return any(test(kind) for test in tests)


def floats(array: pa.Array) -> np.ndarray:
    """Numbers as float64, with NaN for nulls."""
    array = array.cast(pa.float64()) if types.is_decimal(array.type) else array
    with np.errstate(invalid="ignore"):  # a signalling NaN
        numbers = arrays.values(array).astype(np.float64)
    if array.null_count:
        numbers[arrays.nulls(array)] = np.nan
    return numbers


def item_types(kind: pa.DataType) -> list[pa.DataType]:
    """The types in a list, a map or a struct. A list of structs of two fields counts as a map."""
    if types.is_map(kind):
        return [kind.key_type, kind.item_type]
    if arrays.is_list(kind):
        kind = kind.value_type
        if not types.is_struct(kind) or kind.num_fields != 2:
            return [kind]
    return [field.type for field in kind] if types.is_struct(kind) else [kind]


def items_of(array: pa.Array) -> tuple[np.ndarray, pa.Array, pa.Array | None]:
    """Each row's number of items, and all the items; those of a map as its keys and its values."""
    import pyarrow.compute as pc

    kind = array.type
    if types.is_struct(kind):
        return _items_of_struct(array)
    if types.is_map(kind):
        array = array.cast(pa.list_(pa.struct([kind.key_field, kind.item_field])))
    counts, items = pc.list_value_length(array), array.flatten()
    lengths = np.where(arrays.nulls(counts), 0, arrays.values(counts))
    if types.is_struct(items.type):
        keys, values = items.flatten()
        if not types.is_map(kind) and is_number(keys.type) and not is_number(values.type):
            keys, values = values, keys
        return lengths, keys, arrays.decoded(values)
    return lengths, items, None


def _items_of_struct(array: pa.StructArray) -> tuple[np.ndarray, pa.Array, pa.Array | None]:
    """Its fields that are not null, as the items of a map."""
    fields = [arrays.decoded(field) for field in array.flatten()]
    if not fields:
        return np.zeros(len(array), np.int64), arrays.from_bytes([]), None
    if all(is_number(field.type) or types.is_null(field.type) for field in fields):
        values = pa.concat_arrays([field.cast(pa.float64(), safe=False) for field in fields])
    else:
        values = pa.concat_arrays([arrays.as_text(f).cast(pa.large_binary()) for f in fields])
    is_there = ~arrays.nulls(values).reshape(len(fields), len(array))
    rows, places = np.nonzero(is_there.T)
    names = arrays.from_bytes([field.name.encode() for field in array.type])
    own = arrays.take(values, places * len(array) + rows)
    return is_there.sum(axis=0), arrays.take(names, places), own


def _joined(keys: pa.Array, values: pa.Array, mark: int) -> pa.Array:
    import pyarrow.compute as pc

    between = arrays.from_bytes([b"%c" % mark])
    keys, values, between = (part.cast(pa.large_binary()) for part in (keys, values, between))
    return pc.binary_join_element_wise(keys, values, between[0])


def _sentences(items: pa.Array, offsets: np.ndarray) -> pa.Array:
    """Each row's items as one text, with a space after each."""
    data, bounds = arrays.text_buffers(arrays.without_nulls(items))
    spaced = np.insert(data[: bounds[-1]], bounds[1:], ord(" "))
    return arrays.from_text_buffers(spaced, bounds[offsets] + offsets)
