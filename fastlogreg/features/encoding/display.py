"""One way to write each value, whichever way its cell was spelled."""

import re
from decimal import Decimal, InvalidOperation

import numpy as np

from fastlogreg.features.cells import modes
from fastlogreg.features.cells.bins import is_open_time, open_time_name
from fastlogreg.features.cells.cell_reader import cells_of
from fastlogreg.features.cells.columns import Column
from fastlogreg.features.cells.hashing import SEED
from fastlogreg.features.cells.numbers import EXACT_LIMIT
from fastlogreg.features.tokens import words
from fastlogreg.io import arrays

WHOLE = re.compile(r"(-?\d+)[.,]0")
ZERO_FRACTION = re.compile(r"(-?\d+)[.,]0+")
UNPADDED = re.compile(r"[-+]?(?!0\d)[\d.,]+([eE][-+]?\d{1,2})?")


def value_name(cell: bytes, column: Column) -> str:
    """The name of a value, from the text of a cell that had it."""
    text, mode = cell.decode(errors="replace").strip(), column.mode or modes.TEXT
    if column.role == "words":
        return " ".join(words.spaced(text).split())
    if column.role == "vector":
        return f"[{text}]"
    if column.spelling and column.spelling.namespace:
        return text
    is_word = column.role == "open" and text.isalpha()
    if column.role in ("whole", "real", "open") and column.spelling and not is_word:
        number = float(cells_of(arrays.from_bytes([cell]), SEED, mode).numbers[0, 0])
        if column.role == "open" and is_open_time(number):
            return open_time_name(number)
        if abs(number) < EXACT_LIMIT:
            return str(int(number)) if number.is_integer() else str(np.float32(number))
    if mode & modes.NUMERALS and (match := ZERO_FRACTION.fullmatch(text)):
        return match[1]
    return spell(cell, column.role)


def spell(cell: bytes, role: str) -> str:
    """`value_name` as far as the role alone can tell it."""
    text = cell.decode(errors="replace").strip()
    if role in ("whole", "real") and UNPADDED.fullmatch(text):
        try:
            number = Decimal(text.replace(",", "."))
        except InvalidOperation:
            return text
        return str(int(number)) if number == int(number) else str(np.float32(number))
    if role == "flag":
        text = text.lower()
    return match[1] if (match := WHOLE.fullmatch(text)) else text
