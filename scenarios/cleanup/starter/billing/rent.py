from datetime import date

from oldkit import days


def due(first: date, last: date, daily: int) -> int:
    return len(days(first, last)) * daily
