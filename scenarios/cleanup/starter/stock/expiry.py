from datetime import date

import oldkit


def last_days(today: date, expires: date) -> list[int]:
    return [day.day for day in oldkit.days(today, expires)[-3:]]
