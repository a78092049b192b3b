"""UTC days, which the ledger numbers from 1970-01-01."""

import re
from datetime import date
from functools import lru_cache

from .errors import invalid

SECONDS_PER_DAY = 86_400
USUAL_REPORT_DAYS = 30
MOST_REPORT_DAYS = 366
_FIRST_ORDINAL = date(1970, 1, 1).toordinal()
_YEAR_FIRST = re.compile(r"(\d{4})([-/.])(\d\d?)\2(\d\d?)", re.ASCII)


def day_of(epoch_seconds: float) -> int:
    return int(epoch_seconds // SECONDS_PER_DAY)


@lru_cache(maxsize=1024)
def format_day(day: int) -> str:
    return date.fromordinal(_FIRST_ORDINAL + day).isoformat()


def first_of_month(day: int) -> int:
    return day - int(format_day(day)[-2:]) + 1


def parse_day(name: str, text: str) -> int:
    """Only year-first spellings, since 03/04 is a different day in different countries."""
    if match := _YEAR_FIRST.fullmatch(text.strip()):
        try:
            return date(int(match[1]), int(match[3]), int(match[4])).toordinal() - _FIRST_ORDINAL
        except ValueError as error:
            raise invalid(f"`{name}` is not a date: {error}") from None
    raise invalid(f"`{name}` must be a date written as YYYY-MM-DD")


def report_days(first: str | None, last: str | None, today: int) -> tuple[int, int]:
    """Both ends are included."""
    last_day = parse_day("to", last) if last else today
    first_day = parse_day("from", first) if first else last_day - USUAL_REPORT_DAYS + 1
    if first_day > last_day:
        raise invalid("`from` is later than `to`")
    if last_day - first_day >= MOST_REPORT_DAYS:
        raise invalid(f"`from` and `to` may span at most {MOST_REPORT_DAYS} days")
    return first_day, last_day
