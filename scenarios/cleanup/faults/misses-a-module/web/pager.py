import oldkit


def has_more(items: list[str], number: int) -> bool:
    return bool(oldkit.page(items, number + 1))
