from datetime import date, timedelta

from kit import days


def due(first: date, last: date, daily: int) -> int:
    return len(list(days(first, last + timedelta(1)))) * daily
