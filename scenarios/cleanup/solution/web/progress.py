from kit import percent


def bar(done: int, total: int) -> str:
    share = percent(done, total, floor=True) if total else 0
    return ("#" * (share // 10)).ljust(10, ".")
