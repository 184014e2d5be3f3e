from kit import page, setting


def results(hits: list[str], query: dict[str, int]) -> list[str]:
    return page(hits, max(setting(query, "page", 1), 1) - 1, setting(query, "size", 0) or 5)
