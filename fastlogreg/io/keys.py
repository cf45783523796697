"""The keys of JSON objects or of dicts, and the columns that they make without a schema."""

import functools
import numbers
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from fastlogreg import limits
from fastlogreg.errors import DataError
from fastlogreg.io.headers import fold
from fastlogreg.io.nested import (
    SEQUENCES,
    KeyPath,
    either,
    first_item,
    is_null,
    path_name,
    value_at,
)

# The kinds of value, as bits. A LONG integer is not exact as a float; a HUGE one may pass 64 bits.
NULL, BLANK, TEXT, BOOLEAN, INTEGER, LONG, HUGE, FLOAT, OBJECT, LIST = (1 << n for n in range(10))
REPEATED = 1 << 10  # no kind: some object has the key twice
SCALARS = TEXT | BOOLEAN | INTEGER | LONG | HUGE | FLOAT

MOST_KEYS = 1024  # an object with more is a map, whose keys are not told apart here
# An object that on average has at most half of its keys is a map from so many keys on.
FEWEST_NUMBER_KEYS = 6
FEWEST_OTHER_KEYS = 256


@dataclass
class KeyTree:
    """What one key has held in some rows, with the keys inside it. The root stands for the rows.

    It holds only sums and unions, so it does not depend on how the rows were cut into blocks.
    """

    kinds: int = 0  # for the root, BLANK if some lines are not plainly objects
    item_kinds: int = 0  # in its lists
    count: int = 0  # of the objects that have the key
    objects: int = 0  # among its values and their items
    children: dict[Hashable, "KeyTree"] = field(default_factory=dict)
    other_kinds: int = 0  # of the values in its objects, once they have too many keys

    def merge(self, other: "KeyTree", is_root: bool = True) -> None:
        """Add the keys of later rows."""
        self.kinds |= other.kinds
        self.item_kinds |= other.item_kinds
        self.other_kinds |= other.other_kinds
        self.count += other.count
        self.objects += other.objects
        for key, child in other.children.items():
            self.children.setdefault(key, KeyTree()).merge(child, is_root=False)
        if not is_root:
            self.forget_keys_if_many()

    def check_width(self, source: str) -> None:
        """Refuse rows with too many keys, before they fill the memory."""
        if len(self.children) > limits.MAX_COLUMNS:
            raise DataError(
                f"{source} has more different keys than the limit of {limits.MAX_COLUMNS:,} "
                "columns; put those that are data inside one object"
            )

    def add(self, value: object) -> None:
        """Add one Python value of this key."""
        self.count += 1
        self.kinds |= (kind := _kind_of(value))
        if isinstance(value, Mapping):
            self._add_keys(value)
        elif kind == LIST and isinstance(value, SEQUENCES):
            item = first_item(value)
            self.item_kinds |= _kind_of(item)
            for each in value if isinstance(item, Mapping) else ():
                if isinstance(each, Mapping):
                    self._add_keys(each)

    @property
    def value_kinds(self) -> int:
        """The kinds of the values in its objects."""
        kinds = (child.kinds for child in self.children.values())
        return functools.reduce(int.__or__, kinds, self.other_kinds)

    @property
    def has_number_values(self) -> bool:
        """Whether its objects hold only numbers that are exact as floats."""
        return not self.value_kinds & ~(INTEGER | FLOAT | NULL | REPEATED)

    @property
    def is_map(self) -> bool:
        """Whether its objects' keys are data, such as interests, and not the names of fields."""
        keys = len(self.children)
        present = sum(child.count for child in self.children.values())
        if not keys or self.item_kinds & OBJECT or 2 * present > keys * self.objects:
            return bool(self.other_kinds)
        return keys >= (FEWEST_NUMBER_KEYS if self.has_number_values else FEWEST_OTHER_KEYS)

    @property
    def has_own_values(self) -> bool:
        """Whether it has held anything but objects, lists of them, nulls and blanks."""
        return bool(self.kinds & SCALARS or self.item_kinds & (SCALARS | LIST))

    def _add_keys(self, value: Mapping[Hashable, object]) -> None:
        self.objects += 1
        for key, each in value.items():
            if (child := self.children.get(key)) is None:
                child = self.children[key] = KeyTree()
            child.add(each)
        self.forget_keys_if_many()

    def forget_keys_if_many(self) -> None:
        """Keep only the kinds of its objects' values, once they have over `MOST_KEYS` keys."""
        if self.other_kinds or len(self.children) > MOST_KEYS:
            self.other_kinds, self.children = self.value_kinds, {}


