import oldkit


def fullness(count: int, capacity: int) -> int:
    return oldkit.clamp(0, 100, oldkit.percent(count, capacity))
