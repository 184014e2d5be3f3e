from oldkit import unique


def streets(addresses: list[str]) -> str:
    return " / ".join(unique(addresses))
