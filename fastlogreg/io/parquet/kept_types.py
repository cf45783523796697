"""One Parquet type for a kept column whose type differs between inputs, with no value changed."""

import contextlib
from collections.abc import Iterable

import pyarrow as pa
from pyarrow import types

from fastlogreg.errors import DataError, quoted
from fastlogreg.io import arrays

ANY_INTEGER = pa.decimal128(20, 0)


def common_type(kinds: Iterable[pa.DataType], name: str) -> pa.DataType:
    """Arrow's promotion of a column's types; text if there is none, or if it would round."""
    distinct = sorted(set(kinds), key=str)
    if len(distinct) == 1:
        return arrays.with_wide_codes(distinct[0])
    if not all(types.is_dictionary(kind) or types.is_null(kind) for kind in distinct):
        distinct = list(map(arrays.value_type, distinct))
    if any(map(types.is_decimal, distinct)):  # Arrow leaves too few digits for the integers
        distinct = [ANY_INTEGER if types.is_integer(kind) else kind for kind in distinct]
    with contextlib.suppress(pa.ArrowException):
        schemas = [pa.schema([(name, kind)]) for kind in distinct]
        common = pa.unify_schemas(schemas, promote_options="permissive").types[0]
        # A cast from decimal to float is the one that rounds without an error.
        if _decimals(common) >= max(map(_decimals, distinct)):
            return arrays.with_wide_codes(common)
    if any(map(types.is_nested, distinct)):
        raise DataError(
            f"the kept column {quoted(name)} has types that one Parquet column cannot hold"
            f" ({' and '.join(map(str, distinct))}); score the inputs apart"
        )
    return pa.string()


def converted(array: pa.Array, kind: pa.DataType, name: str) -> pa.Array:
    """The same values in another type, or an error that names the column."""
    if array.type == kind:
        return array
    try:
        if types.is_string(kind):
            return arrays.as_text(array).cast(kind)
        return (array if types.is_dictionary(kind) else arrays.decoded(array)).cast(kind)
    except pa.ArrowException as error:
        raise DataError(
            f"the kept column {quoted(name)} differs in type between the inputs, and as {kind} it"
            f" cannot hold every value ({error}); score them apart, or write to a .csv file"
        ) from error


def _decimals(kind: pa.DataType) -> int:
    """How many decimal fields a type has, at any depth."""
    kind = arrays.value_type(kind)
    inner = (kind.field(index).type for index in range(kind.num_fields))
    return types.is_decimal(kind) + sum(map(_decimals, inner))
