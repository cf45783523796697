"""Scores rows from a `fastlogreg export` file, as docs/encoding.md says, in plain Python.

A row is a dict of cells as a CSV file holds them; a cell with members may also be a list or a dict.
Of the ways to write times and lists, it reads only clocks that have colons, and lists in brackets
as JSON or Python writes them.

`python reference_scorer.py weights.json` checks it against the test rows of an export.
"""

import ast
import bisect
import contextlib
import functools
import gzip
import itertools
import json
import math
import re
import struct
import sys
import unicodedata
from datetime import UTC, datetime, timedelta

MASK, MULTIPLIER = 2**64 - 1, 0xC6A4A7935BD1E995
BLANKS = "".join(map(chr, range(33)))
NUMBER = re.compile(r"[-+]?(?=\.?\d)(\d*)(?:\.(\d*))?(?:[eE][-+]?(\d+))?", re.ASCII)
MISSING = {"na", "nan", "null", "\\n", "n/a", "none", "#n/a", "<na>"}
WORDS = {"inf": math.inf, "infinity": math.inf, "true": 1, "yes": 1, "false": 0, "no": 0}
LETTERS = {"t": 1, "y": 1, "f": 0, "n": 0}
TAGS = {"whole": 1, "fraction": 2, "magnitude": 3, "quantile": 4, "hour": 5, "weekday": 6}
TAGS |= {"coarse": 8, "fine": 9}
CODES = {
    "magnitude": lambda number, column: bits_of(number) >> 51,
    "quantile": lambda number, column: bisect.bisect_right(column["edges"], number),
    "hour": lambda seconds, column: int(seconds // 3600) % 24,
    "weekday": lambda seconds, column: (int(seconds // 86400) + 3) % 7,
    "coarse": lambda number, column: open_code(number, "hour", 51),
    "fine": lambda number, column: open_code(number, "weekday", 48),
}
NULL_WORDS = {"NA", "N/A", "n/a", "#N/A", "<NA>", "NULL", "null", "None", "NaN", "nan", "\\N"}
LOOKALIKES = str.maketrans("\xa0\u202f\u2009\u2019\u2212\u2013\u2014", "   '---")
PLACEHOLDER = re.compile(r"[-.?]*|#.*[!?]", re.DOTALL)
UNITS = (
    "$ % € £ ¥ ￥ ₹ ₩ ₽ ₺ ₪ ₫ ₱ ₴ ₦ ฿ ¢ 円 元 US$ R$ A$ AU$ C$ CA$ HK$ MX$ NT$ NZ$ S$ CN¥ JP¥ "
    "kr kr. zł Kč Ft lei Fr. Rs Rs. Rp RM USD EUR GBP JPY CNY INR CHF CAD AUD NZD BRL MXN SEK NOK "
    "DKK PLN CZK HUF RON RUB TRY KRW SGD HKD ZAR AED ILS IDR THB"
)
GROUPED = re.compile(r"([1-9]\d{0,2}([.,' ])(?:\d{2,3}\2)*\d{3})(?:(?!\2)[.,](\d+))?", re.ASCII)
WEEK = 7 * 86400
OPEN_TIME = WEEK * 2**32
CLOCK = re.compile(
    r"(?:^|[\s,T]|(?<=\d{4}):)(\d\d?):(\d\d)(?::\d\d(?:[.,:]\d+)?)?\s*(?:([AP])\.?M\b\.?)?"
    r"\s*(?:Z|UTC|GMT)?(?:([-+])(\d\d?):?(\d\d)?)?(?:\s*(?:[A-Z]{2,5}|\(.*\)))?"
)
WEEKDAY = re.compile(r"\b(MON|TUE|WED|THU|FRI|SAT|SUN)[A-Z]*|\bAT\b|(?<=\d)(ST|ND|RD|TH)")
UNSPACED = re.compile(
    "[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\U00020000-\U0003ffff]"
)
MONTHS = ["JAN", "FEB", "MAR", "APR", "MAY", "JUN", "JUL", "AUG", "SEP", "OCT", "NOV", "DEC"]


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


def open_code(number, kind, shift):
    is_time = OPEN_TIME <= number < OPEN_TIME + WEEK
    return 2**16 + CODES[kind](number, None) if is_time else bits_of(number) >> shift


def text_of(cell, spelling=None):
    text = cell.strip(BLANKS)
    if spelling and spelling["missing_words"] and text in NULL_WORDS:
        return ""
    if spelling and spelling["numerals"] and re.fullmatch(r"-?\d+(\.\d*)?", text, re.ASCII):
        text = re.sub(r"^0+(?=\d)", "", text.rstrip("0").rstrip(".") if "." in text else text)
    return text[:-2] if re.fullmatch(r"(-\d*|\d+)\.0", text, re.ASCII) else text


def numeral_of(text, marks):
    """A formatted number as a plain numeral, or None."""
    parts = re.fullmatch(r"(\D*?)([.,]?\d(?:.*\d)?)(\D*)", text.translate(LOOKALIKES), re.ASCII)
    if not parts:
        return None
    before, digits, after = (part.strip() for part in parts.groups())
    signs = re.sub(r"[^-+(]", "", before) + re.sub(r"[^-+)]", "", after)
    units = [re.sub(r"[-+( ]", "", before), re.sub(r"[-+) ]", "", after)]
    is_signed = signs in ("", "-", "()") or (signs == "+" and "+" in before)
    if not is_signed or all(units) or "".join(units) not in ["", *UNITS.split()]:
        return None
    sign = "-" if signs in ("-", "()") else ""
    thousands = {None: ",", "1,234.5": ",", "1.234,5": ".", "1234,5": None}[marks]
    if grouped := GROUPED.fullmatch(digits):
        whole, mark, fraction = grouped.groups()
        if fraction or mark in (thousands, " ", "'") or whole.count(mark) > 1:
            return f"{sign}{whole.replace(mark, '')}.{fraction or 0}"
    is_plain = re.fullmatch(r"\d*[.,]?\d+", digits, re.ASCII)
    return sign + digits.replace(",", ".") if is_plain else None


def read_number(cell, seed, role, spelling):
    """The key, and the number if there is one."""
    text = cell.strip(BLANKS)
    if spelling and PLACEHOLDER.fullmatch(text.translate(LOOKALIKES)):
        text = ""
    elif spelling:
        with_point = text.replace(",", ".")
        text = numeral_of(text, spelling["marks"]) or (
            with_point if NUMBER.fullmatch(with_point) else text
        )
    match, sign = NUMBER.fullmatch(text), -1 if text.startswith("-") else 1
    word = re.sub("^[-+]", "", text).lower()
    words = WORDS | LETTERS if role == "flag" else WORDS
    takes_padding = role == "numeric" or (spelling and role != "flag")
    is_padded = match and re.match(r"0\d", match[1]) and not takes_padding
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


def seconds_of(time):
    return (time if time.tzinfo else time.replace(tzinfo=UTC)).timestamp() // 1


def unix_seconds(text):
    number = float(text)
    unit = 1000 ** sum(abs(number) >= limit for limit in (1e11, 1e14, 1e17))
    return number // unit if abs(number) > 1 else None


def written_time(text, order):
    """A date with separators and perhaps a clock with colons, in the first order that can be."""
    text, offset = WEEKDAY.sub("", text.upper().strip("[]")), timedelta()
    if clock := CLOCK.search(text):
        hour, minute, half, sign, hours, minutes = clock.groups("0")
        hour = int(hour) % 12 + 12 * (half == "P") if half != "0" else int(hour)
        zone = timedelta(hours=int(hours), minutes=int(minutes)) * (-1 if sign == "-" else 1)
        offset = timedelta(hours=hour, minutes=int(minute)) - zone
        text = f"{text[: clock.start()]} {text[clock.end() :]}"
    fields = re.findall(r"\d+|[A-Z]+", text) or (["1970", "1", "1"] if clock else [])
    if len(fields) != 3:
        return None
    if len(fields[0]) == 4 or fields[0].isalpha() or fields[1].isalpha():
        order = "mdy" if fields[0].isalpha() else "ymd" if len(fields[0]) == 4 else "dmy"
    for each in [order] if order in ("dmy", "mdy", "ymd") else ["dmy", "mdy", "ymd"]:
        year, month, day = (fields[each.index(field)] for field in "ymd")
        with contextlib.suppress(ValueError):
            month = MONTHS.index(month[:3]) + 1 if month.isalpha() else month
            form = "%Y %m %d" if len(year) == 4 else "%y %m %d"
            return seconds_of(datetime.strptime(f"{year} {month} {day}", form) + offset)
    return None


def read_time(cell, format, spelling):
    """Text that fastlogreg would refuse counts as missing here."""
    text = text_of(cell)
    if spelling and format in (None, "%s") and NUMBER.fullmatch(text):
        return unix_seconds(text)
    with contextlib.suppress(ValueError):
        if format:
            return seconds_of(datetime.strptime(text, format))
        return seconds_of(datetime.fromisoformat(text.removesuffix(" UTC")))
    return written_time(text, spelling["date_order"]) if spelling else None


def open_cell(cell, format):
    """A cell of an open column, with a time replaced by the number that it counts as."""
    text = cell.strip(BLANKS)
    if not NUMBER.fullmatch(text):
        seconds = written_time(text, None)
    else:
        seconds = unix_seconds(text) if format else None
        seconds = seconds if seconds and 946_684_800 <= seconds < 2_208_988_800 else None
    return cell if seconds is None else str(OPEN_TIME + int(seconds) // 3600 * 3600 % WEEK)


def words_of(text):
    text = unicodedata.normalize("NFKC", unicodedata.normalize("NFKC", text).casefold())
    spaced = []
    for character in text:
        category = unicodedata.category(character)
        is_letter = category[0] in "LMN" and not "\ufe00" <= character <= "\ufe0f"
        if (category == "So" and character != "\ufffd") or (
            is_letter and UNSPACED.match(character)
        ):
            spaced.append(f" {character} ")
        else:
            spaced.append(character if is_letter else " ")
    return "".join(spaced).split()


def items_of(cell, column):
    """A cell as a list or a dict."""
    if not isinstance(cell, str):
        return cell or []
    if not text_of(cell, column.get("spelling")):
        return []
    if column["role"] == "vector":
        return re.findall(r"[-+.\w]+", cell)
    if column["role"] == "weighted" and column["format"] == " ":
        return re.findall(r"[^\0- ]+", cell)
    if column["format"] or not column.get("spelling"):
        return cell.split(column["format"] or "\0")
    for parse in json.loads, ast.literal_eval:
        with contextlib.suppress(ValueError, SyntaxError):
            if isinstance(items := parse(cell.strip(BLANKS)), list | tuple | set | dict):
                return items
    return [cell]


def value_of(item):
    """The number of a member or of an element; None if it is missing."""
    text = "" if item is None else str(item).strip(BLANKS).lower()
    return None if not text or text in MISSING else float(WORDS.get(text, text))


def weighted_members(cell, column):
    """Each member's key and input. Repeats stay, and so add up."""
    items, seed = items_of(cell, column), int(column["seed"], 16)
    is_namespace, factor, members = column["spelling"]["namespace"], 1, []
    for item in items.items() if isinstance(items, dict) else items:
        name, value = item if isinstance(item, list | tuple) else (item, 1)
        if isinstance(item, str) and column["mark"] in item:
            before, _, after = item.rpartition(column["mark"])
            if not (is_namespace and re.match(r"[^-+.\d]", after)):
                name, value = before, after
        name, value = str(name) if is_namespace else text_of(str(name)), value_of(value) or 0
        if not name:
            factor = value if is_namespace else 1
        elif value * factor:
            key = murmur(name.encode(), seed)
            spread = column["member_spreads"].get(str(key >> 32), column["spread"])
            members.append((key, clipped(value * factor / spread, column["limit"])))
    return members


def vector_inputs(cell, column):
    numbers = [value_of(item) for item in items_of(cell, column)] or [None] * len(column["centers"])
    return [
        0 if number is None else clipped((canonical(number) - center) / spread, column["limit"])
        for number, center, spread in zip(
            numbers, column["centers"], column["spreads"], strict=True
        )
    ]


def members_of(cell, column, kind):
    """The key and the input of each member of a cell."""
    role, seed = column["role"], int(column["seed"], 16)
    if role == "weighted":
        return weighted_members(cell, column)
    if role == "vector":
        inputs = vector_inputs(cell, column)
        return [
            (murmur(b"%d" % at, seed), x / len(inputs) ** 0.5) for at, x in enumerate(inputs) if x
        ]
    if role == "list":
        items = items_of(cell, column)
        items = (
            [f"{name}={value}" for name, value in items.items()]
            if isinstance(items, dict)
            else items
        )
        texts = {text_of(str(item)) for item in items if item is not None} - {""} or {""}
        return [(murmur(text.encode(), seed), 1) for text in texts]
    text = " ".join(cell) if isinstance(cell, list) else cell or ""
    words = words_of(text) if text_of(text, column["spelling"]) else []
    keys = [murmur(word.encode(), seed) for word in words or [""]]
    keys = set(map(hash_word, keys[1:], keys) if kind == "word_pair" else keys)
    return [(key, (0.5 if kind == "word_pair" else 1) / len(keys) ** 0.5) for key in keys]


def clipped(number, limit):
    return max(-limit, min(limit, number))


def read(cell, column):
    """The key of a cell's value, and its number if it has one."""
    role, seed, spelling = column["role"], int(column["seed"], 16), column.get("spelling")
    if role == "text":
        return murmur(text_of(cell, spelling).encode(), seed), None
    if role == "time":
        return None, read_time(cell, column["format"], spelling)
    if role == "ordinal":
        levels = [text_of(level, spelling) for level in column["levels"]]
        text = text_of(cell, spelling)
        return None, levels.index(text) + 1 if text or text in levels else None
    if role == "open":
        cell = open_cell(cell, column["format"])
    key, number = read_number(cell, seed, role, spelling)
    return key, canonical(number) if role == "numeric" and number else number


def part_entries(cell, column, kind):
    if column["role"] in ("list", "weighted", "words", "vector"):
        return members_of(cell, column, kind)
    key, number = read(cell, column)
    if kind != "value":
        code = MASK if number is None else CODES[kind](number, column)
        key = hash_word(code, int(column["seed"], 16) + TAGS[kind])
    return [(key, 1)]


def feature_entries(row, columns, feature):
    """The key and the input of each entry that a feature gives a row."""
    parts = [part_entries(row.get(name, ""), columns[name], kind) for name, kind in feature]
    return [
        functools.reduce(lambda a, b: (hash_word(b[0], a[0]), a[1] * b[1]), entries)
        for entries in itertools.product(*parts)
    ]


def slot_of(key, bits, first_slot):
    return first_slot + ((key >> 32) * (2**bits - first_slot) >> 32)


def linear_input(cell, column, term):
    if (kind := term["kind"]) == "element":
        return vector_inputs(cell, column)[term["place"]]
    _, number = read(cell, column)
    if number is None:
        return {"trend": 0, "raw": column["center"], "gap": 1}[kind]
    trend = clipped((number - column["center"]) / column["spread"], column.get("limit", 10))
    return {"trend": trend, "raw": number, "gap": 0}[kind]


def scaled(value, factor):
    return [scaled(each, factor) for each in value] if isinstance(value, list) else value * factor


def added(left, right):
    return list(map(added, left, right)) if isinstance(left, list) else left + right


class Scorer:
    def __init__(self, path):
        opener = gzip.open if str(path).endswith(".gz") else open
        with opener(path, "rt", encoding="utf-8") as file:
            self.model = json.load(file)
        if self.model["version"] > 4:
            raise ValueError("this export is of a later version")
        self.weights = dict(zip(self.model["slots"], self.model["weights"], strict=True))
        self.pairs = self.model.get("pairs")
        self.places = {
            slot: at for at, slot in enumerate(self.pairs["slots"] if self.pairs else ())
        }

    def margin(self, row):
        """A number; or with classes, a list of one for each."""
        total = self.model["intercept"]
        for weight, value in self.terms(row):
            total = added(total, scaled(weight, value))
        if offset := self.model.get("offset"):
            number = read_number(
                str(row.get(offset["column"], "")), 0, "numeric", offset["spelling"]
            )[1]
            total += (number or 0) if offset["optional"] else number
        return total + self.pair_margin(row) if self.pairs else total

    def pair_margin(self, row):
        total = 0
        for (i, left), (j, right) in itertools.combinations(self.field_vectors(row).items(), 2):
            if self.pairs["kind"] == "ffm":
                left, right = left[j], right[i]
            weight = self.pairs["field_weights"][i][j] if self.pairs["kind"] == "fwfm" else 1
            total += weight * sum(a * b for a, b in zip(left, right, strict=True))
        return total * self.pairs["scale"]

    def field_vectors(self, row):
        model, pairs, pooled = self.model, self.pairs, {}
        if "width" in model:
            parts = zip(*map(pairs.get, ("slots", "centers", "scales", "vectors")), strict=True)
            return {at: scaled(own, (row[at] - center) * scale) for at, center, scale, own in parts}
        for feature in model["features"]:
            (name, kind), *crossed = feature
            if crossed or kind == "word_pair":
                continue
            field = pairs["fields"].index(name)
            entries = feature_entries(row, model["columns"], feature)
            count = len(entries) if model["columns"][name]["role"] in ("list", "weighted") else 1
            for key, value in entries:
                at = self.places.get(slot_of(key, model["bits"], model["first_slot"]))
                if at is not None and pairs["owners"][at] == field:
                    own = scaled(pairs["vectors"][at], value / count**0.5)
                    pooled[field] = added(pooled[field], own) if field in pooled else own
        return pooled

    def entries(self, row):
        """The key, the slot and the input of each of a row's hashed features."""
        model = self.model
        return [
            (key, slot_of(key, model["bits"], model["first_slot"]), value)
            for feature in model["features"]
            for key, value in feature_entries(row, model["columns"], feature)
        ]

    def terms(self, row):
        """Each weight that a row has, with its input."""
        model, weights = self.model, self.weights
        if "width" in model:
            return [(weight, row[at]) for at, weight in weights.items()]
        terms = [(weights[slot], value) for _, slot, value in self.entries(row) if slot in weights]
        for term in model["linear"]:
            cell, column = row.get(term["column"], ""), model["columns"][term["column"]]
            terms.append((term["weight"], linear_input(cell, column, term)))
        return terms

    def predict(self, row):
        """A probability, an amount, or a list with each class's probability."""
        margin = self.margin(row)
        if self.model["loss"] == "softmax":
            powers = [math.exp(each - max(margin)) for each in margin]
            return scaled(powers, 1 / sum(powers))
        return (1 + math.tanh(margin / 2)) / 2 if self.model["loss"] == "logistic" else margin

    def failures(self):
        """The test rows whose keys or margins come out otherwise here."""

        def passes(test):
            keys = sorted(f"{key:016x}" for key, _, _ in self.entries(test["row"]))
            errors = added(self.margin(test["row"]), scaled(test["margin"], -1))
            worst = max(map(abs, errors if isinstance(errors, list) else [errors]))
            size = abs(test["margin"]) if self.model["loss"] == "squared" else 0
            return keys == test["keys"] and worst < 1e-5 * max(size, 1)

        return [test for test in self.model.get("tests", []) if not passes(test)]


if __name__ == "__main__":
    for path in sys.argv[1:]:
        scorer = Scorer(path)
        failures, count = scorer.failures(), len(scorer.model.get("tests", []))
        print(f"{path}: {count - len(failures)} of {count} test rows agree")
        if failures:
            sys.exit(f"the first that does not: {failures[0]['row']}")
