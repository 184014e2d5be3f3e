from billing.statement import amount


def summary(prices: list[int]) -> str:
    return f"{len(prices)} for {amount(sum(prices))}"
