from kit import money


def summary(prices: list[int]) -> str:
    return f"{len(prices)} for {money(sum(prices), grouped=False, brackets=True)}"
