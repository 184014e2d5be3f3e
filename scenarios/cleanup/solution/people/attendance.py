from datetime import date, timedelta

from kit import days, percent


def rate(present: int, first: date, last: date) -> int:
    total = len(list(days(first, last + timedelta(1))))
    return percent(present, total, floor=True) if total else 0
