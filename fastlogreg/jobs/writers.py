"""Scores as CSV or Parquet. Any thread renders a chunk; one writes them in order."""

import contextlib
import csv
import io
import os
import sys
from collections.abc import Callable, Iterator
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa

from fastlogreg.errors import DataError, quoted
from fastlogreg.jit import helper, kernel
from fastlogreg.outputs import Place
from fastlogreg.sources import arrays
from fastlogreg.voice import printable

CODECS = {".gz": "gzip", ".zst": "zstd"}
ROW_GROUP_ROWS = 1 << 18
QUOTE, NEWLINE, RETURN, ZERO, POINT, MINUS, EXPONENT = b'"\n\r0.-e'
NUMBER_BYTES = 32
SMALLEST = 1e-290
POWERS = 10.0 ** np.arange(-308, 309)


def writer_for(
    output: Place | None, names: list[str], types: Callable[[], list[Any]], is_probability: bool
) -> Any:
    stem, ending = os.path.splitext(os.fspath(output or "").lower())
    if ending in (".parquet", ".pq"):
        return ParquetWriter(names, types())
    separator = "\t" if (stem if ending in CODECS else stem + ending).endswith(".tsv") else ","
    is_terminal = output is None and sys.stdout.isatty()
    return CsvWriter(names, separator, CODECS.get(ending), 9 if is_probability else 15, is_terminal)


class CsvWriter:
    def __init__(
        self, names: list[str], separator: str, codec: str | None, digits: int, is_terminal: bool
    ) -> None:
        self.names, self.separator, self.codec = names, separator, codec
        self.digits, self.is_terminal = digits, is_terminal

    @contextlib.contextmanager
    def writing(self, file: BinaryIO) -> Iterator[Callable[[Any], Any]]:
        """The header waits for the first rows, so that a run that fails at once prints nothing."""
        csv.writer(text := io.StringIO(), delimiter=self.separator, lineterminator="\n").writerow(
            self.names
        )
        waiting = [self._packed(text.getvalue().encode())]

        def write(rows: Any) -> None:
            file.writelines([*waiting, rows])
            waiting.clear()

        yield write
        write(b"")

    def render(self, kept: list[pa.Array], predictions: np.ndarray) -> Any:
        texts, bounds, total = (
            [arrays.NO_BYTES],
            np.empty((len(kept), len(predictions) + 1), np.int64),
            0,
        )
        for index, array in enumerate(kept):
            if pa.types.is_nested(array.type):
                name = quoted(self.names[index])
                raise DataError(
                    f"CSV cannot hold the nested column {name}; write to a .parquet file"
                )
            data, offsets = arrays.text_buffers(arrays.without_nulls(arrays.as_text(array)))
            texts.append(data[offsets[0] : offsets[-1]])
            bounds[index] = offsets - (offsets[0] - total)
            total += len(texts[-1])
        sizes = abs(predictions)
        exponents = np.floor(
            np.log10(np.where(np.isfinite(sizes) & (sizes > SMALLEST), sizes, 1.0))
        )
        out = np.empty(2 * total + len(predictions) * (NUMBER_BYTES + 3 * len(kept)), np.uint8)
        size = write_rows(
            np.concatenate(texts),
            bounds,
            ord(self.separator),
            predictions,
            exponents,
            self.digits,
            out,
        )
        return self._packed(out[:size].data)

    def _packed(self, text: Any) -> Any:
        if self.is_terminal:
            lines = bytes(text).decode(errors="replace").split("\n")
            return "\n".join(map(printable, lines)).encode()
        return pa.compress(text, self.codec) if self.codec else text