def _kind_of(value: object) -> int:
    if isinstance(value, str):
        return TEXT if value else BLANK
    if is_null(value) or type(value).__name__ in ("NAType", "NaTType"):
        return NULL
    if isinstance(value, int | np.integer):
        return BOOLEAN if isinstance(value, bool) else INTEGER if abs(int(value)) < 10**15 else LONG
    if isinstance(value, float | numbers.Real):
        return FLOAT
    return OBJECT if isinstance(value, Mapping) else LIST if isinstance(value, SEQUENCES) else TEXT


class KeyMatch(NamedTuple):
    """A path that has some column's name, and the tree of each key on it."""

    path: KeyPath
    trees: tuple[KeyTree, ...]


class KeyColumns:
    """The columns that some keys make, as `Reader.names` and `Reader.groups`.

    `asked` are names that a model or an option uses. An object is no map if they name its fields.
    """

    def __init__(self, root: KeyTree, asked: Iterable[str]) -> None:
        self.root, self.asked = root, set(map(fold, asked))
        self.parents = {name[:at] for name in self.asked for at in _dots(name)}
        self.groups: dict[str, list[str]] = {}
        self.names = list(dict.fromkeys(self._names(root, ())))
        self._by_fold: dict[int, dict[str, list[Hashable]]] = {}

    def is_whole(self, name: str, tree: KeyTree) -> bool:
        """Whether a key's objects are one column of maps."""
        return fold(name) not in self.parents and tree.is_map

    def leaves_objects_out(self, name: str, tree: KeyTree) -> bool:
        """Whether a column is only a key's other values, since its objects are columns too."""
        if fold(name) in self.asked:
            return fold(name) in self.parents
        return tree.has_own_values and name in self.groups

    def matches(self, name: str) -> list[KeyMatch]:
        """The keys that a column's name leads to: `a.b` itself, then `b` inside `a`."""
        return list(self._matches(KeyMatch((), ()), self.root, name))

    def values(
        self, name: str, rows: Mapping[Hashable, Sequence[object]], count: int
    ) -> list[object]:
        """A column's Python values, from those of each top-level key in `count` rows."""
        merged: list[object] = []
        for path, trees in self.matches(name):
            found = [value_at(value, path[1:]) for value in rows[path[0]]]
            if self.leaves_objects_out(name, trees[-1]):
                found = list(map(_without_objects, found))
            merged = list(map(functools.partial(either, name), merged, found)) if merged else found
        return merged or [None] * count

    def _names(self, parent: KeyTree, above: KeyPath) -> Iterator[str]:
        for key, tree in parent.children.items():
            name = path_name(path := (*above, key))
            if not tree.children or self.is_whole(name, tree):
                yield name
            else:
                inside = [name] * tree.has_own_values + list(self._names(tree, path))
                self.groups[name] = self.groups.get(name, []) + inside
                yield from inside

    def _matches(self, above: KeyMatch, parent: KeyTree, name: str) -> Iterator[KeyMatch]:
        if parent.other_kinds:
            unknown = KeyTree(parent.other_kinds | REPEATED)
            yield KeyMatch((*above.path, name), (*above.trees, unknown))
        for end in len(name), *_dots(name):
            for key in self._keys_like(parent, name[:end]):
                tree = parent.children[key]
                match = KeyMatch((*above.path, key), (*above.trees, tree))
                yield from self._matches(match, tree, name[end + 1 :]) if name[end:] else [match]

    def _keys_like(self, parent: KeyTree, name: str) -> list[Hashable]:
        """As in a header, the letter case counts only where it tells two keys apart."""
        if (by_fold := self._by_fold.get(id(parent))) is None:
            by_fold = {}
            for key in parent.children:
                by_fold.setdefault(fold(str(key)), []).append(key)
            self._by_fold[id(parent)] = by_fold
        keys = by_fold.get(fold(name), [])
        return [key for key in keys if path_name((key,)) == name] or keys


def _without_objects(value: object) -> object:
    if isinstance(value, SEQUENCES):
        return [item for item in value if not isinstance(item, Mapping | None)] or None
    return None if isinstance(value, Mapping) else value


def _dots(name: str) -> list[int]:
    return [at for at, character in enumerate(name) if character == "."] if "." in name else []
