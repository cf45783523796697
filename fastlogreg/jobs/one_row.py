"""One row at a time: its score in a few microseconds, or that score feature by feature."""

import math
import operator
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from fastlogreg.features import times
from fastlogreg.features.bins import derive_features
from fastlogreg.features.cells import GROUP, read_cell
from fastlogreg.features.columns import RAW, VALUE
from fastlogreg.features.encoding import Encoded
from fastlogreg.features.numbers import EXACT_LIMIT, NUMBER, PADDED_NUMBER, POINT, float_key
from fastlogreg.jit import kernel
from fastlogreg.jobs.reading import open_table
from fastlogreg.learning.weights import row_margin
from fastlogreg.model.model import Model
from fastlogreg.model.naming import Namer, Row
from fastlogreg.options import Run
from fastlogreg.sources.frames import cell_text
from fastlogreg.voice import Voice

END = "\0"
UNUSUAL = END  # as a cell's text, it sends the row the general way
LARGE_FLOAT32 = 2.0**24


def encode_one(model: Model, row: Mapping[Any, Any]) -> Encoded:
    if not isinstance(row, Mapping):
        row = dict(row)
    encoding = model.schema.encoding
    with open_table([row], model.schema, Run(), Voice()) as table:
        assert encoding is not None
        [piece] = table.pieces(encoding.names)
        return encoding.encode(piece())


def probability(margin: float) -> float:
    """`Logistic.prediction` for one float, without the microseconds that NumPy would take."""
    small = math.exp(-abs(margin))
    return (small if margin < 0 else 1.0) / (1 + small)


def _text(value: Any) -> str:
    """A cell that is not a string. Those whose text would not tell all go the general way."""
    if isinstance(value, float):
        return (
            ""
            if value != value
            else repr(float(value))
            if 1e-4 <= abs(value) < 1e15 or not value
            else UNUSUAL
        )
    if isinstance(value, np.float32 | np.float16):
        return cell_text(value) if not abs(value) >= LARGE_FLOAT32 else UNUSUAL
    return cell_text(value) if isinstance(value, int | np.integer | np.bool_ | str) else UNUSUAL


class RowScorer:
    """Joins a row's cells into one string for one kernel call, which holds the interpreter's lock.

    That is what lets every thread share the scratch arrays.
    """

    def __init__(self, model: Model) -> None:
        self.model, encoding, weights = model, model.schema.encoding, model.weights
        self.values: Callable[[Any], Any] | None = None
        if encoding is None or encoding.lists:
            return
        columns = [encoding.columns[index] for index in encoding.kept]
        pick = operator.itemgetter(*encoding.names)
        self.values = pick if len(columns) > 1 else lambda row: (pick(row),)
        self.readers = [
            (at, _reader(c)) for at, c in enumerate(columns) if c.role in ("time", "ordinal")
        ]
        strict = {"time": PADDED_NUMBER, "ordinal": PADDED_NUMBER}
        modes = [
            strict.get(c.role, encoding.modes.get(i, NUMBER))
            for i, c in zip(encoding.kept, columns, strict=True)
        ]
        cells, width = encoding.new_cells(1), len(encoding.fixed)
        self.arguments = (
            np.array([encoding.kept, modes]), *encoding.plan, encoding.seeds, cells.keys,
            cells.numbers, np.empty(GROUP * width + GROUP, np.int32), np.empty((1, len(encoding.terms))),
            np.array([0, width]), weights.table, weights.linear,
        )  # fmt: skip

    def margin(self, row: Mapping[Any, Any]) -> float:
        margin = math.nan
        if self.values:
            try:
                values = self.values(row)
                texts = [
                    v if v.__class__ is str else "" if v is None else f"{v}" if v.__class__ is int else _text(v)
                    for v in values
                ]  # fmt: skip
                for at, read in self.readers:
                    texts[at] = read(values[at])
                margin = _score(np.frombuffer(END.join(texts).encode(), "u1"), *self.arguments)
            except (KeyError, UnicodeError):
                pass
        if margin != margin:  # the general way finds the score, or the error
            return float(self.model.weights.margins(encode_one(self.model, row).batch)[0])
        return margin + self.model.intercept


