import kit


def quantity(wanted: int, least: int, room: int) -> int:
    return kit.clamp(wanted, least, max(least, room))
