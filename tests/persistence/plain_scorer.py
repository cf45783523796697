"""Scores rows from a `fastlogreg export` file, as docs/encoding.md says, in plain Python.

A row is a dict of cells as a CSV file holds them; a cell of a list column may also be a list.
"""

import bisect
import functools
import itertools
import json
import math
import re
import struct
from datetime import UTC, datetime

MASK, MULTIPLIER = 2**64 - 1, 0xC6A4A7935BD1E995
BLANKS = "".join(map(chr, range(33)))
NUMBER = re.compile(r"[-+]?(?=\.?\d)(\d*)(?:\.(\d*))?(?:[eE][-+]?(\d+))?", re.ASCII)
MISSING = {"na", "nan", "null", "\\n", "n/a", "none", "#n/a", "<na>"}
WORDS = {"inf": math.inf, "infinity": math.inf, "true": 1, "yes": 1, "false": 0, "no": 0}
LETTERS = {"t": 1, "y": 1, "f": 0, "n": 0}
TAGS = {"whole": 1, "fraction": 2, "magnitude": 3, "quantile": 4, "hour": 5, "weekday": 6}
CODES = {
    "magnitude": lambda number, column: bits_of(number) >> 51,
    "quantile": lambda number, column: bisect.bisect_right(column["edges"], number),
    "hour": lambda seconds, column: int(seconds // 3600) % 24,
    "weekday": lambda seconds, column: (int(seconds // 86400) + 3) % 7,
}


def murmur(data, seed):
    state = (seed ^ len(data) * MULTIPLIER) & MASK
    for start in range(0, len(data), 8):
        word = int.from_bytes(data[start : start + 8], "little")
        if start + 8 <= len(data):
            word = word * MULTIPLIER & MASK
            word = (word ^ word >> 47) * MULTIPLIER & MASK
        state = (state ^ word) * MULTIPLIER & MASK
    state = (state ^ state >> 47) * MULTIPLIER & MASK
    return state ^ state >> 47


def hash_word(word, seed):
    return murmur((word & MASK).to_bytes(8, "little"), seed & MASK)


def seed_of(name):
    return murmur(name.strip(" \t\r\n\ufeff\xa0").casefold().encode(), 0)


def bits_of(number):
    return int.from_bytes(struct.pack("<d", number), "little")


def is_whole(number):
    return abs(number) < 2**53 and number == int(number)


def canonical(number):
    if not is_whole(number) and math.isfinite(number):
        mantissa, exponent = math.frexp(number)
        number = math.ldexp(round(mantissa * 2**24), exponent - 24)
    return number + 0.0


def text_of(cell):
    text = cell.strip(BLANKS)
    return text[:-2] if re.fullmatch(r"(-\d*|\d+)\.0", text, re.ASCII) else text


def read_number(cell, seed, role):
    """The key, and the number if there is one."""
    text = cell.strip(BLANKS)
    match, sign = NUMBER.fullmatch(text), -1 if text.startswith("-") else 1
    word = re.sub("^[-+]", "", text).lower()
    words = WORDS | LETTERS if role == "flag" else WORDS
    is_padded = match and re.match(r"0\d", match[1]) and role != "numeric"
    if match and not is_padded and int(match[3] or 0) < 400 and math.isfinite(float(text)):
        digits, fraction, exponent = match.groups()
        if not exponent and not (fraction or "").strip("0"):
            whole = sign * int(digits or 0)
            tag = TAGS["whole"] if len(digits) < 20 else 7 + len(digits)
            return hash_word(whole, seed + tag), float(whole)
        number = canonical(float(text))
    elif word in words:
        number = canonical(sign * words[word])
    else:
        return murmur(b"" if word in MISSING else text.encode(), seed), None
    if is_whole(number):
        return hash_word(int(number), seed + TAGS["whole"]), number
    return hash_word(bits_of(number), seed + TAGS["fraction"]), number


def read_time(cell, format):
    text = text_of(cell)
    if not text or text.lower() in MISSING:
        return None
    if format:
        time = datetime.strptime(text, format)
    else:
        time = datetime.fromisoformat(text.removesuffix(" UTC"))
    return (time if time.tzinfo else time.replace(tzinfo=UTC)).timestamp() // 1


def read(cell, column):
    """The keys of a cell's values, and its number if it has one."""
    role, seed = column["role"], int(column["seed"], 16)
    if role == "text":
        return [murmur(text_of(cell).encode(), seed)], None
    if role == "list":
        items = cell.split(column["format"]) if isinstance(cell, str) else cell
        texts = set(map(text_of, items)) - {""} or {""}
        return [murmur(text.encode(), seed) for text in texts], None
    if role == "time":
        return [], read_time(cell, column["format"])
    if role == "ordinal":
        levels, text = list(map(text_of, column["levels"])), text_of(cell)
        return [], levels.index(text) + 1 if text else None
    key, number = read_number(cell, seed, role)
    return [key], canonical(number) if role == "numeric" and number else number


def part_keys(cell, column, kind):
    keys, number = read(cell, column)
    if kind == "value":
        return keys
    code = MASK if number is None else CODES[kind](number, column)
    return [hash_word(code, int(column["seed"], 16) + TAGS[kind])]


def feature_keys(row, columns, feature):
    parts = [part_keys(row[name], columns[name], kind) for name, kind in feature]
    return [
        functools.reduce(lambda left, right: hash_word(right, left), keys)
        for keys in itertools.product(*parts)
    ]


def slot_of(key, bits, first_slot):
    return first_slot + ((key >> 32) * (2**bits - first_slot) >> 32)


def linear_input(cell, column, kind):
    _, number = read(cell, column)
    if number is None:
        return {"trend": 0, "raw": column["center"], "gap": 1}[kind]
    trend = max(-10, min(10, (number - column["center"]) / column["spread"]))
    return {"trend": trend, "raw": number, "gap": 0}[kind]


class Scorer:
    def __init__(self, path):
        with open(path, encoding="utf-8") as file:
            self.model = json.load(file)
        self.weights = dict(zip(self.model["slots"], self.model["weights"], strict=True))

    def margin(self, row):
        model = self.model
        if "width" in model:
            return model["intercept"] + sum(row[at] * weight for at, weight in self.weights.items())
        total, columns = model["intercept"], model["columns"]
        for feature in model["features"]:
            for key in feature_keys(row, columns, feature):
                total += self.weights.get(slot_of(key, model["bits"], model["first_slot"]), 0)
        for term in model["linear"]:
            name = term["column"]
            total += term["weight"] * linear_input(row[name], columns[name], term["kind"])
        return total

    def predict(self, row):
        margin = self.margin(row)
        return (1 + math.tanh(margin / 2)) / 2 if self.model["loss"] == "logistic" else margin
