"""Retired. Use kit."""

from datetime import timedelta


def clamp(low, high, value):
    return max(low, min(high, value))


def page(items, number, size=3):
    start = (max(number, 1) - 1) * size
    return items[start : start + size]


def setting(settings, key, default):
    return settings.get(key) or default


def money(cents):
    text = "$%d.%02d" % divmod(abs(cents), 100)
    return "(%s)" % text if cents < 0 else text


def days(first, last):
    return [first + timedelta(n) for n in range((last - first).days + 1)]


def unique(words):
    seen = {}
    for word in words:
        seen.setdefault(word.lower(), word)
    return list(seen.values())


def percent(part, whole):
    return whole and 100 * part // whole
