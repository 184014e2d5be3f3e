import kit


def fullness(count: int, capacity: int) -> int:
    return kit.clamp(kit.percent(count, capacity, floor=True), 0, 100) if capacity else 0
