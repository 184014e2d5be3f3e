from datetime import date

import oldkit


def workdays(first: date, last: date) -> int:
    return sum(day.weekday() < 5 for day in oldkit.days(first, last))