@helper
def _write_number(number: float, exponent: int, digits: int, out: np.ndarray, at: int) -> int:
    if number < 0:
        out[at] = MINUS
        at += 1
    mantissa = np.uint64(min(abs(number), 1.79e308) * POWERS[308 + digits - 1 - exponent] + 0.5)
    if mantissa >= POWERS[308 + digits]:  # rounding carried into the next power of ten
        mantissa, exponent = mantissa // np.uint64(10), exponent + 1
    is_plain = -5 < exponent < digits - 1
    before = max(exponent, 0) + 1 if is_plain else 1
    end = at + 1 + digits + (max(-exponent, 0) if is_plain else 0)
    for place in range(end - 1, at - 1, -1):
        if place == at + before:
            out[np.uint64(place)] = POINT
        else:
            out[np.uint64(place)] = np.uint64(ZERO) + mantissa % np.uint64(10)
            mantissa //= np.uint64(10)
    while out[end - 1] == ZERO and out[end - 2] != POINT:
        end -= 1
    if is_plain:
        return end
    out[end], out[end + 1], size = EXPONENT, MINUS if exponent < 0 else ord("+"), abs(exponent)
    end += 5 if size > 99 else 4
    out[end - 1], out[end - 2] = ZERO + size % 10, ZERO + size // 10 % 10
    if size > 99:
        out[end - 3] = ZERO + size // 100
    return end


@kernel
def write_rows(
    text: np.ndarray, bounds: np.ndarray, separator: int, numbers: np.ndarray,
    exponents: np.ndarray, digits: int, out: np.ndarray,
) -> int:  # fmt: skip
    """pyarrow's writer would quote every text cell, and take longer than the scoring did."""
    at = 0
    for row in range(len(numbers)):
        for column in range(len(bounds)):
            start, end, is_plain = bounds[column, row], bounds[column, row + 1], True
            for step in range(end - start):
                byte = out[np.uint64(at + step)] = text[np.uint64(start + step)]
                is_plain &= (
                    (byte != separator) & (byte != QUOTE) & (byte != NEWLINE) & (byte != RETURN)
                )
            if is_plain:
                at += end - start
            else:
                out[at] = QUOTE
                for place in range(start, end):
                    out[at + 1] = out[at + 2] = text[place]
                    at += 1 + (text[place] == QUOTE)
                out[at + 1] = QUOTE
                at += 2
            out[at] = separator
            at += 1
        if numbers[row] == numbers[row]:
            at = _write_number(numbers[row], int(exponents[row]), digits, out, at)
        elif not len(bounds):  # a skipped row must not look like a blank line
            out[at] = out[at + 1] = QUOTE
            at += 2
        out[at] = NEWLINE
        at += 1
    return at


class ParquetWriter:
    def __init__(self, names: list[str], types: list[pa.DataType | None]) -> None:
        self.names, self.types = names, types

    def render(self, kept: list[pa.Array], predictions: np.ndarray) -> pa.RecordBatch:
        columns = [
            array.cast(kind) if kind else array
            for array, kind in zip(kept, self.types, strict=True)
        ]
        skipped = np.isnan(predictions)
        return pa.RecordBatch.from_arrays(
            [*columns, arrays.from_numpy(predictions, skipped if skipped.any() else None)],
            self.names,
        )

    @contextlib.contextmanager
    def writing(self, file: BinaryIO) -> Iterator[Callable[[pa.RecordBatch], None]]:
        import pyarrow.parquet as pq

        waiting: list[pa.RecordBatch] = []
        writers: list[pq.ParquetWriter] = []
        rows = 0

        def flush() -> None:
            if not writers:
                kinds = [*(kind or pa.string() for kind in self.types), pa.float64()]
                schema = (
                    waiting[0].schema if waiting else pa.schema(zip(self.names, kinds, strict=True))
                )
                writers.append(pq.ParquetWriter(file, schema, use_dictionary=False))
            schema = writers[0].schema
            batches = [batch if batch.schema == schema else batch.cast(schema) for batch in waiting]
            writers[0].write_table(pa.Table.from_batches(batches, schema))
            waiting.clear()

        def write(batch: pa.RecordBatch) -> None:
            nonlocal rows
            waiting.append(batch)
            if (rows + len(batch)) // ROW_GROUP_ROWS > rows // ROW_GROUP_ROWS:
                flush()
            rows += len(batch)

        try:
            yield write
            flush()
        finally:
            for writer in writers:
                writer.close()
