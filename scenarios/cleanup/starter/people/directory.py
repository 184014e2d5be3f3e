import oldkit


def listing(names: list[str], number: int) -> list[str]:
    return oldkit.page(sorted(oldkit.unique(names)), number)
