"""The Arrow type of each column of some JSON lines, and whether pyarrow can parse it so."""

from collections.abc import Iterable
from typing import NamedTuple

import pyarrow as pa

from fastlogreg.io import keys
from fastlogreg.io.headers import fold
from fastlogreg.io.keys import BLANK, LIST, NULL, OBJECT, REPEATED, KeyColumns, KeyMatch, KeyTree
from fastlogreg.io.values import NUMBER_MAP, TEXT_MAP

# The kinds of value that each type holds exactly. Any other mix is text, as in a CSV file.
TYPES = {
    keys.TEXT | BLANK: pa.string(),
    keys.BOOLEAN: pa.bool_(),
    keys.INTEGER | keys.LONG: pa.int64(),
    keys.INTEGER | keys.FLOAT: pa.float64(),
}


class JsonColumn(NamedTuple):
    """A wanted column. It is *regular* if it has one path, and one type at each key of it."""

    name: str
    type: pa.DataType
    matches: list[KeyMatch]  # none if it is absent
    is_regular: bool


def json_column(columns: KeyColumns, name: str) -> JsonColumn:
    """The column of that name among some keys."""
    matches, tree = columns.matches(name), KeyTree()
    for match in matches:
        tree.merge(match.trees[-1])
    above = [each for match in matches for each in match.trees[:-1]]
    in_list = any(each.item_kinds & OBJECT for each in above)
    is_regular = len(matches) == 1 and _is_plain(tree) and all(map(_holds_only_objects, above))
    if not in_list and not (tree.kinds | tree.item_kinds) & ~NULL:
        return JsonColumn(name, pa.string(), [], is_regular=False)
    if columns.leaves_objects_out(name, tree):
        lists = LIST if tree.item_kinds & ~(OBJECT | NULL) else 0
        tree = KeyTree(tree.kinds & ~(OBJECT | LIST) | lists, tree.item_kinds & ~OBJECT)
    kind = _type_of(tree, fold(name) in columns.asked or tree.is_map)
    if in_list and not pa.types.is_list(kind):  # or else the lists of a row's objects are joined
        kind = pa.list_(kind)
    return JsonColumn(name, kind, matches, is_regular)


def schema_of(columns: Iterable[JsonColumn]) -> pa.Schema:
    """What pyarrow must parse for some regular columns."""

    def fields(matches: list[KeyMatch], depth: int) -> Iterable[pa.Field]:
        by_key: dict[object, list[KeyMatch]] = {}
        for match in matches:
            by_key.setdefault(match.path[depth], []).append(match)
        for key, own in by_key.items():
            tree = own[0].trees[depth]
            if len(own[0].path) == depth + 1:
                yield pa.field(key, _type_of(tree, as_map=False))
            else:
                struct = pa.struct(fields(own, depth + 1))
                yield pa.field(key, pa.list_(struct) if tree.kinds & LIST else struct)

    return pa.schema(fields([column.matches[0] for column in columns], 0))


def _scalar_type(kinds: int) -> pa.DataType | None:
    return next((kind for held, kind in TYPES.items() if not kinds & ~(held | NULL)), None)


def _is_plain(tree: KeyTree) -> bool:
    """Whether a key has values of one type, or only lists of them."""
    is_lists = tree.kinds & ~NULL == LIST
    return _scalar_type(tree.item_kinds if is_lists else tree.kinds) is not None


def _holds_only_objects(tree: KeyTree) -> bool:
    return (tree.kinds & ~NULL, tree.item_kinds & ~NULL) in ((OBJECT, 0), (LIST, OBJECT))


def _type_of(tree: KeyTree, as_map: bool) -> pa.DataType:
    """A blank or an empty list beside objects stands for no object, as PHP writes one."""
    kinds, items = tree.kinds & ~(NULL | REPEATED), tree.item_kinds & ~NULL
    if kinds & OBJECT and not kinds & keys.SCALARS and not items:
        if as_map or not tree.children:
            return NUMBER_MAP if tree.has_number_values else TEXT_MAP
        return _struct_of(tree)
    if kinds & ~BLANK != LIST:
        return _scalar_type(kinds) or pa.string()
    if items == OBJECT and tree.children:
        return pa.list_(_struct_of(tree))
    return pa.list_(_scalar_type(items) or pa.string())


def _struct_of(tree: KeyTree) -> pa.DataType:
    return pa.struct((key, _type_of(each, each.is_map)) for key, each in tree.children.items())
