import oldkit


def line(label: str, cents: int) -> str:
    return f"{label}: {oldkit.money(cents)}"
