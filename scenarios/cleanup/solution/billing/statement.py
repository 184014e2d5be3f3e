from kit import money


def balances(changes: list[int]) -> list[str]:
    return [money(sum(changes[: n + 1]), grouped=False, brackets=True) for n in range(len(changes))]
