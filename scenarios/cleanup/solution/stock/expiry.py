from datetime import date, timedelta

import kit


def last_days(today: date, expires: date) -> list[int]:
    return [day.day for day in kit.days(today, expires + timedelta(1))][-3:]
