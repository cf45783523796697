"""One way to write each value, whichever way its cell was spelled."""

import re
from decimal import Decimal, InvalidOperation

import numpy as np

WHOLE = re.compile(r"(-?\d+)[.,]0")
UNPADDED = re.compile(r"[-+]?(?!0\d)[\d.,]+([eE][-+]?\d{1,2})?")


def spell(cell: bytes, role: str) -> str:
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
