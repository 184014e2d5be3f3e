from oldkit import percent


def bar(done: int, total: int) -> str:
    return ("#" * (percent(done, total) // 10)).ljust(10, ".")
