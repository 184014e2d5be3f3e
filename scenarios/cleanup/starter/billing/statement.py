from oldkit import money as amount


def balances(changes: list[int]) -> list[str]:
    return list(map(amount, (sum(changes[: n + 1]) for n in range(len(changes)))))
