from datetime import date

from oldkit import days, percent


def rate(present: int, first: date, last: date) -> int:
    return percent(present, len(days(first, last)))
