from datetime import date

from kit import days


def due(first: date, last: date, daily: int) -> int:
    return len(list(days(first, last))) * daily