def _reader(column: Any) -> Callable[[Any], str]:
    """What turns a time into its seconds, or a level into its rank, as text."""
    ranks = {level: str(rank + 1) for rank, level in enumerate(column.levels)}

    def read(value: Any) -> str:
        if not (text := cell_text(value)):
            return ""
        if ranks:
            return ranks.get(text, UNUSUAL)
        seconds = times.parse_time(text, column.format)
        return UNUSUAL if seconds != seconds else repr(seconds)

    return read


def _score_row(
    text: np.ndarray, columns: np.ndarray, bins: np.ndarray, edges: np.ndarray, crosses: np.ndarray,
    features: np.ndarray, terms: np.ndarray, size: int, seeds: np.ndarray, keys: np.ndarray,
    numbers: np.ndarray, slots: np.ndarray, dense: np.ndarray, starts: np.ndarray,
    table: np.ndarray, linear: np.ndarray,
) -> float:  # fmt: skip
    """The margin without the intercept; NaN if a cell needs a closer look."""
    end = -1
    for cell in range(columns.shape[1]):
        start = end = end + 1
        while end < len(text) and text[end]:
            end += 1
        column, mode = columns[0, cell], columns[1, cell]
        keys[column, 0], number = read_cell(text, start, end, POINT, mode, seeds[column])
        numbers[column, 0] = number
        is_unread = mode == PADDED_NUMBER and end > start and not abs(number) < np.inf
        if is_unread or (
            abs(number) >= EXACT_LIMIT and keys[column, 0] == float_key(number, seeds[column])
        ):
            return np.nan
    if end != len(text):
        return np.nan
    derive_features(bins, edges, crosses, features, terms, size, seeds, keys, numbers, slots, dense)
    return row_margin(starts, slots, None, dense, table, linear, 0)


_score = kernel(_score_row, nogil=False)


def explain(model: Model, row: Mapping[Any, Any]) -> list[Row]:
    """Each feature's share of the row's margin, largest first. With the intercept, they sum to it."""
    encoded, encoding = encode_one(model, row), model.schema.encoding
    assert encoding is not None
    batch, namer = encoded.batch, Namer(encoding)
    shares = [{"column": "(intercept)", "value": "", "contribution": model.intercept}]
    origins = encoding.fixed if batch.origins is None else batch.origins

    def name(part: tuple[int, int], entry: int) -> str | None:
        column, kind = part
        if column in encoded.members:
            assert encoded.entry_members is not None
            members, at = encoded.members[column], encoded.entry_members[entry]
            text = (
                b""
                if members.places[at] < 0
                else members.items[members.places[at]].as_buffer().to_pybytes()
            )
            return namer.part(part, int(members.keys[at]), text)
        text = encoded.chunk.texts(column, [0])[0].encode() if kind == VALUE else b""
        return namer.part(part, int(encoded.cells.keys[encoding.key_rows[part,], 0]), text)

    for entry, (slot, number) in enumerate(zip(batch.slots, origins, strict=True)):
        feature = encoding.features[number]
        value = ":".join(str(name(part, entry)) for part in feature)
        shares.append(
            {
                "column": encoding.title(feature),
                "value": value,
                "contribution": float(model.weights.table[slot]),
            }
        )
    for term, share in enumerate((batch.dense[0] * model.linear).tolist()):
        if share:
            column, value = namer.term(term)
            if encoding.terms[term][1] == RAW:
                value = f"{batch.dense[0, term]:.6g} (linear)"
            shares.append({"column": column, "value": value, "contribution": share})
    return sorted(shares, key=lambda share: -abs(share["contribution"]))  # type: ignore[arg-type]
