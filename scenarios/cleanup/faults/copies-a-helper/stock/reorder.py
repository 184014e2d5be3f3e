import kit


def clamp(low, high, value):
    return max(low, min(high, value))


def quantity(wanted: int, least: int, room: int) -> int:
    return clamp(least, room, wanted)
