"""Small helpers that the whole application shares."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from datetime import date, timedelta
from typing import TypeVar

T = TypeVar("T")


def clamp(value: int, low: int, high: int) -> int:
    if low > high:
        raise ValueError("low is above high")
    return max(low, min(high, value))


def page(items: list[T], index: int, size: int = 20) -> list[T]:
    if index < 0:
        raise ValueError("the index is negative")
    return items[index * size : (index + 1) * size]


def setting(settings: Mapping[str, T], key: str, default: T) -> T:
    return settings.get(key, default)


def money(cents: int, *, grouped: bool = True, brackets: bool = False) -> str:
    dollars, rest = divmod(abs(cents), 100)
    text = f"${dollars:{',' if grouped else ''}}.{rest:02}"
    if cents >= 0:
        return text
    return f"({text})" if brackets else f"-{text}"


def days(start: date, stop: date) -> Iterator[date]:
    return (start + timedelta(n) for n in range((stop - start).days))


def unique(words: Iterable[str], key: Callable[[str], str] = str.casefold) -> list[str]:
    seen: dict[str, str] = {}
    for word in words:
        seen.setdefault(key(word), word)
    return list(seen.values())


def percent(part: int, whole: int, *, floor: bool = False) -> int:
    return 100 * part // whole if floor else round(100 * part / whole)
