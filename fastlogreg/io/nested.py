"""Flattening nested values into columns such as `user.country`, for Arrow types and for dicts.

A field inside a list of structs becomes a list. A struct's own name stands for a *group*: it is not
listed among the columns, but it can be asked for, and then comes whole.
"""

from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from pyarrow import types

from fastlogreg.errors import DataError, quoted
from fastlogreg.io import arrays

SEQUENCES = (list, tuple, set, frozenset, np.ndarray)
CLASH_SUFFIX = " (nested)"  # for the field `b` of a struct `a`, beside a column named `a.b`

KeyPath = tuple[Hashable, ...]  # the keys or fields that lead from a row to a value


def path_name(path: KeyPath) -> str:
    """The name of the column at a path."""
    return ".".join(str(key).strip() for key in path)


class FlatColumn(NamedTuple):
    """A column or a group of an Arrow schema, at any depth."""

    name: str
    path: KeyPath
    position: int  # of the top-level field
    type: pa.DataType
    leaves: range  # its primitive fields, numbered through the schema as Parquet does


class FlatSchema:
    """The columns of an Arrow schema, with its structs flattened.

    `columns` are those in `names`, then the `groups` in reverse, as `Reader` positions them.
    """

    def __init__(self, schema: pa.Schema) -> None:
        self.columns: list[FlatColumn] = []
        self.groups: dict[str, list[str]] = {}
        self._paths: dict[str, KeyPath] = {name.strip(): (name,) for name in schema.names}
        self._groups: list[FlatColumn] = []
        leaf = 0
        for position, field in enumerate(schema):
            leaf = self._add((field.name,), position, field.type, leaf, in_list=False)
        self.names = [column.name for column in self.columns]
        self.columns += reversed(self._groups)

    def _add(
        self, path: KeyPath, position: int, kind: pa.DataType, leaf: int, in_list: bool
    ) -> int:
        """Add a field and those inside it. Returns the number of the next leaf."""
        name = path_name(path)
        while len(path) > 1 and self._paths.setdefault(name, path) != path:
            name += CLASH_SUFFIX
        is_list = bool(kind.num_fields) and arrays.is_list(kind)
        inner = kind.value_type if is_list else kind
        leaves = range(leaf, leaf + _count_leaves(kind))
        column = FlatColumn(name, path, position, pa.list_(inner) if in_list else kind, leaves)
        if not (inner.num_fields and types.is_struct(inner)) or name in self.groups:
            self.columns.append(column)
            return leaves.stop
        first, self.groups[name] = len(self.columns), []
        self._groups.append(column)
        for field in inner:
            leaf = self._add((*path, field.name), position, field.type, leaf, in_list or is_list)
        self.groups[name] += [column.name for column in self.columns[first:]]
        return leaf


def _count_leaves(kind: pa.DataType) -> int:
    kind = getattr(kind, "storage_type", kind)
    return sum(_count_leaves(kind.field(index).type) for index in range(kind.num_fields)) or 1


def field_at(array: pa.Array, path: KeyPath) -> pa.Array:
    """The values that some fields lead to. They are null where a struct around them is."""
    if not path:
        return array
    if types.is_struct(array.type) and not array.null_count:
        return field_at(array.field(path[0]), path[1:])
    import pyarrow.compute as pc

    if types.is_struct(array.type):
        return field_at(pc.struct_field(array, [array.type.get_field_index(path[0])]), path[1:])
    offsets, items = arrays.list_offsets(array), field_at(array.flatten(), path)
    if arrays.is_list(items.type):  # the lists of a row's structs are joined
        offsets, items = arrays.list_offsets(items)[offsets], items.flatten()
    return arrays.from_items(items, offsets, arrays.nulls(array))


def top_level(columns: Iterable[FlatColumn]) -> list[int]:
    """The positions of the top-level fields that hold some columns."""
    return sorted({column.position for column in columns})


def columns_of(batch: pa.RecordBatch, columns: Sequence[FlatColumn]) -> list[pa.Array]:
    """Some columns of a batch that has just their `top_level` fields."""
    fields = dict(zip(top_level(columns), batch.columns, strict=True))
    return [field_at(fields[column.position], column.path[1:]) for column in columns]


def value_at(value: object, path: KeyPath) -> object:
    """`field_at` for a Python value; None if it has no such keys."""
    for depth, key in enumerate(path):
        if type(value) is dict or isinstance(value, Mapping):
            value = value.get(key)
        elif isinstance(value, SEQUENCES):
            found = (value_at(item, path[depth:]) for item in value if isinstance(item, Mapping))
            return [item for each in found for item in _items(each)] or None
        else:
            return None
    return value


def _items(value: object) -> Iterator[object]:
    return iter(value if isinstance(value, SEQUENCES) else [value])


def flattened(row: Mapping[Hashable, object]) -> dict[Hashable, object]:
    """A dict with a key such as `user.country` added for each value inside its dicts."""
    flat = dict(row)
    for key, value in row.items():
        if isinstance(value, Mapping):
            inner = flattened(value)
        elif isinstance(value, SEQUENCES) and isinstance(first_item(value), Mapping):
            lists: dict[Hashable, list[object]] = {}
            for item in (item for item in value if isinstance(item, Mapping)):
                for inner_key, each in flattened(item).items():
                    lists.setdefault(inner_key, []).extend(_items(each))
            inner = {**lists}
        else:
            continue
        for inner_key, each in inner.items():
            name = path_name((key, inner_key))
            flat[name] = either(name, flat[name], each) if name in flat else each
    return flat


def first_item(items: "Sequence[object] | set[object] | frozenset[object] | np.ndarray") -> object:
    """The first item that is not None, which stands for the type of all."""
    for item in items:
        if item is not None:
            return item
    return None


def is_null(value: object) -> bool:
    """Whether a Python value is None or NaN."""
    return value is None or (isinstance(value, float) and value != value)


def either(name: str, first: object, second: object) -> object:
    """The value of a column that dicts spell in two ways, as `a.b` and as `b` inside `a`."""
    if is_null(first) or is_null(second):
        return second if is_null(first) else first
    one, other = (
        [str(item) for item in _items(each) if item is not None] for each in (first, second)
    )
    if one != other:
        raise DataError(f"two keys give the column {quoted(name)} different values; rename one")
    return first
