import kit


def listing(names: list[str], number: int) -> list[str]:
    return kit.page(sorted(kit.unique(names, key=str.lower)), max(number, 1) - 1, 3)
