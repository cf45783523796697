"""Scores as CSV."""

import contextlib
import csv
import io
from collections.abc import Callable, Iterator, Sequence
from typing import BinaryIO, TypeAlias

import numpy as np
import pyarrow as pa

from fastlogreg.errors import DataError, quoted
from fastlogreg.io import arrays
from fastlogreg.jit import helper, kernel
from fastlogreg.runtime.reporter import printable

QUOTE, NEWLINE, RETURN, ZERO, POINT, MINUS, EXPONENT = b'"\n\r0.-e'
NUMBER_BYTES = 32
SMALLEST = 1e-290
POWERS = 10.0 ** np.arange(-308, 309)
Bytes: TypeAlias = bytes | memoryview | pa.Buffer


class CsvWriter:
    """Writes kept columns and predictions as delimited text, compressed if `codec` is given."""

    def __init__(
        self,
        names: list[str],
        separator: str,
        codec: str | None,
        digits: int,
        is_terminal: bool,
        order: Sequence[int] | None = None,
    ) -> None:
        self.names, self.separator, self.codec = names, separator, codec
        self.digits, self.is_terminal = digits, is_terminal
        self.order = np.array(order or range(len(names)), np.int64)

    @contextlib.contextmanager
    def writing(self, file: BinaryIO) -> Iterator[Callable[[Bytes], None]]:
        """A function that writes rendered rows to the file.

        The header waits for the first rows, so that a run that fails at once prints nothing.
        """
        csv.writer(text := io.StringIO(), delimiter=self.separator, lineterminator="\n").writerow(
            self.names[at] for at in self.order
        )
        waiting = [self._packed(text.getvalue().encode(errors="surrogateescape"))]

        def write(rows: Bytes) -> None:
            file.writelines([*waiting, rows])
            waiting.clear()

        yield write
        write(b"")

    def render(self, kept: list[pa.Array], predictions: np.ndarray) -> Bytes:
        """The bytes of one chunk's rows. Any thread may call it."""
        texts = [arrays.NO_BYTES]
        bounds = np.empty((len(kept), len(predictions) + 1), np.int64)
        total = 0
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
        numbers = predictions.reshape(len(predictions), len(self.names) - len(kept))
        sizes = abs(numbers)
        exponents = np.floor(
            np.log10(np.where(np.isfinite(sizes) & (sizes > SMALLEST), sizes, 1.0))
        )
        out = np.empty(2 * total + numbers.size * NUMBER_BYTES + 3 * bounds.size, np.uint8)
        size = write_rows(
            np.concatenate(texts),
            bounds,
            self.order,
            ord(self.separator),
            numbers,
            exponents,
            self.digits,
            out,
        )
        return self._packed(out[:size].data)

    def _packed(self, text: bytes | memoryview) -> Bytes:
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
    out[end] = EXPONENT
    out[end + 1] = MINUS if exponent < 0 else ord("+")
    size = abs(exponent)
    end += 5 if size > 99 else 4
    out[end - 1] = ZERO + size % 10
    out[end - 2] = ZERO + size // 10 % 10
    if size > 99:
        out[end - 3] = ZERO + size // 100
    return end


@kernel
def write_rows(
    text: np.ndarray,
    bounds: np.ndarray,
    order: np.ndarray,
    separator: int,
    numbers: np.ndarray,
    exponents: np.ndarray,
    digits: int,
    out: np.ndarray,
) -> int:
    """Spell rows into `out`, and return their length. `order` counts texts, then numbers.

    pyarrow's writer would quote every text cell, and take longer than the scoring did.
    """
    at = 0
    for row in range(len(numbers)):
        for position in range(len(order)):
            column = order[position]
            index = column - len(bounds)
            if index >= 0:
                number = numbers[row, index]
                if number == number:
                    at = _write_number(number, int(exponents[row, index]), digits, out, at)
                elif len(order) == 1:  # a skipped row must not look like a blank line
                    out[at] = out[at + 1] = QUOTE
                    at += 2
                out[at] = separator
                at += 1
                continue
            start = bounds[column, row]
            end = bounds[column, row + 1]
            is_plain = True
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
        out[at - 1] = NEWLINE
    return at
