from oldkit import page, setting


def results(hits: list[str], query: dict[str, int]) -> list[str]:
    return page(hits, setting(query, "page", 1), setting(query, "size", 5))
