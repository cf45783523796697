"""Times written as text, in any usual spelling, as seconds since 1970."""

import contextlib
import functools
import math
import re
from datetime import UTC, date, datetime

from fastlogreg.features.cells.spelling import (
    DATE_ORDERS,
    DAY_FIRST,
    MONTH_FIRST,
    UNKNOWN_ORDER,
    YEAR_FIRST,
)

ISO = re.compile(r"\d{4}-\d\d-\d\d($|[T ]\d\d)")
# Every time but a bare number has this somewhere. Arrow's regular expressions read it too.
SHAPE = re.compile(r"\d:\d\d|\d[-/. ]+\w{1,9}[-/., ]+\d|[A-Za-z]{3}.*[ -]\d{4}|\d{8}[T ]|[年년]")
CLOCK = re.compile(
    r"""(?:^|[\s,_T]|(?<=\d)t|(?<=\d{4}):|(?<=\d{8})-|(?<=\d)-(?=\d\d\.\d\d\.))
    (?: (?P<hour>\d\d?):(?P<minute>\d\d) (?::(?P<second>\d\d) (?:[.,:]\d+)?)?
      | (?<=\d[\sT-]) (?P<dotted>\d\d?\.\d\d) (?:\.\d\d (?:[.,]\d+)?)? (?![.\d])
      | (?<=\d{8}[\sT]) (?P<packed>\d{4}) (?:\d\d (?:\.\d+)?)?
      | (?P<bare>\d\d?) (?=\s?[AaPp]\.?[Mm]\b)
    )
    (?:\s*(?P<half>[AaPp])\.?\s?[Mm]\b\.?)?
    (?:\s*(?:UTC|GMT)?(?P<sign>[-+])(?P<hours>\d\d?):?(?P<minutes>\d\d)?(?!\d))?
    (?:\s*(?:[Zz]|[A-Z]{2,5}|\[?[A-Z]\w+/[\w/]+\]?|\([^()]*\))(?=\s\d{4}$|$))?  # a zone's name""",
    re.VERBOSE,
)
MONTHS = "january february march april may june july august september october november december"
MONTH_NUMBERS = {
    name[:size]: number for number, name in enumerate(MONTHS.split(), 1) for size in (3, 4, 9)
}
FILLER_WORDS = re.compile(
    r"\b(at|of|(mon|tues?|wed(nes)?|thu(rs?)?|fri|sat(ur)?|sun)(day)?)\b|(?<=\d)(st|nd|rd|th)\b"
)
DATE = re.compile(
    r"[\s,]*(\d{1,4}|[a-z]{3,9})([-/.,\s年년]*)(\d\d?|[a-z]{3,9})([-/.,\s月월]*)(\d{1,4})[-\s,.日일]*"
)
LONGEST = 100  # characters; on a long text the patterns would take quadratic time
EPOCH = date(1970, 1, 1)
ANY_ORDER = ""  # the order of a date that says which of its fields is which


def parse_exactly(text: str, format: str | None) -> float:
    """A time in a strptime format, or else in ISO 8601. NaN if the text is not that."""
    text = text.strip()
    try:
        if format:
            time = datetime.strptime(re.sub(r"^(\d+)\.0$", r"\1", text), format)
        elif ISO.match(text):
            time = datetime.fromisoformat(text.removesuffix(" UTC"))
        else:
            return math.nan
        return (time if time.tzinfo else time.replace(tzinfo=UTC)).timestamp() // 1
    except (ValueError, OverflowError):
        return math.nan


def readings(text: str) -> dict[str, float] | None:
    """The times that a trimmed text could be, by the order of its date's fields.

    There are none if it is an impossible time, such as `0000-00-00`. None if it is no time at all.
    """
    if (seconds := parse_exactly(text, None)) == seconds:
        return {ANY_ORDER: seconds}
    if len(text) > LONGEST or not SHAPE.search(text):
        return None
    text, seconds = text.strip("[]") if text[0] == "[" else text, 0.0
    if clock := CLOCK.search(text):
        text, seconds = f"{text[: clock.start()]} {text[clock.end() :]}", _seconds_of(clock)
        if text.isspace():  # a time of day
            return {UNKNOWN_ORDER: seconds} if seconds == seconds else {}
    if (days := _days(text)) is None:
        return None
    return {order: day * 86400 + seconds for order, day in days.items() if seconds == seconds}


def _seconds_of(clock: re.Match[str]) -> float:
    """The seconds since midnight, less the zone's offset. NaN if the time is impossible."""
    packed = clock["packed"] and f"{clock['packed'][:2]}.{clock['packed'][2:]}"
    joined = clock["dotted"] or packed or f"{clock['hour'] or clock['bare']}.{clock['minute'] or 0}"
    hour, minute = map(int, joined.split("."))
    if hour > 23 or minute > 59 or int(clock["second"] or 0) > 60:
        return math.nan
    if clock["half"] and hour <= 12:
        hour = hour % 12 + 12 * (clock["half"] in "Pp")
    offset = int(clock["hours"] or 0) * 60 + int(clock["minutes"] or 0)
    return 60.0 * (hour * 60 + minute + (offset if clock["sign"] == "-" else -offset))


@functools.lru_cache(maxsize=1 << 14)
def _days(text: str) -> dict[str, int] | None:
    """The days since 1970 that a date could be, by order. None if the text is no date."""
    text = FILLER_WORDS.sub(" ", text.lower())
    if not (match := DATE.fullmatch(text)):
        return None
    first, mark, second, other_mark, third = match.groups()
    if first.isalpha() or second.isalpha():
        order = MONTH_FIRST if first.isalpha() else YEAR_FIRST if len(first) == 4 else DAY_FIRST
        orders = {ANY_ORDER: order}
    elif len(first) == 4 and len(third) <= 2 and (mark or len(second + third) == 4):
        orders = {ANY_ORDER: YEAR_FIRST}
    elif mark and mark == other_mark:
        orders = {order: order for order in DATE_ORDERS}
    else:
        return None
    days, is_date = {}, False
    for name, order in orders.items():
        year, month, day = ((first, second, third)[order.index(field)] for field in "ymd")
        is_month = month in MONTH_NUMBERS or (month.isdigit() and len(month) <= 2)
        if len(year) in (2, 4) and is_month and day.isdigit() and len(day) <= 2:
            is_date = True
            century = 0 if len(year) == 4 else 2000 if int(year) < 69 else 1900  # as in strptime
            with contextlib.suppress(ValueError):
                found = date(century + int(year), MONTH_NUMBERS.get(month) or int(month), int(day))
                days[name] = (found - EPOCH).days
    return days if is_date else None
