"""Dataclasses as JSON objects, under keys that are given and never taken from attribute names."""

import typing
from collections.abc import Callable, Mapping
from typing import Any, Generic, TypeVar

import numpy as np

T = TypeVar("T")
Json = Any  # whatever `json.loads` may give, and so not to be trusted
Arrays = dict[str, np.ndarray]  # those of a file, by name


class JsonObject(Generic[T]):
    """How one dataclass is stored: for each key of the object, the attribute that it holds."""

    def __init__(
        self,
        cls: Callable[..., T],
        keys: Mapping[str, str],
        nested: "Mapping[str, JsonObject[Any]] | None" = None,
    ) -> None:
        """`nested` has the keys whose values are such objects themselves, or null."""
        self.cls, self.keys, self.nested = cls, keys, nested or {}

    def dump(self, value: T) -> Json:
        stored = {key: getattr(value, attribute) for key, attribute in self.keys.items()}
        return stored | {
            key: stored[key] and inner.dump(stored[key]) for key, inner in self.nested.items()
        }

    def load(self, stored: Json, **others: object) -> T:
        """Raises a `ValueError` unless each value has the type of its attribute."""
        types, values = typing.get_type_hints(self.cls), {}
        for key, attribute in self.keys.items():
            value = stored[key]
            if key in self.nested and value is not None:
                value = self.nested[key].load(value)
            require(has_type(value, types[attribute]), key)
            is_tuple = typing.get_origin(types[attribute]) is tuple
            values[attribute] = tuple(value) if is_tuple else value
        return self.cls(**values, **others)


def same(*keys: str) -> dict[str, str]:
    """Keys whose attributes have, so far, the same names."""
    return {key: key for key in keys}


def require(holds: object, what: str) -> None:
    """Refuse a part of a file unless a condition holds."""
    if not holds:
        raise ValueError(f"bad {what}")


def has_type(value: Json, kind: Any) -> bool:
    """Whether a JSON value fits a type annotation."""
    origin, inner = typing.get_origin(kind), typing.get_args(kind)
    if origin is list or inner[1:] == (...,):
        return isinstance(value, list) and all(has_type(item, inner[0]) for item in value)
    if origin is tuple:
        return (
            isinstance(value, list)
            and len(value) == len(inner)
            and all(map(has_type, value, inner))
        )
    if origin is dict:
        return isinstance(value, dict) and all(has_type(item, inner[1]) for item in value.values())
    if typing.is_typeddict(kind):
        return all(has_type(value[key], own) for key, own in typing.get_type_hints(kind).items())
    if inner:
        return any(has_type(value, choice) for choice in inner)
    if isinstance(value, int) and kind in (int, float):
        return abs(value) < 2**62
    return kind is Any or isinstance(value, kind)
