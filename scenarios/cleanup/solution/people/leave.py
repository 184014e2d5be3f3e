from datetime import date, timedelta

import kit


def workdays(first: date, last: date) -> int:
    return sum(day.weekday() < 5 for day in kit.days(first, last + timedelta(1)))
