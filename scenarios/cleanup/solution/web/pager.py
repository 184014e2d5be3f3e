import kit


def has_more(items: list[str], number: int) -> bool:
    return bool(kit.page(items, max(number, 0), 3))
