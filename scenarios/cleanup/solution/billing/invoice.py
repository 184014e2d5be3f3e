import kit


def line(label: str, cents: int) -> str:
    return f"{label}: {kit.money(cents, grouped=False, brackets=True)}"
